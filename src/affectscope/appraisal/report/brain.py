"""How the feature spaces compare with the brain."""

from functools import partial

import pandas as pd
from scipy.cluster import hierarchy

from affectscope.appraisal.report import figures
from affectscope.appraisal.results import AppraisalResults as R
from affectscope.appraisal.results import is_evidence
from affectscope.page.blocks import Block, Caution, Part, Plot, Section, Table
from affectscope.page.frame import FROM_FIGURES
from affectscope.page.wording import coefficient, listing, plural, sentences
from affectscope.stats.rdm import cells

EXPLANATION = (
    "Representational similarity analysis asks whether the emotions that lie close together in a "
    "model's features (its space) also evoke similar activity in a brain region. Kendall's tau "
    "compares the order of the two sets of distances: 0 is no relation, and 1 the same order."
)
OUTDATED_TEST = Caution(
    "The test over participants is not shown",
    "This run stored a test that holds the emotions fixed, which a space can pass by luck. Run the "
    "study again into the same folder to replace it; the text features are reused.",
)


def brain(run: R) -> Part:
    order = _like_beside_like(run.feature_rdms)
    spaces = Plot(
        "feature_rdms",
        "How each feature space arranges the emotions",
        "Distances between the emotions' mean stories, ranked within each matrix. A trained "
        "model's space joins its text features to its predictions for unseen stories. The emotions "
        "are ordered by their likeness in the default space.",
        partial(figures.rdms, run.feature_rdms, "features", order),
        [R.feature_rdms],
    )
    if R.brain_rsa not in run:
        return Part(Section("spaces", "The feature spaces", [spaces]))
    compared = [name for name in order if name in set(run.brain_rdms["emotion_a"])]
    regions = Plot(
        "brain_rdms",
        "How each brain region arranges the emotions",
        "The mean matrix of each region, ranked, in the same order of emotions.",
        partial(figures.rdms, run.brain_rdms, "region", compared),
        [R.brain_rdms],
    )
    caution = [FROM_FIGURES] * run.facts["brain_from_figures"]
    blocks = [EXPLANATION, *caution, *_participants(run), *_group(run), spaces, regions]
    text = sentences(
        _over_participants(run),
        _over_emotions(run),
        _rivals(run),
        "The brain matrices were read from published figures." * bool(caution),
    )
    return Part(Section("brain", "Comparison with the brain", blocks), {"Brain": text})


def _like_beside_like(rdms: pd.DataFrame) -> list[str]:
    rows = rdms[rdms["features"] == "default"]
    matrix = rows.pivot(index="emotion_a", columns="emotion_b", values="distance")
    tree = hierarchy.linkage(cells(matrix), "average", optimal_ordering=True)
    return matrix.index[hierarchy.leaves_list(tree)].tolist()


def _tested_over_participants(run: R) -> pd.DataFrame | None:
    """Earlier releases stored a test that held the emotions fixed. It has no interval."""
    table = run.get(R.brain_participants)
    return table if table is not None and "ci_low" in table else None


def _with_taus(rows: pd.DataFrame) -> str:
    return listing(f"{row.region} ({coefficient(row.tau)})" for row in rows.itertuples())


def _over_participants(run: R) -> str:
    if (table := _tested_over_participants(run)) is None:
        return ""
    rows = table.query("features == 'default'")
    found = rows[is_evidence(rows, run.alpha)]
    counting = f"Counting both participants and emotions as samples ({_samples(run, rows)})"
    if found.empty:
        # An interval that reaches the noise ceiling does not even rule out a perfect model.
        blind = bool((rows["ci_high"] >= rows["ceiling_lower"]).all())
        verdict = "this run cannot tell whether" if blind else "there is no evidence that"
        return sentences(
            f"{counting}, {verdict} the default model arranges the emotions as a brain region "
            "does. The rank correlation (Kendall's tau) could be as high as "
            f"{coefficient(rows['ci_high'].max())}.",
            "It would take more emotions, more participants or less noisy matrices." * blind,
        )
    return (
        f"{counting}, the default model arranges the emotions like {len(found)} of "
        f"{plural(len(rows), 'region')}, by mean rank correlation (Kendall's tau): "
        f"{_with_taus(found)}."
    )


def _samples(run: R, rows: pd.DataFrame) -> str:
    people = " to ".join(map(str, sorted({rows["n"].min(), rows["n"].max()})))
    return f"{people} participants and {run.brain_rdms['emotion_a'].nunique()} emotions"


def _over_emotions(run: R) -> str:
    """The regions that have no test over participants."""
    rows, tested = run.brain_rsa.query("features == 'default'"), _tested_over_participants(run)
    if tested is not None:
        rows = rows[~rows["region"].isin(tested["region"])]
    if rows.empty:
        return ""
    found = rows[is_evidence(rows, run.alpha)]
    return sentences(
        "The rank correlation (Kendall's tau) between the default model's distances among "
        f"{run.brain_rdms['emotion_a'].nunique()} emotions and the brain's passes a shuffling "
        f"test, with an interval above 0, in {len(found) or 'none'} of "
        f"{plural(len(rows), 'region')}" + f": {_with_taus(found)}" * bool(len(found)) + ".",
        "That rests on one matrix for each region, so it is no evidence about other people.",
    )


def _rivals(run: R) -> str:
    taus = run.brain_rsa.pivot(index="region", columns="features", values="tau")
    ahead = taus.columns[taus.gt(taus["default"], axis=0).all()]
    rows = run.brain_differences.query("features == 'default'")
    sides = {"better": rows[rows["ci_low"] > 0], "worse": rows[rows["ci_high"] < 0]}
    clear = [
        f"{side} than {other} in {plural(n, 'region')}"
        for side, own in sides.items()
        for other, n in own["other"].value_counts(sort=False).items()
    ]
    return sentences(
        f"Tau is higher in every region for {listing(ahead)}." * bool(len(ahead)),
        f"By uncorrected intervals, default fits {listing(clear)}."
        if clear
        else "No difference between default and another space has an interval that excludes 0.",
    )


def _group(run: R) -> list[Block]:
    rsa, differences = run.brain_rsa, run.brain_differences
    resampled = "the emotions" + " and any participants" * (
        _tested_over_participants(run) is not None
    )
    return [
        Plot(
            "brain_rsa",
            "Each feature space against each region",
            f"Lines are {run.level} intervals from resampling {resampled}. A filled point has "
            "an interval above 0 and passes the corrected shuffling test.",
            partial(figures.taus, rsa, run.alpha, "Kendall's tau with the region's mean matrix"),
            [R.brain_rsa],
        ),
        Table(
            "Kendall's tau with each region",
            "p is one-sided, from shuffling the emotions, and treats the region's mean matrix as "
            "given. q corrects it for the false discovery rate over the whole table. The interval "
            "asks what another choice of emotions would give, and is usually the stricter.",
            rsa,
            R.brain_rsa.columns,
            [R.brain_rsa],
        ),
        Table(
            "The default space against the others",
            f"Differences in tau, with {run.level} intervals from resampling {resampled}. They "
            "are not corrected for the number of comparisons. The CSV has every pair of spaces.",
            differences[differences["features"] == "default"],
            R.brain_differences.columns,
            [R.brain_differences],
        ),
    ]


def _participants(run: R) -> list[Block]:
    if (table := _tested_over_participants(run)) is None:
        return [OUTDATED_TEST] * (R.brain_participants in run)
    return [
        Plot(
            "brain_participants",
            "Each feature space against single participants",
            f"Means with {run.level} intervals that count both participants and emotions as "
            "samples. A filled point has an interval above 0 and passes the corrected test. The "
            "band is the noise ceiling: the tau that a perfect model could expect, given how well "
            "participants agree with their group.",
            partial(figures.taus, table, run.alpha, "Mean of the participants' Kendall's tau"),
            [R.brain_participants],
        ),
        Table(
            "Tests over participants and emotions",
            "One-sided t tests with the standard error of a two-factor bootstrap, so they extend "
            "to other people and to other emotions like these. q corrects p for the false "
            "discovery rate over the whole table.",
            table,
            R.brain_participants.columns,
            [R.brain_participants],
        ),
    ]
