"""Work is known by what it depends on: none is redone, and none is wrongly reused."""

import errno
import fcntl
import shutil
import threading
import time
import typing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from appraisal_toys import EMOTIONS, make_stories, write_study
from tiny import save_tiny_model
from toy_study import CONCEPTS, run_without_report, write_toy_study

import affectscope
from affectscope import InputError
from affectscope.lm import engine, files

UNIFORM = {"lesions.control": "uniform", "lesions.spare": 0}


@pytest.fixture
def study(tmp_path):
    return write_toy_study(tmp_path)


@pytest.fixture
def scored(monkeypatch):
    """The number of seeds in each lesioned model's call."""
    calls, lesioned, margins = [], engine.Engine.lesioned, engine.Engine.margins
    pending = []
    monkeypatch.setattr(engine.Engine, "lesioned", lambda *a: pending.append(1) or lesioned(*a))

    def count(self, prompts, *arguments, **options):
        if pending:
            calls.append(pending.pop() * prompts.shape[1])
        return margins(self, prompts, *arguments, **options)

    monkeypatch.setattr(engine.Engine, "margins", count)
    return calls


def test_ratings_saved_while_a_run_starts_leave_no_stale_statistics(study, tmp_path, monkeypatch):
    ratings, tokenizer = tmp_path / "ratings.csv", files.ModelFiles.tokenizer
    edited = pd.read_csv(ratings).assign(valence=[1, 9, 2, 8, 3, 5])

    def save_meanwhile(self):
        edited.to_csv(ratings, index=False)
        return tokenizer(self)

    monkeypatch.setattr(files.ModelFiles, "tokenizer", save_meanwhile)
    stale = run_without_report(study, tmp_path / "run").results()["attribute_weights"]
    again = run_without_report(study, tmp_path / "run").results()["attribute_weights"]
    fresh = run_without_report(study, tmp_path / "fresh").results()["attribute_weights"]

    assert not stale.equals(fresh)
    pd.testing.assert_frame_equal(again, fresh)


@pytest.mark.parametrize("layout", ["readout", "joint"])
def test_a_new_seed_is_the_only_one_scored(study, tmp_path, scored, layout):
    settings = UNIFORM | {"prompts.layout": layout, "lesions.ablation": "zero"}
    more = settings | {"prompts.seeds": [1, 2, 3]}
    run_without_report(study, tmp_path / "run", settings)
    scored.clear()
    added = run_without_report(study, tmp_path / "run", more).results()

    # The test sample, the intact model and four controls; four selective masks may have changed.
    assert 6 + 4 <= sum(scored) <= 6 + 4 * 3
    fresh = run_without_report(study, tmp_path / "fresh", more).results()
    pd.testing.assert_frame_equal(added["mask_scores"], fresh["mask_scores"])


def test_a_renamed_attribute_is_not_scored_again(study, tmp_path, scored):
    before = run_without_report(study, tmp_path / "run", UNIFORM).results()["attribute_effects"]
    scored.clear()
    renamed = UNIFORM | {"data.ratings.columns": {"affect": "valence"}}
    after = run_without_report(study, tmp_path / "run", renamed).results()["attribute_effects"]

    assert scored == []
    drops = [table.set_index("attribute")["drop"] for table in (before, after)]
    assert drops[0]["valence"] == drops[1]["affect"]


def test_a_resumed_run_keeps_its_commit(study, tmp_path, monkeypatch):
    from huggingface_hub import constants

    cache, commits = tmp_path / "hub" / "models--lab--tiny", ["a" * 40, "b" * 40]
    shutil.copytree(tmp_path / "model", cache / "snapshots" / commits[0])
    save_tiny_model(cache / "snapshots" / commits[1], seed=1)
    (cache / "refs").mkdir()
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache.parent))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    def commit_used(head, out, **more):
        (cache / "refs" / "main").write_text(head)
        run = run_without_report(study, tmp_path / out, {"model.name": "lab/tiny", **more})
        return run.provenance()["facts"]["model"]["revision"]

    assert commit_used(commits[0], "run") == commit_used(commits[1], "run") == commits[0]
    assert commit_used(commits[1], "new") == commits[1]
    assert commit_used(commits[1], "run", **{"model.revision": commits[1]}) == commits[1]


def test_each_stage_names_the_versions_that_computed_it(study, tmp_path):
    provenance = run_without_report(study, tmp_path / "run").provenance()
    assert provenance["stages"]["prompts"]["versions"] == [provenance["versions"]]


@pytest.mark.parametrize(
    ("start", "shared", "done", "total"),
    [("data", True, 4, 6), ("data", False, 4, 6 * len(CONCEPTS)), ("neutral", True, 7, 9)],
)
@pytest.mark.parametrize("seconds", [0, 60])
def test_tuning_resumes_from_its_checkpoint(
    study, tmp_path, monkeypatch, start, shared, done, total, seconds
):
    settings = {"prompts": {"seeds": [1], "shared": shared, "start": start}, "tuning.dropout": 0.1}
    whole = affectscope.tune(study, tmp_path / "whole", settings)
    steps, gradient, stop = [], torch.Tensor.lerp_, done * (4 if shared else 2)

    def count(*arguments):
        steps.append(1)
        if len(steps) == stop + 1:
            raise KeyboardInterrupt
        return gradient(*arguments)

    monkeypatch.setattr(torch.Tensor, "lerp_", count)
    if not seconds:
        monkeypatch.setattr("affectscope.neurons.prompts.tuning.SECONDS_BETWEEN_SAVES", 0)
    with pytest.raises(KeyboardInterrupt):
        affectscope.tune(study, tmp_path / "run", settings)
    resumed = affectscope.tune(study, tmp_path / "run", settings)

    assert resumed.equals(whole)
    a_step = stop // done
    repeated = (len(steps) - 1) // a_step - total
    assert repeated == (0 if seconds == 0 else 1)
    assert not list(tmp_path.glob("run/stages/*/*.checkpoint.npz"))


def test_rsa_keeps_to_the_cores_allowed(study, tmp_path, monkeypatch):
    from affectscope.neurons import rsa

    threads, rdms = set(), rsa.neuron_rdms

    def note_thread(values):
        threads.add(threading.current_thread().name.rpartition("_")[2])
        time.sleep(0.002)  # long enough for a pool to start its other threads
        return rdms(values)

    monkeypatch.setattr(rsa, "neuron_rdms", note_thread)
    monkeypatch.setattr(rsa, "CHUNK_VALUES", 2000)
    for cores, expected in ((1, {"0"}), (3, {"0", "1", "2"})):
        threads.clear()
        run_without_report(study, tmp_path / str(cores), {"execution.cores": cores})
        assert threads - {"MainThread"} == expected


def test_stored_activations_come_back_with_their_layers(study, tmp_path):
    run = run_without_report(study, tmp_path / "run", {"extras.text_means": True})
    for stage, unit in (("activations", "prompts"), ("text-means", "trained")):
        rsa = affectscope.rsa(
            run.shards(stage).path(unit), tmp_path / "ratings.csv", permutations=19
        )
        assert rsa["layer"].max() == 2
        assert run.representations()[f"{stage}/{unit}"]["layer"].max() == 2


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_runs_and_resumes(study, tmp_path, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, "no locks here")

    monkeypatch.setattr(fcntl, "flock", refuse)
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / ".lock").touch()  # as a killed run leaves it
    for _ in range(2):
        assert affectscope.tune(study, tmp_path / "run")["prompts"].notnull().all()


def test_frames_give_the_same_results_as_files(study, tmp_path):
    ratings = pd.read_csv(tmp_path / "ratings.csv", index_col="concept") + 0.034
    ratings.to_csv(tmp_path / "ratings.csv")
    frames = {f"data.{n}": pd.read_csv(tmp_path / f"{n}.csv") for n in ("texts", "similarity")}
    files = run_without_report(study, tmp_path / "files").results()
    given = run_without_report(study, tmp_path / "frames", frames | {"data.ratings": ratings})

    for name, table in files.items():
        pd.testing.assert_frame_equal(given.results()[name], table)
    pd.testing.assert_frame_equal(affectscope.ratings(ratings).scores, ratings, check_names=False)
    values = xr.DataArray(np.eye(6, 8), {"concept": CONCEPTS}, ("concept", "neuron"))
    imported = {"data.texts": "none", "data.activations": values}
    assert len(run_without_report(study, tmp_path / "arrays", imported).results().top_neurons) == 4


def test_an_array_stands_for_a_brain_file(tmp_path):
    matrix = np.abs(np.subtract.outer(*[np.arange(5.0) ** 2] * 2))
    brain = {"path": matrix, "region": "V1", "emotions": EMOTIONS}
    overrides = {"data.stories": make_stories(), "data.brain": brain}
    results = run_without_report(write_study(tmp_path), tmp_path / "run", overrides).results()
    assert results.brain_rdms["distance"].max() == 16


@pytest.mark.parametrize(
    "arguments", [{"masks": {"a": [10**6]}}, {"masks": [1]}, {"masks": {"a": [1]}, "dose": -1}]
)
def test_a_bad_lesion_is_refused_before_tuning(study, tmp_path, arguments):
    with pytest.raises(InputError):
        affectscope.lesion(study, tmp_path / "run", **arguments)
    assert not (tmp_path / "run").exists()


def test_results_are_typed(study, tmp_path):
    results = run_without_report(study, tmp_path / "run").results()

    assert isinstance(results, affectscope.NeuronResults)
    assert results.accuracy is results["accuracy"]
    with pytest.raises(KeyError, match="Did you mean 'accuracy'"):
        results["acuracy"]
    with pytest.raises(KeyError, match="undeclared columns"):
        results.checked({"accuracy": results.accuracy.assign(other=1)})
    assert not hasattr(results, "hidden_words")
    for name in affectscope.__all__:
        typing.get_type_hints(getattr(affectscope, name))
    assert typing.get_type_hints(affectscope.init)["return"] is Path


def test_both_studies_guard_against_the_same_repeats(study, tmp_path):
    texts = pd.read_csv(tmp_path / "texts.csv")
    texts["split"] = np.resize(["train", "train", "dev", "test"], len(texts))
    texts.loc[0, "text"] = texts.loc[3, "text"].upper().replace(" ", ", ") + "!"
    texts.to_csv(tmp_path / "texts.csv", index=False)
    run = run_without_report(study, tmp_path / "run")
    assert run.provenance()["facts"]["n_repeated"] == 1


def test_every_interval_follows_alpha(study, tmp_path):
    wide, narrow = (
        run_without_report(study, tmp_path / "run", {"inference.alpha": alpha}).results()
        for alpha in (0.05, 0.4)
    )
    widths = [one["attribute_weights"].eval("ci_high - ci_low").mean() for one in (wide, narrow)]
    assert widths[1] < widths[0]
    assert narrow.level == "60%"
