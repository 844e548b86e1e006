"""How often the verdicts are false when only a rival explanation is true, and their power.

Simulated models meet Li et al.'s real ratings, from $AFFECTSCOPE_DATA, and pass through the
functions that a study uses. Prints Markdown tables and a closing JSON line. Fails if a rate of
false verdicts exceeds 6.5% by more than two standard errors.
"""

import argparse
import json
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import calibration_models as models
import numpy as np
import pandas as pd

from affectscope.neurons.conditional import compute_conditional_weights, compute_decoding_tests
from affectscope.neurons.covariates import select_covariates
from affectscope.neurons.findings import Evidence, build_findings
from affectscope.neurons.gains import compute_baseline_gains
from affectscope.neurons.geometry import compute_layer_decoding
from affectscope.neurons.intervention_effects import compute_intervention_tables
from affectscope.neurons.interventions import Design
from affectscope.neurons.link import compute_intervention_link, link_test
from affectscope.neurons.report.headline import list_supported, select_rows
from affectscope.neurons.settings import Interventions, NeuronInference
from affectscope.stats.chunks import limited_to
from affectscope.stats.controls import attribute_likeness
from affectscope.stats.covariates import compute_redundancy
from affectscope.stats.judgments import judged_tau, mean_rdm
from affectscope.stats.rdm import score_rdms

ALPHA = 0.05
MAX_FALSE_RATE = 0.065
FALSE, COMPARISON, POWER = "False verdicts", "For comparison", "Power"
VALENCE = {"valence": 0.6}
VALENCE_AND_AROUSAL = {"valence": 0.6, "arousal": 0.3}


def analyze(rng, states=None, model=None, baselines=None, human=None):
    """Return the tables of a simulated study, as far as its arguments allow."""
    seed = int(rng.integers(2**32))
    inference = NeuronInference(permutations=299, seed=seed)
    scores = models.load_li2023().scores
    covariates = select_covariates(scores, inference)
    tables = dict(models.load_li2023().tables)
    if states:
        decoding = compute_layer_decoding(states.vectors.mean(axis=0), scores, inference)
        tables["layer_decoding"] = decoding
        tables["decoding_tests"] = compute_decoding_tests(
            states, decoding, scores, covariates, inference
        )
        tables |= compute_baseline_gains(states, baselines or {}, {}, scores, inference)
    if model:
        texts = list(np.arange(len(scores) * models.TEXT_COUNT).reshape(len(scores), -1))
        marginal = Design.of(scores, states.concepts, texts, Interventions(seed=seed), ALPHA)
        for design in (marginal, marginal.condition_on(covariates, ALPHA)):
            answers = model.simulate_answers(design, states, np.random.default_rng(seed))
            tables |= compute_intervention_tables(design, answers, inference)
    if human:
        # Only the conditional weights are tested here; calibration.py has the marginal ones.
        tables["attribute_weights"] = compute_weights(human).assign(p=1.0, q=1.0)
        tables |= compute_conditional_weights(human, covariates, inference)
    evidence = Evidence(tables, inference, covariates, can_copy_names=False, lesion_size=None)
    return tables | {"findings": build_findings(evidence), "inference": inference}


def compute_weights(human):
    taus = judged_tau(mean_rdm(human.judgments), score_rdms(human.scores))
    return pd.DataFrame({"attribute": human.scores.columns, "tau": taus})


def get_supported(tables, question, scope, check_synonyms=False):
    rows = select_rows(tables["findings"], question, scope)
    return set(list_supported(rows[rows["synonym_q"] <= ALPHA] if check_synonyms else rows))


def passes_link(tables, weights, hold_redundancy=True):
    scores = models.load_li2023().scores
    effects = tables["interventions"]
    if hold_redundancy:
        link = compute_intervention_link(effects, weights, scores, tables["inference"])
        return link["p"].item() <= ALPHA
    points = effects.merge(weights)
    likeness = attribute_likeness(scores[points["attribute"]])
    arguments = points["tau"].to_numpy(), points["effect"].to_numpy(), likeness
    return link_test(*arguments, tables["inference"], points[["tracking"]].to_numpy())["p"] <= ALPHA


def draw_free_weights(rng):
    """Return weights that owe half their variance to redundancy, so that the link is testable."""
    scores = models.load_li2023().scores
    redundancy = compute_redundancy(scores.to_numpy())
    taus = redundancy + redundancy.std() * rng.normal(size=len(redundancy))
    return pd.DataFrame({"attribute": scores.columns, "tau": taus})


def score_links(tables, rng):
    real_weights = compute_weights(models.load_li2023())
    return {
        (FALSE, "link, real weights"): passes_link(tables, real_weights),
        (FALSE, "link, weights half due to redundancy"): passes_link(
            tables, draw_free_weights(rng)
        ),
        (COMPARISON, "link without redundancy"): passes_link(tables, real_weights, False),
    }


def analyze_linear_model(gains, rng, **arguments):
    centers = models.simulate_centers(gains, rng)
    states = models.build_states(centers, rng)
    return analyze(rng, states, models.LinearModel(centers, centers), **arguments)


def valence_alone(rng):
    tables = analyze_linear_model(
        VALENCE, rng, human=models.simulate_judgments({"valence": 1}, rng)
    )

    def has_others(question, scope):
        return bool(get_supported(tables, question, scope) - {"valence"})

    return {
        (FALSE, "any other attribute represented beyond valence"): has_others(
            "represented", "conditional"
        ),
        (FALSE, "more than one distinct attribute"): len(
            get_supported(tables, "represented", "distinct")
        )
        > 1,
        (FALSE, "any other attribute needed beyond valence"): has_others("needed", "conditional"),
        (FALSE, "any other attribute weighty beyond valence"): has_others("weighty", "conditional"),
        **score_links(tables, rng),
        (COMPARISON, "any other attribute represented by itself"): has_others(
            "represented", "marginal"
        ),
        (COMPARISON, "any other attribute needed by itself"): has_others("needed", "marginal"),
        (POWER, "valence distinct"): "valence" in get_supported(tables, "represented", "distinct"),
        (POWER, "valence needed"): "valence" in get_supported(tables, "needed", "marginal"),
    }


def fairness_alone(rng):
    """The model holds a correlate of the covariate, and not the covariate."""
    centers = models.simulate_centers({"fairness": 0.6}, rng)
    distinct = get_supported(
        analyze(rng, models.build_states(centers, rng)), "represented", "distinct"
    )
    return {(FALSE, "more than one distinct attribute"): len(distinct) > 1}


def equal_gains(rng):
    gains = dict.fromkeys(models.load_li2023().scores, 0.25)
    return score_links(analyze_linear_model(gains, rng), rng)


def words_alone(rng):
    """The model's vectors are a bag of words too, of another sample of the texts."""
    states = models.build_states(models.sample_bag_of_words(rng), rng, noise=0)
    tables = analyze(rng, states, baselines={"bag of words": models.sample_bag_of_words(rng)})
    return {
        (FALSE, "any attribute beyond words"): bool(
            get_supported(tables, "represented", "beyond_words")
        ),
        (COMPARISON, "any attribute represented by itself"): bool(
            get_supported(tables, "represented", "marginal")
        ),
    }


def near_synonyms(rng):
    tables = analyze(rng, models.build_states(models.simulate_synonym_centers(rng), rng))
    checked = partial(get_supported, tables, "represented", check_synonyms=True)
    return {
        (FALSE, "any attribute that passes the synonym check"): bool(checked("marginal")),
        (FALSE, "any distinct attribute that passes it"): bool(checked("distinct")),
        (COMPARISON, "any distinct attribute, without that check"): bool(
            get_supported(tables, "represented", "distinct")
        ),
    }


def generic_damage(rng):
    """Valence is represented but unused, and erasing much variance blurs every answer."""
    model = models.build_unused_valence_model(rng, damage=2.0)
    tables = analyze(rng, models.build_states(model.centers, rng), model)
    valence = tables["interventions"].set_index("attribute").loc["valence"]
    return {
        (FALSE, "valence at p ≤ .05, before correction"): valence["p"] <= ALPHA,
        (FALSE, "any attribute needed"): bool(get_supported(tables, "needed", "marginal")),
        (COMPARISON, "valence at p ≤ .05, without specificity"): valence[
            ["p_shuffled", "p_damage"]
        ].max()
        <= ALPHA,
    }


def arousal_at_half_the_gain(rng):
    human = models.simulate_judgments({"valence": 1, "arousal": 0.5}, rng)
    baselines = {"weak": models.simulate_centers({"valence": 0.15}, rng)}
    tables = analyze_linear_model(VALENCE_AND_AROUSAL, rng, human=human, baselines=baselines)
    distinct = get_supported(tables, "represented", "distinct")
    checked = get_supported(tables, "represented", "distinct", check_synonyms=True)
    return {
        (FALSE, "more than two distinct attributes"): len(distinct) > 2,
        **{
            (POWER, f"arousal {question} beyond valence"): "arousal"
            in get_supported(tables, question, "conditional")
            for question in ("represented", "needed", "weighty")
        },
        (POWER, "arousal distinct"): "arousal" in distinct,
        (POWER, "arousal distinct, and passing the synonym check"): "arousal" in checked,
        (POWER, "valence beyond a baseline with a quarter of its gain"): "valence"
        in get_supported(tables, "represented", "beyond_words"),
    }


def gains_follow_weights(rng):
    weights = draw_free_weights(rng)
    ranks = weights["tau"].rank(pct=True)
    gains = dict(zip(weights["attribute"], 0.5 * ranks, strict=True))
    return {
        (POWER, "link, weights half due to redundancy"): passes_link(
            analyze_linear_model(gains, rng), weights
        )
    }


SCENARIOS = {
    valence_alone: 400,
    fairness_alone: 200,
    equal_gains: 200,
    words_alone: 200,
    near_synonyms: 200,
    generic_damage: 200,
    arousal_at_half_the_gain: 200,
    gains_follow_weights: 50,
}
"""Each with its number of simulated studies."""


def simulate_study(scenario, seed, index):
    rng = np.random.default_rng([seed, index, *scenario.__name__.encode()])
    with limited_to(1):
        return scenario(rng)


def compute_rates(scale, seed, map_studies=map):
    """Return a row for each scenario and outcome, with its `rate` over `count` studies."""
    rows = []
    for scenario, full_count in SCENARIOS.items():
        count = max(round(full_count * scale), 2)
        studies = list(map_studies(partial(simulate_study, scenario, seed), range(count)))
        rows += [
            {
                "table": table,
                "scenario": scenario.__name__.replace("_", " "),
                "outcome": outcome,
                "rate": np.mean([study[table, outcome] for study in studies]),
                "count": count,
            }
            for table, outcome in studies[0]
        ]
    return pd.DataFrame(rows)


def find_failures(rates):
    se = np.sqrt(MAX_FALSE_RATE * (1 - MAX_FALSE_RATE) / rates["count"])
    return rates[(rates["table"] == FALSE) & (rates["rate"] > MAX_FALSE_RATE + 2 * se)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the simulated studies")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        rates = compute_rates(options.scale, options.seed, pool.map)
    for table in (FALSE, COMPARISON, POWER):
        print(f"| Scenario | {table} | Studies | % |\n|---|---|--:|--:|")
        for row in rates[rates["table"] == table].to_dict("records"):
            print(
                "| {scenario} | {outcome} | {count} |".format(**row), f"{100 * row['rate']:.1f} |"
            )
        print()
    worst = rates.loc[rates["table"] == FALSE, "rate"].max()
    failures = find_failures(rates)
    print(json.dumps({"worst_false_rate": round(worst, 4), "failures": len(failures)}))
    sys.exit(int(len(failures) > 0))


if __name__ == "__main__":
    main()
