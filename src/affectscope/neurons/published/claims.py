"""Each claim of the paper, judged by the valid test of it."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import pandas as pd

from affectscope.neurons.link import explain_untested_link
from affectscope.neurons.published.paper import main_size, printed
from affectscope.neurons.published.procedures import dip_power
from affectscope.neurons.reach import Floor
from affectscope.neurons.results import NeuronResults as R
from affectscope.settings import Inference
from affectscope.stats.permutation import fdr

Tables = Mapping[str, pd.DataFrame]
MODE_GAP = 3
"""The dip test is asked to find two modes this many SDs apart."""
ENOUGH_POWER = 0.8


class Verdict(NamedTuple):
    valid_test: str
    survives: str
    """`yes`, `partly` (for fewer cases than claimed), `no`, or `untested` (no test could pass)."""


def claims(tables: Tables, inference: Inference) -> pd.DataFrame:
    rows = [
        (claim, paper, *judge(tables, inference))
        for claim, paper, needed, judge in _claims()
        if needed in tables
    ]
    return pd.DataFrame(rows, columns=["claim", "paper", *Verdict._fields])


def _claims() -> list[tuple[str, str, str, Callable[[Tables, Inference], Verdict]]]:
    """The claim, the paper's evidence, the table that the valid test needs, and that test."""
    paper = printed()
    attributes, size = len(paper["attributes"]), f"{paper['main_size']:,} neurons"
    return [
        (
            "The model does best on the emotions that raters agree on.",
            f"r = {_short(paper['kappa_r'])}.",
            R.agreement_correlation,
            _agreement,
        ),
        (
            "Every attribute has neurons that mirror it.",
            f"Significant neurons for all {attributes} attributes.",
            R.attribute_rsa,
            _neurons,
        ),
        (
            "Lesions of those neurons impair the inference of most emotions.",
            f"{paper['asterisks']['3b']} of {len(paper['accuracy'])} emotions at {size}.",
            R.concept_effects,
            _concepts,
        ),
        (
            "The model needs the neurons of nearly all attributes.",
            f"{paper['contributing_attributes']} of {attributes} attributes at some lesion size.",
            R.attribute_effects,
            _attributes,
        ),
        (
            "An attribute's neurons matter to all emotions alike.",
            f"No dip test is significant; the smallest p is {_short(paper['smallest_dip_p'])}.",
            R.published_dips,
            _alike,
        ),
        (
            "Nearly all attributes weigh in people's similarity judgments.",
            f"{paper['weighty_attributes']} of {attributes} attributes.",
            R.attribute_weights,
            _weights,
        ),
        (
            "The more an attribute weighs with people, the more its lesion costs.",
            f"r = {_short(paper['weight_r'])} at {size}, by a t-test over emotions.",
            R.weight_effect,
            _link,
        ),
        (
            "That correlation peaks at a middle lesion size.",
            f"An inverted U with its top at {size}.",
            R.weight_effect,
            _peak,
        ),
    ]


def _agreement(tables: Tables, inference: Inference) -> Verdict:
    row = tables[R.agreement_correlation].iloc[0]
    text = f"Shuffling the emotions: r = {_short(row['r'])}, p = {_short(row['p'])}."
    return _by_p(text, row["p"], Floor.of_shuffles(int(row["n"]), "emotion", inference), inference)


def _neurons(tables: Tables, inference: Inference) -> Verdict:
    rows, size = _at_main_size(tables[R.attribute_rsa])
    passed = rows.loc[rows["q"] <= inference.alpha, "attribute"]
    text = (
        f"Shuffling the emotions: the top {size:,} neurons beat chance for"
        f" {_count(passed, rows, 'attributes')}."
    )
    return _by_share(text, passed, rows, 1, _shuffle_floor(tables, inference), inference)


def _concepts(tables: Tables, inference: Inference) -> Verdict:
    rows, size = _at_main_size(tables[R.concept_effects])
    passed = rows.loc[rows["q"] <= inference.alpha, "concept"]
    text = (
        f"With masks as the units: {_count(passed, rows, 'emotions')} at {size:,} neurons."
        f" The smallest q is {_short(rows['q'].min())}."
    )
    paper = printed()
    claimed = paper["asterisks"]["3b"] / len(paper["accuracy"])
    return _by_share(text, passed, rows, claimed, Floor.of_controls(rows), inference)


def _attributes(tables: Tables, inference: Inference) -> Verdict:
    rows, size = _at_main_size(tables[R.attribute_effects])
    passed = rows.loc[fdr(rows["p_any_size"]) <= inference.alpha, "attribute"]
    text = (
        f"With masks as the units, at any size: {_count(passed, rows, 'attributes')}."
        f" Before correction for their number: {(rows['p_any_size'] <= inference.alpha).sum()}."
    )
    if rows["smallest_p"].min() > inference.alpha:
        beyond = rows.loc[rows["p"] <= rows["smallest_p"] + 1e-12, "attribute"]
        text = (
            f"At {size:,} neurons, the lesion costs more than every control for"
            f" {_count(beyond, rows, 'attributes')}."
        )
    paper = printed()
    claimed = paper["contributing_attributes"] / len(paper["attributes"])
    return _by_share(text, passed, rows, claimed, Floor.of_controls(rows), inference)


def _alike(tables: Tables, inference: Inference) -> Verdict:
    """A test that finds nothing supports the claim only if it could have found something."""
    dips = tables[R.published_dips]
    if found := int((fdr(dips["p"]) <= inference.alpha).sum()):
        return Verdict(f"{found} of {len(dips)} dip tests find more than one mode.", "no")
    drops, size = _at_main_size(tables[R.published_concept_effects])
    power = dip_power(len(drops), MODE_GAP, inference.seed)
    text = (
        f"With {len(drops)} emotions the dip test finds two modes {MODE_GAP} SDs apart"
        f" {power:.0%} of the time. At {size:,} neurons the emotions' drops run from"
        f" {100 * drops['drop'].min():.1f} to {100 * drops['drop'].max():.1f} points."
    )
    if power >= ENOUGH_POWER:
        return Verdict(text, "yes")
    return Verdict(f"This run cannot tell. {text} It would take many more emotions.", "untested")


def _weights(tables: Tables, inference: Inference) -> Verdict:
    rows = tables[R.attribute_weights]
    passed = rows.loc[rows["q"] <= inference.alpha, "attribute"]
    text = f"Shuffling the emotions: {_count(passed, rows, 'attributes')}."
    paper = printed()
    claimed = paper["weighty_attributes"] / len(paper["attributes"])
    return _by_share(text, passed, rows, claimed, _shuffle_floor(tables, inference), inference)


def _link(tables: Tables, inference: Inference) -> Verdict:
    if untested := _judge_untested_link(tables):
        return untested
    rows, size = _at_main_size(tables[R.weight_effect])
    row, n_sizes = rows.iloc[0], len(tables[R.weight_effect])
    text = "With attributes as the units and redundancy held constant: "
    text += f"r = {_short(row['r'])}, p = {_short(row['p'])}"
    text += f" at {size:,} neurons."
    if n_sizes > 1:
        text += f" Allowing for the choice among {n_sizes} sizes, p = {_short(row['p_any_size'])}."
    return _by_p(
        text, row["p_any_size"], Floor.of_link(tables[R.weight_effect], inference), inference
    )


def _judge_untested_link(tables: Tables) -> Verdict | None:
    table = tables[R.weight_effect]
    if table["p"].notna().any():
        return None
    return Verdict(f"This run cannot tell. {explain_untested_link(table)}", "untested")


def _peak(tables: Tables, inference: Inference) -> Verdict:
    if untested := _judge_untested_link(tables):
        return untested
    rows = tables[R.weight_effect].dropna(subset="r").sort_values("n_neurons")
    if len(rows) < 3:
        return Verdict("A peak needs the correlation at three lesion sizes or more.", "untested")
    top, ends = rows.loc[rows["r"].idxmax()], rows.iloc[[0, -1]]
    apart = int((ends["ci_high"] < top["ci_low"]).sum())
    text = (
        f"r is highest at {int(top['n_neurons']):,} neurons ({_short(top['r'])}), against"
        f" {' and '.join(map(_short, ends['r']))} at the smallest and largest size. Its interval"
        f" lies above {('neither', 'one', 'both')[apart]} of theirs."
    )
    return (
        Verdict(text, "yes") if apart == 2 else _no(text, Floor.of_link(rows, inference), inference)
    )


def _at_main_size(table: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    size = main_size(table["n_neurons"])
    return table[table["n_neurons"] == size], size


def _shuffle_floor(tables: Tables, inference: Inference) -> Floor:
    return Floor.of_shuffles(len(tables[R.attribute_scores]), "emotion", inference)


def _by_p(text: str, p: float, floor: Floor | None, inference: Inference) -> Verdict:
    if pd.isna(p):
        return Verdict("There are too few values, or they do not vary.", "untested")
    return Verdict(text, "yes") if p <= inference.alpha else _no(text, floor, inference)


def _by_share(
    text: str,
    passed: pd.Series,
    rows: pd.DataFrame,
    claimed: float,
    floor: Floor | None,
    inference: Inference,
) -> Verdict:
    """A claim survives whole if it holds for as large a share of the cases as in the paper."""
    enough = math.ceil(claimed * len(rows) - 1e-9)
    if len(passed):
        return Verdict(text, "yes" if len(passed) >= enough else "partly")
    if rows["q"].isna().all():
        return Verdict("None of these could be tested: the values do not vary.", "untested")
    return _no(text, floor, inference, len(rows), enough)


def _no(
    text: str, floor: Floor | None, inference: Inference, n_tests: int = 1, claimed: int = 1
) -> Verdict:
    """A claim fails only if it could have passed."""
    if floor and (obstacle := floor.obstacle(inference.alpha, n_tests, claimed)):
        return Verdict(f"This run cannot tell. {obstacle} {text}", "untested")
    return Verdict(text, "no")


def _count(passed: pd.Series, rows: pd.DataFrame, noun: str) -> str:
    return f"{len(passed)} of {len(rows)} {noun}" + (
        f" ({', '.join(passed)})" if len(passed) else ""
    )


def _short(value: float) -> str:
    """Three decimals, without the zero that a number below 1 starts with."""
    return "below .001" if 0 < value < 0.0005 else f"{value:.3f}".replace("0.", ".", 1)
