"""Neuron-wise RSA against SciPy and rsatoolbox: the tau kernel, and the whole `rsa` command.

The others are timed on a slice of the neurons and extrapolated. They compute tau alone, from
ready RDMs. The command also starts up, reads, runs 1,000 permutations and writes its table.
Uses Li et al.'s data if $AFFECTSCOPE_DATA has them, and otherwise made-up data of their shape.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import numpy as np
import pandas as pd
from rsatoolbox.rdm import RDMs, compare
from scipy.stats import kendalltau

from affectscope.stats.chunks import limited_to
from affectscope.stats.kendall import tau_b
from affectscope.stats.rdm import neuron_rdms, score_rdms

REPEATS = 3
CONCEPTS = (27, 55, 100, 250, 500)


def load(n_neurons: int) -> tuple[str, np.ndarray, pd.DataFrame]:
    real = Path(os.environ.get("AFFECTSCOPE_DATA", "."), "li2023")
    if (real / "activations.npz").exists():
        stored = np.load(real / "activations.npz")
        scores = pd.read_csv(real / "attribute_scores.csv", index_col=0).loc[stored["emotions"]]
        return "li2023", stored["activations"][..., :n_neurons], scores
    rng = np.random.default_rng(0)
    scores = pd.DataFrame(rng.integers(30, 271, (27, 14)) / 30)
    scores = scores.add_prefix("concept", axis=0).add_prefix("attribute", axis=1)
    return "simulated", rng.standard_normal((27, 12, n_neurons), dtype=np.float32), scores


def best_seconds(work: Callable[[], object], clock: Callable[[], float] = perf_counter) -> float:
    """The best of a few runs, so that compiling and cold caches count against nobody."""
    seconds = []
    for _ in range(REPEATS):
        start = clock()
        work()
        seconds.append(clock() - start)
    return min(seconds)


def scipy_taus(neurons: np.ndarray, attributes: np.ndarray) -> np.ndarray:
    return np.array([[kendalltau(a, b).statistic for b in attributes] for a in neurons])


def lead_over_scipy(n_concepts: int, n_attributes: int) -> float:
    """For 64 neurons and attributes with ties, on one core, sorting included."""
    rng = np.random.default_rng(0)
    neurons = neuron_rdms(rng.standard_normal((n_concepts, 2, 64)))
    attributes = score_rdms(rng.integers(30, 271, (n_concepts, n_attributes)) / 30)
    leads, sample = [], 14 // n_attributes
    with limited_to(1):
        for _ in range(REPEATS):  # in turns, so that a busy spell slows both
            ours = best_seconds(lambda: tau_b(neurons, attributes), process_time)
            theirs = best_seconds(lambda: scipy_taus(neurons[:sample], attributes), process_time)
            leads.append(theirs * len(neurons) / sample / ours)
    return round(float(np.median(leads)), 1)


def command_seconds(values: np.ndarray, scores: pd.DataFrame) -> tuple[float, pd.DataFrame]:
    with TemporaryDirectory() as folder:
        npz, ratings, out = (Path(folder, name) for name in ("a.npz", "scores.csv", "rsa.csv"))
        concepts = scores.index.to_numpy(str)
        np.savez(npz, activations=values, emotions=concepts, seeds=np.arange(values.shape[1]))
        scores.to_csv(ratings, index_label="concept")
        command = [Path(sys.executable).with_name("affectscope"), "rsa"]
        command += ["--activations", npz, "--attributes", ratings, "--out", out]
        return best_seconds(lambda: subprocess.run(command, check=True)), pd.read_csv(out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--neurons", type=int, default=36_864)
    parser.add_argument("--slice", type=int, default=500, help="neurons that the others are given")
    options = parser.parse_args()
    source, values, scores = load(options.neurons)
    neurons, attributes = neuron_rdms(values), score_rdms(scores)
    chosen = np.arange(0, len(neurons), max(len(neurons) // options.slice, 1))
    sample, scale = neurons[chosen], len(neurons) / len(chosen)

    command, table = command_seconds(values, scores)
    written = table.pivot(index="neuron", columns="attribute", values="tau")[scores.columns]
    expected = scipy_taus(sample, attributes)
    np.testing.assert_allclose(tau_b(sample, attributes), expected, atol=1e-12)
    np.testing.assert_allclose(written.iloc[chosen], expected, atol=1e-6)

    seconds = {
        "scipy": scale * best_seconds(lambda: scipy_taus(sample, attributes)),
        "rsatoolbox": scale
        * best_seconds(lambda: compare(RDMs(sample), RDMs(attributes), "tau-b")),
        "kernel": best_seconds(lambda: tau_b(neurons, attributes)),
        "command": command,
    }
    print(f"{len(neurons):,} neurons x {len(attributes)} attributes, {source} data")
    print(f"SciPy and rsatoolbox use one core, and are extrapolated from {len(chosen)} neurons")
    for name, taken in seconds.items():
        print(f"{name:<11}{taken:8.2f} s {seconds['scipy'] / taken:7.1f} x SciPy")
    summary = {f"{name}_seconds": round(taken, 3) for name, taken in seconds.items()}
    for name in ("kernel", "command"):
        summary[f"{name}_times_scipy"] = round(seconds["scipy"] / seconds[name], 1)
    for n in CONCEPTS:
        summary[f"kernel_times_scipy_at_{n}_concepts"] = lead_over_scipy(n, 14)
        summary[f"kernel_times_scipy_at_{n}_concepts_one_attribute"] = lead_over_scipy(n, 1)
    print(json.dumps({"data": source, "neurons": len(neurons), "slice": len(chosen), **summary}))


if __name__ == "__main__":
    main()
