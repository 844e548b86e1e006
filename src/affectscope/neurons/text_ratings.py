"""Concepts' scores from ratings that were given to their texts."""

from affectscope.data.names import listed, match_names, name_key
from affectscope.data.origin import refuse, where
from affectscope.data.table import names, read_table
from affectscope.data.texts import normalize_texts, read_texts
from affectscope.errors import InputError
from affectscope.neurons.settings import NeuronData
from affectscope.people.ratings import Studied, read_ratings
from affectscope.people.settings import RatingsTable

SCORING = {"group", "components", "component_names", "varimax_tolerance", "rescale"}
"""The settings that act on the concepts' means, and not on reading the table."""


def with_text_ratings(data: NeuronData, seed: int) -> NeuronData:
    """The same data, with those scores as one more table of ratings. `seed` seeds the splits."""
    if not (source := data.text_ratings):
        return data
    if not data.texts:
        raise InputError("data.text_ratings needs data.texts, which gives each text's label.")
    texts = read_table(data.texts, [source.id, "text", "label"])
    ids = names(texts, source.id).map(name_key)
    refuse(texts, ids.duplicated(), f"this {source.id} came before")
    refuse(texts, texts["label"].str.contains("[,;|]"), "a rated text takes one label")
    by_text = source.model_copy(update={"columns": {**source.columns, "concept": source.id}})
    values = read_ratings(by_text, Studied(attributes=data.attributes)).values
    match_names(
        values["concept"].unique(), ids, where=str(source.path), reference_where=where(texts)
    )
    rows = [values["concept"].map(name_key), "attribute"]
    of_texts = values.groupby(rows, sort=False)["value"].mean().unstack(sort=False)
    splits = read_texts(data.texts, seed)
    eligible = splits.loc[splits["split"].isin(source.splits), "text"]
    labels = names(texts, "label").set_axis(ids).rename("concept")
    included = ids[normalize_texts(texts, data.texts).isin(eligible)]
    means = of_texts[of_texts.index.isin(included)].groupby(labels).mean()
    if unrated := sorted(set(labels[of_texts.index]) - set(means.index)):
        raise InputError(
            f"{source.path} rates no {' or '.join(source.splits)} text of {listed(unrated)}. Rate "
            'some, or add "train" to data.text_ratings.splits.'
        )
    scoring = source.model_dump(include=SCORING)
    table = RatingsTable.model_validate({"path": means, "attributes": list(means), **scoring})
    return data.model_copy(update={"ratings": [*data.ratings, table]})
