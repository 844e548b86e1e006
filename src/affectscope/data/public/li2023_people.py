"""Li et al.'s four surveys. A running number is all that is kept about a person."""

import io
import re

import numpy as np
import pandas as pd

from affectscope.data.public.frames import csv_bytes, read_cells

NOT_APPLICABLE = "-99"
ITEM_NAMES = (
    "expectedness, pleasantness, goal consistency, fairness, caused by agent, intentional action, "
    "caused by self, involved close others, control, altering, morality, self esteem, suddenness, "
    "familiarity, future, distant past, already occurred, certainty, repetition, coping, "
    "mental states, others knowledge, bodily disease, other people, self relevance, freedom, "
    "pressure, consequences, danger, self involvement, remembering, self consistency, "
    "relationship influence, agent vs. situation, attention, psychological change, safety, "
    "knowledge change"
)
"""The names in the authors' loading table, matched to the survey's statements by meaning."""


def scale_ratings(data: bytes, emotions: list[str], suffix: str = "") -> bytes:
    """Columns are `<loop>_<Scale>_1`: the emotions alphabetically, then an attention check."""
    answers = read_cells(data).rename(columns=lambda column: column.replace(" ", ""))
    scales = [match[1] for column in answers if (match := re.fullmatch(r"1_(\w+)_1", column))]

    def loop(number: int) -> pd.DataFrame:
        columns = {f"{number}_{scale}_1": scale.lower() + suffix for scale in scales}
        return answers[list(columns)].rename(columns=columns)

    excluded = (loop(len(emotions) + 1) != "9").any(axis=1).astype(int)
    loops = {emotion: loop(sorted(emotions).index(emotion) + 1) for emotion in emotions}
    ratings = pd.concat(loops, names=["emotion", "row"]).reset_index("emotion")
    ratings = ratings.join(excluded.rename("excluded"), on="row").sort_index(kind="stable")
    ratings.insert(0, "participant", ratings.index + 1)
    return csv_bytes(ratings)


def appraisals(data: bytes) -> list[bytes]:
    """The ratings, and the items' wording from the second of the export's three header rows."""
    export, names = read_cells(data), ITEM_NAMES.split(", ")
    items = {f"{n + 3}_Item_1": f"item{n:02}" for n in range(1, len(names) + 1)}
    answers = export.iloc[2:].reset_index(drop=True)
    inattentive = (answers["42_Item_1"] != "4") | (answers["43_Item_1"] != NOT_APPLICABLE)
    no_event = answers["Specific Event"] == "n/a"
    reason = np.select([inattentive, no_event], ["attention_check", "no_event"], "")
    ratings = {
        "participant": answers.index + 1,
        "emotion": answers["EMOTION"].str.lower(),
        **{item: answers[column] for column, item in items.items()},
        "excluded": (reason != "").astype(int),
        "exclusion_reason": reason,
    }
    statements = [export.loc[0, column].split(" - ")[1] for column in items]
    wording = {"item": list(items.values()), "name": names, "statement": statements}
    return [csv_bytes(pd.DataFrame(ratings)), csv_bytes(pd.DataFrame(wording))]


def similarities(data: bytes) -> bytes:
    """The sheet has a column for each participant, and holds 10 minus each answer."""
    sheet = pd.read_excel(io.BytesIO(data), engine="calamine")
    pairs = {"emotion_a": sheet["EmoPair_1"], "emotion_b": sheet["EmoPair_2"]}
    judgments = [
        pd.DataFrame({"participant": n, **pairs, "similarity": (10 - distances).astype("Int64")})
        for n, (_, distances) in enumerate(sheet.filter(like="raw_").items(), 1)
    ]
    return csv_bytes(pd.concat(judgments))
