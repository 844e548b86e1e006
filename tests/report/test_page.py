import re
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
from report_runs import AWKWARD, CONCEPTS, results, typed

from affectscope.neurons.report import lesion_figures as lesions
from affectscope.neurons.report import mirroring as neurons
from affectscope.neurons.report import sections
from affectscope.neurons.report.marks import Coding
from affectscope.page.blocks import Page, Plot, Section
from affectscope.page.frame import write_page
from affectscope.page.style import new_figure, render
from affectscope.running.folder import RunFolder


def html(folder):
    return (folder.path / "report.html").read_text(encoding="utf-8")


def svg_texts(content):
    return [element.text for element in ElementTree.fromstring(content).findall(".//{*}text")]


def test_every_file_that_the_page_names_exists(awkward_run):
    page = html(awkward_run)
    named = set(re.findall(r'<a href="((?:results|figures)/[^"]+)">', page))
    assert all((awkward_run.path / name).exists() for name in named)
    figures = re.findall(r"<figure.*?</figure>", page, re.DOTALL)
    assert len(figures) > 25
    assert all(
        all(f'<a href="{kind}/' in figure for kind in ("results", "figures")) for figure in figures
    )
    for suffix in ("png", "svg"):
        assert len(list(awkward_run.path.glob(f"figures/*.{suffix}"))) == len(figures)


def test_the_page_credits_public_data_and_names_no_folder_of_its_author(awkward_run):
    page = html(awkward_run)
    assert "Demszky" in page
    assert "ratings.csv" in page
    assert "someone" not in page


def test_every_saved_figure_carries_the_banners(awkward_run):
    for path in awkward_run.path.glob("figures/*.svg"):
        (stamp,) = [text for text in svg_texts(path.read_bytes()) if "Smoke run" in text]
        assert "Model-labelled data" in stamp
        assert ("not valid inference" in stamp) == path.name.startswith("published_")


def test_names_stay_text_in_figures(awkward_run):
    texts = svg_texts((awkward_run.path / "figures/accuracy.svg").read_bytes())
    assert {name for name in AWKWARD if len(name) < 20} <= set(texts)


def blank():
    figure = new_figure(1)
    figure.subplots().set_title("$a$")
    return figure


def test_the_callers_matplotlib_settings_neither_apply_nor_change():
    plain = render(blank)
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        before = dict(matplotlib.rcParams.copy())
        assert render(blank) == plain
        assert dict(matplotlib.rcParams.copy()) == before


def test_a_rebuilt_report_removes_its_stale_figures_and_no_others(tmp_path):
    def write(name):
        section = Section("s", "Section", [Plot(name, "Title", "", blank, [])])
        write_page(RunFolder(tmp_path), Page("Title", "", [section]))

    write("old")
    (tmp_path / "figures/mine.png").write_text("")
    write("new")
    assert {path.name for path in tmp_path.glob("figures/*.??g")} == {
        "mine.png",
        "new.png",
        "new.svg",
    }


def test_the_smallest_study_with_missing_values_is_reported(tmp_path):
    tables, facts = results(concepts=CONCEPTS[:4], attributes=("valence",), seeds=(1,), controls=2)
    tables["reliability"] = tables["reliability"].assign(icc=np.nan, group="")
    tables["noise_ceiling"] = tables["noise_ceiling"].assign(lower=np.nan, upper=np.nan)
    tables["attribute_weights"][["tau", "ci_low", "ci_high", "p", "q"]] = np.nan
    tables["accuracy"].loc[0, ["accuracy", "auc"]] = np.nan
    tables["concept_effects"].loc[0, ["drop", "ci_low", "ci_high", "p", "q"]] = np.nan
    folder = RunFolder(tmp_path)
    write_page(folder, Page("Title", "", sections(typed(tables, facts))))
    text = re.sub(r'src="[^"]*"|<script.*?</script>', "", html(folder), flags=re.DOTALL)
    assert "cannot tell whether the ratings predict" in text
    assert not re.search(r"\b(nan|NaN|None|inf)\b", text)


def test_effects_are_drawn_in_points_on_their_own_rows_and_filled_by_q():
    effects = pd.DataFrame(
        {"attribute": ["a", "b"], "drop": [0.1, 0.02], "q": [0.05, 0.06], "n_neurons": 5}
    ).assign(ci_low=0.0, ci_high=0.2)
    ax = lesions.by_size(effects, "attribute", ["b", "a"], Coding(0.05, {})).axes[0]
    dots = ax.collections[-1]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["b", "a"]
    assert dots.get_offsets().tolist() == [[2, 0], [10, 1]]
    assert [bool((face == 1).all()) for face in dots.get_facecolors()] == [True, False]


def test_the_layer_map_piles_up_each_layers_neurons():
    top = pd.DataFrame({"attribute": "a", "rank": [1, 2, 3, 4], "layer": [2, 0, 2, 1]})
    ranks = neurons.layer_map(top, 3, [3]).axes[0].images[0].get_array()
    assert ranks.filled(0).tolist() == [[2, 0, 1], [0, 0, 3]]
