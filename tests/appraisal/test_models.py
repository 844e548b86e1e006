import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.kernel_ridge import KernelRidge

from affectscope.appraisal.default import TextModel, Training, fit_text_model
from affectscope.appraisal.multitask import Examples, train_multitask
from affectscope.appraisal.ridge import PENALTIES, Kernel, fit_ridge
from affectscope.appraisal.settings import Multitask
from affectscope.appraisal.space import RATED, take
from affectscope.appraisal.stories import deal

LABELS = np.repeat(np.arange(4), 12)


def signal(size, noise, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(4, size))[LABELS] + rng.normal(0, noise, (len(LABELS), size))


def test_ridge_equals_scikit_learn_refitted_for_every_fold():
    blocks, targets = {"x": signal(5, 1)}, np.eye(4)[LABELS]
    kernel, folds = Kernel(blocks, ["x"])(blocks), np.arange(len(LABELS)) % 5
    (fit,) = fit_ridge(kernel, [targets], folds)

    def refitted(penalty):
        held_out = np.empty_like(targets)
        for out in folds == np.arange(5)[:, None]:
            ridge = KernelRidge(penalty, kernel="precomputed")
            ridge.fit(kernel[~out][:, ~out], targets[~out])
            held_out[out] = ridge.predict(kernel[out][:, ~out])
        return held_out

    best = min(PENALTIES, key=lambda penalty: np.square(refitted(penalty) - targets).sum())
    np.testing.assert_allclose(fit.held_out, refitted(best), atol=1e-8)
    whole = KernelRidge(best, kernel="precomputed").fit(kernel, targets)
    np.testing.assert_allclose(fit.coefficients, whole.dual_coef_, atol=1e-8)


@given(st.floats(0, 0.7), st.integers(0, 99))
@settings(max_examples=8, deadline=None)
def test_ridge_with_gaps_equals_scikit_learn_on_the_rated_stories_alone(share, seed):
    blocks, folds = {"x": signal(5, 1)}, np.arange(len(LABELS)) % 4
    kernel, targets = Kernel(blocks, ["x"])(blocks), signal(3, 1, seed)
    targets[:, 1:][np.random.default_rng(seed).random((len(LABELS), 2)) < share] = np.nan
    targets[folds == 0, 2] = np.nan
    (fit,) = fit_ridge(kernel, [targets], folds)

    def predicted(penalty, allowed):
        columns = []
        for target in targets.T:
            seen = allowed & ~np.isnan(target)
            ridge = KernelRidge(penalty, kernel="precomputed")
            columns.append(ridge.fit(kernel[seen][:, seen], target[seen]).predict(kernel[:, seen]))
        return np.column_stack(columns)

    def held_out(penalty):
        return np.choose(folds[:, None], [predicted(penalty, folds != fold) for fold in range(4)])

    best = min(PENALTIES, key=lambda penalty: np.nansum(np.square(held_out(penalty) - targets)))
    np.testing.assert_allclose(fit.held_out, held_out(best), atol=1e-7)
    np.testing.assert_allclose(kernel @ fit.coefficients, predicted(best, folds >= 0), atol=1e-7)


@given(st.lists(st.integers(1, 15), min_size=2, max_size=6), st.integers(2, 8), st.integers(0, 99))
def test_folds_spread_each_emotion_evenly_and_keep_repeats_together(counts, n_folds, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    texts = np.arange(len(labels))
    first, second = np.split(deal(np.tile(labels, 2), np.tile(texts, 2), n_folds, [seed]), 2)
    assert (first == second).all()
    for label in range(len(counts)):
        assert np.ptp(np.bincount(first[labels == label], minlength=n_folds)) <= 1


def test_the_vote_follows_the_expert_that_knows_and_survives_storage():
    noise = np.random.default_rng(1).normal(size=(len(LABELS), 30))
    blocks = {"a.text": signal(8, 0.5), "b.text": noise, "b.names": noise[:, :4]}
    blocks[RATED] = blocks["a.text"][:, :2]
    seen = np.arange(len(LABELS)) % 3 > 0
    training = Training(take(blocks, seen), LABELS[seen], np.arange(seen.sum()), 4, 0)
    model, _ = fit_text_model(training, ["a.text", "b.text", "b.names"])
    probabilities, appraisals = model.predict(take(blocks, ~seen))
    assert (probabilities.argmax(axis=1) == LABELS[~seen]).mean() > 0.9
    assert model.weights[1] > 3 * model.weights[2:].max()
    assert np.square(appraisals - blocks[RATED][~seen]).mean() < 0.5 * blocks[RATED].var()
    restored = TextModel.from_arrays(model.to_arrays()).predict(take(blocks, ~seen))
    np.testing.assert_array_equal(restored[0], probabilities)


def test_each_auxiliary_task_of_the_multitask_model_is_learned_only_when_it_is_on():
    import torch

    stories, tweets = Examples(signal(8, 0.5), LABELS), Examples(signal(8, 0.5, seed=1), LABELS)
    appraisals = stories.features[:, :3]
    with_gaps = np.where(np.arange(len(LABELS))[:, None] % 3 == range(3), np.nan, appraisals)
    brief = Multitask(steps=150, learning_rate=0.02, penalty=0.1)
    whole = train_multitask(stories, with_gaps, tweets, brief, 0)
    bare = train_multitask(stories, appraisals, None, brief, 0, learn_appraisals=False)
    (emotions, layer), (_, free_layer) = (m.predict(stories.features) for m in (whole, bare))
    assert (emotions == LABELS).all()
    assert np.square(layer - appraisals).mean() == pytest.approx(0, abs=0.05)
    assert np.square(free_layer - appraisals).mean() > 0.5
    emojis = whole.emoji(whole(torch.tensor(tweets.features).float())[1]).argmax(dim=1).numpy()
    assert (emojis == LABELS).mean() > 0.9
