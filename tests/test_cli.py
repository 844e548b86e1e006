"""The command, as a user types it."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import kendalltau
from toy_study import CONCEPTS, write_toy_study

from affectscope.config.load import builtin_studies, load_study


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_toy_study(tmp_path_factory.mktemp("study"))


def test_a_run_and_what_can_be_done_with_it(command, study, tmp_path):
    out = tmp_path / "run"
    assert "12 prompts" in command("check", study).out
    assert command("run", study, "--out", out, "--set", "size=smoke").out.strip().endswith(".html")
    assert "not begun" not in command("status", out).out

    (out / "report.html").unlink()
    command("report", out)
    assert "smoke" in (out / "report.html").read_text().lower()

    (tmp_path / "new.txt").write_bytes('w1 w40\r\n\r\n=w2, "w41"\u2028w5\n'.encode("utf-8-sig"))
    printed = command("predict", out, tmp_path / "new.txt").out
    table = pd.read_csv(io.StringIO(printed), keep_default_na=False)
    assert list(table["text"]) == ["w1 w40", "", '\'=w2, "w41"\u2028w5']
    assert list(table["note"]) == ["", "empty", ""]
    afresh = subprocess.run(
        [sys.executable, "-m", "affectscope", "predict", out],
        input=(tmp_path / "new.txt").read_bytes(),
        capture_output=True,
        check=True,
    )
    assert afresh.stdout.decode() == printed


def test_ratings_prints_means_and_reliability(command, tmp_path):
    (tmp_path / "r.csv").write_text(
        "participant;Emotion;valence\na;joy;8\nb;joy;7,5\na;fear;2\nb;fear;-99\na;awe;6\nb;awe;5\n"
    )
    printed = command("ratings", tmp_path / "r.csv", "--set", "missing=[-99]")
    assert printed.out.split() == ["concept,valence", "joy,7.75", "fear,2.0", "awe,5.5"]
    assert "ICC" in printed.err


def test_rsa_writes_a_row_for_each_neuron_and_attribute(command, study, tmp_path):
    values = np.random.default_rng(0).normal(size=(6, 2, 10)).astype(np.float32)
    np.savez(tmp_path / "a.npz", activations=values[::-1], emotions=CONCEPTS[::-1], seeds=[1, 2])
    ratings, out = study.parent / "ratings.csv", tmp_path / "rsa.csv"

    command("rsa", "--activations", tmp_path / "a.npz", "--attributes", ratings, "--out", out)

    table = pd.read_csv(out)
    assert (list(table), len(table)) == (["neuron", "attribute", "tau", "p", "q"], 40)
    rdm = pdist(values[:, :, 3], "cityblock")
    expected = kendalltau(rdm, pdist(pd.read_csv(ratings)[["arousal"]]).round(9)).statistic
    assert table.query("neuron == 3 and attribute == 'arousal'")["tau"].item() == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    "arguments, expected",
    [
        (["run", "exampel", "--out", "x"], "Did you mean 'example'?"),
        (["check", "example", "--set", "size"], "KEY=VALUE"),
        (["status", "."], "not a run folder"),
        (["predict", ".", "absent.txt"], "absent.txt"),
        (["ratings", "own.csv", "--out", "own.csv"], "also an input"),
        (["ratings", "own.csv", "--set", "mising=[1]"], "Did you mean 'missing'?"),
        (["init", "."], "study.toml is there already"),
        (["data", "goemotion"], "goemotions"),
    ],
)
def test_bad_input_exits_with_2_and_loses_nothing(
    command, tmp_path, monkeypatch, arguments, expected
):
    monkeypatch.chdir(tmp_path)
    for name in ("own.csv", "study.toml"):
        (tmp_path / name).write_text("mine")

    assert expected in command(*arguments, status=2).err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine", "mine"]


@pytest.mark.parametrize("name", builtin_studies())
def test_init_copies_a_built_in_study(command, tmp_path, name):
    command("init", tmp_path, "--from", name)
    copied, original = (load_study(source).settings for source in (tmp_path, name))
    moved = original.model_dump_json().replace(f"builtin:{name}/", f"{tmp_path}/")
    assert copied.model_dump_json() == moved


def test_help_loads_no_heavy_library():
    code = "import sys, affectscope.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"torch", "pandas", "numpy", "pydantic"} & set(loaded.stdout.split())
