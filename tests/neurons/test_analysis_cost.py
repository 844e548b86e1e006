import tracemalloc

import numpy as np
import pandas as pd
import pytest

import affectscope
from affectscope.errors import InputError
from affectscope.neurons.human import load_human_data
from affectscope.neurons.settings import NeuronData
from affectscope.neurons.weights import attribute_weights
from affectscope.settings import Inference


def write_study(folder, n_concepts, n_people):
    """Each person judges ten neighbouring pairs."""
    rng = np.random.default_rng(0)
    names = np.array([f"c{i}" for i in range(n_concepts)])
    ratings = {"concept": names, "valence": rng.uniform(1, 9, n_concepts)}
    pd.DataFrame(ratings).to_csv(folder / "ratings.csv", index=False)
    np.savez(folder / "a.npz", activations=rng.normal(size=(n_concepts, 1, 20)), concepts=names)
    row = np.arange(10 * n_people)
    judgments = {
        "participant": row // 10,
        "concept_a": names[row % n_concepts],
        "concept_b": names[(row + 1) % n_concepts],
        "similarity": rng.integers(1, 10, len(row)),
    }
    pd.DataFrame(judgments).to_csv(folder / "pairs.csv", index=False)
    data = '[data]\nactivations = "a.npz"\nratings = "ratings.csv"\nsimilarity = "pairs.csv"\n'
    (folder / "study.toml").write_text(data)
    return folder / "study.toml"


def test_the_estimate_counts_participants(tmp_path):
    few, many = (affectscope.check(write_study(tmp_path, 30, n)) for n in (10, 1000))
    assert many.seconds > few.seconds + 0.3


def test_shuffles_that_cannot_fit_the_memory_budget_are_refused(tmp_path):
    study, budget = write_study(tmp_path, 500, 50), {"execution.memory_gb": 6}
    assert affectscope.check(study, budget).memory_gb > 4 * 1000 * 124_750 / 1e9
    with pytest.raises(InputError, match="memory_gb allows 6"):
        affectscope.check(study, budget | {"inference.permutations": 20_000})


def test_weights_never_hold_people_by_pairs(tmp_path):
    write_study(tmp_path, 200, 500)
    data = NeuronData(ratings=str(tmp_path / "ratings.csv"), similarity=str(tmp_path / "pairs.csv"))
    quick = Inference(permutations=19, bootstraps=19)
    attribute_weights(load_human_data(data), quick)  # compiling takes memory of its own
    tracemalloc.start()
    ceiling = attribute_weights(load_human_data(data), quick)["noise_ceiling"].iloc[0]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert ceiling["n_pairs"] - ceiling["n_unjudged_pairs"] == 200
    assert peak < ceiling["n_participants"] * ceiling["n_pairs"]  # a byte each, not eight
