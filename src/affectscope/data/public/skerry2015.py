"""Skerry and Saxe's stories, ratings and votes, and the brain RDMs in their notebook's figures."""

import base64
import io
import json
from typing import Any

import numpy as np
import pandas as pd

from affectscope.data.public import pickles
from affectscope.data.public.catalogue import REGIONS
from affectscope.data.public.frames import csv_bytes, read_cells, sorted_rows
from affectscope.data.public.sources import Files, Recipe, single

REPAIRS = {"!!!": "'", "NAMEAR": "NAMEVAR", "NAMVAR": "NAMEVAR", "safey": "safety"}
QUESTION_COLUMNS = {
    "Dqname": "feature",
    "Dquestion": "question",
    "LowEnd": "low_end",
    "HighEnd": "high_end",
}
FIGURE_CELL = 21
GRID_LEFT, GRID_BOTTOM, GRID_WIDTH, GRID_HEIGHT = 50, 329, 357, 307
"""Where a heat map lies in its picture, in pixels."""


def _stories(data: bytes) -> bytes:
    rows = read_cells(data).replace(REPAIRS, regex=True).iloc[:-2]  # two attention checks end it
    stories = {"story_id": rows.index + 1, "emotion": rows["emotion"]}
    return csv_bytes(pd.DataFrame({**stories, "text": rows["cause"].str.strip()}))


def _questions(data: bytes) -> bytes:
    rows = read_cells(data).replace(REPAIRS, regex=True).rename(columns=QUESTION_COLUMNS)
    rows = rows[~rows["feature"].isin(["main_character", "emotion"])]
    return csv_bytes(rows[list(QUESTION_COLUMNS.values())])


def _ratings(files: Files) -> list[bytes]:
    spaces = pickles.load(*files.values())
    appraisals = _single_ratings(spaces["37dim"])
    controls = [_means(_single_ratings(spaces[key])) for key in ("valencearousal", "basicemo")]
    return [
        csv_bytes(_means(appraisals).reset_index()),
        csv_bytes(sorted_rows(appraisals.astype(int))),
        csv_bytes(pd.concat(controls, axis=1).reset_index()),
    ]


def _single_ratings(space: dict[str, Any]) -> pd.DataFrame:
    """`itemavgs`, despite its name, has one array for each single rating of a story."""
    features = [REPAIRS.get(name, name).removesuffix("_dim") for name in space["features"]]
    ratings = pd.DataFrame(map(pickles.to_array, space["itemavgs"]), columns=features)
    ratings.insert(0, "story_id", _story_ids(space["itemlabels"]))
    return ratings


def _story_ids(labels: list[str]) -> list[int]:
    return [int(label.removeprefix("q")) for label in labels]


def _means(ratings: pd.DataFrame) -> pd.DataFrame:
    return ratings.groupby("story_id").mean().round(6)


def _votes_and_brains(files: Files) -> list[bytes]:
    output, notebook = files.values()
    votes = pickles.to_frame(pickles.load(output)["rawconfusions"])
    emotions = list(votes.columns.drop("Neutral"))
    votes.insert(0, "story_id", _story_ids(list(votes.index)))
    shown = json.loads(notebook)["worksheets"][0]["cells"][FIGURE_CELL]["outputs"]
    pictures = [base64.b64decode(each["png"]) for each in shown if "png" in each]
    rdms = [_read_heat_map(picture, emotions) for picture in pictures]
    return [csv_bytes(table) for table in (votes.sort_values("story_id"), *rdms)]


def _read_heat_map(png: bytes, emotions: list[str]) -> pd.DataFrame:
    """Each cell's level among the 256 colours of `hot`. The first row is drawn at the bottom."""
    from matplotlib import colormaps
    from matplotlib.image import imread

    centres, n = np.arange(len(emotions)) + 0.5, len(emotions)
    y = (GRID_BOTTOM - centres * GRID_HEIGHT / n).astype(int)
    x = (GRID_LEFT + centres * GRID_WIDTH / n).astype(int)
    cells = imread(io.BytesIO(png))[np.ix_(y, x)][..., None, :3]
    palette = colormaps["hot"](np.arange(256), bytes=True)[:, :3] / 255
    levels = np.square(cells - palette).sum(axis=-1).argmin(axis=-1)
    return pd.DataFrame(levels, pd.Index(emotions, name="emotion"), emotions).reset_index()


RECIPES = [
    single("stories.csv", "NDE_stims.csv", _stories),
    single("appraisal_questions.csv", "appdata/appraisals.csv", _questions),
    Recipe(
        ("appraisals.csv", "appraisal_ratings.csv", "control_features.csv"),
        ("RSAmatrixinfo.pkl",),
        _ratings,
    ),
    Recipe(
        ("reader_choices.csv", *(f"neural_rdms/{region}.csv" for region in REGIONS)),
        ("NDE_output.pkl", "RSA_FGE_reg.ipynb"),
        _votes_and_brains,
    ),
]
