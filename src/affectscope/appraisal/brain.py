"""Representational similarity between feature spaces and brain regions.

Brain matrices may be asymmetric, so both triangles are compared. For a symmetric matrix that gives
the same tau-b as one triangle does.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist, squareform
from scipy.stats import rankdata

from affectscope.appraisal.results import AppraisalResults as R
from affectscope.appraisal.scores import Outcome
from affectscope.appraisal.settings import AppraisalStudy
from affectscope.appraisal.space import RATED, Blocks, Space, states_of, take
from affectscope.page.results import Tables
from affectscope.settings import Inference
from affectscope.stats.judgments import participant_ceiling, resampled_taus, tau_test
from affectscope.stats.permutation import fdr, interval
from affectscope.stats.rdm import cells, triangles
from affectscope.stats.two_factor import two_factor_test

Matrices = Mapping[str, np.ndarray]


def feature_rdms(
    blocks: Blocks, labels: np.ndarray, outcomes: Sequence[Outcome], settings: AppraisalStudy
) -> dict[str, np.ndarray]:
    """Euclidean distances [emotion, emotion] between the means of the stories that were tested.

    A trained model's space is its text features joined to the appraisals that it predicted for each
    story while that story was held out.
    """
    tested = outcomes[0].shares.sum(axis=1) > 0
    blocks, labels = take(blocks, tested), labels[tested]
    groups = {"default": [states_of(blocks, settings.default_features)]}
    for outcome in outcomes:
        if outcome.appraisals is not None and outcome.role in ("default", "multitask"):
            blocks[outcome.role] = outcome.appraisals[tested]
            beneath = groups.get(outcome.role) or [states_of(blocks, [settings.multitask_features])]
            groups[outcome.role] = [*beneath, [outcome.role]]
    groups |= {space: [states_of(blocks, [space])] for space in settings.features}
    spaces = {name: Space(blocks, *parts)(blocks) for name, parts in groups.items()}
    if blocks[RATED].shape[1]:
        spaces[RATED] = blocks[RATED]  # on their own scale, as Campero et al. had them
    means = {name: pd.DataFrame(points).groupby(labels).mean() for name, points in spaces.items()}
    # An appraisal that none of an emotion's test stories has does not set that emotion apart.
    return {name: squareform(pdist(own.fillna(own.mean()))) for name, own in means.items()}


def rdm_table(matrices: Matrices, emotions: Sequence[str], column: str) -> pd.DataFrame:
    names = [column, "emotion_a", "emotion_b"]
    index = pd.MultiIndex.from_product([list(matrices), emotions, emotions], names=names)
    table = pd.DataFrame({"distance": np.ravel(list(matrices.values()))}, index).reset_index()
    return table[table["emotion_a"] != table["emotion_b"]].reset_index(drop=True)


def brain_tables(spaces: Matrices, brain: Matrices, inference: Inference) -> Tables:
    """`spaces` holds [emotion, emotion], and `brain` [participant, emotion, emotion]."""
    models = cells(np.stack(list(spaces.values())))
    regions = [triangles(people.mean(axis=0)) for people in brain.values()]
    taus, p = np.stack([tau_test(region, models, inference) for region in regions], axis=-1)
    resample = partial(resampled_taus, count=inference.bootstraps, seed=inference.seed)
    draws = np.stack([resample(triangles(people), models) for people in brain.values()], axis=-1)
    index = pd.MultiIndex.from_product([list(spaces), list(brain)], names=["features", "region"])
    columns = {"tau": taus, "p": p, "q": fdr(p), **interval(draws, inference.alpha)}
    tables: Tables = {R.brain_rsa: _frame(columns, index)}
    tables[R.brain_differences] = _differences(taus, draws, list(spaces), list(brain), inference)
    if several := {region: people for region, people in brain.items() if len(people) > 1}:
        tables[R.brain_participants] = _participants(models, list(spaces), several, inference)
    return tables


def _frame(columns: Mapping[str, np.ndarray], index: pd.MultiIndex) -> pd.DataFrame:
    return pd.DataFrame({name: np.ravel(x) for name, x in columns.items()}, index).reset_index()


def _differences(
    taus: np.ndarray, draws: np.ndarray, spaces: list[str], regions: list[str], inference: Inference
) -> pd.DataFrame:
    first, second = np.triu_indices(len(spaces), 1)
    rows = [(*pair, region) for pair in combinations(spaces, 2) for region in regions]
    index = pd.MultiIndex.from_tuples(rows, names=["features", "other", "region"])
    ends = interval(draws[:, first] - draws[:, second], inference.alpha)
    return _frame({"difference": taus[first] - taus[second], **ends}, index)


def _participants(
    models: np.ndarray, spaces: list[str], brain: Matrices, inference: Inference
) -> pd.DataFrame:
    """The test over participants and emotions, and Nili et al.'s noise ceiling."""
    tables = []
    for region, people in brain.items():
        own = triangles(people)
        lower, upper = participant_ceiling(rankdata(own.reshape(len(own), -1), axis=1))
        test = two_factor_test(own, models, inference)
        about = {"n": len(people), "ceiling_lower": lower, "ceiling_upper": upper}
        tables.append(pd.DataFrame({"features": spaces, "region": region, **test, **about}))
    table = pd.concat(tables, ignore_index=True)
    return table.assign(q=fdr(table["p"]))[list(R.brain_participants.columns)]
