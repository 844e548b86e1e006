"""What `check` estimates and what `run` takes, for studies ten times the usual size in each way.

The studies are made up and need no model. Each participant judges 200 pairs. The time is that of
one core. Fails if an estimate is off by more than a factor of two.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import affectscope

USUAL = {"concepts": 30, "attributes": 14, "people": 300, "neurons": 10_000}
PAIRS_EACH = 200


def write_study(folder: Path, concepts: int, attributes: int, people: int, neurons: int) -> Path:
    rng = np.random.default_rng(0)
    names = np.array([f"concept{i}" for i in range(concepts)])
    scores = rng.uniform(1, 9, (concepts, attributes)).round(2)
    ratings = pd.DataFrame(scores, names).add_prefix("attribute", axis=1)
    ratings.to_csv(folder / "ratings.csv", index_label="concept")
    values = rng.standard_normal((concepts, 2, neurons), dtype=np.float32)
    np.savez(folder / "activations.npz", activations=values, concepts=names)
    pairs = np.column_stack(np.triu_indices(concepts, 1))
    a, b = np.vstack([rng.choice(pairs, PAIRS_EACH, replace=False) for _ in range(people)]).T
    alike = 9 - np.abs(scores[a, 0] - scores[b, 0]) + rng.normal(size=len(a))
    judgments = {
        "participant": np.repeat(np.arange(people), PAIRS_EACH),
        "concept_a": names[a],
        "concept_b": names[b],
        "similarity": alike.clip(1, 9).round(),
    }
    pd.DataFrame(judgments).to_csv(folder / "similarity.csv", index=False)
    study = folder / "study.toml"
    study.write_text(
        '[data]\nactivations = "activations.npz"\nratings = "ratings.csv"\nlayers = 10\n'
        'similarity = "similarity.csv"\n[execution]\ncores = 1\n'
    )
    return study


def measure(study: Path) -> dict[str, float]:
    command = [sys.executable, "-m", "affectscope", "run", study, "--out", study.with_name("run")]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, "the run failed"
    plan = affectscope.check(study)
    return {
        "seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "estimated_seconds": round(plan.seconds, 1),
        "gb": round(usage.ru_maxrss / 1e6, 2),
        "estimated_gb": round(plan.memory_gb, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grown", nargs="*", default=["nothing", *USUAL], help="what to grow")
    parser.add_argument("--neurons", type=int, default=USUAL["neurons"], help="the usual number")
    options = parser.parse_args()
    usual, results = USUAL | {"neurons": options.neurons}, {}
    for grown in options.grown:
        sizes = {name: size * (10 if name == grown else 1) for name, size in usual.items()}
        with TemporaryDirectory() as folder:
            results[grown] = measure(write_study(Path(folder), **sizes))
    print(json.dumps(results))
    ratios = [r[f"estimated_{key}"] / r[key] for r in results.values() for key in ("seconds", "gb")]
    sys.exit(int(not 0.5 <= min(ratios) <= max(ratios) <= 2))


if __name__ == "__main__":
    main()
