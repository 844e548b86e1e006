import numpy as np
import pytest
from sklearn.decomposition import PCA
from statsmodels.multivariate.factor_rotation import rotate_factors

from affectscope.errors import InputError
from affectscope.stats import components


@pytest.fixture(scope="module")
def answers():
    """Twelve items, of which five, four and three measure one factor each."""
    rng = np.random.default_rng(0)
    return np.repeat(rng.normal(size=(300, 3)), [5, 4, 3], axis=1) + rng.normal(size=(300, 12))


def count(answers):
    observed, chance = (
        components.eigenvalues(answers),
        components.chance_eigenvalues(answers, np.arange(len(answers))),
    )
    return components.count_above_chance(observed, chance)


def test_parallel_analysis_finds_the_planted_factors(answers):
    assert count(answers) == 3


def test_parallel_analysis_seldom_finds_a_factor_in_noise():
    rng = np.random.default_rng(1)
    found = [count(rng.integers(1, 10, size=(40, 5)).astype(float)) > 0 for _ in range(60)]
    assert np.mean(found) < 0.13


def test_loadings_are_statsmodels_varimax_of_scikit_learns_components(answers):
    pca = PCA(3).fit((answers - answers.mean(axis=0)) / answers.std(axis=0, ddof=1))
    unrotated = pca.components_.T * np.sqrt(pca.explained_variance_)
    lengths = np.linalg.norm(unrotated, axis=1, keepdims=True)
    theirs = rotate_factors(unrotated / lengths, "varimax", tol=1e-9)[0] * lengths
    theirs = (theirs * np.sign(theirs.sum(axis=0)))[:, np.argsort(-(theirs**2).sum(axis=0))]
    ours = components.rotated_loadings(answers, 3, 1e-14)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert ours.argmax(axis=1).tolist() == [0] * 5 + [1] * 4 + [2] * 3


def test_score_weights_are_the_regression_weights(answers):
    loadings = components.rotated_loadings(answers, 3, 1e-10)
    by_definition = np.linalg.solve(np.corrcoef(answers, rowvar=False), loadings)
    np.testing.assert_allclose(components.score_weights(loadings), by_definition, atol=1e-10)


def normalised_criterion(loadings):
    squares = loadings**2 / np.sum(loadings**2, axis=-1, keepdims=True)
    return np.sum(np.mean(squares**2, axis=-2) - np.mean(squares, axis=-2) ** 2, axis=-1)


@pytest.mark.parametrize("tolerance", [1e-10, 1e-5, 0.1])
def test_two_components_reach_the_best_of_a_grid_of_angles(tolerance):
    """Two clusters of equal size are where R's iteration swings between two rotations."""
    angles = np.linspace(0, np.pi / 2, 2000)
    grid = np.moveaxis([[np.cos(angles), -np.sin(angles)], [np.sin(angles), np.cos(angles)]], 2, 0)
    rng = np.random.default_rng(0)
    for _ in range(25):
        answers = np.repeat(rng.normal(size=(60, 2)), 3, axis=1) + 0.4 * rng.normal(size=(60, 6))
        loadings = components.rotated_loadings(answers, 2, tolerance)
        best = normalised_criterion(loadings @ grid).max()
        assert normalised_criterion(loadings) >= best * (1 - min(30 * tolerance, 3e-4))


def test_items_without_structure_reach_the_highest_of_several_peaks():
    rng = np.random.default_rng(1)
    lesser_peaks = 0
    for _ in range(6):
        loadings = rng.normal(size=(20, 5))
        loadings /= np.linalg.norm(loadings, axis=1, keepdims=True)
        starts = np.linalg.qr(rng.normal(size=(8, 5, 5))).Q
        peaks = [normalised_criterion(rotate_factors(loadings @ q, "varimax")[0]) for q in starts]
        rotated = components.varimax(loadings, 1e-10)
        assert normalised_criterion(rotated) >= max(peaks) - 1e-9
        np.testing.assert_allclose(rotated @ rotated.T, loadings @ loadings.T, atol=1e-12)
        lesser_peaks += np.ptp(peaks) > 1e-4
    assert lesser_peaks


def test_a_rotation_that_does_not_settle_is_refused(answers, monkeypatch):
    monkeypatch.setattr(components, "MAX_ROTATIONS", 1)
    with pytest.raises(InputError, match="does not settle"):
        components.rotated_loadings(answers, 3, 1e-10)


def test_one_component_needs_no_rotation(answers):
    (loadings,) = components.rotated_loadings(answers, 1, 1e-10).T
    assert loadings @ loadings == pytest.approx(components.eigenvalues(answers)[0])
