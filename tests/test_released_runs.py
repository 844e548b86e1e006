"""Runs that affectscope 0.1.0 and 0.2.0 made, with tiny models. Never regenerate format-*/."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import affectscope

STATISTICS = {
    "embeddings",
    "vectors",
    "layers",
    "weights",
    "rsa",
    "representations",
    "splits",
    "model",
    "statistics",
}
NEWER_ANALYSES = {
    "answer-means",
    "masks",
    "interventions",
    "conditional-masks",
    "conditional-interventions",
}


@pytest.fixture(params=["neurons", "appraisal"])
def study(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "lab"))
    return Path(request.param)


def test_it_opens_whole_and_rebuilds_its_report(study):
    run = affectscope.open_results(study / "run")

    assert run.provenance()["format"] == 1
    assert set(run.results()) == {path.stem for path in study.glob("run/results/*.csv")}
    for name in affectscope.status(run)["stage"][:-1]:
        assert all(run.shards(name).load(unit) for unit in run.shards(name).units)
    assert "Methods" in affectscope.write_report(run).read_text()


def test_it_predicts_as_it_did(study):
    expected = pd.read_csv(study / "predictions.csv", keep_default_na=False)
    found = affectscope.predict(study / "run", expected["text"])
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4)


def test_it_resumes_without_repeating_the_models_work(study, monkeypatch):
    from affectscope.running import runner

    before, done, run_unit = (
        affectscope.open_results(study / "run").results(),
        set(),
        runner.run_unit,
    )
    monkeypatch.setattr(
        runner, "run_unit", lambda stage, *rest: done.add(stage.name) or run_unit(stage, *rest)
    )
    upgrade = (
        {"prompts.start": "data", "lesions.ablation": "zero"} if study.name == "neurons" else {}
    )
    after = affectscope.run(study, study / "run", upgrade, progress=False)

    assert done <= STATISTICS | NEWER_ANALYSES
    name = "accuracy" if study.name == "neurons" else "feature_rdms"
    for table in {name, "attribute_effects", "hidden_words"} & set(before):
        pd.testing.assert_frame_equal(
            after.results()[table][list(before[table])], before[table], atol=1e-5
        )
    versions = [v for stage in after.provenance()["stages"].values() for v in stage["versions"]]
    assert {"affectscope": "0.1.0"} in versions
    assert after.provenance()["versions"] in versions


@pytest.fixture
def names_study(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format-2"), tmp_path / "lab"))
    return Path("names")


def test_format_2_report_withholds_link_and_leaves_tables_unchanged(names_study):
    stored = {path: path.read_bytes() for path in names_study.glob("run/results/*.csv")}
    run = affectscope.open_results(names_study / "run")
    assert run.results().intervention_link["p"].notna().all()

    page = affectscope.write_report(run).read_text()

    assert "its test is withheld" in page
    assert 'id="figure-intervention_link"' not in page
    assert "results/findings.csv" not in page
    assert {path: path.read_bytes() for path in names_study.glob("run/results/*.csv")} == stored
    expected = pd.read_csv(names_study / "predictions.csv", keep_default_na=False)
    actual = affectscope.predict(run, expected["text"])
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, atol=1e-4)


def test_format_2_resumes_with_same_columns_and_effects(names_study):
    before = affectscope.open_results(names_study / "run").results()
    upgrade = {"interventions.methods": ["erase", "steer", "lesion"]}
    run = affectscope.run(names_study, names_study / "run", upgrade, progress=False)
    after = run.results()

    for name, table in before.items():
        assert set(table) <= set(after[name]), name
    for name, column in {"interventions": "effect", "layer_decoding": "r", "naming": "auc"}.items():
        pd.testing.assert_series_equal(after[name][column], before[name][column], atol=1e-4)
    assert after.provenance["stages"]["states"] == before.provenance["stages"]["states"]
    (earlier,) = (run.path / "earlier").iterdir()
    comparison = affectscope.compare([earlier, run], "comparison")
    links = pd.read_csv(comparison.parent / "results/intervention_link.csv")
    assert links.loc[links["run"] == earlier.name, "p"].isna().sum() == 3
