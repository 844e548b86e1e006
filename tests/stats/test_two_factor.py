import numpy as np
import pytest
from scipy.spatial.distance import pdist

from affectscope.settings import Inference
from affectscope.stats.two_factor import corrected_variance, two_factor_test

QUICK = Inference(bootstraps=49)


def rdms(rng, count, n=10):
    return np.stack([pdist(rng.normal(size=(n, 2))) for _ in range(count)])


@pytest.mark.filterwarnings("ignore:Noise ceiling for tau")
def test_it_equals_rsatoolbox_given_the_same_resamples(monkeypatch):
    from rsatoolbox.inference import eval_dual_bootstrap, evaluate
    from rsatoolbox.model import ModelFixed
    from rsatoolbox.rdm import RDMs

    rng = np.random.default_rng(0)
    models = rdms(rng, 2, 12)
    people = models[0] + rng.normal(0, 2, (6, 66))
    draws = np.random.default_rng(QUICK.seed)

    def our_sample(data, **_):
        drawn, concepts = draws.integers(6, size=6), draws.integers(12, size=12)
        return data.subsample("index", drawn).subsample_pattern("index", concepts), drawn, concepts

    monkeypatch.setattr(evaluate, "bootstrap_sample", our_sample)
    fixed = [ModelFixed(str(i), model) for i, model in enumerate(models)]
    theirs = eval_dual_bootstrap(fixed, RDMs(people), "kendall", N=QUICK.bootstraps, verbose=-1)
    ours = two_factor_test(people[:, None], models, QUICK)
    np.testing.assert_allclose(ours["se"], theirs.get_sem(), rtol=1e-6)
    # rsatoolbox centres on the mean of the resamples, and we on the data.
    np.testing.assert_allclose(ours["tau"], theirs.get_means(), atol=0.03)
    low, high = np.sort(theirs.get_ci(0.95), axis=0)
    np.testing.assert_allclose(ours["ci_high"] - ours["ci_low"], high - low, rtol=1e-6)


def test_the_variance_is_never_below_that_of_either_factor_alone():
    assert corrected_variance(np.array([1.1, 1.0, 0.05]), 3, 20) == pytest.approx(1.5)


@pytest.mark.parametrize("n_concepts", [4, 8, 16])
def test_a_space_that_fits_the_whole_group_by_luck_rarely_passes(n_concepts):
    rng, p = np.random.default_rng(1), []
    for shared in rdms(rng, 12, n_concepts):
        people = shared + rng.normal(0, 0.3, (12, 1, len(shared)))
        p.append(two_factor_test(people, rdms(rng, 30, n_concepts), QUICK)["p"])
    assert np.mean(np.array(p) <= 0.05) < 0.05


def test_a_space_that_fits_some_people_and_opposes_as_many_rarely_passes():
    rng, p = np.random.default_rng(2), []
    for model in rdms(rng, 120, 14):
        people = rng.normal(size=(6, 1, 1)) * model + rng.normal(0, 1, (6, 1, len(model)))
        p.append(two_factor_test(people, model[None], QUICK)["p"])
    assert np.mean(np.array(p) <= 0.05) < 0.075
