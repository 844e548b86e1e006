"""A methods section, from the settings that were used."""

from pathlib import Path

from affectscope.appraisal.report import conditions
from affectscope.appraisal.results import AppraisalResults as R
from affectscope.appraisal.results import left_out_sentence
from affectscope.appraisal.settings import FeatureSpace
from affectscope.data.public.catalogue import DATA_SETS
from affectscope.page.blocks import Bullets, Section
from affectscope.page.wording import count, listing, plural, sentences
from affectscope.settings import PUBLIC


def methods(run: R) -> Section:
    parts = (_stories, _judgments, _features, _default, _comparisons, _inference, _brain)
    paragraphs = [text for part in parts if (text := part(run))]
    reading = (
        [Bullets(notes, "How the tables were read")] if (notes := run.facts.get("reading")) else []
    )
    return Section("methods", "Methods", [*paragraphs, *reading])


def _source(path: object) -> str:
    """A public data set with its credit, or the name of a file."""
    if not str(path).startswith(PUBLIC):
        return Path(str(path)).name
    name = str(path).removeprefix(PUBLIC).partition("/")[0]
    return f"the public data set {name} ({DATA_SETS[name].credit.rstrip('.')})"


def _stories(run: R) -> str:
    facts, data, evaluation = run.facts, run.settings.data, run.settings.evaluation
    emotions, writers = facts["emotions"], facts.get("n_writers", 0)
    if facts["given_split"]:
        splits = (
            f"The file's own split ({data.stories.test_split}) gave {count(facts['n_test'])} test "
            "stories, and the others were for training."
        )
    else:
        dealt = "The writers, each with all their stories," if writers else "Each emotion's stories"
        splits = (
            f"{dealt} were dealt into {evaluation.folds} folds, "
            f"{plural(evaluation.repeats, 'time')}. Each fold in turn was tested after training on "
            f"the others, giving {facts['n_splits']} splits with about {count(facts['n_test'])} "
            "test stories each. Repeats of a text stayed in one fold."
        )
    sampled = data.max_stories is not None and facts["left_out"].get("not_sampled", 1)
    replaced = [f"{mark} was replaced by {word}" for mark, word in data.stories.replace.items()]
    return sentences(
        f"The stories came from {_source(data.stories.path)}.",
        f"The study used {count(facts['n_stories'])} stories"
        + f" by {plural(writers, 'writer')}" * bool(writers)
        + f", of {len(emotions)} emotions: {listing(emotions, 40)}.",
        f"They were a random sample (seed {evaluation.seed}) of at most {data.max_stories} for "
        f"each emotion{', in training and again in test' * facts['given_split']}." * bool(sampled),
        left_out_sentence(facts["left_out"]),
        f"In the texts, {listing(replaced)}." * bool(replaced),
        splits,
        conditions.of_the_texts(run),
    )


def _judgments(run: R) -> str:
    rated, others = run.facts["appraisals"], run.facts["other_answers"]
    guesses, table = run.facts.get("n_guesses", 0), run.settings.data.appraisals
    scale = (
        f", rated from {table.scale[0]:g} to {table.scale[1]:g}," if table and table.scale else ""
    )
    return sentences(
        f"The appraisals{scale} were {listing(rated, len(rated))}. A story's ratings were averaged "
        "over its raters, and not rescaled." * bool(rated),
        conditions.of_the_ratings(run),
        "Each appraisal was learned from, and scored on, only the stories that had a rating of it."
        * bool(run.facts.get("n_gaps")),
        f"Readers gave {plural(guesses, 'guess', 'guesses')} at the emotions." * bool(guesses),
        f"Readers' answers of {listing(others)} counted as wrong." * bool(others),
    )


def _space(name: str, space: FeatureSpace, revision: str, n_cut: int) -> str:
    source = str(space.model or space.path)
    source = Path(source).name if Path(source).is_absolute() else source
    question = " ".join(space.question.split())
    layer = space.layer
    what = {
        "encoder": "the pooled output" if layer is None else f"the mean of layer {layer}",
        "question": "the mean encoder state, first decoder state and name scores",
        "vectors": "the mean word vector",
        "deepmoji": "the pooled DeepMoji layer",
    }[space.kind]
    cut = f"; {plural(n_cut, 'story was', 'stories were')} cut short" * bool(n_cut)
    return sentences(
        f"The features {name} were {what} of {source} (version {revision[:10]}{cut}).",
        f'It was given "{question}".' * (space.kind == "question"),
    )


def _features(run: R) -> str:
    spaces = (
        _space(name, space, run.facts["revisions"][name], run.facts["n_cut"][name])
        for name, space in run.settings.features.items()
    )
    rough = [name for name, own in run.facts.get("precisions", {}).items() if own == "bf16"]
    return sentences(
        *spaces,
        f"The products of {listing(rough)} were computed in bf16 arithmetic." * bool(rough),
        "No pretrained weights were changed.",
    )


def _default(run: R) -> str:
    corpora = [f"{count(n)} random texts of {name}" for name, n in run.facts["corpora"].items()]
    return sentences(
        f"The default model read {listing(run.facts['default_features'])}. It is a weighted vote "
        "of Gaussian-kernel ridge regressions, one on each block of features and one on all of "
        "them, and of any name scores. Standardisation used the training stories alone, and the "
        "penalties and weights were chosen by cross-validation within them.",
        "One more such regression predicted the appraisals. With rated appraisals as input, two "
        "more joined the vote: on the ratings, and on ratings and text together."
        * bool(run.facts["appraisals"]),
        f"For transfer, ridge regressions learned the labels of {listing(corpora)}."
        * bool(corpora),
    )


def _comparisons(run: R) -> str:
    multitask, n_tweets = run.settings.multitask, run.facts["n_tweets"]
    tweets = (
        f"in turn with batches from {count(n_tweets)} random tweets"
        if n_tweets
        else "without tweets"
    )
    return sentences(
        "Linear support vector machines (SVMs; one against one, "
        f"C = {run.settings.evaluation.svm_c:g}) read "
        "standardised features, with text and appraisals weighted equally.",
        "The SVM called appraisals kept the ratings' relative spreads."
        * bool(run.facts["appraisals"]),
        f"The multitask model was trained with Adam (learning rate {multitask.learning_rate:g}, "
        f"weight decay {multitask.penalty:g} over the number of training stories) "
        f"for {count(multitask.steps)} batches of {multitask.batch_size} stories, "
        f"{tweets}. From text, its own softmax answered; with rated appraisals, an SVM read its "
        "representation and the ratings." * (run.row("multitask") is not None),
        "Two settings of these comparisons were chosen after a first look at results on Skerry and "
        "Saxe's stories, and may flatter them on those stories: that the multitask model has a "
        "weight decay, and that the SVM on appraisals alone does not standardise them. "
        "The default model was fixed before that look.",
    )


def _inference(run: R) -> str:
    drawn = "writers, each with all their stories" if run.facts.get("n_writers") else "stories"
    return (
        f"Intervals for scores came from {count(run.settings.inference.bootstraps)} bootstrap "
        f"samples of the {drawn}"
        + ", with percentiles widened for the size of the sample"
        * (R.story_predictions in run)
        + ". They treat the trained models as fixed, so they leave out how much another training "
        "set would change the result."
    )


def _brain(run: R) -> str:
    if R.brain_rsa not in run:
        return ""
    inference, compared = run.settings.inference, set(run.brain_rdms["emotion_a"])
    n, absent = len(compared), [name for name in run.facts["emotions"] if name not in compared]
    regions = [
        f"{region} ({plural(people, 'participant') if people > 1 else 'one matrix'})"
        for region, people in run.facts["participants"].items()
    ]
    return sentences(
        f"The brain regions were {listing(regions, 40)}.",
        f"The comparison left out {listing(absent, 40)}, which not every matrix had."
        * bool(absent),
        "Each space's matrix of Euclidean distances between the emotions' means was compared with "
        f"each region's mean matrix by Kendall's tau-b over the {count(n * (n - 1))} off-diagonal "
        f"cells, and tested against {count(inference.permutations)} shuffles of the emotions. The "
        "space of a trained model was its text features joined, with equal weight, to any "
        "appraisals that it predicted for held-out stories. The brain data played no part in any "
        "fit.",
        "With several participants, the mean of their own taus was tested with a corrected "
        f"two-factor bootstrap ({count(inference.bootstraps)} samples of participants and "
        "emotions, as in rsatoolbox) and a one-sided t test, whose degrees of freedom are one less "
        "than the smaller of the two samples." * ("ci_low" in run.get(R.brain_participants, ())),
        "P-values were corrected over all spaces and regions for the false discovery rate "
        "(Benjamini and Hochberg). A resemblance is reported where the corrected test passes and "
        "the bootstrap interval is above 0.",
    )
