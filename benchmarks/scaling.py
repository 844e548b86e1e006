"""How a whole run's time and peak memory grow with ten times the texts, masks or neurons.

The model is small and has random weights, so that the growth of everything around it shows.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from tiny import save_tiny_model
from toy_study import toy_texts, write_toy_study

BASE = {"texts": 200, "masks": 20, "neurons": 1024}


def measure(folder: Path, texts: int, masks: int, neurons: int) -> dict[str, float]:
    study = write_toy_study(folder)
    toy_texts(each=texts).to_csv(folder / "texts.csv", index=False)
    save_tiny_model(folder / "model", intermediate_size=neurons)
    settings = [f"lesions.controls={masks - 4}", "samples.train=all", "samples.lesions=all"]
    command = [sys.executable, "-m", "affectscope", "run", study, "--out", folder / "run"]
    command += [f"--set={setting}" for setting in settings]
    start = perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = perf_counter() - start
    assert status == 0, "the run failed"
    stages = json.loads((folder / "run" / "provenance.json").read_text())["seconds"]
    figures = {"seconds": seconds, "in_stages": sum(stages.values()), "gb": usage.ru_maxrss / 1e6}
    return {name: round(value, 2) for name, value in figures.items()}


if __name__ == "__main__":
    results = {}
    for grown in ["nothing", *BASE]:
        sizes = {name: size * (10 if name == grown else 1) for name, size in BASE.items()}
        with TemporaryDirectory() as folder:
            results[grown] = measure(Path(folder), **sizes)
    print(json.dumps(results))
