from pathlib import Path

import pandas as pd
import pytest
from report_runs import NAMES, extras, publish, results, typed

from affectscope.errors import InputError
from affectscope.neurons.report.comparison import (
    comparison_page,
    comparison_tables,
    write_comparison,
)
from affectscope.neurons.report.differences import differences, run_names
from affectscope.page.blocks import Caution, Finding, Plot, Table


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Two models. The second spells and orders its concepts otherwise, and has no lesions."""
    home = tmp_path_factory.mktemp("runs")
    tables, facts = results(planted=False)
    accuracy = tables["accuracy"][::-1]
    tables["accuracy"] = accuracy.assign(concept=accuracy["concept"].str.upper())
    del tables["attribute_effects"], tables["weight_effect"]
    facts["model"] = facts["model"] | {"name": "lab/<b>other", "revision": "fedcba"}
    return [
        publish(home / "first", *results()),
        publish(home / "second", tables, facts, size="smoke"),
    ]


def test_runs_are_set_side_by_side_by_name(runs, tmp_path):
    page = write_comparison(runs, tmp_path).read_text(encoding="utf-8")
    accuracy = pd.read_csv(tmp_path / "results/accuracy.csv")
    table = accuracy.pivot(index="concept", columns="run", values="accuracy")
    assert table.shape == (10, 2)
    for name, run in zip(["tiny", "<b>other"], runs, strict=True):
        own = run.results()["accuracy"]
        assert table.loc["joy", name] == pytest.approx(
            own.loc[own["concept"].str.lower() == "joy", "accuracy"].mean()
        )
    assert "<b>" not in page
    assert "Smoke run in &lt;b&gt;other." in page
    assert "There are no such results for &lt;b&gt;other." in page
    assert "lab/&lt;b&gt;other (fedcba)" in page
    assert "tuning.steps" not in page


def test_a_comparison_never_replaces_other_files(runs, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    for out in (tmp_path, tmp_path / "report.html", runs[0].path):
        with pytest.raises(InputError, match="already holds something else"):
            write_comparison(runs, out)
    assert (tmp_path / "report.html").read_text() == "mine"


@pytest.mark.parametrize("chosen", [[0], [0, 0], [0, 1, 0]])
def test_a_comparison_needs_different_runs(runs, tmp_path, chosen):
    with pytest.raises(InputError, match="two or more different run folders"):
        write_comparison([runs[number] for number in chosen], tmp_path)


def with_model(name="lab/tiny", revision="a" * 40, **settings):
    tables, facts = results()
    facts["model"] = facts["model"] | {"name": name, "revision": revision}
    return typed(tables, facts, **settings)


def imported(path, checksum, **settings):
    tables, facts = results()
    kept = {n: tables[n] for n in ("attribute_scores", "reliability", "participants")}
    kept |= {n: t for n, t in tables.items() if n.startswith(("top_", "attribute_rsa"))}
    del facts["model"]
    return typed(kept, facts, {path: checksum}, data={"activations": path}, **settings)


def differing(*runs):
    """Each entry of the table of differences, with its value for each run."""
    block = differences(dict(zip("abc", runs, strict=False))).blocks[-1]
    rows = block.frame.fillna("").to_numpy() if isinstance(block, Table) else []
    return {entry: values for entry, *values in rows}


def page_of(**runs):
    page = comparison_page(runs, comparison_tables(runs))
    return {section.id: section.blocks for section in page.sections}


def test_files_of_one_name_differ_by_their_checksums():
    bert, gpt = imported("/lab/bert/a.npz", "1" * 64), imported("/lab/gpt/a.npz", "2" * 64)
    assert differing(bert, gpt) == {
        "data.activations": ["bert/a.npz (1111111111)", "gpt/a.npz (2222222222)"]
    }
    assert "data.activations" in differing(bert, imported("/lab/bert/a.npz", "3" * 64))
    assert differing(bert, imported("/copy/b.npz", "1" * 64)) == {}


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        ("/home/me/base/final", "/home/me/tuned/final", ["base/final", "tuned/final"]),
        ("lab/tiny", "lab/tiny", ["tiny@aaaaaaa", "tiny@bbbbbbb"]),
    ],
)
def test_models_differ_by_their_revisions_and_are_named(first, second, names):
    runs = with_model(first), with_model(second, "b" * 40)
    assert run_names(runs, [Path("/runs/one"), Path("/runs/two")]) == names
    ((entry, values),) = differing(*runs).items()
    assert entry == "model"
    assert [value[-12:] for value in values] == ["(aaaaaaaaaa)", "(bbbbbbbbbb)"]
    assert not any("home" in value for value in values)


def test_only_settings_that_had_an_effect_differ():
    unused = {"title": "x", "execution": {"cores": 3}, "interventions": {"strength": 2}}
    used = {"tuning": {"steps": 5}, "samples": {"test": 9}}
    assert set(differing(with_model(), with_model(**unused, **used))) == {
        "tuning.steps",
        "samples.test",
    }
    fewer = with_model()
    fewer.participants["kept"] = 11
    assert differing(with_model(), fewer) == {"participants kept": ["[12]", "[11]"]}
    other = imported("/a.npz", "1", model={"name": "gpt2"}, **used)
    assert differing(imported("/a.npz", "1"), other) == {}
    assert set(differing(with_model(), other)) == {"model", "data.activations"}


def test_a_finding_keeps_the_warnings_that_undercut_it():
    tables, facts = results()
    tables["reliability"]["icc"] = 0.2
    page = page_of(shaky=typed(tables | extras(tables), facts), sound=with_model())
    summary, warning = page["summary"], page["neurons"][0]
    assert warning.topic == "shaky"
    assert "unreliable" in warning.text
    said = {b.topic: b.text for b in summary if isinstance(b, Finding) and b.section == "neurons"}
    assert "some ratings are unreliable; the untrained prompts also mirror" in said["shaky"]
    assert "Beware" not in said["sound"]
    assert "shaky: Some ratings are unreliable" in [b.topic for b in summary if type(b) is Caution]


def test_a_stamp_is_only_about_the_run_that_earned_it():
    made_up = typed(*results(names=True), **NAMES, model_labelled=True)
    blocks = [b for own in page_of(human=with_model(), llm=made_up).values() for b in own]
    stamps = {block.name: block.label for block in blocks if isinstance(block, Plot)}
    assert stamps["accuracy"] == ""
    assert stamps["naming"] == "Model-labelled data"
    assert stamps["attribute_rsa"] == "Model-labelled data: llm only"


def test_runs_that_ask_for_names_are_compared_at_their_relative_depths():
    runs = {
        "shallow": typed(*results(names=True), **NAMES),
        "deep": typed(*results(names=True, layers=7), **NAMES),
    }
    tables, page = comparison_tables(runs), page_of(**runs)
    best = tables["best_decoding"].query("attribute == 'valence'")
    assert list(best["depth"]) == [1 / 3, 1 / 6]  # the planted layer is 1
    assert best["evidence"].all()
    assert list(tables["runs"]["naming_auc"]) == [r.naming["auc"].mean() for r in runs.values()]
    curves, *_ = page["layers"]
    lines = curves.draw().axes[0].lines[1:]
    assert [(len(line.get_xdata()), line.get_xdata()[-1]) for line in lines] == [(4, 1), (7, 1)]
    erasure = page["interventions"][0].draw().axes[0].collections[-1].get_offsets()[:, 0]
    assert list(erasure) == list(runs["deep"].interventions.query("method == 'erase'")["effect"])


def test_runs_without_a_model_are_compared(tmp_path):
    tables, _ = results()
    names = "attribute_scores", "reliability", "participants", "attribute_weights", "noise_ceiling"
    human = {name: tables[name] for name in names}
    folders = [publish(tmp_path / lab / "run", human, {"sizes": []}) for lab in ("us", "them")]
    page = write_comparison(folders, tmp_path / "out").read_text(encoding="utf-8")
    assert "<h1>us/run and them/run</h1>" in page
    assert "figure-attribute_weights" in page
    assert "no model" in page
    assert "roberta" not in page
