"""The table `findings`: one verdict for each attribute, question and scope."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from affectscope.neurons import gains
from affectscope.neurons.geometry import best_layers
from affectscope.neurons.interventions import get_primary_method
from affectscope.neurons.quality import explain_weak_model, list_unreliable_attributes
from affectscope.neurons.reach import Floor
from affectscope.neurons.results import NeuronResults as R
from affectscope.neurons.results import select_main_size
from affectscope.neurons.settings import NeuronStudy
from affectscope.page.wording import listing
from affectscope.settings import Inference
from affectscope.stats.permutation import fdr

SUPPORTED, NO_EVIDENCE, CANNOT_TELL = "supported", "no_evidence", "cannot_tell"
MIN_GROUP_CORRELATION = 0.5
"""An attribute goes with the distinct attribute that it correlates with most, if this strongly."""
TEXT_COLUMNS = ["rival", "statistic", "reason", "goes_with"]
LOSSES = {"erase": "tracking lost by erasure", "lesion": "tracking lost by lesion"}
EARLIER_VERSION = "The run was made before this test existed. Run it again into the same folder."
CAN_COPY_NAMES = "The study has no texts, so the model can copy each concept's name."
NOT_TESTABLE = "Too few concepts remain, or the attributes held constant determine this one."


@dataclass(frozen=True)
class Evidence:
    """The results and settings that the verdicts depend on."""

    tables: Mapping[str, pd.DataFrame]
    inference: Inference
    covariates: Sequence[str] | None
    """None for a run that predates the conditional tests."""
    can_copy_names: bool
    """The study has no texts, so each concept's name is in the model's input."""
    lesion_size: int | None
    """The main size of the table `attribute_effects`, if there is one."""

    @classmethod
    def of(
        cls,
        tables: Mapping[str, pd.DataFrame],
        settings: NeuronStudy,
        covariates: Sequence[str] | None,
        sizes: Sequence[int],
    ) -> Self:
        """`sizes` are the lesion sizes in the order of the settings."""
        lesion_size = None
        if R.attribute_effects in tables:
            lesion_size = select_main_size(tables[R.attribute_effects], settings, sizes)
        return cls(
            tables=tables,
            inference=settings.inference,
            covariates=covariates,
            can_copy_names=settings.asks_names and not settings.data.texts,
            lesion_size=lesion_size,
        )

    @property
    def scores(self) -> pd.DataFrame:
        return self.tables[R.attribute_scores].set_index("concept")

    @property
    def permutation_floor(self) -> Floor:
        refined = self.covariates is not None
        return Floor.of_shuffles(len(self.scores), "concept", self.inference, refined=refined)


def build_findings(evidence: Evidence) -> pd.DataFrame:
    """Return rows for the questions that the run's tables bear on."""
    builders = {
        "represented": _judge_represented,
        "needed": _judge_needed,
        "weighty": _judge_weighty,
    }
    parts = [
        rows.assign(question=question, scope=scope)
        for question, build in builders.items()
        for scope, rows in build(evidence).items()
    ]
    table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
    table = table.reindex(columns=list(R.findings.columns))
    table[TEXT_COLUMNS] = table[TEXT_COLUMNS].astype(object).fillna("").astype(str)
    return table.astype({"layer": "Int64"})


def _judge_represented(evidence: Evidence) -> dict[str, pd.DataFrame]:
    tables = evidence.tables
    if R.layer_decoding not in tables:
        return {}
    weakness = explain_weak_model(tables)
    tests = tables.get(R.decoding_tests)
    if tests is None:
        tests = best_layers(tables[R.layer_decoding], "attribute", "r").assign(scope="marginal")
    tests = tests.rename(columns={"r": "effect"}).assign(statistic="held-out r in the best layer")
    by_scope = dict(list(tests.groupby("scope")))
    marginal = _judge(evidence, by_scope["marginal"], evidence.permutation_floor, weakness)
    if evidence.covariates is None:
        untested = _build_untested(evidence, EARLIER_VERSION)
        later_scopes = dict.fromkeys(["conditional", "distinct", "beyond_words"], untested)
        return {"marginal": marginal, **later_scopes}
    floor = Floor.of_sign_flips(len(evidence.scores), evidence.inference)
    distinct = _judge(evidence, by_scope["distinct"], floor, weakness, familywise=True)
    conditional = by_scope.get("conditional")
    return {
        "marginal": marginal,
        "conditional": _judge_conditional(evidence, conditional, marginal, floor, weakness),
        "distinct": _assign_groups(distinct, evidence.scores),
        "beyond_words": _judge_beyond_words(evidence, marginal, weakness),
    }


def _assign_groups(distinct: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """Add the distinct attribute that each other attribute goes with, and their correlation."""
    selected = distinct.loc[distinct["verdict"] == SUPPORTED, "attribute"]
    if selected.empty:
        return distinct
    correlations = scores.corr().loc[distinct["attribute"], selected].to_numpy()
    nearest = np.abs(correlations).argmax(axis=1)
    r = correlations[np.arange(len(nearest)), nearest]
    grouped = (np.abs(r) >= MIN_GROUP_CORRELATION) & (distinct["verdict"] != SUPPORTED)
    return distinct.assign(
        goes_with=np.where(grouped, selected.to_numpy()[nearest], ""),
        goes_with_r=np.where(grouped, r, np.nan),
    )


def _judge_beyond_words(evidence: Evidence, marginal: pd.DataFrame, weakness: str) -> pd.DataFrame:
    """An attribute must be represented and beat every word baseline, so the largest p counts."""
    if R.baseline_gains not in evidence.tables:
        reason = f"The comparison with words needs {gains.MIN_CONCEPTS} concepts or more."
        if R.baselines not in evidence.tables:
            reason = "No model read any text here, so there is no word baseline."
        return _build_untested(evidence, reason)
    table = evidence.tables[R.baseline_gains]
    table = table[table["baseline"] != gains.HIDDEN_NAMES]
    rows = table.loc[table.groupby("attribute", sort=False)["p"].idxmax()]
    p = np.maximum(rows["p"], rows["attribute"].map(marginal.set_index("attribute")["p"]))
    rows = rows.rename(columns={"gain": "effect", "baseline": "rival"})
    rows = rows.assign(p=p, q=fdr(p), statistic="gain in held-out r (Fisher's z)")
    return _judge(evidence, rows, evidence.permutation_floor, weakness)


def _judge_needed(evidence: Evidence) -> dict[str, pd.DataFrame]:
    tables = evidence.tables
    weakness = explain_weak_model(tables)
    methods = set(tables[R.interventions]["method"]) if R.interventions in tables else set()
    if not (method := get_primary_method(methods)):
        return _judge_accuracy_lesions(evidence, weakness)

    def judge(table: pd.DataFrame) -> pd.DataFrame:
        rows = table[table["method"] == method].rename(columns={"control_effect": "chance"})
        count = int(rows["n_controls"].min())
        floor = Floor(1 / (count + 1), count, "control", "interventions.controls")
        return _judge(evidence, rows.assign(statistic=LOSSES[method]), floor, weakness)

    marginal = judge(tables[R.interventions])
    if evidence.can_copy_names or evidence.covariates is None:
        reason = CAN_COPY_NAMES if evidence.can_copy_names else EARLIER_VERSION
        withheld = marginal.assign(p=np.nan, q=np.nan, verdict=CANNOT_TELL, reason=reason)
        return {"marginal": withheld, "conditional": _build_untested(evidence, reason)}
    conditional = _build_untested(evidence, NOT_TESTABLE)
    if R.conditional_interventions in tables:
        conditional = judge(tables[R.conditional_interventions])
    return {"marginal": marginal, "conditional": _fill_covariates(evidence, conditional, marginal)}


def _judge_accuracy_lesions(evidence: Evidence, weakness: str) -> dict[str, pd.DataFrame]:
    if evidence.lesion_size is None:
        return {}
    table = evidence.tables[R.attribute_effects]
    rows = table[table["n_neurons"] == evidence.lesion_size].rename(columns={"drop": "effect"})
    rows = rows.assign(statistic="accuracy lost by lesion")
    marginal = _judge(evidence, rows, Floor.of_controls(rows), weakness)
    reason = "These lesions were chosen from the plain ratings, with nothing held constant."
    conditional = _fill_covariates(evidence, _build_untested(evidence, reason), marginal)
    return {"marginal": marginal, "conditional": conditional}


def _judge_weighty(evidence: Evidence) -> dict[str, pd.DataFrame]:
    tables = evidence.tables
    if R.attribute_weights not in tables:
        return {}
    rows = tables[R.attribute_weights].rename(columns={"tau": "effect"})
    rows = rows.assign(statistic="tau with judged dissimilarity")
    marginal = _judge(evidence, rows, evidence.permutation_floor)
    if evidence.covariates is None:
        return {"marginal": marginal, "conditional": _build_untested(evidence, EARLIER_VERSION)}
    tests = tables.get(R.conditional_weights)
    if tests is not None:
        tests = tests.rename(columns={"r": "effect"}).assign(statistic="held-out r")
    floor = Floor.of_sign_flips(len(evidence.scores), evidence.inference)
    return {
        "marginal": marginal,
        "conditional": _judge_conditional(evidence, tests, marginal, floor),
    }


def _judge_conditional(
    evidence: Evidence,
    tests: pd.DataFrame | None,
    marginal: pd.DataFrame,
    floor: Floor,
    weakness: str = "",
) -> pd.DataFrame:
    """`tests` is None if there is no covariate."""
    if tests is None:
        return marginal
    return _fill_covariates(evidence, _judge(evidence, tests, floor, weakness), marginal)


def _fill_covariates(
    evidence: Evidence, conditional: pd.DataFrame, marginal: pd.DataFrame
) -> pd.DataFrame:
    """Where no other attribute is held constant, the conditional row repeats the marginal one."""
    if evidence.covariates is None:
        return conditional
    if not evidence.covariates:
        return marginal
    is_covariate = conditional["attribute"].isin(evidence.covariates)
    rows = conditional.assign(rival=listing(evidence.covariates))
    if len(evidence.covariates) == 1:
        return pd.concat([rows[~is_covariate], marginal[is_covariate]]).sort_index()
    return rows.assign(reason=rows["reason"].mask(is_covariate, "It is itself held constant."))


def _build_untested(evidence: Evidence, reason: str) -> pd.DataFrame:
    attributes = evidence.scores.columns
    return pd.DataFrame({"attribute": attributes, "verdict": CANNOT_TELL, "reason": reason})


def _judge(
    evidence: Evidence,
    tests: pd.DataFrame,
    floor: Floor | None,
    weakness: str = "",
    familywise: bool = False,
) -> pd.DataFrame:
    """Return `tests` with a row for every attribute, a `verdict` and a `reason`.

    A test that does not pass is `no_evidence` only if it could have passed, and if neither the
    model's measurements (`weakness`) nor the attribute's ratings are too poor to show anything.
    """
    alpha = evidence.inference.alpha
    attributes = pd.Index(evidence.scores.columns, name="attribute")
    rows = tests.set_index("attribute").reindex(attributes).reset_index()
    p = rows["p"].to_numpy(float)
    unreliable = list_unreliable_attributes(evidence.tables)

    def explain_null(index: int) -> str:
        if attributes[index] not in tests["attribute"].to_numpy():
            return "No test was made for it."
        if np.isnan(p[index]):
            return NOT_TESTABLE
        if floor:
            best_case = np.where(np.arange(len(p)) == index, floor.p, p)
            if (floor.p if familywise else fdr(best_case)[index]) > alpha:
                return floor.obstacle(alpha, 1 if familywise else int(np.isfinite(p).sum()))
        if attributes[index] in unreliable:
            return "The attribute's ratings are unreliable."
        return weakness

    supported = rows["q"] <= alpha
    reasons = np.array(["" if supported[index] else explain_null(index) for index in rows.index])
    verdicts = np.select([supported, reasons == ""], [SUPPORTED, NO_EVIDENCE], CANNOT_TELL)
    return rows.assign(verdict=verdicts, reason=reasons)
