import numpy as np
import pandas as pd
import pytest

from affectscope.data.activations import label_activations
from affectscope.neurons.masks import Mask, choose_masks, mask_covariates
from affectscope.neurons.settings import Lesions

CONCEPTS = list("abcdefghijkl")
PLANTED = set(range(100, 120))


@pytest.fixture
def planted():
    generator = np.random.default_rng(0)
    scores = pd.DataFrame(generator.normal(size=(12, 2)), CONCEPTS, ["valence", "arousal"])
    values = generator.normal(size=(12, 2, 400))
    values[:, :, 100:120] += 30 * scores["valence"].to_numpy()[:, None, None]
    return label_activations(values, CONCEPTS, [1, 2], 4), scores


def named(masks, condition, attribute="valence"):
    return [set(m.neurons) for m in masks if (m.condition, m.attribute) == (condition, attribute)]


def test_the_selective_mask_alone_holds_the_planted_neurons(planted):
    masks = choose_masks(*planted, np.ones(400), Lesions(sizes=[20], spare=0), least_related=True)

    assert named(masks, "selective") == [PLANTED]
    assert not named(masks, "least related")[0] & PLANTED
    controls = named(masks, "control")
    assert len({frozenset(control) for control in controls}) > 15
    assert np.mean([len(control & PLANTED) for control in controls]) < 5


@pytest.mark.parametrize("control", ["shuffled", "uniform"])
def test_no_mask_holds_a_spared_neuron(planted, control):
    magnitude = np.ones(400)
    magnitude[100:104] = 50
    lesions = Lesions(sizes=[0.5, 30], spare=0.01, control=control)

    masks = choose_masks(*planted, magnitude, lesions)

    assert {len(set(mask.neurons)) for mask in masks} == {200, 30}
    assert max(magnitude[mask.neurons].max() for mask in masks) == 1
    assert len({mask.name for mask in masks}) == 2 * (2 + 39)


def test_covariates_say_where_a_mask_lies():
    masks = [Mask("control", "", 0, np.array([0, 1, 2, 119]))]
    row = mask_covariates(masks, np.full(120, 2.0), n_layers=12).iloc[0]
    assert (row["depth"], row["early_share"], row["log_magnitude"]) == (0.25, 0.75, np.log(8))
