"""The stories: their texts, emotions and split, and how other tables' rows are joined to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from affectscope.appraisal.settings import Evaluation, StoriesTable
from affectscope.data.names import column_key, listed, match_names, name_key, text_key
from affectscope.data.origin import origin, refuse, where
from affectscope.data.splits import written_splits
from affectscope.data.table import names, read_table
from affectscope.data.writers import (
    WRITER_COLUMNS,
    find_families,
    find_writer_column,
    index_writers,
)
from affectscope.errors import InputError, did_you_mean

ID_COLUMNS = ["story_id", "text_id", "id"]
"""In order of trust: beside another of these, a plain `id` numbers the table's own rows."""
FEWEST_WRITERS = 5
"""Of the test stories, since the intervals resample writers."""
FEWEST_STORIES = 4
"""Of each emotion, so that every training set has two and one of them can be held out."""
MOST_STORIES = 20_000
"""The models hold a matrix of all pairs of training stories."""
_WRITERS_ADVICE = (
    " No writer is both trained on and tested. To allow that, and so to score new stories by known "
    "writers, set data.stories.keep_writers_together = false."
)


@dataclass(frozen=True)
class Stories:
    table: pd.DataFrame
    """`id` (or ""), `written` (the text as in the file), `text`, `emotion`, `writer` (a running
    number) if writers are kept together, and `is_test` if the file has a split. Its order does not
    depend on the file's."""
    known: pd.DataFrame
    """`id` and `written` of every story in the file, also those that are not used."""
    left_out: dict[str, int] = field(default_factory=dict)
    unused_ids: tuple[str, ...] = ()
    """The file's other columns of ids, which number the stories differently."""
    writer_column: str = ""
    """The file's name for it, also if writers are not kept together."""

    @property
    def texts(self) -> list[str]:
        return self.table["text"].tolist()

    @property
    def emotions(self) -> list[str]:
        return sorted(self.table["emotion"].unique(), key=name_key)

    @property
    def labels(self) -> np.ndarray:
        return pd.Index(self.emotions).get_indexer(self.table["emotion"])

    @property
    def n_writers(self) -> int:
        return self.table["writer"].nunique() if "writer" in self.table else 0

    @property
    def families(self) -> np.ndarray:
        """Equal for stories that are linked, also through others, by a text or a writer."""
        texts = pd.factorize(self.table["text"].map(text_key))[0]
        if not self.n_writers:
            return texts
        return find_families(texts, self.table["writer"].to_numpy())[texts]

    @property
    def is_test(self) -> np.ndarray | None:
        return self.table["is_test"].to_numpy(bool) if "is_test" in self.table else None

    def join_column(self, other: pd.DataFrame) -> str:
        """The column that names another table's stories: an id if both have any, else `text`."""
        column = id_column(other)
        if column in self.unused_ids and not _named_id_column(other):
            raise InputError(
                f"{where(other)} has a column {column!r}, and the stories have two kinds of id. "
                'Name the one that joins them, for each table: columns = { id = "..." }.'
            )
        if column and (self.table["id"] != "").all():
            return column
        if "text" in other:
            return "text"
        raise InputError(
            f"{where(other)} cannot be joined to the stories. Give both tables a column 'id', "
            'or name it in the study file: columns = { id = "..." }; or give it a column '
            f"'text'. Its columns are {listed(other.columns)}."
        )

    def keys_with(self, other: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        """The keys of the stories, and of another table's rows."""
        theirs = self.join_column(other)
        ours = "written" if theirs == "text" else "id"
        keys = other[theirs].map(name_key)
        unknown = ~keys.isin(self.known[ours].map(name_key))
        refuse(other, unknown, "names no story. Correct it or delete the row", theirs)
        if ours == "id" and "text" in other:
            self._check_texts(other, theirs)
        return self.table[ours].map(name_key), keys

    def _check_texts(self, other: pd.DataFrame, column: str) -> None:
        """Row numbers under the name `id` join without fault, but to the wrong stories."""
        known = self.known.map(name_key).set_index("id")["written"]
        texts = other["text"].map(name_key)
        foreign = texts.isin(known) & (texts != other[column].map(name_key).map(known))
        fault = f"its {column} is one story's, and its text is another's"
        remedy = f"Correct it, or delete the column {column!r} to join by text"
        refuse(other, foreign & (texts != ""), f"{fault}. {remedy}")


def id_column(frame: pd.DataFrame) -> str | None:
    return _named_id_column(frame) or next(iter(_id_columns(frame)), None)


def _id_columns(frame: pd.DataFrame) -> list[str]:
    return [column for column in ID_COLUMNS if column in frame and (frame[column] != "").any()]


def _named_id_column(frame: pd.DataFrame) -> str | None:
    named = set(map(column_key, origin(frame).settings.columns))
    return next((column for column in ID_COLUMNS if column_key(column) in named), None)


def read_stories(
    source: StoriesTable, most: int | None = None, seed: int = 0, emotions: Sequence[str] = ()
) -> Stories:
    """`most` keeps a random sample of each emotion, in training and again in test."""
    optional = ["emotion", "label", "split", *ID_COLUMNS, *WRITER_COLUMNS, "participant"]
    frame = read_table(source, ["text"], optional)
    every, writer = (
        _one_row_a_story(frame, source),
        find_writer_column(frame, id_column(frame) or "text"),
    )
    if writer and source.keep_writers_together:
        every["writer"] = index_writers(frame, writer)[every.index]
    table, left_out = every, {}
    for reason, is_dropped in _reasons_to_drop(frame, emotions).items():
        dropped = is_dropped(table)
        table, left_out[reason] = table[~dropped], int(dropped.sum())
    table = table.sort_values(["text", "emotion", "id"])
    if most:
        shuffled = table.sample(frac=1, random_state=seed)
        sides = [column for column in ("emotion", "is_test") if column in table]
        table = table[shuffled.groupby(sides).cumcount()[table.index] < most]
    left_out["not_sampled"] = len(every) - len(table) - sum(left_out.values())
    if "writer" in table:
        table = table.assign(writer=pd.factorize(table["writer"])[0])
    unused = tuple(c for c in _id_columns(frame) if (frame[c] != frame[id_column(frame)]).any())
    written = origin(frame).written.get(writer, writer)
    return Stories(
        table.reset_index(drop=True), every[["id", "written"]], left_out, unused, written
    )


def _reasons_to_drop(
    frame: pd.DataFrame, emotions: Sequence[str]
) -> dict[str, Callable[[pd.DataFrame], pd.Series]]:
    """Each is asked of the stories that those before it have left."""

    def other_emotion(table: pd.DataFrame) -> pd.Series:
        found = table["emotion"].unique()
        kept = match_names(
            emotions or found, found, where="data.concepts", reference_where=where(frame)
        )
        return ~table["emotion"].isin(kept.values())

    def shared_with_test(table: pd.DataFrame, keys: pd.Series | None) -> pd.Series:
        if keys is None or "is_test" not in table:
            return pd.Series(False, table.index)
        return ~table["is_test"] & keys.isin(keys[table["is_test"]])

    return {
        "other_emotions": other_emotion,
        "empty": lambda table: table["text"] == "",
        "repeats_test": lambda table: shared_with_test(table, table["text"].map(text_key)),
        "by_test_writers": lambda table: shared_with_test(table, table.get("writer")),
    }


def _one_row_a_story(frame: pd.DataFrame, source: StoriesTable) -> pd.DataFrame:
    label = "emotion" if "emotion" in frame else "label"
    if label not in frame:
        raise InputError(
            f"{where(frame)} has no column 'emotion'. Its columns are {listed(frame.columns)}. "
            'Rename one, or name it in the study file: columns = { emotion = "..." }.'
        )
    column, texts = id_column(frame), frame["text"]
    texts = source.replaced(texts)
    table = pd.DataFrame(
        {
            "id": names(frame, column) if column else "",
            "written": frame["text"],
            "text": texts,
            "emotion": names(frame, label),
        }
    )
    if (splits := written_splits(frame)) is not None:
        table["is_test"] = _is_test(frame, splits, source.test_split)
    table = table.drop_duplicates()
    if column:
        fault = f"an earlier row has the same {column}, but another text, emotion or split"
        remedy = "Give each story its own id, and one emotion"
        refuse(frame.loc[table.index], table["id"].duplicated(), f"{fault}. {remedy}")
    table.attrs = {}
    return table


def _is_test(frame: pd.DataFrame, splits: pd.Series, test_split: str) -> pd.Series:
    is_test = splits.map(column_key) == column_key(test_split)
    if not is_test.any():
        raise InputError(
            f"{where(frame)}: no story has the split {test_split!r}."
            f"{did_you_mean(test_split, splits.unique())} Set test_split to one of "
            f"{listed(splits.unique())}, or give one file without a column 'split' to have the "
            "stories split for you."
        )
    return is_test


def check_counts(stories: Stories, path: str) -> None:
    table, is_test = stories.table, stories.is_test
    if len(table) > MOST_STORIES:
        raise InputError(
            f"{path} has {len(table):,} stories; a study may use {MOST_STORIES:,}. Set "
            "data.max_stories to use a sample of each emotion."
        )
    if len(stories.emotions) < 2:
        raise InputError(f"{path} needs stories of two emotions or more.")
    training = table if is_test is None else table[~is_test]
    counts = training["text"].map(text_key).groupby(training["emotion"]).nunique()
    if few := [name for name in stories.emotions if counts.get(name, 0) < FEWEST_STORIES]:
        raise InputError(
            f"{path} has fewer than {FEWEST_STORIES} different training stories of {listed(few)}. "
            "Correct the spelling, add stories or choose emotions with data.concepts. A story has "
            "one emotion." + _WRITERS_ADVICE * bool(stories.left_out.get("by_test_writers"))
        )
    if is_test is not None and (untested := {*stories.emotions} - {*table["emotion"][is_test]}):
        raise InputError(
            f"{path} has no test story of {listed(sorted(untested))}. Add some, or give one "
            "file without a column 'split' to have the stories split for you."
        )


def deal(labels: np.ndarray, families: np.ndarray, n_folds: int, seed: list[int]) -> np.ndarray:
    """A fold for each story. A family stays together, and each emotion is spread evenly as far as
    that allows: a family is dealt with the emotion of its first story."""
    _, first, family_of_story = np.unique(families, return_index=True, return_inverse=True)
    shuffled = np.random.default_rng(seed).permutation(len(first))
    by_emotion = shuffled[np.argsort(labels[first][shuffled], kind="stable")]
    return (np.argsort(by_emotion) % n_folds)[family_of_story]


def held_out_sets(stories: Stories, evaluation: Evaluation) -> dict[str, np.ndarray]:
    """For each split, by name, which stories are its test stories."""
    if stories.is_test is not None:
        return {"given": stories.is_test}
    splits, labels, families = {}, stories.labels, stories.families
    for repeat in range(evaluation.repeats):
        folds = deal(labels, families, evaluation.folds, [evaluation.seed, repeat])
        for fold in np.unique(folds):
            splits[f"{repeat + 1}-{fold + 1}"] = folds == fold
    return splits


def check_splits(stories: Stories, rated: pd.DataFrame, evaluation: Evaluation, path: str) -> None:
    """Writers and gaps can leave a split without what the whole file has enough of."""
    splits = np.array(list(held_out_sets(stories, evaluation).values()))
    tested, families = splits.any(axis=0), pd.Series(stories.families)
    if stories.n_writers and families[tested].nunique() < FEWEST_WRITERS:
        raise InputError(
            f"{path}: the test stories have fewer than {FEWEST_WRITERS} writers in the column "
            f"{stories.writer_column!r}, counting those who share a text as one.{_WRITERS_ADVICE}"
        )
    for is_test in splits if stories.n_writers else []:
        writers = families[~is_test].groupby(stories.table["emotion"]).nunique()
        if few := [name for name in stories.emotions if writers.get(name, 0) < 2]:
            raise InputError(
                f"{path}: a split would train on fewer than 2 writers of {listed(few)}. Add "
                f"writers, or choose emotions with data.concepts.{_WRITERS_ADVICE}"
            )
    has_rating = rated.notna().to_numpy(float)
    fewest = np.vstack([~splits, tested]).dot(has_rating).min(axis=0)
    if rare := list(rated.columns[fewest < 2]):
        raise InputError(
            f"Too few stories have a rating of {listed(rare)}: training and test need 2 each, in "
            "every split. Add ratings, or list it under ignore in data.appraisals."
        )


def check_appraisals(means: pd.DataFrame, stories: Stories, path: str, named: bool) -> None:
    counts = means.groupby(stories.labels).count()
    if len(unrated := np.argwhere(counts.to_numpy() == 0)):
        emotion, appraisal = unrated[0]
        raise InputError(
            f"{path} has no rating of {means.columns[appraisal]!r} for any story of "
            f"{stories.emotions[emotion]!r}, so the gap itself would give the answer away. List "
            "the appraisal under ignore, or choose the other emotions with data.concepts."
        )
    varies = means.groupby(stories.labels).nunique().max() > 1
    if not named and not varies.all():
        raise InputError(
            f"{path}: {listed(means.columns[~varies])} is the same for all stories of an emotion, "
            "so it is no rating of stories and could give the answer away. List it under ignore "
            "or, to use it all the same, under attributes."
        )
