"""The report in a real browser."""

import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.image import imread
from report_runs import AWKWARD, CONCEPTS, NAMES, results, typed

from affectscope.neurons.report import sections
from affectscope.page.blocks import Plot
from affectscope.page.frame import run_page, write_page
from affectscope.running.folder import RunFolder

sync_api = pytest.importorskip("playwright.sync_api")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, awkward_run):
    """On a phone's screen. Fails on any script error, dialog or request beyond the file."""
    address = (awkward_run.path / "report.html").as_uri()
    page, faults, requests = browser.new_page(viewport={"width": 360, "height": 700}), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    yield page
    page.close()
    assert faults == []
    assert [url for url in requests if not url.startswith("data:")] == [address]


def test_the_explorer_shows_the_chosen_neuron_against_the_ratings(page, awkward_run):
    tables, attribute = awkward_run.results(), AWKWARD[2]
    page.select_option("#explorer-attribute", label=attribute)
    page.get_by_role("button", name="Rank 3", exact=True).press("Enter")

    top = tables["top_neurons"].query("attribute == @attribute").set_index("rank")
    title = f"Layer {top.loc[3, 'layer']}, unit {top.loc[3, 'unit']} against {attribute}"
    assert page.text_content("#explorer-title") == title
    counts = [f"Layer {layer}: {(top['layer'] == layer).sum()}" for layer in range(4)]
    assert page.locator("#explorer-layers title").all_text_contents() == counts

    values = tables["top_neuron_values"].query("attribute == @attribute and rank == 3")
    expected = values.merge(tables["attribute_scores"]).sort_values(attribute, ascending=False)
    cells = page.locator("#explorer-values td").all_text_contents()
    assert cells[::3] == list(expected["concept"])
    assert list(map(float, cells[1::3])) == pytest.approx(list(expected[attribute]), rel=1e-3)
    assert list(map(float, cells[2::3])) == pytest.approx(list(expected["activation"]), rel=1e-3)
    heights = page.eval_on_selector_all("circle", "dots => dots.map(dot => -dot.cy.baseVal.value)")
    assert heights.index(max(heights)) == expected["activation"].argmax()


def test_markup_in_names_stays_text(page):
    assert page.text_content("h1") == AWKWARD[0]
    assert page.locator("option").all_text_contents() == list(AWKWARD[:4])
    assert page.locator("img").count() == page.locator("figure").count()


def test_the_page_fits_a_phone_with_every_picture_and_link_working(page):
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate(
        "[...document.links].every(a => !a.hash || document.querySelector(a.hash))"
    )
    assert page.locator(".banner").count() == 2


def test_a_figure_fits_a_phone_until_it_is_tapped(page):
    image = page.locator("figure img").first
    assert image.bounding_box()["width"] < 360
    image.click()
    assert image.bounding_box()["width"] > 600


@pytest.fixture(scope="module")
def names_report(tmp_path_factory):
    """A study that asks for names, with only the figure that opens its report."""
    concepts = tuple(f"a rather long name for {name}" for name in CONCEPTS)
    run = typed(*results(concepts=concepts, layers=32, names=True), **NAMES)
    first, *rest = sections(run)
    rest = [replace(s, blocks=[b for b in s.blocks if not isinstance(b, Plot)]) for s in rest]
    page = run_page("Study", [first, *rest], {**run.provenance, "name": "made-up"})
    return write_page(RunFolder(tmp_path_factory.mktemp("names")), page).as_uri()


@pytest.fixture
def laptop(browser, names_report):
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.goto(names_report)
    yield page
    page.close()


def test_after_back_the_controls_agree_with_what_is_shown(laptop):
    laptop.select_option("#explorer-attribute", label="novelty")
    laptop.locator("#maps input").fill("0")
    laptop.goto("about:blank")
    laptop.go_back()
    assert laptop.input_value("#explorer-attribute") == "novelty"
    sync_api.expect(laptop.locator("#explorer-title")).to_contain_text("against novelty")
    sync_api.expect(laptop.locator("#explorer-verdict")).to_contain_text("no evidence")
    sync_api.expect(laptop.locator("#maps output")).to_have_text("The model, layer 0")


def test_the_summary_opens_with_the_answer_and_fits_a_screen_until_it_is_unfolded(laptop):
    assert laptop.locator("#summary > h2 + *").get_attribute("id") == "figure-answer"
    summary = laptop.locator("#summary").bounding_box()
    assert summary["y"] + summary["height"] <= 900
    assert laptop.evaluate("document.documentElement.scrollWidth") == 1440
    finding = laptop.locator("#summary .finding", has_text="Naming the concepts")
    assert "AUC" not in finding.inner_text()
    finding.get_by_text("More").click()
    assert "The mean AUC, the chance that" in finding.inner_text()


def test_print_shows_all_that_the_screen_folds_or_scrolls(page):
    page.set_viewport_size({"width": 673, "height": 900})  # A4, less its margins
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("details:not([open])").count() == 0
    assert page.locator("#explorer-neurons tr").count() == 20
    hidden = "all => all.filter(e => e.scrollHeight > e.clientHeight + 1).length"
    assert page.eval_on_selector_all(".list, .scroll", hidden) == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 673


@pytest.mark.parametrize("forced_colours", [True, False])
@pytest.mark.parametrize("label", ["#explorer-plot text", "#maps text:not([style*=hidden])"])
def test_labels_can_be_read_on_a_darkened_page(laptop, label, forced_colours):
    if forced_colours:
        laptop.emulate_media(forced_colors="active", color_scheme="dark")
    else:
        session = laptop.context.new_cdp_session(laptop)
        session.send("Emulation.setAutoDarkModeOverride", {"enabled": True})
    heading, drawn = (
        imread(io.BytesIO(laptop.locator(part).first.screenshot()))[..., :3].mean(axis=2)
        for part in ("h1", label)
    )
    assert np.median(heading) < 0.3
    assert np.ptp(drawn) > 0.5


@pytest.mark.parametrize("drawing", ["#explorer-plot", "#explorer-layers", "#maps svg"])
def test_no_label_of_a_live_figure_is_cut_or_covered(laptop, drawing):
    boxes = laptop.locator(drawing).first.evaluate(
        """svg => [svg, ...svg.querySelectorAll("text:not([style*=hidden])")].map(e => {
            const box = e.getBoundingClientRect();
            return [[box.left, box.top + 2], [box.right, box.bottom - 2]];
        })"""
    )
    frame, (low, high) = np.array(boxes[0]), np.array(boxes[1:]).swapaxes(0, 1)
    assert len(low) > 4
    assert (low >= frame[0] - 2).all() and (high <= frame[1] + 2).all()
    assert ((low[:, None] < high) & (high[:, None] > low)).all(axis=2).sum() == len(low)


def test_a_phone_shows_every_claims_verdict_whole(page, awkward_run):
    cells = page.locator("#paper td[data-heading=Survives]")
    assert cells.all_text_contents() == list(awkward_run.results()["claims"]["survives"])
    boxes = [cell.bounding_box() for cell in page.locator("#paper .prose td").all()]
    assert all(box["x"] >= 0 and box["x"] + box["width"] <= 360 for box in boxes)


def test_names_stay_in_view_while_a_table_scrolls(page):
    table = page.locator("#representations .table .scroll")
    names = table.locator("tbody tr").first.locator(".name").all()
    before = [name.bounding_box()["x"] for name in names]
    assert table.evaluate("e => (e.scrollLeft = 9999, e.scrollLeft)") > 100
    assert len(names) == 2
    assert [name.bounding_box()["x"] for name in names] == pytest.approx(before, abs=1)
    last, name = table.locator("td").last.bounding_box(), names[-1].bounding_box()
    assert last["x"] >= name["x"] + name["width"]
