"""How often the tests of layers and interventions reject at .05 when there is nothing to find.

By default the model is simulated, and its concepts' vectors have nothing to do with the ratings.
With --study, a real model meets many shuffles of that study's ratings. The attributes are shuffled
together, so they keep their correlations. Fails if a rate exceeds 6.5% by more than the
simulation's error.
"""

import argparse
import json
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

import affectscope
from affectscope.neurons.geometry import States
from affectscope.neurons.intervention_effects import compute_intervention_tables
from affectscope.neurons.interventions import INTACT, Design
from affectscope.neurons.link import compute_intervention_link
from affectscope.neurons.settings import Interventions
from affectscope.settings import Inference
from affectscope.stats.decoding import DecodingTest, compute_gram_matrices
from affectscope.stats.layers import held_out_r, layer_rsa_p, vector_rdms
from affectscope.stats.rdm import score_rdms

LAYERS, UNITS, TEXTS, ATTRIBUTES, ALPHA = 4, 40, 6, 6, 0.05
WEIGHT_DRAWS = 15
MAX_FALSE_RATE = 0.065
METHODS = ["erase", "steer", "lesion"]


def unrelated_ratings(rng, n_concepts, correlation):
    """Half of the attributes are strongly skewed, as ratings of faces are."""
    own, common = rng.normal(size=(n_concepts, ATTRIBUTES)), rng.normal(size=(n_concepts, 1))
    values = np.sqrt(1 - correlation) * own + np.sqrt(correlation) * common
    values[:, ::2] = np.exp(values[:, ::2])
    return pd.DataFrame(values, [f"c{n:02}" for n in range(n_concepts)]).add_prefix("a")


def simulated_answers(rng, design, states, centres):
    """A model that answers by the likeness of a text's state to each concept's centre."""
    answers, texts = defaultdict(list), centres.repeat(TEXTS, axis=0)
    texts = texts + rng.normal(size=texts.shape)
    last = replace(states, vectors=states.vectors[:, -1:])
    for fold in design.folds:
        x, along = (
            texts[fold.texts, None],
            last.directions(design.ratings, fold.others, range(1))[:, 0],
        )
        kept = np.ones(along.shape)
        np.put_along_axis(kept, design.masks(last, fold), 0, axis=1)
        changed = {
            INTACT: x,
            "erase": x - (x * along).sum(axis=2, keepdims=True) * along,
            "steer": x + 0.25 * np.sqrt(UNITS) * along,
            "lesion": x * kept,
        }
        for name, state in changed.items():
            answers[name].append(state @ centres[fold.concepts].T / np.sqrt(UNITS))
    return answers


def layer_ps(vectors, scores, inference):
    layers = vector_rdms(vectors)
    values = scores.to_numpy()
    conditional = DecodingTest(compute_gram_matrices(vectors), values, values[:, :1], inference)
    return {
        "layer RSA": [layer_rsa_p(layers, rdm, inference).min() for rdm in score_rdms(scores)],
        "decoding": held_out_r(vectors, values, inference)[1].min(axis=0),
        "decoding beyond a covariate": conditional.compute_p_values()[1:],
    }


def simulate(seed, n_concepts, correlation):
    rng, inference = np.random.default_rng(seed), Inference(permutations=199, seed=seed)
    scores = unrelated_ratings(rng, n_concepts, correlation)
    # A few strong axes, as real concepts have, so that some ratings match one by luck.
    centres = rng.normal(size=(n_concepts, 3)) @ rng.normal(size=(3, UNITS)) / 2
    centres += rng.normal(size=centres.shape) / 2
    vectors = centres + rng.normal(size=(2, LAYERS, n_concepts, UNITS)) / 2
    states = States(
        list(scores.index), vectors, np.zeros((LAYERS, UNITS)), np.ones((LAYERS, UNITS))
    )
    settings = Interventions(methods=METHODS, doses=[], lesion_share=0.2, seed=seed)
    texts = list(np.arange(n_concepts * TEXTS).reshape(n_concepts, TEXTS))
    design = Design.of(scores, states.concepts, texts, settings, ALPHA)
    answers = simulated_answers(rng, design, states, centres)
    effects = compute_intervention_tables(design, answers, inference)["interventions"]
    # Weights that go with the intact tracking, and with nothing else.
    tracking = effects["tracking"][:ATTRIBUTES]
    weights = effects[:ATTRIBUTES].assign(
        tau=tracking + tracking.std() * rng.normal(size=ATTRIBUTES)
    )
    return {
        **layer_ps(vectors.mean(axis=0), scores, inference),
        **{method: rows["p"] for method, rows in effects.groupby("method")},
        "link to weights": compute_intervention_link(effects, weights, scores, inference)["p"],
    }


def simulated_rates(studies, n_concepts, correlation):
    found = [simulate(seed, n_concepts, correlation) for seed in range(studies)]
    return {test: rate(np.concatenate([one[test] for one in found])) for test in found[0]}


def real_rates(name, shuffles, n_concepts):
    from affectscope.neurons.inputs import read_inputs
    from affectscope.neurons.names.measure import measure
    from affectscope.running.runner import open_run

    rng, settings = np.random.default_rng(0), {"samples": {"lesions": 3, "dev": 1, "test": 1}}
    real = read_inputs(affectscope.load_study(name).settings).human.scores
    real = real.iloc[np.sort(rng.permutation(len(real))[:n_concepts])]
    parts = [real.sample(frac=1, random_state=rng).set_axis(real.index) for _ in range(shuffles)]
    scores = pd.concat([part.add_suffix(f" {n}") for n, part in enumerate(parts)], axis=1)
    settings |= {
        "data.concepts": list(real.index),
        "interventions": {"methods": METHODS, "controls": 299, "doses": []},
    }
    settings |= {
        "inference.covariates": [],
        "extras": {"shuffle_words": False, "untrained_model": False},
    }
    study = affectscope.load_study(name, settings)
    inputs, inference = read_inputs(study.settings), study.settings.inference
    inputs = replace(inputs, human=replace(inputs.human, scores=scores))
    with tempfile.TemporaryDirectory() as out, open_run(study, out, {}, progress=False) as run:
        measured = measure(run, inputs, inputs.naming)
    states, effects = measured.states["residual"], measured.tables["interventions"]
    found = layer_ps(states.vectors.mean(axis=0), scores.loc[states.concepts], inference)
    found |= {method: rows["p"] for method, rows in effects.groupby("method")}
    tracking, links = effects.drop_duplicates("attribute").set_index("attribute")["tracking"], []
    # The methods share each draw of weights, so one draw a shuffle would give a rough rate.
    for number in np.repeat(range(shuffles), WEIGHT_DRAWS):
        own = tracking[[f"{attribute} {number}" for attribute in real]]
        weights = (own + own.std() * rng.normal(size=len(own))).reset_index(name="tau")
        links += list(
            compute_intervention_link(effects, weights, scores[own.index], inference)["p"]
        )
    return {test: rate(p) for test, p in (found | {"link to weights": links}).items()}


def rate(p):
    return round(float(np.mean(np.asarray(p) <= ALPHA)), 4)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--study", help="a study that asks for names, such as quickstart")
    parser.add_argument("--repeats", type=int, help="simulated studies (500), or shuffles (80)")
    options = parser.parse_args()
    worst = 0.0
    for n in (8, 24):
        for r in [None] if options.study else [0.0, 0.7]:
            if options.study:
                rates = real_rates(options.study, options.repeats or 80, n)
            else:
                rates = simulated_rates(options.repeats or 500, n, r)
            print(json.dumps({"concepts": n, "correlation": r, **rates}), flush=True)
            worst = max(worst, *rates.values())
    # Each rate is over several tests a study, so its standard error is at most that of one.
    study_count = options.repeats or (80 if options.study else 500)
    sys.exit(int(worst > MAX_FALSE_RATE + np.sqrt(MAX_FALSE_RATE / study_count)))


if __name__ == "__main__":
    main()
