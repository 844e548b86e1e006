"""Li et al.'s released results. Their files go by position, so labels are added here."""

import io
import json
import re
from itertools import combinations
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from affectscope.data.public import li2023_people as people
from affectscope.data.public.frames import csv_bytes, gzipped, read_cells
from affectscope.data.public.sources import Files, Recipe, find_sources, single

ACTIVATIONS = "neurons_activation_before_relu/*.csv"
LESIONS = ("RSA_tau_14property/*/*.json", "random/*/*.json")
CONDITIONS = {"top": "selective", "random": "random"}
FACES = ("happy", "anger", "sad", "fear", "surprise", "disgust")
LATER_NAMES = {
    **{face: f"{face}-face" for face in FACES},
    "self-related": "self-relativity",
    "other-related": "other-relativity",
    "non-novelty": "novelty",
}
"""The lesion files name the attributes as an earlier draft did."""
AGREEMENT_COLUMNS = ["emotion", "count", "interrater_correlation", "cohens_kappa", "accuracy"]


def _emotions() -> list[str]:
    """In the order of the rows of the authors' tables, which the manifest keeps."""
    paths = [PurePosixPath(source.path) for source in find_sources("li2023", ACTIVATIONS)]
    return list(dict.fromkeys(path.stem.partition("-")[0] for path in paths))


def _scores(data: bytes) -> bytes:
    return csv_bytes(pd.DataFrame({"emotion": _emotions()}).join(read_cells(data)))


def _rdms(data: bytes) -> bytes:
    pairs = pd.DataFrame(combinations(_emotions(), 2), columns=["emotion_a", "emotion_b"])
    return csv_bytes(pairs.join(read_cells(data)))


def _ranks(data: bytes) -> bytes:
    return gzipped(csv_bytes(read_cells(data).reset_index(names="neuron")))


def _agreements(data: bytes) -> bytes:
    table = read_cells(data).iloc[:, : len(AGREEMENT_COLUMNS)].set_axis(AGREEMENT_COLUMNS, axis=1)
    return csv_bytes(table[table["emotion"] != ""])


def _accuracies(data: bytes) -> bytes:
    return csv_bytes(
        read_cells(data).rename(columns={"sentiment": "emotion", "random_seed": "seed"})
    )


def _activations(files: Files) -> list[bytes]:
    """Each file is `<emotion>-<seed>.csv`: a header, and one row of values."""
    rows = {
        path.stem: np.array(data.splitlines()[1].split(b","), np.float32)
        for path, data in files.items()
    }
    emotions, seeds = _emotions(), sorted({int(stem.partition("-")[2]) for stem in rows})
    activations = np.array([[rows[f"{emotion}-{seed}"] for seed in seeds] for emotion in emotions])
    archive = io.BytesIO()
    np.savez(archive, activations=activations, emotions=emotions, seeds=seeds)
    return [archive.getvalue()]


def _lesions(files: Files) -> list[bytes]:
    """Each file has an accuracy under each key `<attribute>_top<N>` or `<attribute>_random<N>`."""
    rows = []
    for result in map(json.loads, files.values()):
        for key, accuracy in result.items():
            if match := re.fullmatch(r"(.+)_(top|random)(\d+)", key):
                attribute, kind, size = match.groups()
                rows.append(
                    {
                        "condition": CONDITIONS[kind],
                        "emotion": result["sentiment"],
                        "seed": result["seed"],
                        "attribute": LATER_NAMES.get(attribute, attribute),
                        "n_neurons": size,
                        "accuracy": f"{accuracy:.9g}",
                    }
                )
    return [gzipped(csv_bytes(pd.DataFrame(rows)))]


RECIPES = [
    single(
        "ratings_affect.csv",
        "affective_features/rawdata.csv",
        lambda data: people.scale_ratings(data, _emotions()),
    ),
    single(
        "ratings_face.csv",
        "physical_features/rawdata.csv",
        lambda data: people.scale_ratings(data, _emotions(), "-face"),
    ),
    Recipe(
        ("ratings_appraisal.csv", "appraisal_items.csv"),
        ("appraisal_features/rawdata.csv",),
        lambda files: people.appraisals(*files.values()),
    ),
    single("similarity_judgments.csv", "data.xlsx", people.similarities),
    single("emotion_agreements.csv", "emotion_agreements.csv", _agreements),
    single("accuracy_by_seed.csv", "accuracy.csv", _accuracies),
    single("attribute_scores.csv", "score_emotional_PCs.csv", _scores),
    single("attribute_rdms.csv", "dist_emotional_PCs.csv", _rdms),
    single(
        "feature_descriptions.csv",
        "features_description.csv",
        lambda data: csv_bytes(read_cells(data)),
    ),
    single("neuron_ranks.csv.gz", "RoBERTa_neurons_rank.csv", _ranks),
    Recipe(("lesion_accuracy.csv.gz",), LESIONS, _lesions, resumable=True),
    Recipe(("activations.npz",), (ACTIVATIONS,), _activations, resumable=True),
]
