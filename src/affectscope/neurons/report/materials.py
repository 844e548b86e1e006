"""The Methods' paragraphs on the data: where they come from, their sizes, and who gave them."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from affectscope.data.public import DATA_SETS
from affectscope.neurons.report.accuracy import text_counts
from affectscope.neurons.report.migration import predates_findings
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.record import short_paths
from affectscope.page.wording import count, listing, number, percent, plural, sentences
from affectscope.people.settings import OFFSET_NOTE, AnswersTable, RatingsTable
from affectscope.settings import BUILTIN, GIVEN, PUBLIC

SPLITS = {"train": "training", "dev": "development (dev)", "test": "test"}


def source(location: object) -> str:
    """Where some data come from, in words that follow “from”."""
    name = str(location)
    if name.startswith(PUBLIC):
        data_set, _, file = name.removeprefix(PUBLIC).partition("/")
        return f"{file} of " * bool(file) + f"the public data set {data_set}"
    if name.startswith(BUILTIN):
        return f"affectscope's sample file {name.removeprefix(BUILTIN)}"
    return "data passed in from Python" if name.startswith(GIVEN) else short_paths([name])[name]


def design(run: R) -> str:
    return sentences(
        f"The {plural(len(run.concepts), 'concept')} were {listing(run.concepts, most=60)}.",
        f"They were scored on {plural(len(run.attributes), 'attribute')}: "
        f"{listing(run.attributes, most=60)}.",
        "The labels and ratings were given by a language model, not by people."
        * run.settings.model_labelled,
    )


def public_data(run: R) -> list[str]:
    used = {name.removeprefix(PUBLIC).partition("/")[0] for name in run.provenance["inputs"]}
    return [
        f"The public data set {name}: {data.description} It is the work of {data.credit}"
        for name, data in DATA_SETS.items()
        if name in used
    ]


def texts(run: R) -> str:
    if not (run.has(R.texts) and (table := run.settings.data.texts)):
        return ""
    total = run.texts["n"].sum()
    splits = listing(f"{count(row.n)} for {SPLITS[row.split]}" for row in run.texts.itertuples())
    repeated = run.facts.get("n_repeated", 0)
    replaced = listing(f"“{old}” by “{new}”" for old, new in table.replace.items())
    return sentences(
        f"There were {plural(total, 'labelled text')} from {source(table.path)}: {splits}.",
        "The source's own splits were kept, and any dev or test split that it lacked took "
        f"{percent(table.held_out, 0)} of each label's texts at random.",
        f"The source put {plural(repeated, 'text')} in several splits, and each was kept in the "
        "last only." * bool(repeated),
        f"Placeholders were replaced: {replaced}." * bool(replaced),
        f"Texts were cut at {count(run.facts['token_limit'])} tokens (words or parts of words).",
        text_counts(run),
    )


def ratings(run: R) -> list[str]:
    data = run.settings.data
    by_text = data.text_ratings and (
        f"Ratings of single texts, from {source(data.text_ratings.path)}, were averaged for each "
        f"text and then over a concept's {_describe_splits(run, data.text_ratings.splits)}texts."
    )
    return [*(_rated(run, table) for table in data.ratings), by_text or "", _reliability(run)]


def _describe_splits(run: R, splits: Sequence[str]) -> str:
    return "" if predates_findings(run) else f"{listing(SPLITS[split] for split in splits)} "


def _describe_offsets(run: R, table: AnswersTable) -> str:
    prefix = f"{Path(table.path).name}: {OFFSET_NOTE}"
    if not any(note.startswith(prefix) for note in run.facts.get("reading", [])):
        return ""
    return (
        "Raters answered different questions, so where their constant offsets differed (F test, "
        "p ≤ .01), each rater's offset was estimated as a random effect and subtracted before "
        "averaging."
    )


def _rated(run: R, table: RatingsTable) -> str:
    label = table.group or Path(table.path).name
    own = run.reliability.loc[run.reliability["group"] == table.group, "attribute"]
    if table.group and own.empty:
        return ""  # the study uses none of its attributes
    named = f" ({listing(own, most=60)})" * bool(table.group)
    missing = table.not_applicable_value
    return sentences(
        f"The {table.group or run.source} ratings{named} came from {source(table.path)}.",
        _people(run, table, label),
        _scale(table),
        "" if missing is None else f"“Not applicable” was counted as {missing:g}.",
        _components(run, table, label) or "A concept's score was its mean rating.",
        "Each attribute's scores were then rescaled to run from 0 to 1 over the concepts."
        * table.rescale,
    )


def _people(run: R, table: AnswersTable, label: str) -> str:
    """A table of several tasks has a row of counts for each, called `label (task)`."""
    counts = []
    for _, row in run.participants.iterrows():
        if row["table"] == label:
            counts.append(_counts(run, table, row))
        elif row["table"].startswith(f"{label} ("):
            task = row["table"][len(label) + 2 : -1]
            counts.append(f"The {task} task: {_counts(run, table, row)}")
    repeats = "A person's repeated answers were averaged." * table.average_repeats
    return sentences(*counts, repeats, _describe_offsets(run, table))


def _counts(run: R, table: AnswersTable, row: pd.Series) -> str:
    reasons = [
        *[f"failed an attention check ({listing(table.checks)})"] * bool(table.checks),
        *[f"gave an excluding answer to {listing(table.exclude)}"] * bool(table.exclude),
        "were marked for exclusion in the data",
    ]
    everyone = plural(row["kept"] + row["excluded"], run.rater)
    return sentences(
        f"Of {everyone}, {count(row['kept'])} were kept. Those left out ({count(row['excluded'])}) "
        f"{', or '.join(reasons)}."
        if row["excluded"]
        else f"There were {everyone}, and none was excluded.",
        f"They answered “not applicable” {plural(row['not_applicable'], 'time')}."
        * bool(row["not_applicable"]),
    )


def _scale(table: AnswersTable) -> str:
    if not table.scale:
        return "The study file does not give the ends of the scale."
    return f"The scale ran from {table.scale[0]:g} to {table.scale[1]:g}."


def _components(run: R, table: RatingsTable, label: str) -> str:
    if not (table.components and run.has(R.components)):
        return ""
    own = run.components[run.components["table"] == label]
    chosen = ", their number set by parallel analysis" * (table.components == "auto")
    return (
        f"The items were reduced to {plural(own['kept'].sum(), 'principal component')} of their "
        f"correlations{chosen}, with varimax rotation. A concept's score was the component score "
        "of its item means."
    )


def _reliability(run: R) -> str:
    known = run.reliability.dropna(subset="icc")
    if known.empty:
        return "The ratings' reliability is unknown, since it needs several raters' own answers."
    raters = dict.fromkeys(number(n, 1) for n in (known["n_raters"].min(), known["n_raters"].max()))
    return (
        "The reliability of the mean ratings was estimated by the intraclass correlation, "
        f"{listing(known['icc_type'].unique())}, with {' to '.join(raters)} ratings a concept."
    )


def similarity(run: R) -> str:
    if not (run.has(R.noise_ceiling) and (table := run.settings.data.similarity)):
        return ""
    row = run.noise_ceiling.iloc[0]
    return sentences(
        f"Judgments of how alike two concepts are came from {source(table.path)}, and covered "
        f"{count(row['n_pairs'] - row['n_unjudged_pairs'])} of the {count(row['n_pairs'])} pairs.",
        _people(run, table, "similarity"),
        _scale(table),
        f"Each {run.rater} judged {percent(row['share_judged'], 0)} of the pairs on average, and a "
        "pair's value was the mean over those who judged it." * bool(row["n_participants"] > 1),
    )


def brain(run: R) -> str:
    if not (files := run.settings.data.brain):
        return ""
    regions = run.layer_rsa.loc[run.layer_rsa["kind"] == "brain", "target"].unique()
    sizes = run.facts.get("brain_matrices", {})
    named = [
        name + (f" ({plural(sizes[name], 'matrix', 'matrices')})" if name in sizes else "")
        for name in regions
    ]
    return (
        "Matrices of how differently a brain region responds to each pair of concepts came from "
        f"{listing(source(file.path) for file in files)}, and were averaged within each region: "
        f"{listing(named, most=60)}."
    )


def imported(run: R) -> str:
    data, parts = run.settings.data, []
    if data.activations:
        seeds = f", for {plural(n, 'seed')}" if (n := run.facts.get("n_repeats")) else ""
        parts.append(
            f"The activations of {plural(run.facts['n_neurons'], 'neuron')} in "
            f"{plural(run.facts['n_layers'], 'layer')}{seeds} came from {source(data.activations)}."
        )
    if data.accuracy:
        seeds = plural(run.accuracy["seed"].nunique(), "seed")
        parts.append(f"Accuracies for {seeds} came from {source(data.accuracy.path)}.")
    if data.lesions:
        parts.append(f"Accuracies under lesions came from {source(data.lesions.path)}.")
    return sentences(*parts)
