import shutil

import pytest
from toy_run import AWKWARD_NAMES, run_toy, started, toy_stage, toy_study

from affectscope.errors import InputError
from affectscope.running import runner
from affectscope.running.folder import RunFolder, run_status
from affectscope.running.runner import open_run


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


def units_started(control):
    return [entry["unit"] for entry in started(control)]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_results_come_back_exactly_and_the_csv_is_safe(out):
    folder = run_toy(out)
    assert list(folder.results()["scale_1"].concept) == AWKWARD_NAMES
    assert "'=x,2" in (out / "results/scale_1.csv").read_text()
    record = folder.provenance()
    assert (record["name"], record["kind"], record["device"]) == ("toy", "neurons", "cpu")
    assert (record["facts"]["n"], list(record["seconds"])) == (4, ["draws", "means"])
    with pytest.raises(InputError, match="no stage 'other'"):
        folder.shards("other")


def test_a_named_index_is_published_as_a_column(out):
    table = run_toy(out).results()["means"]
    with open_run(toy_study(), out, {"name": "toy"}, progress=False) as run:
        run.publish({"means": table.set_index("unit")}, facts={}, inputs={})
    assert run.folder.tables()["means"].equals(table)


def test_only_what_a_change_touches_is_redone(out, tmp_path):
    run_toy(out, units=2, control=tmp_path)
    run_toy(out, units=2, control=tmp_path, scale=2, cores=1, memory_gb=1)
    assert units_started(tmp_path) == ["u0", "u1"]
    run_toy(out, units=3, control=tmp_path)
    run_toy(out, units=1, control=tmp_path, seed=1)
    run_toy(out, units=3, control=tmp_path)
    assert units_started(tmp_path) == ["u0", "u1", "u2", "u0"]


def test_tables_are_reused_until_the_code_changes(out, monkeypatch):
    computed = []
    with open_run(toy_study(), out, {}, progress=False) as run:
        for code in ("old", "old", "new"):
            monkeypatch.setattr(runner, "code_key", lambda code=code: code)
            run.tables("tables", {}, lambda code=code: computed.append(code) or {})
    assert computed == ["old", "new"]


def test_damaged_shards_and_results_are_made_again(out, tmp_path):
    folder = run_toy(out)
    expected, draws = contents(out / "results"), folder.shards("draws")
    whole = draws.path("u1").read_bytes()
    draws.path("u1").write_bytes(whole[:-100])
    draws.path("u3").write_bytes(whole[:1000] + b"\0\0" + whole[1002:])
    (out / "tables.npz").write_bytes(b"")
    (out / "results/means.csv").unlink()
    assert list(run_status(out).done) == [2, 1, 1]
    with pytest.raises(InputError, match="damaged"):
        folder.results()
    assert run_toy(out, control=tmp_path).results()
    assert units_started(tmp_path) == ["u1", "u3"]
    assert contents(out / "results") == expected


def test_changed_settings_keep_the_earlier_results_apart(out):
    first = run_toy(out)
    first.write("figures/old.png", b"old")
    first.write("report.html", b"old")
    staying = ("stages/", "run.json", ".lock")
    published = {name: data for name, data in contents(out).items() if not name.startswith(staying)}
    run_toy(out, units=1, seed=1, scale=2)
    (earlier,) = (out / "earlier").iterdir()
    assert contents(earlier) == published
    assert set(contents(out / "results")) == {"means.csv", "scale_2.csv"}
    assert not (out / "figures").exists()
    assert not (out / "report.html").exists()
    assert len(RunFolder(earlier).tables()["means"]) == 4
    assert len(RunFolder(earlier).shards("draws").records()) == 4
    run_toy(out, scale=3)
    assert len(list((out / "earlier").iterdir())) == 2


def test_the_same_results_again_displace_nothing(out):
    run_toy(out).write("report.html", b"kept")
    run_toy(out, cores=1)
    assert (out / "report.html").exists()
    assert not (out / "earlier").exists()


def test_a_report_of_replaced_results_is_not_written_beside_the_new(out):
    slow = run_toy(out)
    slow.results()
    run_toy(out, scale=2)
    with pytest.raises(InputError, match="replaced the results"):
        slow.write("report.html", b"stale")
    assert not (out / "report.html").exists()


def test_a_moved_folder_opens_and_resumes(out, tmp_path):
    run_toy(out)
    moved = shutil.move(out, tmp_path / "elsewhere")
    assert RunFolder(moved).shards("draws").load("u0")["values"].shape == (500,)
    run_toy(moved, control=tmp_path)
    assert started(tmp_path) == []
    assert not any(str(tmp_path).encode() in data for data in contents(moved).values())


def test_another_study_is_refused_and_changes_nothing(out):
    run_toy(out)
    before = contents(out)
    with pytest.raises(
        InputError, match=r"another study.*name is 'toy', and this one's is 'other'"
    ):
        run_toy(out, name="other")
    assert contents(out) == before


def test_a_run_that_saved_nothing_does_not_keep_the_folder(out, tmp_path):
    (tmp_path / "u0.fail").touch()
    with pytest.raises(InputError, match="bad input"):
        run_toy(out, control=tmp_path, name="mistaken")
    assert run_toy(out).provenance()["name"] == "toy"


@pytest.mark.parametrize(
    ("name", "message"), [("thesis.docx", "thesis.docx"), ("run.json", "did not write it")]
)
def test_a_foreign_folder_is_refused_and_left_alone(tmp_path, name, message):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match=message):
        run_toy(tmp_path)
    with pytest.raises(InputError, match="is a file"):
        run_toy(tmp_path / name)
    assert contents(tmp_path) == {name: b"{}"}


def test_status_follows_a_run(out, tmp_path):
    with pytest.raises(InputError, match="not a run folder"):
        run_status(out)
    (tmp_path / "u3.fail").touch()
    with pytest.raises(InputError, match="bad input"):
        run_toy(out, control=tmp_path)
    status = run_status(out)
    assert list(status.stage) == ["draws", "means", "results"]
    assert list(status.state) == ["begun", "not begun", "not begun"]
    assert (status.done[0], status.total[0]) == (3, 4)
    with pytest.raises(InputError, match="no results yet"):
        RunFolder(out).tables()
    run_toy(out)
    assert set(run_status(out).state) == {"done"}


def test_a_stage_may_have_no_units(out):
    with open_run(toy_study(), out, {}) as run:
        assert run.stage(toy_stage(units=0)).units == ()


def test_truncated_state_file_resumes_from_intact_stages(out, tmp_path):
    expected = contents(run_toy(out).path / "results")
    state = (out / "run.json").read_bytes()
    (out / "run.json").write_bytes(state[: len(state) // 2])

    run_toy(out, control=tmp_path)

    assert units_started(tmp_path) == []
    assert contents(out / "results") == expected
    assert set(run_status(out)["state"]) == {"done"}
