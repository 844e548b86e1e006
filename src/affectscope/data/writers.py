"""Who wrote each text, so that one writer's texts are not on both sides of a split."""

import re

import numpy as np
import pandas as pd
from scipy import sparse

from affectscope.data.names import column_key, name_key
from affectscope.data.numbers import is_code
from affectscope.data.origin import origin

WRITER_COLUMNS = ["writer", "writer_id", "author", "author_id"]


def find_writer_column(frame: pd.DataFrame, story: str) -> str:
    """One that is named so. Else `participant`, or an `id` that does not name the stories, if it
    has one value for each story, and gives some values to several. `story` is the column that
    identifies a text. Returns "" if there is no such column."""
    filled = [column for column in frame if (frame[column] != "").any()]
    if named := [column for column in WRITER_COLUMNS if column in filled]:
        return named[0]
    for column in filled:
        is_rater = re.search("rater|annotator", name_key(origin(frame).written[column]))
        names_people = column_key(column).removesuffix("(unused)") in ("participant", "id")
        if names_people and not is_rater and column != story:
            pairs = frame.loc[frame[column] != "", [story, column]].drop_duplicates()
            # Without ids, two writers may have sent in the same text.
            one_each = pairs[story].duplicated().mean() < 0.5
            if one_each and 1 < pairs[column].nunique() < len(pairs):
                return str(column)
    return ""


def index_writers(frame: pd.DataFrame, column: str) -> pd.Series:
    """A number for each writer. A story without one has a number of its own."""
    keys = frame[column].map(name_key).mask(is_code(frame[column], origin(frame).settings.missing))
    numbers = pd.factorize(keys.mask(keys == ""))[0]
    return pd.Series(np.where(numbers < 0, -1 - np.arange(len(frame)), numbers), frame.index)


def find_families(texts: np.ndarray, writers: np.ndarray) -> np.ndarray:
    """Return a label for each text index, equal for texts that a chain of writers connects.

    `texts` and `writers` are indices from 0, with an entry for each time a writer wrote a text.
    """
    wrote = sparse.csr_array((np.ones(len(texts)), (texts, writers)))
    graph = sparse.block_array([[None, wrote], [wrote.T, None]])
    return sparse.csgraph.connected_components(graph)[1][: wrote.shape[0]]
