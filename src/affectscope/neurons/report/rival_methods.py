"""The Methods' paragraphs on the tests against rival explanations."""

from affectscope.neurons.link import MIN_WEIGHT_FRACTION
from affectscope.neurons.report.migration import predates_findings
from affectscope.neurons.report.rivals import describe_baselines, describe_covariates
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.wording import count, percent, sentences
from affectscope.stats.permutation import count_refined_draws


def describe_decoding_tests(run: R) -> str:
    if not run.has(R.decoding_tests):
        return ""
    return sentences(
        describe_covariates(run),
        "To test an attribute beyond others, those were fitted without a penalty, and the "
        "statistic was the correlation between what they missed of a left-out concept's rating and "
        "what the layer added to their prediction. Its null distribution came from "
        f"{count(run.settings.inference.permutations)} random sign flips of the leverage-corrected "
        "residual ratings, with the best layer taken in each.",
        "Distinct attributes were selected stepwise by this test, against the largest statistic "
        "over attributes and layers. A covariate entered first if it passed, and an attribute was "
        "removed if it no longer passed beyond the others selected.",
        "As a check, the concepts were grouped by Ward's clustering of the model's vectors, into "
        "the number of groups from a third to a half of the concepts that maximised the "
        "silhouette, and the tests were repeated with each group left out together and given one "
        "sign.",
    )


def describe_gain_tests(run: R) -> str:
    if not run.has(R.baseline_gains):
        return ""
    return sentences(
        describe_baselines(run),
        "For each comparison, the Gram matrices of the upper half of the layers were scaled to "
        "unit trace and averaged. The gain was the difference in Fisher's z of the held-out r, "
        "with a standard error from a delete-one-concept jackknife that refitted both sides, and "
        "a one-sided t test. An attribute's p beyond words was the largest of its p-values over "
        "the word baselines and its p for prediction by itself.",
    )


def describe_conditional_interventions(run: R) -> str:
    if not run.has(R.conditional_interventions):
        return ""
    return (
        "To test an attribute beyond the covariates, the primary method was repeated with the "
        "ratings' residuals. They were residualised again among the concepts that gave an "
        "intervention, and among those that it was tried on. Its "
        f"{count(run.conditional_interventions['n_controls'].min())} controls were residuals "
        "with randomly flipped signs."
    )


def describe_conditional_weights(run: R) -> str:
    if not run.has(R.conditional_weights):
        return ""
    return sentences(
        "" if run.has(R.decoding_tests) else describe_covariates(run),
        "To test a weight beyond the covariates, each attribute was predicted for left-out "
        "concepts by kernel ridge regression on the positive part of the double-centred squared "
        "dissimilarities, with the covariates, their squares and their cubes fitted without a "
        "penalty. The null distribution came from random sign flips of the residual ratings.",
    )


def describe_link_tests(run: R) -> str:
    if predates_findings(run) or not run.present(R.intervention_link, R.weight_effect):
        return ""
    return sentences(
        "Effects were related to weights by a partial correlation over attributes. It held "
        "constant each attribute's redundancy, the sum of its squared correlations with all "
        "attributes.",
        "For effects on tracking, it also held the intact tracking constant."
        * run.has(R.intervention_link),
        "The residual effects were rearranged both freely and so that correlated attributes kept "
        "similar ones, and the larger p is reported. No test was made where less than "
        f"{percent(MIN_WEIGHT_FRACTION, 0)} of the weights' variance remained.",
    )


def describe_refinement(run: R) -> str:
    if predates_findings(run) or not run.present(R.layer_decoding, R.attribute_weights):
        return ""
    return (
        "A p-value of held-out prediction or of a weight that lay within three standard errors of "
        "a possible threshold was recomputed with "
        f"{count(count_refined_draws(run.settings.inference))} draws."
    )
