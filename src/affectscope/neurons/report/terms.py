"""The report's technical words, each explained if the run uses it."""

from affectscope.neurons.results import NeuronResults as R
from affectscope.page.blocks import Bullets
from affectscope.page.wording import MINUS, level

TERMS = {
    (R.attribute_scores,): (
        "A concept is one of the things studied, such as joy. An attribute is a scale on which "
        "the concepts were rated, such as valence."
    ),
    (R.reliability,): (
        "The ICC (intraclass correlation) is the reliability of the mean ratings. At 1, a new "
        "group of raters would give the same means; at 0, the means are noise."
    ),
    (R.accuracy, R.naming): (
        "The AUC (area under the ROC curve) is the chance that the model gives a concept a higher "
        "score on a text that expresses it than on one that does not: .5 is guessing and 1 is "
        "perfect. Training texts are used to set the model's task up, dev (development) texts to "
        "choose settings, and test texts only for the reported scores."
    ),
    (R.attribute_rsa,): (
        "A language model passes a text through a series of layers. A neuron is one of the many "
        "simple elements in a layer, and its activation is how strongly it responds. It mirrors "
        "an attribute if concepts that differ more on the attribute also differ more in its "
        "activation."
    ),
    (R.attribute_rsa, R.attribute_weights): (
        f"Tau (Kendall's) and rho (Spearman's) are rank correlations, from {MINUS}1 to 1."
    ),
    (R.layer_decoding,): (
        "Held-out r is the correlation between the concepts' ratings and those predicted from a "
        "layer, when each concept is predicted from the others alone."
    ),
    (R.decoding_tests, R.conditional_weights): (
        "“Beyond” an attribute means with that attribute held constant: only the part of the "
        "ratings that it does not predict is tested."
    ),
    (R.decoding_tests,): (
        "Distinct attributes can each be predicted with the other distinct ones held constant. "
        "Each stands for the attributes that go with it (r of .5 or more in size). “Beyond words” "
        "means better than every baseline that knows only the words."
    ),
    (R.naming,): (
        "An attribute's direction is the pattern in a layer's output that goes with higher "
        "ratings. Erasing removes that pattern, and steering adds it."
    ),
    (R.interventions,): (
        "Tracking is how closely the concepts that the model chooses follow the true concept on an "
        "attribute: 1 is perfectly, and 0 not at all. The lesions that are scored by tracking hold "
        "the best-matching neurons at their usual values."
    ),
    (R.accuracy,): (
        "A prompt is a short learned input that asks the model whether a text expresses one "
        "concept. A seed is one independent repeat of learning the prompts."
    ),
    (R.attribute_effects,): (
        "A lesion switches off a set of neurons, called a mask. A selective mask holds the "
        "neurons that best mirror one attribute, and a control mask holds as many that were not "
        "chosen for it. The drop is how much lower accuracy is under the selective mask than "
        "under the controls, in percentage points. The intact model has no lesion."
    ),
    (R.attribute_weights,): (
        "An attribute's weight is how far concepts that differ on it are also judged unalike. The "
        "noise ceiling is the weight that a perfect account of the judgments would reach, given "
        "how much the raters disagree."
    ),
}
"""Each with the tables of which the run must have one."""


def terms(run: R) -> Bullets:
    evidence = (
        f"“Evidence” means q ≤ {level(run.alpha)}, where q is the p-value corrected for testing "
        "many attributes, concepts or neurons at once (the false discovery rate). “No evidence” "
        "does not show that there is no effect. “Cannot tell” means that the run could not have "
        "shown one."
    )
    used = [text for tables, text in TERMS.items() if run.present(*tables)]
    return Bullets([evidence, *used], "What the terms mean", folded=True)
