"""A study's human data: every table of ratings and the similarity judgments, joined by name."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from affectscope.data.names import as_setting, listed, match_names, name_key, with_aliases
from affectscope.data.record import note
from affectscope.data.texts import text_labels
from affectscope.errors import InputError
from affectscope.neurons.results import NeuronResults as R
from affectscope.neurons.settings import NeuronData
from affectscope.people.distances import distance_table, judged_distances
from affectscope.people.ratings import Studied
from affectscope.people.scores import AttributeScores, RatedTable, check_scores, read_rated_table
from affectscope.people.similarity import PAIR, read_similarity
from affectscope.stats.judgments import Judgments


@dataclass(frozen=True)
class HumanData:
    scores: pd.DataFrame
    """Concept by attribute."""
    judgments: Judgments | None
    """Each participant's RDM over those concepts, in `pdist` order."""
    tables: dict[str, pd.DataFrame]
    digest: str = ""
    """Of the answers that were used, since stored settings do not say who was excluded."""

    @property
    def distances(self) -> pd.DataFrame | None:
        """The judgments as participant by pair, with NaN for a pair not judged. This takes 8 bytes
        for every person and pair, so the analysis uses `judgments`."""
        if self.judgments is None:
            return None
        return distance_table(self.judgments, list(self.scores.index))


def load_human_data(data: NeuronData, alpha: float = 0.05) -> HumanData:
    """Read, check and join the human data, keeping the study's concepts and attributes."""
    if not data.ratings:
        raise InputError("The study has no ratings. Set data.ratings to a table of them.")
    studied = Studied(_listed_concepts(data), data.attributes, data.aliases)
    used = _choose_attributes([read_rated_table(source, studied) for source in data.ratings], data)
    rated = [table for table, _ in used]
    concepts = _choose_concepts(rated, studied.concepts, data)
    scored = [_score(table, concepts, attributes, alpha) for table, attributes in used]
    scores = pd.concat([part.scores for part in scored], axis=1)
    counts = [row for table in rated for row in _counts(table)]
    digest = hashlib.sha256(scores.to_numpy().tobytes())
    judgments = None
    if data.similarity:
        similarity = read_similarity(data.similarity, data.aliases)
        digest.update(pd.util.hash_pandas_object(similarity.pairs).to_numpy().tobytes())
        path = str(data.similarity.path)
        labels = pd.unique(similarity.pairs[PAIR].to_numpy().ravel())
        _check_same_concepts(labels, path, concepts, rated[0], data)
        judgments = judged_distances(
            similarity.pairs, concepts, path, data.similarity.rater_offsets
        )
        if similarity.n_kept + similarity.n_excluded > 1:
            counts.append(("similarity", similarity.n_kept, similarity.n_excluded, 0))
    tables = {
        R.attribute_scores: scores.reset_index(),
        R.reliability: pd.concat([part.reliability for part in scored], ignore_index=True),
        R.participants: pd.DataFrame(
            counts, columns=["table", "kept", "excluded", "not_applicable"]
        ),
    }
    return HumanData(scores, judgments, tables | _component_tables(rated), digest.hexdigest())


def _choose_attributes(
    rated: list[RatedTable], data: NeuronData
) -> list[tuple[RatedTable, list[str]]]:
    """The tables that hold any of the study's attributes, each with those that it holds."""
    offered = [name for table in rated for name in table.means.columns]
    match_names(data.attributes, offered, where="data.attributes", reference_where="the ratings")
    wanted = {name_key(name) for name in data.attributes or offered}
    found_in: dict[str, RatedTable] = {}
    used = []
    for table in rated:
        names = [name for name in table.means.columns if name_key(name) in wanted]
        for name in names:
            if (first := found_in.setdefault(name_key(name), table)) is not table:
                raise InputError(
                    f"The attribute {name!r} is in both {first.source.path} and"
                    f" {table.source.path}. Rename it in one of them."
                )
        if unused := [name for name in table.means.columns if name not in names]:
            note(table.source.path, f"left out by data.attributes: {', '.join(map(repr, unused))}")
        if names:
            used.append((table, names))
    return used


def _listed_concepts(data: NeuronData) -> list[str]:
    """The concepts in the settings, or else the texts' labels. None if the ratings decide."""
    names = data.concepts or (text_labels(data.texts) if data.texts else [])
    names = with_aliases(pd.Series(names, dtype=str), data.aliases).unique().tolist()
    return names if data.concepts else _concepts_among(names, data)


def _choose_concepts(rated: list[RatedTable], wanted: Sequence[str], data: NeuronData) -> list[str]:
    """The study's concepts, spelt as in the first table, once every table is known to hold them."""
    first = list(rated[0].means.index)
    wanted = wanted or _concepts_among(first, data)
    for table in rated:
        labels = [*table.means.index]
        others = table.ratings.other_concepts
        _check_same_concepts(labels, str(table.source.path), wanted, rated[0], data, others)
    spelling = {name_key(name): name for name in first}
    concepts = dict.fromkeys(spelling[name_key(name)] for name in wanted)
    return list(concepts) if data.concepts else [name for name in first if name in concepts]


def _concepts_among(labels: Iterable[str], data: NeuronData) -> list[str]:
    others = {name_key(label) for label in data.other_labels}
    return [label for label in labels if name_key(label) not in others]


def _check_same_concepts(
    labels: Iterable[str],
    path: str,
    concepts: Sequence[str],
    first: RatedTable,
    data: NeuronData,
    unread: Sequence[str] = (),
) -> None:
    """A table may hold more concepts than the study only if settings or texts say which to use."""
    listing = data.texts.path if data.texts else first.source.path
    where = "data.concepts" if data.concepts else str(listing)
    held, keys = {name_key(label): label for label in labels}, set(map(name_key, concepts))
    others = _concepts_among((label for key, label in held.items() if key not in keys), data)
    if absent := [name for name in concepts if name_key(name) not in held]:
        name, (close, *_) = absent[0], [*get_close_matches(absent[0], [*others, *unread]), "..."]
        raise InputError(
            f"{listed(absent)} {'is' if len(absent) == 1 else 'are'} in {where} but not in {path}. "
            "If that table has another name for the same concept, join them under [data]: aliases "
            f"= {{ {as_setting(name)} = {as_setting(close)} }}. Otherwise have it rated, or list "
            "the concepts to study in data.concepts."
        )
    if not (data.concepts or data.texts):
        match_names(others, concepts, where=path, reference_where=where)
    elif others:
        note(path, f"other concepts left out: {len(others):,} ({listed(others)})")


def _counts(table: RatedTable) -> list[tuple[str, int, int, int]]:
    read, label = table.ratings, _label(table)
    if read.by_task:
        return [(f"{label} ({task})", *counts) for task, counts in read.by_task.items()]
    return [(label, read.n_kept, read.n_excluded, read.n_not_applicable)] * read.has_participants


def _score(
    table: RatedTable, concepts: list[str], attributes: list[str], alpha: float
) -> AttributeScores:
    own_spelling = {name_key(name): name for name in table.means.index}
    part = table.score([own_spelling[name_key(name)] for name in concepts], attributes, alpha)
    part.scores.index = pd.Index(concepts, name="concept")
    try:
        check_scores(part.scores)
    except InputError as error:
        raise InputError(f"{table.source.path}: {error}") from None
    return part


def _label(table: RatedTable) -> str:
    return table.source.group or Path(table.source.path).name


def _component_tables(rated: list[RatedTable]) -> dict[str, pd.DataFrame]:
    reduced = [(_label(table), table.components) for table in rated if table.components]
    if not reduced:
        return {}
    spectra = [found.spectrum.assign(table=label) for label, found in reduced]
    return {
        R.loadings: pd.concat([found.loadings for _, found in reduced]).reset_index(),
        R.components: pd.concat(spectra).set_index("table").reset_index(),
    }
