import re
from collections import Counter
from itertools import combinations

import pytest
from playwright.sync_api import expect
from survey_participants import SMALL, Participant, build_survey, page_design, rows_of

from affectscope import write_survey
from affectscope.config.load import load_study
from affectscope.people.ratings import read_ratings
from affectscope.people.settings import RatingsTable
from affectscope.survey.design import read_wording
from affectscope.survey.settings import TASKS


def address(folder, task, query="?PROLIFIC_PID=abc123"):
    return (folder / f"{task}.html").as_uri() + query


def test_a_reload_keeps_the_order_the_answers_and_the_current_choice(page, tmp_path):
    pages = build_survey(tmp_path, SMALL | {"survey.attention_checks": 0})
    values = {"joy": 9, "fear": 1, "anger": 3}
    person = Participant(page, lambda screen: values[screen.concepts[0]])
    person.begin(address(pages, "scales")).answer(3)
    before = person.look()
    page.keyboard.press("6")
    page.reload()
    assert person.look() == before
    assert page.locator("input:checked").input_value() == "6"
    assert page.get_by_role("progressbar").get_attribute("aria-valuenow") == "60"
    rows = rows_of(person.finish(tmp_path))
    assert sorted((row["concept"], int(row["value"])) for row in rows) == sorted(values.items())
    assert {row["participant"] for row in rows} == {"abc123"}

    with page.expect_download() as again:
        page.get_by_role("button", name="Download my answers").click()
    assert rows_of(again.value.path()) == rows


def test_word_limits_hold_in_languages_without_spaces_and_drafts_survive(page, tmp_path):
    pages = build_survey(tmp_path)
    person = Participant(page).begin(address(pages, "recall")).answer(1)
    box, go_on = page.locator("textarea"), page.get_by_role("button", name="Next")
    for text, accepted in [
        ("word " * 99 + "- ... !", False),
        ("word\n" * 100, True),
        ("我今天很高兴。" * 5, False),
        ("我今天很高兴。" * 50, True),
    ]:
        box.fill(text)
        assert go_on.is_enabled() == accepted
    page.reload()
    expect(box).to_have_value(text)
    person.answer(1).look()
    for text, accepted in [(" ", False), ("word " * 51, False), ("word " * 50, True)]:
        box.fill(text)
        assert go_on.is_enabled() == accepted


def test_markup_and_formulas_stay_text(page, tmp_path):
    markup = '</script><b id="injected">x</b>'
    names = [f"=1+{markup}", 'b, "c"']
    (tmp_path / "consent.txt").write_text(markup)
    settings = {
        "title": markup,
        "survey.consent": "consent.txt",
        "survey.definitions": dict.fromkeys(names, markup),
        "survey.items": {"@item": markup},
        "survey.item_labels": [markup, "high"],
        "survey.situation_words": 1,
        "survey.wording": {"progress": markup},
    }
    pages = build_survey(tmp_path, settings)
    for name in ("index", "recall"):
        page.goto(address(pages, name))
        assert markup in page.locator("h1, .prose", has_text="script").inner_text()
    person = Participant(page, story=f"=SUM(A1)\n{markup}", event=f" +1 {markup}")
    person.begin(address(pages, "recall", "?slot=1")).answer(3).look()
    assert page.locator("blockquote p").text_content() == person.event
    assert page.locator("#injected").count() == 0
    assert person.seen[1].concepts == [names[0]]

    result = person.finish(tmp_path)
    [row] = rows_of(result)
    assert row["situation"] == f"'=SUM(A1) {markup}"
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in row.values())
    read = read_ratings(RatingsTable(path=result)).values
    assert read[["concept", "attribute"]].to_numpy().tolist() == [[names[0], "@item"]]


def test_the_second_tap_of_a_double_tap_does_nothing(page, tmp_path):
    pages = build_survey(tmp_path, SMALL | {"survey.attention_checks": 0})
    page.clock.install(time=0)
    person = Participant(page).begin(address(pages, "scales"))
    page.clock.pause_at(3600)

    def tap(target):
        box = target.bounding_box()
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    go_on, five = page.get_by_role("button", name="Next"), page.get_by_role("radio").nth(4)
    page.clock.run_for(500)
    tap(go_on)
    page.get_by_text("For the next words").wait_for()
    page.clock.run_for(300)
    tap(go_on)
    assert person.look().kind == "instructions"
    page.clock.run_for(200)
    tap(go_on)
    tap(five)
    assert not five.is_checked()
    page.clock.run_for(500)
    tap(five)
    assert five.is_checked()


def test_nobody_rates_a_picture_that_did_not_load(page, tmp_path, server):
    [picture] = build_survey(tmp_path).glob("assets/*.svg")
    content = picture.read_bytes()
    picture.unlink()
    page.goto(f"{server}/pages/pictures.html")
    page.get_by_text("could not be loaded").wait_for()
    picture.write_bytes(content)
    page.get_by_role("button", name="Try again").click()
    person = Participant(page).agree()
    page.route("**/*.svg", lambda route: route.abort())
    for _ in range(3):
        person.answer(1).look()
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True]


def test_a_full_translation_leaves_no_english(page, tmp_path, capsys):
    wording = {
        name: " ".join(["语", *re.findall(r"\{\w+\}", text)])
        for name, text in read_wording({}).items()
    }
    settings = SMALL | {
        "data.concepts": ["喜", "怒"],
        "survey.items": {"control": "控制"},
        "survey.language": "zh_Hans",
        "survey.wording": wording,
        "survey.situation_words": 1,
    }
    pages = build_survey(tmp_path, settings)
    assert not capsys.readouterr().err
    for task in TASKS:
        page.goto(address(pages, task))
        assert page.locator("html").get_attribute("lang") == "zh-Hans"
        page.get_by_role("button").first.click()
        page.locator("form").wait_for()
        person = Participant(page, story="故事", event="事")
        while person.look().kind != "scale":
            person.answer(1)
        assert not re.search("[A-Za-z]", page.locator("#jspsych-content").text_content())


def test_declining_stores_nothing(page, tmp_path):
    page.goto(address(build_survey(tmp_path), "scales"))
    assert "preview" in page.locator(".prose").inner_text()
    page.get_by_role("button", name="I do not agree").click()
    page.get_by_text("Nothing has been saved").wait_for()
    assert page.evaluate("localStorage.length") == 0


@pytest.mark.parametrize(("failures", "excluded"), [(1, ""), (2, "attention_check")])
def test_allowed_failures(page, tmp_path, failures, excluded):
    pages = build_survey(tmp_path, SMALL | {"survey.allowed_failures": 1})
    result = Participant(page, failures=failures).begin(address(pages, "pictures")).finish(tmp_path)
    assert [row["excluded"] for row in rows_of(result)] == [excluded] * 3


def test_a_task_works_when_storage_is_blocked(page, tmp_path):
    page.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw Error() }})")
    result = Participant(page).begin(address(build_survey(tmp_path), "scales")).finish(tmp_path)
    assert len(rows_of(result)) == 3


def test_the_example_fits_a_phone_and_loads_nothing_from_outside(page, tmp_path, server):
    write_survey(load_study("example"), tmp_path)
    page.set_viewport_size({"width": 320, "height": 640})
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    for task in TASKS:
        Participant(page).begin(f"{server}/{task}.html").answer(3).look()
        go_on = page.get_by_role("button", name="Next")
        assert go_on.is_disabled()
        assert page.get_by_text("One moment").is_hidden()
        page.get_by_role("radio").nth(8).click()
        assert page.locator("input:checked").input_value() == "9"
        assert go_on.is_enabled()
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        assert page.evaluate("Promise.all([...document.images].map(i => i.decode()))") is not None
    assert any(request.endswith(".svg") for request in requests)
    assert all(request.startswith(f"{server}/") for request in requests)


def plans(page, design, slots):
    """The steps that the page would show in each slot."""
    script = """([design, slots]) => slots.map((slot) =>
        planSteps(design, {slot, seed: `person ${slot}`}, initJsPsych().randomization))"""
    return page.evaluate(script, [design, list(slots)])


def test_shares_cover_every_pair_once_and_every_concept_evenly(page, tmp_path):
    for n_concepts, most in [(2, 5), (5, 3), (8, 28), (9, 7), (12, 10), (27, 60)]:
        names = [f"c{number:02}" for number in range(n_concepts)]
        pages = build_survey(tmp_path, {"data.concepts": names, "survey.pairs_per_person": most})
        design = page_design(pages / "similarity.html")
        page.goto(address(pages, "similarity"))
        n_shares = design["shares"]
        shares = [
            [
                tuple(sorted(c["name"] for c in step["pair"]))
                for step in plan
                if step["kind"] == "pair"
            ]
            for plan in plans(page, design, range(1, 2 * n_shares + 1))
        ]
        for run in (shares[:n_shares], shares[n_shares:]):
            assert sorted(pair for share in run for pair in share) == list(combinations(names, 2))
        assert max(map(len, shares)) <= min(most, min(map(len, shares)) + 1)
        for share in shares:
            counts = Counter(name for pair in share for name in pair)
            assert max(counts.values()) - min(counts[name] for name in names) <= 2
    assert set(shares[0]) != set(shares[n_shares])


def test_concepts_go_round_while_orders_and_checks_vary(page, tmp_path):
    pages = build_survey(tmp_path)
    page.goto(address(pages, "recall"))
    recalls = plans(page, page_design(pages / "recall.html"), range(1, 31))
    assert [plan[1]["concept"]["name"] for plan in recalls] == SMALL["data.concepts"] * 10
    assert {plan[3]["attribute"]["name"] for plan in recalls} == {"control", "fairness"}
    scales = plans(page, page_design(pages / "scales.html"), range(1, 61))
    orders = {tuple(s["concept"]["name"] for s in plan if s["kind"] == "rating") for plan in scales}
    assert len(orders) == 6
    for plan in recalls + scales:
        assert len({step["expected"] for step in plan if step["kind"] == "check"}) == 2
