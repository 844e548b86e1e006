"""Whether the model needs each attribute's neurons."""

from functools import partial

import pandas as pd

from affectscope.neurons.quality import MIN_ACCURACY, explain_weak_model
from affectscope.neurons.report import lesion_figures as figures
from affectscope.neurons.report.accuracy import concept_means
from affectscope.neurons.report.evidence import (
    UNADJUSTED,
    effect_columns,
    interval_level,
    passing,
    resolution,
    too_few,
    verdict,
)
from affectscope.neurons.report.marks import Coding
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.blocks import Block, Caution, Part, Plot, Section, Table
from affectscope.page.results import Name
from affectscope.page.wording import (
    coefficient,
    count,
    level,
    listing,
    percent,
    plural,
    points,
    sentences,
)

COVARIATES = {
    "log_magnitude": "total output",
    "depth": "mean depth",
    "early_share": "share in the earliest layers",
}
ONE_SIDED_ANSWERS = 0.85
"""A mask that gives one answer this often has collapsed the answers."""


def lesions(run: R) -> Part | None:
    if not run.has(R.attribute_effects):
        return None
    blocks = [_design(run), *_attributes(run), _masks(run), *_concepts(run), *_concept_details(run)]
    return Part(Section("lesions", "Lesions", blocks), *findings(run))


def adjustment(effects: pd.DataFrame) -> str:
    names = [name for name in COVARIATES if effects["adjusted_for"].str.contains(name).any()]
    if not names:
        return "Drops are not adjusted for where a mask's neurons lie or how large their output is."
    return f"Drops are adjusted for each mask's {listing(COVARIATES[name] for name in names)}."


def _design(run: R) -> str:
    effects, size = run.at_main_size(R.attribute_effects), run.main_size(R.attribute_effects)
    why = "the first one in the settings"
    if run.settings.data.lesions and size != run.settings.lesions.sizes[0]:
        why = "the smallest"
    if run.settings.replicates:
        why = "following the paper"
    choice = (
        f"Of the {len(run.sizes)} sizes, the text reports {count(size)}, {why}. The tables' “p, "
        "any size” allows for the choice among them."
    )
    return sentences(
        "Each selective mask is ranked against "
        f"{plural(effects['n_controls'].min(), 'control mask')} of the same size. Masks are the "
        "units of the test, because all concepts and seeds share them.",
        adjustment(effects),
        choice if len(run.sizes) > 1 else "",
    )


def interval_note(effects: pd.DataFrame) -> str:
    return (
        f"Intervals are {interval_level(effects)}, to match the one-sided test as closely as the "
        "controls allow, and are not corrected for the number of tests."
    )


def effects_table(title: str, run: R, source: Name) -> Table:
    table = run[source]
    caption = f"Drops are in percentage points. {interval_note(table)}"
    return Table(
        title, caption, table, effect_columns(source, table["n_neurons"].nunique()), [source]
    )


def _attributes(run: R) -> list[Block]:
    every_size, effects = run.attribute_effects, run.at_main_size(R.attribute_effects)
    size, source = count(run.main_size(R.attribute_effects)), [R.attribute_effects]
    bias = "A drop in accuracy without one in AUC means that the lesion biased the answers."
    blocks: list[Block] = [
        Plot(
            "attribute_effects",
            f"The cost of lesioning each attribute's top {size} neurons" + run.like("Fig. 4a"),
            sentences(
                "Means over concepts and seeds.",
                interval_note(effects),
                bias if "auc_drop" in effects else "",
            ),
            partial(figures.by_attribute, effects, Coding.of(run)),
            source,
        )
    ]
    if len(run.sizes) > 1:
        draw = partial(figures.by_size, every_size, "attribute", run.attributes, Coding.of(run))
        title = "The cost for each attribute at every size" + run.like("Fig. S10")
        blocks.append(Plot("attribute_effects_by_size", title, _per_size(run), draw, source))
    return [*blocks, effects_table("Lesion effects by attribute", run, R.attribute_effects)]


def _per_size(run: R) -> str:
    return (
        f"N is the number of neurons lesioned. q is corrected within each of the {len(run.sizes)} "
        "sizes, not across them."
    )


def _masks(run: R) -> Plot:
    caption = (
        "Each mark is one mask, averaged over concepts and seeds. The spread of the controls shows "
        "how much depends on the luck of the draw."
    )
    draw = partial(figures.masks, run.mask_scores)
    return Plot("masks", "The model's score under every mask", caption, draw, [R.mask_scores])


def _concepts(run: R) -> list[Block]:
    effects, size = run.at_main_size(R.concept_effects), count(run.main_size(R.concept_effects))
    by_concept, intact = effects.set_index("concept"), intact_accuracy(run)
    levels = {"intact": intact} if len(intact) else {}
    levels |= {name: by_concept[f"{name}_accuracy"] for name in ("control", "selective")}
    accuracy = pd.concat(levels, names=["condition", "concept"]).reset_index(name="accuracy")
    claim = "the selective lesions, taken together, lower accuracy more than the controls do"
    caption = sentences(
        "All attributes' masks together. Accuracies are means, while the drop is the median "
        "difference between a selective mask and a control after any adjustment for layer and "
        "output, so it can differ from their gap, even in sign.",
        interval_note(effects),
        "The intact scores were measured separately." if baseline(run) == ["accuracy"] else "",
    )
    title = f"The cost to each concept of lesioning {size} neurons" + run.like("Fig. 3")
    draw = partial(figures.by_concept, effects, accuracy, Coding.of(run))
    return [
        verdict(effects, claim, run.alpha, "concept", weakness=explain_weak_model(run)),
        Plot("concept_effects", title, caption, draw, [R.concept_effects, *baseline(run)]),
        effects_table("Lesion effects by concept", run, R.concept_effects),
    ]


def _concept_details(run: R) -> list[Block]:
    effects, source = run.concept_effects, R.concept_attribute_effects
    concepts, drops = list(effects["concept"].unique()), run.at_main_size(source)
    cells = Plot(
        source,
        "Which lesion costs which concept",
        f"Lesions of {count(run.main_size(source))} neurons. Single cells are noisy and are not "
        "tested.",
        partial(figures.concept_by_attribute, drops, concepts, run.attributes),
        [source],
    )
    if len(run.sizes) == 1:
        return [cells]
    curves = Plot(
        "concept_accuracy_by_size",
        "Accuracy for each concept as lesions grow" + run.like("Fig. S8"),
        "Means over masks and seeds. All panels have the same scales.",
        partial(figures.accuracy_curves, effects, intact_accuracy(run)),
        [R.concept_effects, *baseline(run)],
    )
    by_size = Plot(
        "concept_effects_by_size",
        "The cost to each concept at every size" + run.like("Fig. S9"),
        _per_size(run),
        partial(figures.by_size, effects, "concept", concepts, Coding.of(run)),
        [R.concept_effects],
    )
    return [curves, by_size, cells]


def findings(run: R) -> tuple[str, list[Caution | None], str]:
    effects = run.at_main_size(R.attribute_effects)
    controls = int(effects["n_controls"].min())
    shortage = too_few(controls, "control mask", "lesions.controls", effects, run.alpha)
    size = count(run.main_size(R.attribute_effects))
    claim = f"lesioning the top {size} neurons lowers accuracy more than control lesions do"
    detail = sentences(
        _levels(run),
        _own_texts(run),
        _largest_drop(effects),
        _beyond_controls(effects, run.alpha),
        _other_sizes(run),
        "" if shortage else resolution(controls, "control mask", len(effects), run.alpha),
    )
    finding = verdict(effects, claim, run.alpha, weakness=explain_weak_model(run))
    return (
        sentences(finding, UNADJUSTED * bool(passing(effects, run.alpha))),
        [shortage, _collapse(run)],
        detail,
    )


def baseline(run: R) -> list[Name]:
    """The table of the intact model's scores on the lesions' own texts, or else on all."""
    return run.present(R.lesion_baseline, R.accuracy)[:1]


def intact_accuracy(run: R) -> pd.Series:
    if not baseline(run):
        return pd.Series(dtype=float)
    return concept_means(run[baseline(run)[0]]).set_index("concept")["accuracy"]


def _levels(run: R) -> str:
    masks = run.at_main_size(R.mask_scores).groupby("condition")
    scored = {f"under {name} masks": rows for name, rows in masks}
    # Imported intact scores may come from other texts than the lesions'.
    if run.has(R.lesion_baseline):
        scored = {"intact": run.lesion_baseline} | scored
    levels = listing(f"{percent(rows['accuracy'].mean())} {name}" for name, rows in scored.items())
    if not {"auc", "answer_rate"} <= set(run.mask_scores):
        return f"Mean accuracy is {levels}."
    areas = listing(coefficient(rows["auc"].mean()) for rows in scored.values())
    rates = listing(percent(rows["answer_rate"].mean(), 0) for rows in scored.values())
    return f"Mean accuracy is {levels} (AUC {areas}; answer rate {rates})."


def _own_texts(run: R) -> str:
    """Why there are two intact accuracies, if there are."""
    if not run.has(R.lesion_baseline, R.accuracy):
        return ""
    own, whole = run.lesion_baseline, run.accuracy
    if percent(own["accuracy"].mean()) == percent(whole["accuracy"].mean()):
        return ""
    return (
        f"The intact figure is not the {percent(whole['accuracy'].mean())} of the whole test "
        "sample because the lesions are scored on a sample of their own, with "
        f"{count(own['n'].mean())} texts a concept on average against {count(whole['n'].mean())}."
    )


def _largest_drop(effects: pd.DataFrame) -> str:
    top = effects.loc[effects["drop"].idxmax()]
    if top["drop"] <= 0:
        return ""
    which = f"The largest drop, for {top['attribute']}," if len(effects) > 1 else "The drop"
    return (
        f"{which} is {points(top['drop'])} points (uncorrected {percent(top['ci_level'], 0)} "
        f"interval {points(top['ci_low'])} to {points(top['ci_high'])})."
    )


def _beyond_controls(effects: pd.DataFrame, alpha: float) -> str:
    """All that can be said when the controls are too few for any p to reach alpha."""
    floor = effects["smallest_p"].min()
    names = passing(effects, floor, "p") if floor > alpha else []
    if not names:
        return ""
    return (
        f"For {listing(names)}, the lesion costs more than every control, as one lesion in "
        f"{count(1 / floor)} would by chance."
    )


def _other_sizes(run: R) -> str:
    if len(run.sizes) < 2 or run.attribute_effects["smallest_p"].min() > run.alpha:
        return ""
    names = passing(run.attribute_effects, run.alpha, "p_any_size")
    start = f"Allowing for the choice among {len(run.sizes)} sizes"
    if not names:
        return f"{start}, no attribute has p ≤ {level(run.alpha)}."
    return f"{start}, but not among attributes, p ≤ {level(run.alpha)} for {listing(names)}."


def _collapse(run: R) -> Caution | None:
    """A warning, if masks make the model give one answer to nearly everything, or guess."""
    masks = run.mask_scores
    if "answer_rate" in masks:
        stuck = (masks["answer_rate"] - 0.5).abs() >= ONE_SIDED_ANSWERS - 0.5
        if stuck.any():
            selective = int((stuck & (masks["condition"] == "selective")).sum())
            return Caution(
                "Lesions collapse the answers",
                f"Under {count(stuck.sum())} of {plural(len(masks), 'mask')} ({count(selective)} "
                f"selective), the model gives the same answer to {percent(ONE_SIDED_ANSWERS, 0)} "
                "of texts or more. Accuracy then falls even if the model can still tell the "
                "texts apart, so read the drop in AUC too, and consider smaller lesions.",
            )
    guessing = masks["accuracy"] <= MIN_ACCURACY
    if guessing.mean() < 0.1 or not intact_accuracy(run).mean() > MIN_ACCURACY:
        return None
    return Caution(
        "Lesions bring the model near chance",
        f"Under {count(guessing.sum())} of {plural(len(masks), 'mask')}, accuracy is "
        f"{percent(MIN_ACCURACY, 0)} or less. Differences between masks are squeezed at that "
        "floor, so consider smaller lesions.",
    )
