"""The SLURM executor, against real daemons on loopback."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal
from toy_run import command, run_toy, started, wait_until

from affectscope.errors import InputError
from affectscope.running import slurm
from affectscope.running.folder import RunFolder, run_status
from affectscope.running.settings import Execution
from affectscope.running.slurm_queue import find_partition

TESTS = Path(__file__).parents[1]
ON_SLURM = {"executor": "slurm", "device": "auto", "cores": 1, "slurm": {"tasks": 2}}
CANNOT_RUN_HERE = 77


@pytest.fixture(scope="module")
def cluster():
    pytest.importorskip("submitit")
    path = os.environ["PATH"] + ":/usr/sbin"
    if not all(shutil.which(name, path=path) for name in ("slurmctld", "slurmd", "munged", "srun")):
        pytest.skip("needs SLURM")
    script = [TESTS.parent / "scripts/local-slurm.sh", "sh", "-c", "echo $SLURM_CONF; cat"]
    with subprocess.Popen(script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as held:
        configuration = held.stdout.readline().strip()
        if not configuration and held.wait() == CANNOT_RUN_HERE:
            pytest.skip("needs root, and a host name that resolves to loopback")
        assert configuration
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SLURM_CONF", configuration)
            patch.setenv("PYTHONPATH", str(TESTS))
            patch.delenv("HF_HUB_OFFLINE", raising=False)
            yield


def starts_of(unit, control):
    return [entry for entry in started(control) if entry["unit"] == unit]


def test_survives_a_killed_submitter_a_time_limit_and_preemption(cluster, tmp_path):
    out, arguments = tmp_path / "my run", {"units": 6, "control": tmp_path, **ON_SLURM}
    for unit in ("u2", "u3"):
        (tmp_path / f"{unit}.hold").touch()
    with subprocess.Popen(command(out, **arguments)) as first:
        try:
            wait_until(lambda: starts_of("u2", tmp_path))
        finally:
            first.kill()
    assert run_status(out).done[0] >= 1

    again = command(out, progress=True, **arguments)
    with subprocess.Popen(again, stderr=subprocess.PIPE, text=True) as second:
        try:
            assert any("submitted earlier" in line for line in second.stderr)
            # The warning that SLURM sends before the time limit.
            job = starts_of("u2", tmp_path)[0]["job"]
            subprocess.run(["scancel", "--batch", "--signal=USR2", job], check=True)
            # What SLURM does to a job that it pre-empts.
            wait_until(lambda: starts_of("u3", tmp_path))
            subprocess.run(["scontrol", "requeue", starts_of("u3", tmp_path)[0]["job"]], check=True)
            wait_until(lambda: len(starts_of("u2", tmp_path) + starts_of("u3", tmp_path)) > 2)
            for unit in ("u2", "u3"):
                (tmp_path / f"{unit}.hold").unlink()
            assert second.wait(120) == 0
            assert "submitted job" not in second.stderr.read()
        finally:
            second.kill()

    log = started(tmp_path)
    assert " ".join(sorted(entry["unit"] for entry in log)) == "u0 u1 u2 u2 u3 u3 u4 u5"
    assert len({entry["job"] for entry in log}) == 2
    assert {(entry["offline"], entry["cores"]) for entry in log} == {("1", 1)}
    local = run_toy(tmp_path / "local", units=6)
    assert_frame_equal(RunFolder(out).tables()["means"], local.results()["means"], check_exact=True)
    assert not list(out.rglob("*.pkl*"))


def test_a_unit_that_fails_stops_the_run_with_its_message(cluster, tmp_path):
    (tmp_path / "u0.fail").touch()
    with pytest.raises(InputError, match=r"(?s)FAILED.*u0 has a bad input"):
        run_toy(tmp_path / "run", units=1, control=tmp_path, **ON_SLURM)
    assert len(started(tmp_path)) == 1


def test_a_job_that_the_user_cancels_is_not_submitted_again(cluster, tmp_path, monkeypatch):
    submit = slurm._submit

    def submit_and_cancel(*arguments):
        array = submit(*arguments)
        subprocess.run(["scancel", array], check=True)
        return array

    monkeypatch.setattr(slurm, "_submit", submit_and_cancel)
    with pytest.raises(InputError, match="was cancelled"):
        run_toy(tmp_path / "run", executor="slurm", slurm={"options": {"hold": True}})


@pytest.mark.parametrize(
    ("execution", "message"),
    [
        ({"slurm": {"partition": "gpu"}}, "no partition 'gpu'.*one of main"),
        ({"device": "cuda"}, "SLURM refused the job: .*gres"),
        ({"slurm": {"options": {"no-such-flag": 1}}}, "SLURM refused the job: .*no-such-flag"),
    ],
)
def test_a_request_that_the_cluster_cannot_meet_is_explained(cluster, tmp_path, execution, message):
    with pytest.raises(InputError, match=message):
        run_toy(tmp_path / "run", executor="slurm", **execution)


def test_without_slurm_the_message_says_where_to_run(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="login node"):
        run_toy(tmp_path / "run", executor="slurm")


@pytest.fixture
def large_cluster(monkeypatch, tmp_path):
    listing = "cpu*|2|4000|(null)\ngpu|64|500000|gpu:h100:4(S:0-1)\ngpu|32|250000|gpu:2"
    for name in ("sinfo", "sbatch"):
        (tmp_path / name).write_text(f"#!/bin/sh\necho '{listing}'\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))


def test_a_task_asks_for_what_its_partition_has(large_cluster):
    assert slurm.task_request(Execution()) == slurm.Request(gpu=False, cores=2, memory_mb=4000)
    on_gpus = {"slurm": {"partition": "gpu"}}
    assert slurm.task_request(Execution(**on_gpus)) == slurm.Request(True, 4, 8192)
    assert slurm.task_request(Execution(**on_gpus), needed_gb=30).memory_mb == 32 * 1024
    assert not slurm.task_request(Execution(device="cpu", **on_gpus)).gpu
    assert find_partition("cpu,gpu").cores == 64


def test_a_unit_that_outlasts_half_the_time_limit_is_not_requeued(monkeypatch):
    pytest.importorskip("submitit")
    task = slurm.Task(None, None, [], slurm.Request(False, 1, 1), Execution(slurm={"minutes": 10}))
    monkeypatch.setattr(slurm.time, "time", lambda: 1000)
    task()
    monkeypatch.setattr(slurm.time, "time", lambda: 1299)
    assert task.checkpoint().function is task
    monkeypatch.setattr(slurm.time, "time", lambda: 1301)
    assert task.checkpoint() is None


@pytest.mark.parametrize("value", ["lab\nrm -r ~", "a'b", "a b"])
def test_an_option_cannot_add_a_line_to_the_job_script(value):
    with pytest.raises(ValueError, match="account"):
        Execution(slurm={"options": {"account": value}})


def test_sbatch_variables_do_not_override_settings(monkeypatch):
    overriding = ["JOB_NAME", "TIMELIMIT", "PARTITION", "MEM_PER_CPU", "ARRAY_INX", "ACCOUNT"]
    for name in [*overriding, "QOS", "GRES"]:
        monkeypatch.setenv(f"SBATCH_{name}", "1")
    execution = Execution(slurm={"partition": "gpu", "options": {"account": "lab"}})
    parameters = slurm._parameters("job", slurm.Request(False, 1, 100), execution)
    passed = {name for name in slurm.select_environment(parameters) if name.startswith("SBATCH_")}
    assert passed == {"SBATCH_QOS", "SBATCH_GRES"}
