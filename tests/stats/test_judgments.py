import numpy as np
import pytest
from rsatoolbox.inference import boot_noise_ceiling
from rsatoolbox.rdm import RDMs
from scipy.spatial.distance import pdist
from scipy.stats import kendalltau

from affectscope.stats.judgments import (
    Judgments,
    fill_gaps,
    group_ceiling,
    judged_tau,
    mean_rdm,
    participant_ceiling,
    resampled_taus,
    shuffled_taus,
)
from affectscope.stats.permutation import cell_shuffles
from affectscope.stats.rdm import cell_orders, score_rdms


def judge(rng, truth, people, share=1.0, noise=1.0):
    judgments = truth + noise * rng.normal(size=(people, len(truth)))
    return np.where(rng.random(judgments.shape) < share, judgments, np.nan)


def plain_mean(judgments):
    return np.ma.masked_invalid(judgments).mean(axis=0).filled(np.nan).round(9)


def plain_tau(rdm, other):
    return kendalltau(rdm.ravel(), np.resize(other, rdm.size), nan_policy="omit").statistic


@pytest.fixture(params=[(45,), (2, 45)], ids=["symmetric", "two triangles"])
def answers(request):
    """Whole numbers, 0 among them, with gaps. One person answered nothing."""
    rng = np.random.default_rng(6)
    given = rng.integers(5, size=(7, *request.param)).astype(float)
    given[rng.random(given.shape) < 0.6] = given[3] = np.nan
    return given


def test_sparse_judgments_keep_every_answer(answers):
    judgments = Judgments.of(answers)
    np.testing.assert_array_equal(judgments.dense(), answers)
    np.testing.assert_allclose(mean_rdm(judgments), plain_mean(answers), atol=1e-9)


def test_judgments_follow_their_concepts_into_a_new_order():
    rng = np.random.default_rng(0)
    given, order = judge(rng, np.zeros(45), 4, share=0.5).round(), rng.permutation(10)
    moved, expected = Judgments.of(given).in_order(order), given[:, cell_orders(order)]
    np.testing.assert_array_equal(moved.dense(), expected)
    np.testing.assert_allclose(mean_rdm(moved), plain_mean(expected), atol=1e-9)


@pytest.mark.parametrize("gap_in_a_model", [False, True])
def test_shuffled_taus_are_scipys(answers, gap_in_a_model):
    target, models = plain_mean(answers), score_rdms(np.arange(20).reshape(10, 2) % 7)
    models[0, 4] = np.nan if gap_in_a_model else 0
    expected = [[plain_tau(target, m[order]) for m in models] for order in cell_shuffles(45, 9, 0)]
    np.testing.assert_allclose(shuffled_taus(target, models, 9, 0), expected)


def test_resampled_taus_are_scipys(answers):
    rng, model, expected = np.random.default_rng(0), pdist(np.arange(10)[:, None] % 7), []
    for _ in range(9):
        mean = plain_mean(answers[rng.integers(7, size=7)])
        cells = [cell for cell in cell_orders(rng.integers(10, size=10)) if cell >= 0]
        expected.append([plain_tau(mean[..., cells], model[cells])])
    np.testing.assert_allclose(resampled_taus(answers, model[None], 9, 0), expected)


def test_participant_ceiling_leaves_each_person_out_in_turn(answers):
    taus = [
        [plain_tau(answers[i], plain_mean(group)) for group in (np.delete(answers, i, 0), answers)]
        for i in (0, 1, 2, 4, 5, 6)
    ]
    assert participant_ceiling(answers) == pytest.approx(np.mean(taus, axis=0))


def test_gaps_are_filled_with_the_pairs_mean():
    judgments = np.array([[1, np.nan, np.nan], [3, 5, np.nan], [np.nan, 6, np.nan]])
    expected = [[1, 5.5, np.nan], [3, 5, np.nan], [2, 6, np.nan]]
    np.testing.assert_array_equal(fill_gaps(judgments), expected)
    assert np.isnan(judgments).sum() == 5


def test_tau_uses_the_cells_that_both_hold_when_gaps_lie_in_different_places():
    first, second = judge(np.random.default_rng(0), np.arange(45) / 20, 2, share=0.7)
    theirs = kendalltau(first, second, nan_policy="omit").statistic
    assert judged_tau(first, second) == pytest.approx([theirs])


def test_participant_ceiling_is_close_to_rsatoolboxs():
    rng = np.random.default_rng(1)
    judgments = judge(rng, pdist(rng.normal(size=(20, 2))), 12)
    # rsatoolbox pools people's ranks, and we their answers.
    theirs = boot_noise_ceiling(RDMs(judgments), method="kendall")
    assert participant_ceiling(judgments) == pytest.approx(theirs, abs=0.01)


@pytest.mark.parametrize(("people", "share"), [(20, 1), (20, 0.2), (10, 0.1)])
def test_group_ceiling_is_what_the_truth_reaches(people, share):
    rng = np.random.default_rng(2)
    truth = pdist(rng.normal(size=(30, 2)))
    samples = [judge(rng, truth, people, share, noise=1.5) for _ in range(8)]
    reached = np.mean([judged_tau(mean_rdm(sample), truth) for sample in samples])
    lower, upper = np.mean([group_ceiling(sample, 0) for sample in samples], axis=0)
    assert lower < upper == pytest.approx(reached, abs=0.05)


def test_people_who_answer_at_random_on_a_share_of_the_pairs_do_not_agree():
    judgments = judge(np.random.default_rng(3), np.zeros(780), 30, share=0.15)
    assert group_ceiling(judgments, 0)[0] < 0.06
    assert abs(participant_ceiling(judgments)[0]) < 0.06
    assert participant_ceiling(fill_gaps(judgments))[0] > 0.7


def test_gaps_widen_the_bootstrap_where_filling_them_would_not():
    rng = np.random.default_rng(4)
    scores = rng.normal(size=(15, 1))
    judgments = judge(rng, pdist(scores), 30, share=0.15)
    skipped, filled = (
        resampled_taus(values, score_rdms(scores), 200, 0, concepts=False).std()
        for values in (judgments, fill_gaps(judgments))
    )
    assert skipped > 3 * filled


def test_a_concept_drawn_twice_adds_no_agreement():
    rng = np.random.default_rng(5)
    taus = [
        resampled_taus(judge(rng, np.zeros(45), 3), score_rdms(rng.normal(size=(10, 1))), 20, 0)
        for _ in range(60)
    ]
    assert abs(np.nanmean(taus)) < 0.05
