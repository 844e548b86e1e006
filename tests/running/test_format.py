"""format-1/ must open for ever. Never write it again: a new format gets a folder of its own."""

import json
import shutil
from pathlib import Path

import pytest
from toy_run import AWKWARD_NAMES, run_toy, started

from affectscope.errors import InputError
from affectscope.running.folder import FORMAT, RunFolder, run_status


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "run")


def test_a_format_1_folder_opens(stored):
    folder = RunFolder(stored)
    assert (folder.provenance()["format"], folder.provenance()["facts"]) == (1, {"n": 2})
    assert list(folder.tables()["scale_1"].concept) == AWKWARD_NAMES
    draws = folder.shards("draws")
    means = [draws.load(unit)["values"].mean() for unit in draws.units]
    assert means == pytest.approx(list(folder.tables()["means"]["mean"]))
    assert set(run_status(stored).state) == {"done"}


def test_a_format_1_folder_resumes(stored, tmp_path):
    run_toy(stored, units=3, control=tmp_path)
    assert [entry["unit"] for entry in started(tmp_path)] == ["u2"]


@pytest.mark.parametrize("use", [run_toy, run_status, lambda path: RunFolder(path).tables()])
def test_a_newer_format_is_refused_and_left_alone(stored, use):
    for name in ("run.json", "provenance.json"):
        (stored / name).write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(InputError, match=f"format {FORMAT + 1}.*Upgrade"):
        use(stored)
    assert json.loads((stored / "run.json").read_text()) == {"format": FORMAT + 1}
