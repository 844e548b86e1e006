"""Seconds from typing each command to its end, on the example's small files: the median of three.

Give it a finished run of `example`.
"""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd

from affectscope.settings import BUILTIN_FOLDER


def seconds(arguments: list[object], folder: Path) -> float:
    start = perf_counter()
    command = [sys.executable, "-m", "affectscope", *map(str, arguments)]
    subprocess.run(command, input=b"What a day!\n", capture_output=True, check=True, cwd=folder)
    return perf_counter() - start


def main(run: Path, scratch: Path) -> None:
    ratings, activations = BUILTIN_FOLDER / "example" / "ratings.csv", scratch / "small.npz"
    concepts = pd.read_csv(ratings)["concept"].tolist()
    values = np.random.default_rng(0).normal(size=(len(concepts), 100))
    np.savez(activations, activations=values, concepts=concepts)
    commands = {
        "--help": [],
        "init": ["study"],
        "status": [run],
        "ratings": [ratings],
        "rsa": ["--activations", activations, "--attributes", ratings, "--out", "rsa.csv"],
        "survey": ["example", "--out", "survey"],
        "check": ["example"],
        "predict": [run],
        "report": [run],
    }
    trials = [scratch / str(trial) for trial in range(3)]
    for folder in trials:
        folder.mkdir()
    medians = {
        name: round(median(seconds([name, *arguments], folder) for folder in trials), 2)
        for name, arguments in commands.items()
    }
    print(json.dumps(medians))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).resolve(), Path(scratch))
