"""Run folders for the report's tests: made-up measurements, put through the real analyses."""

from functools import cache

import numpy as np
import pandas as pd

from affectscope import NeuronResults, open_results
from affectscope.data.activations import label_activations
from affectscope.neurons.conditional import compute_conditional_weights, compute_decoding_tests
from affectscope.neurons.effects import lesion_effects
from affectscope.neurons.findings import Evidence, build_findings
from affectscope.neurons.gains import compute_baseline_gains
from affectscope.neurons.geometry import States, geometry_tables
from affectscope.neurons.human import HumanData
from affectscope.neurons.intervention_effects import compute_intervention_tables
from affectscope.neurons.interventions import Design
from affectscope.neurons.link import compute_intervention_link, compute_lesion_link
from affectscope.neurons.published.tables import published_tables
from affectscope.neurons.rsa import neuron_rsa, rsa_tables
from affectscope.neurons.settings import Interventions, NeuronStudy
from affectscope.neurons.weights import attribute_weights
from affectscope.running.runner import open_run
from affectscope.running.settings import Study
from affectscope.stats.judgments import Judgments
from affectscope.stats.rdm import score_rdms

CONCEPTS = ("joy", "fear", "anger", "pride", "shame", "hope", "grief", "awe", "envy", "calm")
ATTRIBUTES = ("valence", "arousal", "control", "novelty")
AWKWARD = (
    "</script><img src=x onerror=alert(1)>",
    r"$\frac{$ & $x$",
    "喜び",
    "فرح",
    "_hidden",
    "a very long name that goes on well past the width of any axis",
    "NA",
    "007",
)
LAYERS, WIDTH = 4, 50
NAMES = {"task": {"ask": "names"}, "data": {"texts": "/lab/texts.csv"}}
"""The settings that go with `results(names=True)`."""


def settings(**changes):
    base = {"inference": {"permutations": 199, "bootstraps": 19}}
    return NeuronStudy.model_validate(base | changes)


def add_findings(tables, facts, **changes):
    """Without `covariates` among the facts, the run stands for one of an earlier version."""
    if "covariates" not in facts:
        return tables
    evidence = Evidence.of(tables, settings(**changes), facts["covariates"], facts["sizes"])
    return tables | {"findings": build_findings(evidence)}


def typed(tables, facts, inputs=None, **changes):
    provenance = {
        "settings": settings(**changes).model_dump(mode="json"),
        "facts": facts,
        "inputs": inputs or {},
        "versions": {"affectscope": "1.2.3"},
        "device": "cpu",
        "stages": {},
    }
    return NeuronResults(NeuronResults.checked(add_findings(tables, facts, **changes)), provenance)


def publish(path, tables, facts, inputs=None, **changes):
    study = Study("made-up", "made-up", settings(**changes))
    with open_run(study, path, {"name": study.name}, progress=False) as run:
        run.publish(
            NeuronResults.checked(add_findings(tables, facts, **changes)),
            facts=facts,
            inputs=inputs or {},
        )
    return open_results(run.folder)


def results(**design):
    """Tables and facts that the caller may change."""
    tables, facts = _results(**design)
    return {name: table.copy() for name, table in tables.items()}, dict(facts)


@cache
def _results(
    concepts=CONCEPTS,
    attributes=ATTRIBUTES,
    sizes=(20,),
    controls=79,
    seeds=(1, 2),
    planted=True,
    replicates=False,
    layers=LAYERS,
    names=False,
):
    """If `planted`, the first attribute has neurons, a costly lesion and a weight.

    With `names`, the tables are those of a study that asks for names (see `NAMES`).
    """
    rng, inference = np.random.default_rng(0), settings().inference
    index = pd.Index(concepts, name="concept")
    scores = pd.DataFrame(rng.uniform(1, 9, (len(concepts), len(attributes))), index, attributes)
    values = rng.normal(size=(len(concepts), len(seeds), layers * WIDTH))
    values[..., WIDTH : WIDTH + 30] += planted * 2 * scores.to_numpy()[:, :1, None]
    activations = label_activations(values, concepts, seeds, layers)
    rsa = neuron_rsa(activations, scores, inference)
    first = score_rdms(scores)[0]
    distances = Judgments.of(planted * first + rng.normal(size=(6, len(first))))
    human = HumanData(scores, distances, _human_tables(scores))
    tables = human.tables | rsa_tables(rsa, activations, scores, list(sizes), inference)
    tables |= attribute_weights(human, inference)
    tasks = pd.MultiIndex.from_product([concepts, seeds], names=["concept", "seed"])
    tasks = tasks.to_frame(index=False)
    lesions = _lesions(tasks, attributes, sizes, controls, planted, rng)
    tables |= lesion_effects(lesions, None, inference, scores)
    tables |= compute_lesion_link(
        tables["attribute_effects"], tables["attribute_weights"], scores, inference
    )
    tables |= _model_tables(tasks, rng)
    if replicates:
        arguments = human, activations, rsa, tables["accuracy"], lesions, tables, inference
        tables |= published_tables(*arguments)
    facts = {
        "n_layers": layers,
        "layer_width": WIDTH,
        "n_neurons": layers * WIDTH,
        "sizes": list(sizes),
        "covariates": [attributes[0]] if names else [],
        "seed_agreement": 0.5 if len(seeds) > 1 else None,
        "model": {"name": "lab/tiny", "revision": "0123456789abcdef", "causal": False},
        "n_spared": 2,
        "n_repeated": 3,
        "prompt_length": 4,
        "token_limit": 256,
    }
    if names:
        prompts = {*_model_tables(tasks, rng), *lesion_effects(lesions, None, inference, scores)}
        tables = {
            n: t for n, t in tables.items() if n not in {*prompts, "weight_effect"} - {"texts"}
        }
        tables |= _names_tables(human, activations, tables["attribute_weights"], inference, rng)
        spans = {"erase": [1, 2], "steer": [2, 2], "lesion": [1, 3]}
        facts |= {"layers": spans, "n_folds": 9, "n_intervention_texts": 6 * len(concepts)}
    return tables, facts


def _names_tables(human, activations, weights, inference, rng):
    scores, concepts = human.scores, list(human.scores.index)
    baselines = {"bag of words": rng.normal(size=(len(concepts), 9))}
    brain = {name: rng.uniform(size=(2, len(concepts), len(concepts))) for name in scores}
    tables = geometry_tables(States.of(activations), baselines, human, brain, inference)
    states = States.of(activations)
    covariates = [scores.columns[0]]
    tables["decoding_tests"] = compute_decoding_tests(
        states, tables["layer_decoding"], scores, covariates, inference
    )
    tables |= compute_baseline_gains(states, baselines, {}, scores, inference)
    tables |= compute_conditional_weights(human, covariates, inference)
    texts = list(np.arange(6 * len(concepts)).reshape(-1, 6))
    design = Design.of(
        scores,
        concepts,
        texts,
        Interventions(methods=["erase", "steer", "lesion"]),
        inference.alpha,
    )
    for own in filter(None, [design, design.condition_on(covariates, inference.alpha)]):
        conditions = dict.fromkeys(own.settings.methods, len(own.ratings))
        conditions |= {"intact": 1, "doses": len(own.doses) * scores.shape[1]}
        answers = {
            name: [rng.normal(size=(len(f.texts), n, len(f.concepts))) for f in own.folds]
            for name, n in conditions.items()
        }
        tables |= compute_intervention_tables(own, answers, inference)
    link = compute_intervention_link(tables["interventions"], weights, scores, inference)
    naming = pd.DataFrame({"concept": concepts, "n_train": 30, "n": 6, "dev_auc": 0.8})
    correlations = scores.corr().rename_axis(index="attribute", columns="other").stack()
    return tables | {
        "intervention_link": link,
        "naming": naming.assign(auc=rng.uniform(0.7, 1, len(naming)), named=0.5),
        "attribute_correlations": correlations.reset_index(name="r"),
    }


def _human_tables(scores):
    reliability = {
        "attribute": scores.columns,
        "group": [("affect", "appraisal")[number % 2] for number in range(scores.shape[1])],
        "icc": 0.9,
        "ci_low": 0.8,
        "ci_high": 0.95,
        "icc_type": "ICC(2,k)",
        "n_raters": 12.0,
    }
    participants = {"table": ["affect"], "kept": 12, "excluded": 3, "not_applicable": 0}
    return {
        "attribute_scores": scores.reset_index(),
        "reliability": pd.DataFrame(reliability),
        "participants": pd.DataFrame(participants),
    }


def _scored(tasks, accuracy, rng):
    accuracy = accuracy + rng.normal(0, 0.03, len(tasks))
    rate = rng.normal(0.5, 0.05, len(tasks))
    return tasks.assign(n=60, accuracy=accuracy, auc=accuracy + 0.05, answer_rate=rate)


def _lesions(tasks, attributes, sizes, controls, planted, rng):
    masks = [("selective", name, name) for name in attributes]
    masks += [("control", "", str(number)) for number in range(controls)]
    return pd.concat(
        _scored(tasks, 0.75 - 0.1 * (planted and number == 0), rng).assign(
            mask=f"{condition}-{name}-{size}",
            condition=condition,
            attribute=attribute,
            n_neurons=size,
        )
        for size in sizes
        for number, (condition, attribute, name) in enumerate(masks)
    ).reset_index(drop=True)


def _model_tables(tasks, rng):
    texts = {"split": ["train", "dev", "test"], "n": [900, 100, 200]}
    tuning = tasks.merge(pd.DataFrame({"step": [200, 400], "chosen": [False, True]}), how="cross")
    return {
        "accuracy": _scored(tasks, 0.8, rng),
        "lesion_baseline": _scored(tasks, 0.8, rng),
        "texts": pd.DataFrame(texts).assign(n_empty=[1, 0, 0], n_cut=[5, 0, 2]),
        "samples": tasks[["concept"]]
        .drop_duplicates()
        .assign(train=90, dev=10, test=60, lesions=60),
        "tuning": tuning.assign(dev_accuracy=rng.uniform(0.6, 0.9, len(tuning))),
    }


def extras(tables):
    """The optional analyses' tables, made from the others."""
    rsa, masks = tables["attribute_rsa"], tables["mask_scores"]
    size = rsa["n_neurons"].min()
    rsa, masks = rsa[rsa["n_neurons"] == size], masks[masks["n_neurons"] == size]
    kinds = ["prompts", "untrained prompts", "text means", "untrained model"]
    parts = [rsa.assign(representation=kind) for kind in kinds]
    parts[-1] = parts[-1].assign(p=0.5, q=0.5)
    doses = (
        masks.groupby("condition")
        .head(len(rsa))
        .merge(pd.DataFrame({"dose": [0, 0.5, 1, 2]}), how="cross")
    )
    doses["accuracy"] = 0.8 - (0.8 - doses["accuracy"]) * (1 - doses["dose"]).abs()
    hidden = tables["accuracy"].groupby("concept", as_index=False)[["accuracy", "auc"]].mean()
    return {
        "representations": pd.concat(parts, ignore_index=True),
        "representation_agreement": pd.DataFrame(
            {"representation": kinds[1:], "tau": 0.3, "p": 0.01}
        ),
        "dose_response": doses[list(NeuronResults.dose_response.columns)],
        "least_related": tables["attribute_effects"].assign(p=0.5, q=0.5),
        "hidden_words": hidden.assign(n=60, n_changed=15, hidden_accuracy=0.7, hidden_auc=0.75),
    }
