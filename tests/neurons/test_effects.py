import numpy as np
import pandas as pd
import pytest

from affectscope.errors import InputError
from affectscope.neurons.effects import lesion_effects
from affectscope.neurons.link import compute_lesion_link, link_test
from affectscope.settings import Inference
from affectscope.stats.controls import correlated_normals

ATTRIBUTES = list("abcdef")
RATINGS = pd.DataFrame(np.random.default_rng(0).normal(size=(27, 6)), columns=ATTRIBUTES)
DEFAULTS = Inference()


def lesions(drops=0.0, n_controls=39, n_neurons=100, depth_shift=0.0, seed=0):
    """Accuracy rises with depth. Only `joy` feels the planted drops, so twice over."""
    rng = np.random.default_rng(seed)
    n = 6 + n_controls
    selective = np.arange(n) < 6
    masks = pd.DataFrame(
        {
            "mask": [f"m{i}-{n_neurons}" for i in range(n)],
            "depth": rng.normal(0.5, 0.05, n) + depth_shift * selective,
            "early_share": rng.random(n),
            "log_magnitude": rng.normal(size=n),
        }
    )
    rows = masks[["mask"]].assign(
        condition=np.where(selective, "selective", "control"),
        attribute=np.resize(ATTRIBUTES, n),
        n_neurons=n_neurons,
        accuracy=0.5 + 0.5 * masks["depth"] + 0.003 * rng.standard_t(3, n),
        planted=np.pad(np.broadcast_to(drops, 6), (0, n_controls)),
    )
    tasks = pd.DataFrame({"concept": ["joy", "joy", "awe", "awe"], "seed": [1, 2, 1, 2]})
    scores = rows.merge(tasks, how="cross")
    scores["accuracy"] -= 2 * scores.pop("planted") * (scores["concept"] == "joy")
    return scores.assign(auc=scores["accuracy"] + 0.05, answer_rate=0.5), masks


def test_a_planted_drop_is_measured_and_found():
    scores, masks = lesions(drops=[0.1, 0, 0, 0, 0, 0])
    before = scores.copy(), masks.copy()
    tables = lesion_effects(scores, masks, DEFAULTS, RATINGS)
    effect = tables["attribute_effects"].set_index("attribute").loc["a"]
    assert effect["drop"] == pytest.approx(0.1, abs=0.015)
    assert effect["auc_drop"] == pytest.approx(effect["drop"])
    assert 0 < effect["ci_low"] < effect["drop"] < effect["ci_high"]
    assert effect["p"] == effect["smallest_p"] == 1 / 40
    assert effect["ci_level"] == pytest.approx(0.9)
    drops = tables["concept_attribute_effects"].set_index(["concept", "attribute"])["drop"]
    assert drops["joy", "a"] - drops["awe", "a"] == pytest.approx(0.2)
    assert len(tables["mask_scores"]) == 45
    assert scores.equals(before[0])
    assert masks.equals(before[1])


def test_only_the_concept_that_is_hurt_shows_an_effect():
    scores, masks = lesions(drops=0.03)
    known, unknown = (
        lesion_effects(scores, masks, DEFAULTS, ratings)["concept_effects"].set_index("concept")
        for ratings in (RATINGS, None)
    )
    assert known["drop"].tolist() == pytest.approx([0.06, 0], abs=0.005)
    assert known["q"]["joy"] < 0.01 < 0.05 < known["p"]["awe"]
    assert unknown["p"]["joy"] == 1 / 40


def test_masks_in_earlier_layers_are_not_taken_for_an_effect():
    scores, masks = lesions(depth_shift=-0.2)
    adjusted, plain = (
        lesion_effects(scores, known, DEFAULTS)["attribute_effects"] for known in (masks, None)
    )
    assert plain["p"].median() <= 0.05 < adjusted["p"].median()
    assert adjusted["drop"].abs().mean() < 0.01 < 0.07 < adjusted["raw_drop"].mean()


def test_no_effect_holds_the_level():
    results = [lesion_effects(*lesions(seed=seed), DEFAULTS, RATINGS) for seed in range(100)]
    for name, limit in (("attribute_effects", 0.08), ("concept_effects", 0.11)):
        assert np.mean([result[name]["p"] <= 0.05 for result in results]) < limit


@pytest.mark.parametrize(
    ("n_controls", "adjusted_for"),
    [
        (2, "none"),
        (6, "none"),
        (14, "log_magnitude, depth"),
        (21, "log_magnitude, depth, early_share"),
    ],
)
def test_few_controls_limit_the_adjustment_and_the_interval(n_controls, adjusted_for):
    effects = lesion_effects(*lesions(0.2, n_controls), DEFAULTS)["attribute_effects"]
    assert (effects["adjusted_for"] == adjusted_for).all()
    assert effects["p"].tolist() == pytest.approx([1 / (n_controls + 1)] * 6)
    assert effects["ci_level"].tolist() == pytest.approx([1 - 2 / (n_controls + 1)] * 6)


def test_uniform_controls_are_not_extrapolated_from():
    scores, masks = lesions()
    scores.loc[scores["condition"] == "control", "attribute"] = ""
    effects = lesion_effects(scores, masks, DEFAULTS)["attribute_effects"]
    assert (effects["adjusted_for"] == "none").all()


def test_equal_accuracies_are_no_evidence():
    scores, masks = lesions()
    tables = lesion_effects(scores.assign(accuracy=0.7), masks, DEFAULTS, RATINGS)
    for name in ("attribute_effects", "concept_effects"):
        assert (tables[name][["drop", "ci_low", "ci_high", "p"]] == [0, 0, 0, 1]).all(axis=None)


def test_sizes_have_their_own_controls_and_a_price_for_choosing():
    parts = lesions(0.2, n_neurons=100), lesions(-0.05, n_controls=19, n_neurons=200, seed=1)
    scores, masks = (pd.concat(part) for part in zip(*parts, strict=True))
    effects = lesion_effects(scores.sample(frac=1, random_state=0), masks, DEFAULTS)
    first = effects["attribute_effects"].query("attribute == 'a'")
    assert first["n_controls"].tolist() == [39, 19]
    assert first["p"].tolist() == [1 / 40, 1]
    assert first["p_any_size"].tolist() == [2 / 40, 2 / 40]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s[1:], "'m0-100' has 0 accuracies for 'joy', seed 1"),
        (lambda s: pd.concat([s, s[:1]]), "'m0-100' has 2 accuracies"),
        (lambda s: s[s["condition"] == "selective"], "no control masks"),
        (lambda s: s[s["condition"] == "control"], "no selective mask"),
        (lambda s: s.assign(attribute="a"), "'a' has several selective masks"),
    ],
)
def test_incomplete_lesions_are_named(change, message):
    scores, masks = lesions()
    with pytest.raises(InputError, match=message):
        lesion_effects(change(scores), masks, DEFAULTS)


def test_weights_are_joined_to_drops_by_name():
    drops = np.array([0.2, 0.02, 0.15, 0.0, 0.1, 0.05])
    effects = lesion_effects(*lesions(drops), DEFAULTS)
    weights = pd.DataFrame({"attribute": ATTRIBUTES, "tau": drops})
    (row,) = compute_lesion_link(effects["attribute_effects"], weights[::-1], RATINGS, DEFAULTS)[
        "weight_effect"
    ].itertuples()
    assert row.raw_r == pytest.approx(
        np.corrcoef(drops, effects["attribute_effects"]["drop"])[0, 1]
    )
    assert row.p == row.p_any_size < 0.02
    assert 0 < row.ci_low < row.r < row.ci_high


def test_link_weights_that_follow_redundancy_give_no_test():
    redundancy = np.square(RATINGS.corr()).sum().to_numpy()
    effects = lesion_effects(*lesions(redundancy / 10), DEFAULTS)["attribute_effects"]
    weights = pd.DataFrame({"attribute": ATTRIBUTES, "tau": redundancy / 5})
    (row,) = compute_lesion_link(effects, weights, RATINGS, DEFAULTS)["weight_effect"].itertuples()
    assert row.raw_r > 0.9
    assert row.redundancy_r == pytest.approx(1)
    assert np.isnan([row.r, row.p]).all()


@pytest.mark.parametrize("taus", [[0.1, 0.2, 0.3] + [np.nan] * 3, [0.1] * 6, [np.nan] * 6])
def test_too_few_or_equal_weights_give_no_test(taus):
    effects = lesion_effects(*lesions(), DEFAULTS)
    weights = pd.DataFrame({"attribute": ATTRIBUTES, "tau": taus})
    table = compute_lesion_link(effects["attribute_effects"], weights, RATINGS, DEFAULTS)[
        "weight_effect"
    ]
    assert table[["r", "ci_low", "ci_high", "p", "p_any_size"]].isna().all(axis=None)


def test_a_cluster_of_like_attributes_is_not_counted_many_times():
    rng = np.random.default_rng(0)
    cluster = np.arange(14) < 7
    likeness = np.maximum(0.8 * np.outer(cluster, cluster), np.eye(14))
    weights = cluster + rng.normal(0, 0.1, 14)

    def rejections(assumed):
        tests = pd.DataFrame(
            link_test(weights, drops, assumed, Inference(permutations=99, seed=seed))
            for seed, drops in enumerate(correlated_normals(likeness, 600, rng))
        )
        assert ((tests["ci_low"] > 0) == (tests["p"] <= 0.05)).all()
        return np.mean(tests["p"] <= 0.05)

    assert rejections(likeness) < 0.075 < 0.15 < rejections(np.eye(14))
