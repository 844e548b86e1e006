"""The neuron study end to end, on tiny models."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from toy_study import CONCEPTS, run_without_report, write_toy_study

import affectscope

PAPER = {
    "prompts": {"layout": "joint", "start": "random", "shared": False, "positions": "zero"},
    "prompts.answers": ["negative", "positive"],
    "tuning": {"epochs": 1, "batch": 4, "dropout": 0.1, "bias_correction": False},
    "lesions.control": "uniform",
    "recording.site": "before",
}
EXTRAS = {
    "extras": {
        "untrained_model": True,
        "least_related": True,
        "doses": [0.5, 2],
        "hide_words": True,
        "words": {"joy": ["w0"]},
    },
    "lesions.ablation": "mean",
    "prompts.start": "data",
}


@pytest.fixture
def study(tmp_path):
    return write_toy_study(tmp_path)


def stored_shards(folder):
    return {path: path.stat().st_mtime_ns for path in folder.path.glob("stages/*/*.npz")}


def stages_redone(study, out, overrides):
    before = stored_shards(affectscope.open_results(out))
    after = stored_shards(run_without_report(study, out, overrides))
    assert before.items() <= after.items()
    return [path.parent.name.rsplit("-", 1)[0] for path in after.keys() - before.keys()]


def assert_same_results(first, second):
    assert first.keys() == second.keys()
    for name, table in first.items():
        pd.testing.assert_frame_equal(table, second[name], check_exact=True, obj=name)


@pytest.mark.parametrize("model_type", ["roberta", "llama"])
def test_every_extra_reaches_the_report(tmp_path, model_type):
    folder = affectscope.run(write_toy_study(tmp_path, model_type), tmp_path / "run", EXTRAS)

    results = folder.results()
    assert set(results["representations"]["representation"]) == {
        "prompts",
        "untrained prompts",
        "text means",
        "untrained model",
    }
    doses = results["dose_response"].groupby("dose")["accuracy"].mean()
    assert list(doses.index) == [0, 0.5, 1, 2]
    assert doses[1] == pytest.approx(results["lesion_baseline"]["accuracy"].mean())
    hidden = results["hidden_words"].set_index("concept")
    assert hidden.loc["joy", "n_changed"] == hidden.loc["joy", "n"] / 2
    assert len(results["least_related"]) == len(results["attribute_effects"]) == 4
    assert "least related" in (folder.path / "report.html").read_text().lower()


def test_reported_scores_follow_from_the_stored_margins(study, tmp_path):
    folder = run_without_report(study, tmp_path / "run")

    shards = folder.shards("test")
    shard = shards.load(shards.units[0])
    for row in folder.results()["accuracy"].itertuples():
        own = shard["concept"] == sorted(CONCEPTS).index(row.concept)
        margins, present = shard["margins"][own, row.seed - 1], shard["present"][own]
        assert (row.n, present.mean()) == (own.sum(), 0.5)
        assert row.accuracy == np.mean((margins > 0) == present)
        assert row.auc == pytest.approx(roc_auc_score(present, margins))


@pytest.mark.parametrize("settings", [{}, PAPER], ids=["default", "paper"])
def test_cores_and_memory_change_no_bit(study, tmp_path, settings):
    small = {"execution": {"cores": 1, "memory_gb": 0.001}}
    one = run_without_report(study, tmp_path / "one", settings | small)
    many = run_without_report(study, tmp_path / "many", settings | {"execution.cores": 3})

    assert_same_results(one.results(), many.results())
    for unit in one.shards("lesions").units:
        margins = [run.shards("lesions").load(unit)["margins"] for run in (one, many)]
        np.testing.assert_array_equal(*margins)


def test_a_changed_setting_redoes_only_what_it_touches(study, tmp_path):
    out = run_without_report(study, tmp_path / "run").path

    assert stages_redone(study, out, {"execution.cores": 1}) == []
    assert set(stages_redone(study, out, {"inference.alpha": 0.1})) == {
        "weights",
        "vectors",
        "layers",
        "rsa",
    }
    assert stages_redone(study, out, {"lesions.controls": 6}) == ["lesions"] * 2
    assert stages_redone(study, out, {"prompts.seeds": [1, 2, 3]}).count("prompts") == 1
    assert stages_redone(study, out, {"tuning.steps": 5}).count("prompts") == 2


def test_the_order_of_the_ratings_changes_no_effect(study, tmp_path):
    first = run_without_report(study, tmp_path / "first").results()
    ratings = pd.read_csv(tmp_path / "ratings.csv", index_col="concept")
    ratings.iloc[::-1, ::-1].to_csv(tmp_path / "ratings.csv")
    second = run_without_report(study, tmp_path / "second").results()

    effects = [
        run["attribute_effects"].set_index("attribute").sort_index() for run in (first, second)
    ]
    pd.testing.assert_frame_equal(*effects)


def test_nothing_in_the_test_split_reaches_the_prompts(study, tmp_path):
    texts = pd.read_csv(tmp_path / "texts.csv")
    texts["split"] = np.resize(["train", "train", "dev", "test"], len(texts))
    texts.to_csv(tmp_path / "texts.csv", index=False)
    before = affectscope.tune(study, tmp_path / "before")
    tested = texts["split"] == "test"
    texts.loc[tested, "label"] = texts.loc[tested, "label"].to_numpy()[::-1]
    texts.loc[tested, "text"] += " w20 w21"
    texts.to_csv(tmp_path / "texts.csv", index=False)

    assert before.equals(affectscope.tune(study, tmp_path / "after"))


def test_another_model_cannot_take_over_a_run_folder(study, tmp_path):
    out = run_without_report(study, tmp_path / "run").path
    (tmp_path / "other").mkdir()
    write_toy_study(tmp_path / "other", "gpt2")

    with pytest.raises(affectscope.InputError, match="model"):
        run_without_report(study, out, {"model.name": "other/model"})


def test_stages_alone_agree_with_the_whole_study(study, tmp_path):
    activations = affectscope.record(study, tmp_path / "steps")
    rsa = affectscope.rsa(activations, tmp_path / "ratings.csv", permutations=49)
    whole = run_without_report(study, tmp_path / "whole", {"lesions.spare": 0}).results()
    top = whole["top_neurons"].query("attribute == 'valence'")
    scores = affectscope.lesion(study, tmp_path / "steps", {"mine": top["neuron"]})

    np.testing.assert_allclose(
        rsa["tau"].sel(attribute="valence", neuron=[*top["neuron"]]), top["tau"]
    )
    expected = whole["attribute_effects"].set_index("attribute").loc["valence", "selective_auc"]
    assert scores.query("mask == 'mine'")["auc"].mean() == pytest.approx(expected)


def test_activations_made_elsewhere_need_no_model(study, tmp_path):
    values = np.random.default_rng(0).normal(size=(6, 2, 3, 20))
    np.savez(tmp_path / "own.npz", activations=values, concepts=CONCEPTS[::-1])
    overrides = {"data.texts": "none", "data.activations": "own.npz", "model.name": "absent"}

    folder = run_without_report(study, tmp_path / "run", overrides)

    assert folder.provenance()["facts"]["n_layers"] == 3
    assert len(folder.results()["top_neurons"]) == 4 * 6


def test_activations_made_elsewhere_can_choose_the_masks_of_a_model(study, tmp_path):
    values = np.random.default_rng(0).normal(size=(6, 288))
    values[:, 200] = pd.read_csv(tmp_path / "ratings.csv")["valence"]
    np.savez(tmp_path / "own.npz", activations=values, concepts=CONCEPTS)

    folder = run_without_report(study, tmp_path / "run", {"data.activations": "own.npz"})

    best = folder.results()["top_neurons"].query("attribute == 'valence'").iloc[0]
    assert (best["neuron"], best["layer"], best["unit"]) == (200, 2, 8)
    shards = folder.shards("lesions")
    (unit,) = (name for name in shards.units if name.startswith("selective-29-3-"))
    assert shards.load(unit)["neurons"][0] == 200


def test_a_single_stage_leaves_a_finished_run_finished(study, tmp_path):
    out = run_without_report(study, tmp_path / "run").path
    before = affectscope.status(out)
    affectscope.tune(study, out, {"tuning.steps": 3})
    pd.testing.assert_frame_equal(affectscope.status(out), before)


def test_predictions_keep_every_row_and_match_the_test_scores(study, tmp_path):
    texts = pd.read_csv(tmp_path / "texts.csv")
    folder = run_without_report(study, tmp_path / "run")
    shard = folder.shards("test").load(folder.shards("test").units[0])

    table = affectscope.predict(folder, [texts["text"][shard["text"][0]], " ", "w1 " * 500])

    assert list(table["note"]) == ["", "empty", "cut"]
    assert table.filter(like="p_").iloc[1].isna().all()
    expected = 1 / (1 + np.exp(-shard["margins"][0].mean()))
    assert table["p_anger"][0] == pytest.approx(expected, abs=1e-5)
    assert list(affectscope.predict(folder, []).columns) == list(table.columns)
