"""Train, dev and test splits: those that a file names, and stratified ones where it names none."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from affectscope.data.names import name_key
from affectscope.data.origin import file_numbers, origin, refuse, where
from affectscope.data.table import names
from affectscope.errors import InputError

SPLITS = ("train", "dev", "test")
_SPELLINGS = {
    **dict.fromkeys(["train", "training", "trn"], "train"),
    **dict.fromkeys(["dev", "devel", "development", "val", "valid", "validation"], "dev"),
    **dict.fromkeys(["test", "testing", "tst"], "test"),
}


def written_splits(frame: pd.DataFrame) -> pd.Series | None:
    """Each row's `split` or, in a folder of files that are all named after splits, its file's."""
    if "split" in frame and (frame["split"] != "").any():
        return names(frame, "split")
    by_file = [_SPELLINGS.get(name_key(file.stem)) for file in origin(frame).files]
    if len(by_file) > 1 and all(by_file):
        return pd.Series(np.array(by_file)[file_numbers(frame)], frame.index)
    return None


def given_splits(frame: pd.DataFrame) -> pd.Series:
    """Each row's split. Where the table names none, all are train."""
    if (written := written_splits(frame)) is None:
        return pd.Series("train", frame.index)
    splits = written.map({cell: _SPELLINGS.get(name_key(cell)) for cell in written.unique()})
    otherwise = "or name no splits to have the texts split for you"
    refuse(frame, splits.isna(), f"is no split. Write train, dev or test, {otherwise}", "split")
    if not (splits == "train").any():
        raise InputError(f"{where(frame)}: no text has the split 'train'. Add some, {otherwise}.")
    return splits


def hold_out(
    labels: Sequence[frozenset[str]], splits: Sequence[str], share: float, seed: int
) -> list[str]:
    """A split for each item: `share` of every label, at least one, for each of `splits`.

    The rest are train. Rare labels choose first, because an item with several labels uses up
    the choices of them all.
    """
    members = defaultdict(list)
    for item in np.random.default_rng(seed).permutation(len(labels)).tolist():
        for label in labels[item] or [""]:
            members[label].append(item)
    assigned = [""] * len(labels)
    for label in sorted(members, key=lambda label: (len(members[label]), label)):
        items = members[label]
        have = [assigned[item] for item in items]
        lacking = [split for split in ("train", *reversed(splits)) if split not in have]
        quota = round(share * len(items))
        wanted = lacking + [
            split for split in splits for _ in range(quota - max(have.count(split), 1))
        ]
        free = [item for item in items if not assigned[item]]
        for item, split in zip(free, wanted + ["train"] * len(free), strict=False):
            assigned[item] = split
    return assigned
