"""A study with no model, for the tests of run folders and executors.

As a script it runs that study: `python toy_run.py OUT '{"units": 4}'`.
"""

import json
import os
import signal
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from affectscope import open_results
from affectscope.errors import InputError
from affectscope.neurons.settings import NeuronStudy
from affectscope.running.runner import open_run
from affectscope.running.settings import Execution, Study
from affectscope.running.stage import Stage

AWKWARD_NAMES = ["NA", "007", "=x", "naïve, 喜"]


def toy_study(title="", **execution):
    settings = NeuronStudy.model_validate(
        {"title": title, "data": {"texts": "builtin:t.csv", "ratings": "builtin:r.csv"}}
    )
    execution = Execution.model_validate({"device": "cpu", **execution})
    return Study("toy", "toy", settings.model_copy(update={"execution": execution}))


def draw(seed, control, unit, worker):
    """Logs its start in the `control` folder, and obeys the files UNIT.hold, .fail and .die."""
    if control:
        entry = {
            "unit": unit,
            "pid": os.getpid(),
            "device": worker.device,
            "cores": worker.cores,
            "job": f"{os.getenv('SLURM_ARRAY_JOB_ID')}_{os.getenv('SLURM_ARRAY_TASK_ID')}",
            "offline": os.environ.get("HF_HUB_OFFLINE"),
        }
        with (control / "log").open("a") as log:
            log.write(json.dumps(entry) + "\n")
        print("stray output")
        while (control / f"{unit}.hold").exists():
            time.sleep(0.02)
        if (control / f"{unit}.fail").exists():
            raise InputError(f"{unit} has a bad input")
        if (control / f"{unit}.die").exists():
            os.kill(os.getpid(), signal.SIGKILL)
    worker.advance(0.5)
    return {"values": np.random.default_rng([seed, int(unit[1:])]).normal(size=500)}


def toy_stage(units=4, seed=0, control=None):
    work = partial(draw, seed, control and Path(control))
    return Stage("draws", {"seed": seed}, [f"u{n}" for n in range(units)], work)


def started(control):
    """Each start of a unit, in order."""
    log = control / "log"
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def run_toy(out, units=4, seed=0, scale=1, control=None, name="toy", progress=False, **execution):
    study = replace(toy_study(f"{seed}/{scale}", **execution), name=name)
    with open_run(study, out, {"name": name}, progress) as run:
        run.plan(["draws", "means"])
        draws = run.stage(toy_stage(units, seed, control))

        def means():
            values = [scale * draws.load(unit)["values"].mean() for unit in draws.units]
            return {
                "means": pd.DataFrame({"unit": draws.units, "mean": values}),
                f"scale_{scale}": pd.DataFrame({"concept": AWKWARD_NAMES, "n": range(4)}),
            }

        identity = {"draws": draws.key, "units": draws.units, "scale": scale}
        tables = run.tables("means", identity, means)
        run.publish(tables, facts={"n": np.int64(units)}, inputs={"t": "0"})
    return open_results(run.folder)


def command(out, **arguments):
    return [sys.executable, __file__, str(out), json.dumps(arguments, default=str)]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


if __name__ == "__main__":
    import toy_run  # so that other processes can find `draw` by its module's name

    toy_run.run_toy(sys.argv[1], **json.loads(sys.argv[2]))
