"""Whenever a run stops, only the work in flight is lost, and old and new results never mix."""

import errno
import os
import shutil
import subprocess
from itertools import count

import pytest
from toy_run import command, run_toy, started, wait_until

from affectscope.errors import InputError
from affectscope.running.folder import RunFolder, run_status

OLD = {"units": 1, "scale": 1}
NEW = {"units": 3, "scale": 2}


def tables_in(folder):
    return {path.name: path.read_bytes() for path in (folder / "results").glob("*.csv")}


@pytest.fixture
def old(tmp_path):
    folder = run_toy(tmp_path / "old", **OLD)
    folder.write("report.html", b"old")
    folder.write("figures/old.png", b"old")
    return folder.path


@pytest.fixture
def new(tmp_path):
    return run_toy(tmp_path / "new", **NEW).path


def assert_recovers(out, old, new, control):
    assert tables_in(out) in ({}, tables_in(old), tables_in(new))
    if (out / "provenance.json").exists():
        assert {f"{name}.csv" for name in RunFolder(out).tables()} == set(tables_in(out))
    saved = {path.stem for path in out.glob("stages/draws-*/*.npz")}
    n_before = len(started(control))
    run_toy(out, control=control, **NEW)
    assert {entry["unit"] for entry in started(control)[n_before:]} == {"u0", "u1", "u2"} - saved
    assert tables_in(out) == tables_in(new)
    assert not (out / "report.html").exists()
    assert not (out / "figures").exists()
    (kept,) = (report.parent for report in out.glob("earlier/*/report.html"))
    assert tables_in(kept) == tables_in(old)
    assert RunFolder(kept).tables()
    assert (kept / "figures/old.png").exists()
    assert [path.name for path in out.rglob(".*") if path.name != ".lock"] == []


def test_a_kill_between_any_two_changes_to_the_folder(old, new, tmp_path):
    """A copy made just before a change is the folder that a kill at that moment would leave."""
    out, moments = shutil.copytree(old, tmp_path / "run"), []

    def after_copying(change):
        def copy_then_change(*arguments):
            moments.append(shutil.copytree(out, tmp_path / f"moment-{len(moments)}"))
            return change(*arguments)

        return copy_then_change

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "rename"):
            patch.setattr(os, name, after_copying(getattr(os, name)))
        run_toy(out, **NEW)
    assert len(moments) > 20
    for moment in moments:
        assert_recovers(moment, old, new, tmp_path)


def test_a_disk_that_fills_at_any_write(old, new, tmp_path):
    for room in count():
        out, writes = shutil.copytree(old, tmp_path / f"room-{room}"), count()

        def fsync(descriptor, writes=writes, room=room):
            if next(writes) >= room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            try:
                run_toy(out, **NEW)
                break
            except InputError as error:
                assert "No space left" in str(error)
        assert RunFolder(out).tables()
        assert_recovers(out, old, new, tmp_path)
    assert room > 10


def test_a_busy_folder_refuses_a_second_run_until_the_first_is_killed(new, tmp_path):
    out = tmp_path / "run"
    (tmp_path / "u2.hold").touch()
    with subprocess.Popen(command(out, control=tmp_path, **NEW)) as first:
        try:
            wait_until(lambda: len(started(tmp_path)) == 3)
            with pytest.raises(InputError, match="Another run is working"):
                run_toy(out, **NEW)
            assert run_status(out).done[0] == 2
        finally:
            first.kill()
    (tmp_path / "u2.hold").unlink()
    run_toy(out, control=tmp_path, **NEW)
    assert [entry["unit"] for entry in started(tmp_path)] == ["u0", "u1", "u2", "u2"]
    assert tables_in(out) == tables_in(new)
