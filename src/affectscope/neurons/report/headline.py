"""The summary's verdicts. Every sentence here is computed from the table `findings` alone."""

import pandas as pd

from affectscope.neurons.findings import CANNOT_TELL, NO_EVIDENCE, SUPPORTED
from affectscope.neurons.report.evidence import cannot_tell
from affectscope.page.blocks import Finding
from affectscope.page.wording import listing, plural, points, sentences

CLAIMS = {
    "held-out r in the best layer": "some layer predicts the ratings of held-out concepts",
    "tracking lost by erasure": "erasing the attribute makes the answers follow it less well",
    "tracking lost by lesion": "lesioning its neurons makes the answers follow it less well",
    "accuracy lost by lesion": "lesioning its top neurons lowers accuracy more than controls do",
    "tau with judged dissimilarity": "the ratings predict judgments of which concepts are alike",
}
"""By the statistic of a question's marginal rows."""
BEYOND_WORDS = "the model predicts the ratings better than words alone do"


def select_rows(findings: pd.DataFrame, question: str, scope: str) -> pd.DataFrame:
    return findings[(findings["question"] == question) & (findings["scope"] == scope)]


def select_distinct_rows(findings: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the scope `distinct`, with the heads of the largest groups first."""
    rows = select_rows(findings, "represented", "distinct")
    group_sizes = rows["attribute"].map(rows["goes_with"].value_counts()).fillna(0)
    return rows.loc[group_sizes.sort_values(ascending=False, kind="stable").index]


def list_supported(rows: pd.DataFrame) -> list[str]:
    return list(rows.loc[rows["verdict"] == SUPPORTED, "attribute"])


def get_section_id(findings: pd.DataFrame, question: str) -> str:
    """Return the id of the report section that holds the evidence on `question`."""
    if question == "needed" and (findings["statistic"] == "accuracy lost by lesion").any():
        return "lesions"
    return {"represented": "layers", "needed": "interventions", "weighty": "weights"}[question]


def summarize_findings(findings: pd.DataFrame, alpha: float) -> list[Finding]:
    return [
        Finding(
            topic=question.capitalize(),
            text=describe_question(findings, question, alpha),
            section=get_section_id(findings, question),
        )
        for question in findings["question"].unique()
    ]


def describe_question(findings: pd.DataFrame, question: str, alpha: float) -> str:
    marginal = select_rows(findings, question, "marginal")
    claim = CLAIMS[marginal["statistic"].iloc[0]]
    if question == "represented":
        return _describe_represented(findings, claim, alpha)
    conditional = select_rows(findings, question, "conditional")
    beyond = conditional[conditional["rival"] != ""]
    if (marginal["verdict"] == CANNOT_TELL).all() and not list_supported(conditional):
        return _describe_rows(marginal, claim)
    if beyond.empty or beyond["p"].isna().all():
        untested = conditional[conditional["p"].isna()]
        return sentences(
            _describe_rows(marginal, claim),
            _describe_untested(untested, "that holds beyond correlated attributes"),
            _describe_accuracy(conditional if beyond.empty else marginal),
        )
    covariate = conditional[conditional["rival"] == ""]
    beyond_claim = f"{'this holds' if len(covariate) else claim} beyond {beyond['rival'].iloc[0]}"
    return sentences(
        _describe_rows(covariate, claim),
        _describe_rows(beyond, beyond_claim, "other attribute" if len(covariate) else "attribute"),
        "These were not tested against one another." if len(list_supported(beyond)) > 1 else "",
        _describe_marginal_count(marginal, list_supported(conditional)),
        _describe_accuracy(conditional),
    )


def _describe_represented(findings: pd.DataFrame, claim: str, alpha: float) -> str:
    marginal = select_rows(findings, "represented", "marginal")
    distinct = select_distinct_rows(findings)
    beyond_words = select_rows(findings, "represented", "beyond_words")
    if not (selected := list_supported(distinct)):
        if not list_supported(marginal):
            return _describe_rows(marginal, claim)
        return sentences(
            _describe_rows(distinct, "the attribute is distinctly represented"),
            "That test allows for the choice among attributes." * bool(distinct["p"].notna().any()),
            _describe_marginal_count(marginal, selected),
            _describe_rows(beyond_words, BEYOND_WORDS),
        )
    groups = distinct[distinct["goes_with"] != ""].groupby("goes_with", sort=False)["attribute"]
    return sentences(
        f"The model represents {plural(len(selected), 'distinct attribute')}: {listing(selected)}.",
        *(
            f"With {name} {'go' if len(members) > 1 else 'goes'} {listing(members)}."
            for name, members in groups
        ),
        _describe_marginal_count(marginal, selected),
        _describe_synonyms(distinct, alpha),
        _describe_rows(beyond_words, BEYOND_WORDS),
    )


def _describe_marginal_count(marginal: pd.DataFrame, reported: list[str]) -> str:
    supported = list_supported(marginal)
    if set(supported) <= set(reported):
        return ""
    verb = "pass" if len(supported) > 1 else "passes"
    return (
        f"One by one, {len(supported)} of {len(marginal)} {verb}, but correlated attributes pass "
        "together."
    )


def _describe_synonyms(distinct: pd.DataFrame, alpha: float) -> str:
    selected = distinct[distinct["verdict"] == SUPPORTED]
    if selected["synonym_q"].isna().any():
        return "There are too few concepts to check whether near-synonyms account for this."
    failing = selected.loc[selected["synonym_q"] > alpha, "attribute"]
    if failing.empty:
        return "Each distinct attribute still passes when near-synonyms count as one concept."
    return (
        f"When near-synonyms count as one concept, {listing(failing)} no longer "
        f"{'pass' if len(failing) > 1 else 'passes'}, so a few groups of similar concepts may "
        "account for that result."
    )


def _describe_accuracy(rows: pd.DataFrame) -> str:
    changes = rows[rows["verdict"] == SUPPORTED].dropna(subset="accuracy_change")
    if changes.empty:
        return ""
    effects = (
        f"{points(row.accuracy_change)} for {row.attribute} (interval "
        f"{points(row.accuracy_ci_low)} to {points(row.accuracy_ci_high)})"
        for row in changes.itertuples()
    )
    return f"The change in accuracy, in points, is {listing(effects, most=4)}."


def _describe_untested(rows: pd.DataFrame, claim: str) -> str:
    return cannot_tell(claim, rows["reason"].iloc[0]) if len(rows) else ""


def _describe_rows(rows: pd.DataFrame, claim: str, noun: str = "attribute") -> str:
    """Return for which attributes there is evidence that `claim` holds, and where none can tell."""
    undecided = rows[rows["verdict"] == CANNOT_TELL]
    if len(undecided) == len(rows) == 1:
        return _describe_untested(rows, f"{claim} ({rows['attribute'].iloc[0]})")
    if len(undecided) == len(rows):
        return _describe_untested(rows, claim)
    supported = list_supported(rows)
    null_count = int((rows["verdict"] == NO_EVIDENCE).sum())
    if len(rows) == 1:
        amount = "evidence" if supported else "no evidence"
        return f"For {rows['attribute'].iloc[0]}, there is {amount} that {claim}."
    main = f"There is no evidence, for any of {plural(null_count, noun)}, that {claim}."
    if supported:
        main = (
            f"For {len(supported)} of {plural(len(rows), noun)} ({listing(supported)}), "
            f"there is evidence that {claim}."
        )
    exceptions = (
        f"The run cannot tell for {listing(attributes)}. {reason}"
        for reason, attributes in undecided.groupby("reason", sort=False)["attribute"]
    )
    return sentences(main, *exceptions)
