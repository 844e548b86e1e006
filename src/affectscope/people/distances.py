"""Similarity judgments as each person's RDM."""

from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from affectscope.data.names import name_key
from affectscope.data.record import note
from affectscope.errors import InputError
from affectscope.people.settings import OFFSET_NOTE
from affectscope.people.similarity import PAIR
from affectscope.stats.judgments import Judgments, mean_rdm
from affectscope.stats.raters import estimate_rater_offsets
from affectscope.stats.rdm import square


def judged_distances(
    pairs: pd.DataFrame, concepts: list[str], path: str, rater_offsets: bool = True
) -> Judgments:
    """The scale turned round (on 1 to 9, 10 minus the rating)."""
    place = {name_key(name): number for number, name in enumerate(concepts)}
    codes, labels = pd.factorize(pairs[PAIR].to_numpy().ravel())
    places = np.array([place.get(name_key(label), -1) for label in labels])
    first, second = np.sort(places[codes].reshape(-1, 2)).T
    judged = pairs.assign(first=first, second=second)[first >= 0].dropna(subset="similarity")
    if unjudged := set(place.values()) - {*judged["first"], *judged["second"]}:
        raise InputError(
            f"{path} has no judgment of {concepts[min(unjudged)]!r} with another of the study's"
            " concepts. Add some, or leave it out with data.concepts."
        )
    n_cells = comb(len(concepts), 2)
    cells = square(np.arange(n_cells))[judged["first"], judged["second"]]
    people, participants = pd.factorize(judged["participant"], sort=True)
    similarity = judged["similarity"].to_numpy(float)
    distances = similarity.min() + similarity.max() - similarity
    if rater_offsets and (offsets := estimate_rater_offsets(cells, people, distances)).any():
        note(path, OFFSET_NOTE)
        distances -= offsets
    answers = csr_array((distances, (people, cells)), (len(participants), n_cells))
    judgments = Judgments(answers, (n_cells,), participants.to_numpy())
    mean = mean_rdm(judgments)
    if np.nanmin(mean) == np.nanmax(mean):
        raise InputError(f"{path}: every pair is judged equally alike. Check the similarities.")
    return judgments


def distance_table(judgments: Judgments, concepts: list[str]) -> pd.DataFrame:
    """Participant by pair, with NaN for a pair not judged."""
    return pd.DataFrame(
        judgments.dense(),
        pd.Index(judgments.participants, name="participant"),
        pd.MultiIndex.from_tuples(list(combinations(concepts, 2)), names=PAIR),
        copy=False,
    )
