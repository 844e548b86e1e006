"""The Methods' paragraphs on naming, layers and interventions."""

import pandas as pd

from affectscope.neurons.interventions import get_primary_method
from affectscope.neurons.report.interventions import NOUNS
from affectscope.neurons.report.migration import predates_findings
from affectscope.neurons.report.rivals import BASELINES
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.record import DIGITS
from affectscope.page.wording import MINUS, count, listing, percent, plural, sentences
from affectscope.stats.decoding import PENALTY

TARGETS = {
    "similarity": "the judged dissimilarities",
    "attribute": "the differences in each attribute",
    "brain": "each brain region's matrix",
}


def task(run: R) -> str:
    settings, model, table = run.settings, run.facts["model"], run.naming
    template = (
        settings.task.template.replace("{text}", "[text]")
        .replace("{name}", "[name]")
        .replace("\n", " ¶ ")
    )
    wordings = [f"{name} as {listing(words)}" for name, words in settings.task.names.items()]
    return sentences(
        f"The model was {run.model} (revision {model['revision'][:DIGITS]}, "
        f"{plural(run.facts['n_layers'], 'layer')}, {settings.model.precision} arithmetic), and "
        f"nothing was tuned. It read each text in the template “{template}”"
        + ", set in its chat format" * settings.task.chat
        + ".",
        "The texts were each concept's name in the same "
        f"{plural(run.texts['n'].sum() // len(table), 'sentence')}." * (not settings.data.texts),
        "A concept's score was the log probability of its name after the template,"
        if model["causal"]
        else "A concept's score was the mean logit of its name's tokens at the mask,",
        "less that name's mean over the training texts.",
        f"Some concepts were worded otherwise: {'; '.join(wordings)}." * bool(wordings),
        f"Each concept had {_span(table['n_train'])} training texts and {_span(table['n'])} test "
        "texts.",
        "They were drawn at random, with a preference for texts that have no other label."
        * bool(settings.data.texts),
        "Naming was scored on the test texts, by the share for which the right name had the "
        "highest score and by each name's area under the ROC curve (AUC).",
    )


def _span(counts: pd.Series) -> str:
    return " to ".join(dict.fromkeys([count(counts.min()), count(counts.max())]))


def geometry(run: R) -> str:
    if not run.has(R.layer_rsa):
        return ""
    settings, inference = run.settings.geometry, run.settings.inference
    vectors = (
        "A concept's vector (its pattern of activity) in a layer was that layer's neurons, each "
        "standardised over the concepts and averaged over seeds."
    )
    if run.settings.asks_names:
        site = {"residual": "output (the residual stream)", "neurons": "feed-forward neurons"}[
            settings.site
        ]
        place = {"answer": "at the answer position", "text": "averaged over the text's tokens"}[
            settings.pooling
        ]
        vectors = sentences(
            "A concept's vector (its pattern of activity) in a layer was the mean, over its "
            "training texts, of that layer's "
            f"{site} {place}, with each dimension standardised over the texts.",
            f"The first {plural(settings.remove_neutral, 'principal component')} of the neutral "
            "texts were removed." * bool(settings.remove_neutral and settings.site == "residual"),
        )
    return sentences(
        vectors,
        "Correlation distances between the vectors, taken about their mean, were compared with "
        f"{listing(TARGETS[kind] for kind in run.layer_rsa['kind'].unique())} by Kendall's tau-b "
        "(representational similarity analysis), with Spearman's rho as the test statistic. "
        f"Intervals came from {count(inference.bootstraps)} bootstrap samples of the concepts "
        "and, where there were several, the participants. Each attribute was also predicted from "
        "the vectors by ridge regression with a fixed penalty "
        f"({PENALTY:g} of the vectors' mean squared length), leaving out each concept in turn.",
        f"Both were tested against the best layer in each of {count(inference.permutations)} "
        "shuffles of the concepts, which allows for the choice of layer.",
        "Where a brain region had several participants' matrices, their own taus were also tested "
        "by random sign flips, against the best layer of each, and the larger p is reported."
        * _tests_participants(run),
        _baselines(run),
        "The maps show the two leading dimensions of classical multidimensional scaling, with the "
        "model's turned to match the other by Procrustes rotation.",
    )


def _tests_participants(run: R) -> bool:
    sizes = run.facts.get("brain_matrices", {}).values()
    return not predates_findings(run) and any(size > 1 for size in sizes)


def _baselines(run: R) -> str:
    if not run.has(R.baselines):
        return ""
    used = (f"{BASELINES[name]} ({name})" for name in run.baselines["baseline"].unique())
    return f"To show what words alone achieve, both were repeated with {listing(used)}."


def interventions(run: R) -> str:
    if not run.has(R.interventions):
        return ""
    settings, layers = run.settings.interventions, run.facts["layers"]
    names, losses = run.settings.asks_names, [m for m in layers if m != "steer"]
    span = {m: f"layers {a} to {b}" if a < b else f"layer {a}" for m, (a, b) in layers.items()}
    methods = {
        "erase": (
            "Erasure set the part of a layer's output that lies along this direction to its mean, "
            f"in {span.get('erase')}."
        ),
        "steer": (
            f"Steering added the direction, at {settings.strength:g} times the length of a typical "
            f"standardised output, in {span.get('steer')}."
        ),
        "lesion": (
            f"A lesion held at their means the {percent(settings.lesion_share)} of neurons that "
            f"best mirrored the attribute, chosen in {span.get('lesion')}."
        ),
    }
    return sentences(
        "Each intervention was made from some concepts and tried on others. The concepts were "
        f"split at random into three groups, {plural(run.facts['n_folds'] // 3, 'time')}, and each "
        f"of {plural(run.facts['n_intervention_texts'], 'test text')} was used in one of these "
        "splits (or in more, if its concept had too few texts). For a text, the intervention was "
        "made from the other two groups' concepts, and only the concepts in its own group counted "
        "as answers.",
        "The text was put to each of their prompts, with the seeds taking the texts in turn, and "
        "the softmax of the prompts' logit differences gave each concept's probability."
        * (not names),
        "An attribute's direction was the sum of those other concepts' vectors, weighted by their "
        "centred ratings." * bool(layers.keys() - {"lesion"}),
        *(methods[method] for method in layers),
        "Only the answer position, where the model produces its answer, was changed: everything "
        "else was read as in the intact model.",
        "Once the first tokens of a name had told it from the others, the rest was scored by the "
        "intact model." * (names and run.facts["model"]["causal"]),
        "A text's implied rating was the probability-weighted mean of the concepts' standardised "
        "ratings.",
        f"The effect of {listing(NOUNS[m] for m in losses)} was the loss in the slope of the "
        "implied rating on the true concept's rating, within groups." * bool(losses),
        "The effect of steering was the mean shift in the implied rating." * ("steer" in layers),
        f"Each of {plural(run.interventions['n_controls'].min(), 'control')} repeated all this "
        "with one attribute's concepts shuffled.",
        _describe_tests(run),
        "Each intervention was also scored on the other attributes, without a test."
        * (len(run.attributes) > 1),
        _doses(run),
    )


def _describe_tests(run: R) -> str:
    ranking = (
        "An effect was ranked among the controls scored on their own shuffled ratings, and among "
        "the controls scored on the real ratings."
    )
    if predates_findings(run):
        return (
            f"{ranking} The larger p is reported. Intervals treat each concept's texts as a sample."
        )
    methods = set(run.interventions["method"])
    primary = get_primary_method(methods)
    return sentences(
        ranking,
        "To test its specificity, it was also ranked among the same intervention's effects on the "
        "controls' ratings.",
        "There, each loss was divided by the intact tracking of those ratings, which was taken to "
        "be at least a quarter of the attribute's. This test was omitted if the intact answers "
        "tracked ratings orthogonal to the attribute less than a quarter as well as the attribute."
        * bool(primary),
        "The largest of these p-values is reported. Intervals came from a jackknife that left "
        "out each concept's texts in turn. Accuracy was the share of texts whose own concept had "
        "the highest score in its group, averaged over concepts.",
        f"The primary method was {NOUNS[primary]}." if primary and len(methods) > 1 else "",
    )


def _doses(run: R) -> str:
    if not run.has(R.steering_doses):
        return ""
    doses = [
        f"{dose:g}".replace("-", MINUS)
        for dose in run.steering_doses["dose"].unique()
        if dose not in (0, 1)
    ]
    return (
        f"Steering was repeated at {listing(doses, most=50)} times that strength, without a test."
    )
