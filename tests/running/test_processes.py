"""The executor for several GPUs, with two stand-in devices."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from toy_run import run_toy, started, wait_until

from affectscope.errors import InputError
from affectscope.running import runner
from affectscope.running.settings import Execution
from affectscope.running.stage import usable_devices


@pytest.fixture
def two_devices(monkeypatch):
    monkeypatch.setattr(runner, "usable_devices", lambda setting: ["cpu:0", "cpu:1"])


def test_a_free_worker_takes_the_next_unit_and_results_are_the_same(tmp_path, monkeypatch):
    alone = run_toy(tmp_path / "alone", units=5).results()["means"]
    monkeypatch.setattr(runner, "usable_devices", lambda setting: ["cpu:0", "cpu:1"])
    (tmp_path / "u0.hold").touch()
    with ThreadPoolExecutor() as threads:
        running = threads.submit(run_toy, tmp_path / "two", units=5, control=tmp_path, cores=6)
        try:
            wait_until(lambda: len(started(tmp_path)) == 5 or running.done())
        finally:
            (tmp_path / "u0.hold").unlink()
    assert running.result().results()["means"].equals(alone)
    workers = {(entry["pid"], entry["device"], entry["cores"]) for entry in started(tmp_path)}
    assert sorted(worker[1:] for worker in workers) == [("cpu:0", 3), ("cpu:1", 3)]
    assert os.getpid() not in {worker[0] for worker in workers}


@pytest.mark.parametrize(
    ("fault", "message"), [("fail", "^u1 has a bad input$"), ("die", "ended with status -9")]
)
def test_a_fault_in_one_worker_stops_the_others(two_devices, tmp_path, fault, message):
    (tmp_path / "u0.hold").touch()
    (tmp_path / f"u1.{fault}").touch()
    with pytest.raises(InputError, match=message):
        run_toy(tmp_path / "run", control=tmp_path)
    assert not any(is_running(entry["pid"]) for entry in started(tmp_path))


def is_running(pid):
    state = subprocess.run(["ps", "-o", "state=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


def test_workers_need_no_main_guard_and_end_with_a_killed_parent(tmp_path):
    script = tmp_path / "unguarded.py"
    script.write_text(
        "import toy_run\n"
        "from affectscope.running import runner\n"
        "runner.usable_devices = lambda setting: ['cpu:0', 'cpu:1']\n"
        "toy_run.run_toy('run', control='.')\n"
    )
    for unit in ("u0", "u1"):
        (tmp_path / f"{unit}.hold").touch()
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    with subprocess.Popen([sys.executable, script], cwd=tmp_path, env=environment) as parent:
        try:
            wait_until(lambda: len(started(tmp_path)) == 2)
        finally:
            parent.kill()
    wait_until(lambda: not any(is_running(entry["pid"]) for entry in started(tmp_path)))


def test_the_device_setting_chooses_among_the_gpus(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setattr("affectscope.running.stage._fault", lambda *_, **__: "")
    assert usable_devices("spread") == ["cuda"]
    assert usable_devices("auto") == usable_devices("cuda") == ["cuda:0", "cuda:1"]
    assert (usable_devices("cuda:1"), usable_devices("cpu")) == (["cuda:1"], ["cpu"])
    with pytest.raises(InputError, match="sees cuda:0, cuda:1"):
        usable_devices("cuda:2")
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    assert usable_devices("auto") == ["cpu"]
    with pytest.raises(InputError, match="no GPU"):
        usable_devices("cuda")
    with pytest.raises(ValueError, match="write auto"):
        Execution(device="gpu")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine on which CUDA fails")
def test_a_gpu_that_is_counted_but_fails_gives_way_to_the_processor(monkeypatch, capsys):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    assert usable_devices("auto") == usable_devices("auto") == ["cpu"]
    assert capsys.readouterr().err.count("The processor is used instead") == 1
    with pytest.raises(InputError, match="sees cuda:0 but cannot use it"):
        usable_devices("cuda")
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: False)
    with pytest.raises(InputError, match="no Apple GPU"):
        usable_devices(Execution(device="mps").device)
