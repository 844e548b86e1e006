"""Results of earlier versions, made fit for a report. The stored files are not changed."""

import numpy as np

from affectscope.neurons.findings import Evidence, build_findings
from affectscope.neurons.published.claims import claims
from affectscope.neurons.results import NeuronResults as R

LINK_STATISTICS = ["r", "raw_r", "ci_low", "ci_high", "ci_level", "p", "q", "p_any_size"]


def predates_findings(run: R) -> bool:
    return "covariates" not in run.facts


def migrate_results(run: R) -> R:
    """Return `run` with `findings`, and without links that did not hold redundancy constant."""
    if not predates_findings(run):
        return run
    migrated = R(run, run.provenance)
    for name in run.present(R.intervention_link, R.weight_effect):
        migrated[name] = run[name].assign(
            **dict.fromkeys(run[name].filter(LINK_STATISTICS), np.nan)
        )
    if run.has(R.claims):
        migrated[R.claims] = claims(migrated, run.settings.inference)
    evidence = Evidence.of(migrated, run.settings, covariates=None, sizes=run.facts["sizes"])
    migrated[R.findings] = build_findings(evidence)
    return migrated
