"""Each concept's mean ratings, or their rotated principal components, with their reliability."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from affectscope.data.names import listed
from affectscope.data.record import note, recording
from affectscope.errors import InputError
from affectscope.people.ratings import Counts, Ratings, Studied, read_ratings
from affectscope.people.settings import OFFSET_NOTE, RatingsTable
from affectscope.stats import components
from affectscope.stats.permutation import MAX_CONCEPTS, MIN_CONCEPTS
from affectscope.stats.raters import estimate_rater_offsets
from affectscope.stats.reliability import Reliability, mean_reliability


@dataclass(frozen=True)
class ItemComponents:
    loadings: pd.DataFrame
    """Item by component."""
    spectrum: pd.DataFrame
    """Each component's eigenvalue beside what chance gives."""
    item_means: pd.Series
    item_sds: pd.Series

    def score(self, answers: pd.DataFrame) -> pd.DataFrame:
        """Regression scores of each row. A gap counts as the item's mean; an empty row is left."""
        standard = (answers.dropna(how="all") - self.item_means) / self.item_sds
        weights = components.score_weights(self.loadings.to_numpy())
        return (standard.fillna(0) @ weights).set_axis(self.loadings.columns, axis=1)


def reduce_items(cases: pd.DataFrame, source: RatingsTable) -> ItemComponents:
    """`cases` has a row for each person and concept, and a column for each item."""
    _check_items(cases, source)
    filled = cases.dropna(how="all").fillna(cases.mean())
    answers = filled.to_numpy()
    observed = components.eigenvalues(answers)
    raters = pd.factorize(filled.index.get_level_values(-1))[0]
    chance = components.chance_eigenvalues(answers, raters)
    count = _count(observed, chance, source)
    loadings = pd.DataFrame(
        components.rotated_loadings(answers, count, source.varimax_tolerance),
        index=filled.columns.rename("item"),
        columns=_names(count, source),
    )
    numbers = np.arange(1, len(observed) + 1)
    spectrum = pd.DataFrame(
        {
            "component": numbers,
            "eigenvalue": observed,
            "chance_eigenvalue": chance,
            "kept": numbers <= count,
        }
    )
    return ItemComponents(loadings, spectrum, filled.mean(), filled.std())


def _check_items(cases: pd.DataFrame, source: RatingsTable) -> None:
    items, answered = cases.columns, cases.notna().to_numpy(float)
    if len(items) < 2:
        raise InputError(f"{source.path}: components need two items or more. Unset components.")
    if flat := items[cases.nunique() < 2].tolist():
        raise InputError(
            f"{source.path}: the answers to {flat[0]!r} do not vary, so it cannot enter a"
            " principal component analysis. Leave it out."
        )
    if len(apart := np.argwhere(answered.T @ answered == 0)):
        first, second = items[apart[0]]
        raise InputError(
            f"{source.path}: nobody answered both {first!r} and {second!r} about one concept, so"
            " they cannot share components. Choose one questionnaire with task or attributes."
        )


def _count(observed: np.ndarray, chance: np.ndarray, source: RatingsTable) -> int:
    if isinstance(source.components, int):
        most = int(np.sum(observed > 1e-9))
        if source.components > most:
            raise InputError(
                f"{source.path}: components is {source.components}, but these ratings hold no"
                f' more than {most}. Lower it, or write "auto".'
            )
        return source.components
    count = components.count_above_chance(observed, chance)
    if not count:
        raise InputError(
            f"{source.path}: parallel analysis finds no component above chance. Unset components"
            " to use the items as they are, or set it to a number."
        )
    return count


def _names(count: int, source: RatingsTable) -> list[str]:
    if not source.component_names:
        return [f"{source.group or 'component'} {number}" for number in range(1, count + 1)]
    if len(source.component_names) != count:
        raise InputError(
            f"{source.path} has {count} components, but component_names lists"
            f" {len(source.component_names)}. Give one name for each."
        )
    return list(source.component_names)


@dataclass(frozen=True)
class AttributeScores:
    scores: pd.DataFrame
    """Concept by attribute. NaN where nobody rated the concept on the attribute."""
    reliability: pd.DataFrame
    loadings: pd.DataFrame | None
    n_kept: int
    n_excluded: int
    by_task: dict[str, Counts] = field(default_factory=dict)
    """With several tasks, each one's counts of kept, excluded and "not applicable"."""
    notes: tuple[str, ...] = ()
    """How the table was read: its attributes, its ids, and all that was left out."""


@dataclass(frozen=True)
class RatedTable:
    source: RatingsTable
    ratings: Ratings
    cases: pd.DataFrame
    """(concept, participant) by attribute."""
    means: pd.DataFrame
    """Concept by attribute, both in the file's order."""
    components: ItemComponents | None

    def score(
        self, concepts: Sequence[str], attributes: Sequence[str], alpha: float = 0.05
    ) -> AttributeScores:
        scores = self.means.loc[list(concepts), list(attributes)]
        if self.source.rescale:
            # An attribute that does not vary becomes 0, so that it is not taken for missing.
            scores = (scores - scores.min()) / (scores.max() - scores.min()).replace(0, 1)
        cases = self.cases[self.cases.index.isin(concepts, level="concept")]
        reliability = pd.DataFrame(
            {"attribute": attribute, "group": self.source.group}
            | asdict(_reliability(cases[attribute].dropna(), alpha))
            for attribute in attributes
        )
        loadings = self.components.loadings if self.components else None
        read = self.ratings
        counts = read.n_kept, read.n_excluded, read.by_task
        return AttributeScores(scores, reliability, loadings, *counts)


def _reliability(answers: pd.Series, alpha: float) -> Reliability:
    """Of answers by (concept, participant). A share of variance below 0 is given as 0."""
    if answers.empty:
        return Reliability()
    concept, rater = (pd.factorize(answers.index.get_level_values(i))[0] for i in (0, 1))
    if len(answers) < (concept.max() + 1) * (rater.max() + 1):
        # With gaps it does not matter who answered, so no rater needs a column. One gap must stay.
        rater = answers.groupby(concept).cumcount().to_numpy() + (concept == 0)
    ratings = np.full((concept.max() + 1, rater.max() + 1), np.nan)
    ratings[concept, rater] = answers
    found = mean_reliability(ratings, alpha)
    icc, low, high = np.maximum([found.icc, found.ci_low, found.ci_high], 0).tolist()
    return replace(found, icc=icc, ci_low=low, ci_high=high)


def _subtract_offsets(cases: pd.DataFrame, source: RatingsTable) -> pd.DataFrame:
    """Keep a concept's mean from depending on which raters happened to rate it."""
    if not source.rater_offsets:
        return cases
    offsets = np.zeros(cases.shape)
    concepts, raters = cases.index.codes
    for column, answers in enumerate(cases.to_numpy(float).T):
        given = ~np.isnan(answers)
        offsets[given, column] = estimate_rater_offsets(
            concepts[given], raters[given], answers[given]
        )
    if adjusted := cases.columns[offsets.any(axis=0)].tolist():
        note(source.path, f"{OFFSET_NOTE} {listed(adjusted)}")
    return cases - offsets


def read_rated_table(source: RatingsTable, studied: Studied | None = None) -> RatedTable:
    if studied and source.components is not None:  # components come from all cases and items
        studied = Studied(aliases=studied.aliases)
    ratings = read_ratings(source, studied)
    values = ratings.values
    cases = values.pivot(index=["concept", "participant"], columns="attribute", values="value")
    cases = cases[values["attribute"].unique()].rename_axis(columns=None)
    means = (
        _subtract_offsets(cases, source).groupby("concept").mean().loc[values["concept"].unique()]
    )
    if source.components is None:
        return RatedTable(source, ratings, cases, means, None)
    components = reduce_items(cases, source)
    if unrated := means.isna().stack().loc[lambda missing: missing].index.tolist():
        raise InputError(
            f"{source.path}: nobody rated {unrated[0][0]!r} on {unrated[0][1]!r}, so its components"
            " cannot be scored. Add the rating, leave out the item, or set not_applicable_value."
        )
    return RatedTable(source, ratings, components.score(cases), components.score(means), components)


def check_scores(scores: pd.DataFrame) -> None:
    if not MIN_CONCEPTS <= len(scores) <= MAX_CONCEPTS:
        raise InputError(
            f"RSA takes {MIN_CONCEPTS} to {MAX_CONCEPTS} concepts, and there are {len(scores)}."
            f" {'Add some' if len(scores) < MIN_CONCEPTS else 'List some in data.concepts'}."
        )
    if scores.columns.empty:
        raise InputError("The attribute scores have no attributes. Add a column for each.")
    for attribute, column in scores.items():
        if unrated := column.index[~np.isfinite(column)].tolist():
            raise InputError(
                f"The attribute {attribute!r} has no score for {listed(map(str, unrated))}."
                " Add the score, or leave out the attribute or the concept."
            )
        if np.ptp(column.to_numpy()) <= 1e-12 * column.abs().max():
            raise InputError(
                f"The attribute {attribute!r} has the same score for every concept, so nothing"
                " can be correlated with it. Leave it out."
            )


def score_ratings(source: RatingsTable | str | Path) -> AttributeScores:
    """Each concept's mean on each attribute of one table, with the means' reliability."""
    with recording() as record:
        table = read_rated_table(RatingsTable.model_validate(source))
    scored = table.score(list(table.means.index), list(table.means.columns))
    return replace(scored, notes=tuple(record.notes))
