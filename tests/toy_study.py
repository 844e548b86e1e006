"""A neuron study small enough to run in a second or two, on a tiny model."""

import numpy as np
import pandas as pd
from tiny import save_tiny_model

from affectscope import load_study, open_results
from affectscope.config.kinds import KINDS

CONCEPTS = ["joy", "fear", "anger", "pride", "calm", "grief"]
STUDY = """
[model]
name = "model"
[data]
texts = "texts.csv"
ratings = "ratings.csv"
similarity = "similarity.csv"
[tuning]
steps = 6
[lesions]
controls = 4
[inference]
permutations = 49
bootstraps = 49
"""


def toy_texts(concepts=CONCEPTS, each=12, seed=0):
    """Concept k is marked by the word wk. The words from w30 up mean nothing."""
    generator = np.random.default_rng(seed)
    rows = []
    for number, concept in enumerate(concepts):
        for _ in range(each):
            words = [number, *generator.integers(30, 60, generator.integers(3, 7))]
            rows.append((" ".join(f"w{word}" for word in generator.permutation(words)), concept))
    return pd.DataFrame(rows, columns=["text", "label"])


def write_toy_study(folder, model_type="roberta"):
    generator = np.random.default_rng(0)
    save_tiny_model(folder / "model", model_type)
    toy_texts().to_csv(folder / "texts.csv", index=False)
    ratings = generator.uniform(1, 9, (len(CONCEPTS), 4)).round(1)
    columns = ["valence", "arousal", "control", "novelty"]
    pd.DataFrame(ratings, pd.Index(CONCEPTS, name="concept"), columns).to_csv(
        folder / "ratings.csv"
    )
    pairs = [(a, b, generator.integers(1, 10)) for a in CONCEPTS for b in CONCEPTS if a < b]
    similarity = pd.DataFrame(pairs, columns=["concept_a", "concept_b", "similarity"])
    similarity.to_csv(folder / "similarity.csv", index=False)
    (folder / "study.toml").write_text(STUDY)
    return folder / "study.toml"


def run_without_report(study, out, overrides=None):
    """Drawing the figures is most of a toy study's time."""
    study, folder = load_study(study, overrides), open_results(out)
    KINDS[study.settings.kind].prepare(study, folder.path).run(folder.path, False)
    return folder
