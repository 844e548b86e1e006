"""crowd-enVENT, without workers' ids or anything else about them, and with the authors' splits."""

import numpy as np
import pandas as pd

from affectscope.data.public.frames import csv_bytes, read_cells, sorted_rows
from affectscope.data.public.sources import Files, Recipe

SPLIT_SEED = 3141592654


def _convert(files: Files) -> list[bytes]:
    written, read = (read_cells(data, encoding="cp1252") for data in files.values())
    appraisals = list(written.loc[:, "suddenness":"effort"])
    written["split"] = _splits(written["text_id"].isin(read["text_id"]))
    texts = written[
        ["text_id", "split", "emotion", "generated_text", "hidden_emo_text", *appraisals]
    ]
    read = read.rename(columns={"annotator_emotion": "reader_emotion"}).astype({"text_id": int})
    readers = sorted_rows(read[["text_id", "reader_emotion", *appraisals]])
    return [csv_bytes(texts), csv_bytes(readers)]


def _splits(has_readers: pd.Series) -> np.ndarray:
    """Texts with readers are `validated`. A fifth of the rest is held out, and halved."""
    splits = np.where(has_readers, "validated", "train")
    rest = _shuffled(np.flatnonzero(~has_readers))
    val, test = np.array_split(_shuffled(rest[: len(rest) // 5]), 2)
    splits[val], splits[test] = "val", "test"
    return splits


def _shuffled(rows: np.ndarray) -> np.ndarray:
    return np.random.RandomState(SPLIT_SEED).permutation(rows)


RECIPES = [
    Recipe(
        ("generation.csv", "readers.csv"), ("enVent_gen_Data.csv", "enVent_val_Data.csv"), _convert
    )
]
