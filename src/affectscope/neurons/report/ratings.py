"""The ratings, and how far they can be relied on."""

from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from affectscope.neurons.quality import MIN_ICC, list_unreliable_attributes
from affectscope.neurons.report.marks import Coding, row_panels
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.blocks import Block, Bullets, Caution, Part, Plot, Section, Table
from affectscope.page.charts import (
    around_zero,
    heatmap,
    intervals,
    legend,
    map_figure,
)
from affectscope.page.style import DIVERGING
from affectscope.page.wording import coefficient, count, listing, plural, sentences
from affectscope.settings import PUBLIC

REVERSED_NOVELTY = Caution(
    "A high “novelty” means familiar",
    "Li et al. gave this name to a component that loads positively on repetition and familiarity.",
)


def ratings(run: R) -> Part:
    blocks = [_scores(run), *_participants(run), *_reliability(run), *_loadings(run)]
    if notes := run.facts.get("reading"):
        blocks.append(Bullets(notes, "How the tables were read"))
    section = Section("ratings", f"The {run.source} ratings", blocks)
    finding = sentences(_exclusions(run), _reliability_sentence(run))
    return Part(section, finding, [_unreliable(run), _warn_reversed_novelty(run)])


def _warn_reversed_novelty(run: R) -> Caution | None:
    paths = [str(table.path) for table in run.settings.data.ratings]
    uses_li2023 = any(path.startswith(f"{PUBLIC}li2023/") for path in paths)
    return REVERSED_NOVELTY if uses_li2023 and "novelty" in run.attributes else None


def _exclusions(run: R) -> str:
    if not run.has(R.participants):
        return ""
    counts = [
        f"{row.table}, {count(row.kept)} kept and "
        f"{count(row.excluded) if row.excluded else 'none'} excluded"
        for row in run.participants.itertuples()
    ]
    return f"{run.rater.capitalize()}s: {'; '.join(counts)}."


def _reliability_sentence(run: R) -> str:
    icc = run.reliability["icc"].dropna()
    if icc.empty:
        return "The ratings' reliability is unknown, because it needs several raters' own answers."
    ends = dict.fromkeys([coefficient(icc.min()), coefficient(icc.max())])
    unknown = len(run.reliability) - len(icc)
    rest = f", and is unknown for {plural(unknown, 'attribute')}" if unknown else ""
    return f"The reliability of the mean ratings (ICC) is {' to '.join(ends)}{rest}."


def _unreliable(run: R) -> Caution | None:
    if not (poor := list_unreliable_attributes(run)):
        return None
    none = run.reliability.loc[run.reliability["icc"] <= 0, "attribute"]
    return Caution(
        "Some ratings are unreliable",
        sentences(
            f"The ICC is below {coefficient(MIN_ICC)} for {listing(poor)}.",
            "" if none.empty else f"There is no measurable reliability for {listing(none)}.",
            "Noisy ratings weaken every test that uses them, and more raters would help.",
        ),
    )


def _scores(run: R) -> Plot:
    standardised = run.has(R.published_standard_scores)
    source = R.published_standard_scores if standardised else R.attribute_scores
    return Plot(
        "attribute_scores",
        "Each concept's score on each attribute" + run.like("Fig. S3"),
        "Scores are standardised within each attribute."
        if standardised
        else "Colours run from each attribute's lowest score to its highest.",
        partial(scores, run[source], standardised),
        [source],
    )


def _participants(run: R) -> list[Block]:
    if not run.has(R.participants):
        return []
    caption = "Those excluded failed an attention check or were marked for exclusion in the data."
    return [Table.of(run, R.participants, f"{run.rater.capitalize()}s", caption)]


def _reliability(run: R) -> list[Block]:
    table = run.reliability
    if table["icc"].isna().all():
        return []
    kinds = (
        "ICC(2,k) applies where every rater rated every concept, and ICC(1,k) otherwise. "
        f"Intervals are {run.level}."
    )
    return [
        Plot(
            "reliability",
            "Reliability of the ratings" + run.like("Fig. S4"),
            f"Intraclass correlations with {run.level} intervals. At 1, a new set of raters would "
            "give the same means.",
            partial(reliability, table, Coding.of(run)),
            [R.reliability],
        ),
        Table.of(
            run,
            R.reliability,
            "Reliability of the ratings",
            kinds,
            "attribute icc_type n_raters icc ci_low ci_high",
        ),
    ]


def _loadings(run: R) -> list[Block]:
    if not run.has(R.loadings):
        return []
    items, columns = run.loadings.shape
    return [
        Plot(
            "loadings",
            "The items behind the components" + run.like("Fig. S2"),
            f"Loadings of {plural(items, 'item')} on {plural(columns - 1, 'principal component')} "
            "after varimax rotation. Read a component's direction from its loadings, not its name.",
            partial(loadings, run.loadings),
            run.present(R.loadings, R.components),
        )
    ]


def scores(table: pd.DataFrame, standardised: bool) -> Figure:
    values = table.set_index("concept")
    figure = map_figure(values)
    ax = figure.subplots()
    if standardised:
        heatmap(ax, values, "Standardised score", cmap=DIVERGING, limits=around_zero(values))
    else:
        # Attributes may have different scales, so each gets the whole range of colours.
        shades = (values - values.min()) / (values.max() - values.min())
        heatmap(ax, shades, "Lowest (0) to highest (1)", limits=(0, 1))
    return figure


def loadings(table: pd.DataFrame) -> Figure:
    values = table.set_index("item")
    strongest = values.abs().fillna(0)
    order = pd.DataFrame(
        {
            "component": strongest.to_numpy().argmax(axis=1),
            "size": -strongest.max(axis=1).to_numpy(),
        }
    ).sort_values(["component", "size"])
    figure = map_figure(values)
    ax = figure.subplots()
    ordered = values.iloc[order.index]
    heatmap(ax, ordered, "Loading", cmap=DIVERGING, limits=(-1, 1), format=coefficient)
    return figure


def reliability(table: pd.DataFrame, coding: Coding) -> Figure:
    figure, (ax,) = row_panels(table["attribute"], [1])
    colors = coding.colors(table["attribute"])
    intervals(ax, table["icc"], table["ci_low"], table["ci_high"], color=colors)
    ax.set_xlim(max(-1, min(0, ax.get_xlim()[0])), 1.02)
    ax.set_xlabel("Reliability of the mean rating (ICC)")
    if keys := coding.group_keys():
        legend(figure, keys)
    return figure
