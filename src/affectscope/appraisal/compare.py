"""Every model's guesses on one split. Test stories arrive here without their emotions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import RidgeCV
from sklearn.svm import SVC

from affectscope.appraisal.default import Expert, Training, fit_expert, fit_text_model, vote_weights
from affectscope.appraisal.multitask import Examples, train_multitask
from affectscope.appraisal.settings import AppraisalStudy
from affectscope.appraisal.space import RATED, Blocks, Space, blocks_of, centre, spreads, states_of

TEXT, BOTH = "text", "text+appraisals"
PREDICTED, LAYER = "predicted appraisals", "appraisal layer"
_OPTIONAL = ("appraisals", "probabilities")


@dataclass(frozen=True)
class Guess:
    features: str
    input: str
    role: str
    """`default`, `variant`, `svm`, `multitask` or `ablation`."""
    emotions: np.ndarray
    appraisals: np.ndarray | None = None
    probabilities: np.ndarray | None = None


@dataclass(frozen=True)
class Encoded:
    """An outside corpus: its features, and its targets [text, label or appraisal]."""

    blocks: Blocks
    targets: np.ndarray


def transfer_block(corpus: Encoded, stories: Blocks, space: str) -> np.ndarray:
    """What a ridge regression, trained on another corpus alone, says of each story."""
    scaled = Space(corpus.blocks, states_of(corpus.blocks, [space]))
    ridge = RidgeCV(np.logspace(-2, 2, 9)).fit(scaled(corpus.blocks), corpus.targets)
    return ridge.predict(scaled(stories)).reshape(-1, corpus.targets.shape[1])


def transfer_name(corpus: str) -> str:
    return f"{corpus} transfer"


def all_guesses(
    training: Training, test: Blocks, tweets: Encoded | None, settings: AppraisalStudy
) -> tuple[list[Guess], dict[str, np.ndarray]]:
    """The guesses, and the default model as arrays."""
    names = blocks_of(training.blocks, settings.default_features)
    model, held_out_appraisals = fit_text_model(training, names)
    scores, appraisals = model.expert_scores(test)
    training = replace(training, blocks={**training.blocks, PREDICTED: held_out_appraisals})
    panel = _Panel(training, {**test, PREDICTED: appraisals}, model.experts, scores)
    guesses = [
        *_default_guesses(panel, appraisals, settings),
        *_svm_guesses(training, test, settings),
        *_multitask_guesses(training, test, tweets, settings),
    ]
    return guesses, model.to_arrays()


@dataclass(frozen=True)
class _Panel:
    """Experts, with their scores for the test stories."""

    training: Training
    test: Blocks
    experts: Sequence[Expert]
    scores: Sequence[np.ndarray]

    def joined_by(self, *groups: Sequence[str]) -> "_Panel":
        expert = fit_expert(self.training, *groups)
        scores = expert.scores(self.training.blocks, self.test)
        return replace(self, experts=[*self.experts, expert], scores=[*self.scores, scores])

    def only(self, trained: bool) -> "_Panel":
        kept = [i for i, one in enumerate(self.experts) if (one.coefficients is None) != trained]
        experts, scores = [self.experts[i] for i in kept], [self.scores[i] for i in kept]
        return replace(self, experts=experts, scores=scores)

    def probabilities(self) -> np.ndarray:
        weights = vote_weights(self.experts, self.training)
        return softmax(np.stack(self.scores, axis=-1) @ weights, axis=1)

    def vote(self) -> np.ndarray:
        return self.probabilities().argmax(axis=1)


def _default_guesses(
    panel: _Panel, appraisals: np.ndarray, settings: AppraisalStudy
) -> Iterator[Guess]:
    has_ratings = bool(appraisals.shape[1])
    probabilities, predicted = panel.probabilities(), appraisals if has_ratings else None
    yield Guess("default", TEXT, "default", probabilities.argmax(axis=1), predicted, probabilities)
    if has_ratings:
        states = panel.experts[0].groups[0]
        with_ratings = panel.joined_by([RATED]).joined_by(states, [RATED])
        yield Guess("default", BOTH, "default", with_ratings.vote())
    if (untrained := panel.only(trained=False)).experts:
        yield Guess("default: name scores alone", TEXT, "variant", untrained.vote())
        yield Guess("default without name scores", TEXT, "variant", panel.only(trained=True).vote())
    for block in [*[PREDICTED] * has_ratings, *map(transfer_name, settings.transfer.corpora)]:
        yield Guess(f"default + {block}", TEXT, "variant", panel.joined_by([block]).vote())


def _svm(training: Training, test: Blocks, cost: float, *groups: Sequence[str]) -> np.ndarray:
    space = Space(training.blocks, *groups)
    return _linear_svm(space(training.blocks), training.labels, space(test), cost)


def _linear_svm(
    points: np.ndarray, labels: np.ndarray, test: np.ndarray, cost: float
) -> np.ndarray:
    machine = SVC(C=cost, kernel="precomputed").fit(points @ points.T, labels)
    return machine.predict(test @ points.T)


def _svm_guesses(training: Training, test: Blocks, settings: AppraisalStudy) -> Iterator[Guess]:
    cost, has_ratings = settings.evaluation.svm_c, bool(test[RATED].shape[1])
    if has_ratings:
        # As published, the appraisals keep their relative spreads.
        rated = training.blocks[RATED]
        mean, spread = centre(rated), np.sqrt(np.nanvar(rated, axis=0).sum()) or 1.0
        seen, unseen = (np.nan_to_num((own - mean) / spread) for own in (rated, test[RATED]))
        yield Guess(RATED, RATED, "svm", _linear_svm(seen, training.labels, unseen, cost))
        yield Guess("standardised appraisals", RATED, "svm", _svm(training, test, cost, [RATED]))
    for space in settings.features:
        states = states_of(test, [space])
        yield Guess(space, TEXT, "svm", _svm(training, test, cost, states))
        if has_ratings:
            yield Guess(space, BOTH, "svm", _svm(training, test, cost, states, [RATED]))


def _multitask_guesses(
    training: Training, test: Blocks, tweets: Encoded | None, settings: AppraisalStudy
) -> Iterator[Guess]:
    """The whole model, and the model without each auxiliary task."""
    rated, states = training.blocks[RATED], states_of(test, [settings.multitask_features])
    tasks = [RATED] * bool(rated.shape[1]) + ["emojis"] * bool(tweets)
    space = Space(training.blocks, states)

    def features(blocks: Blocks) -> np.ndarray:
        points = space(blocks)
        return (points * np.sqrt(points.shape[1])).astype(np.float32)

    stories = Examples(features(training.blocks), training.labels)
    emojis = Examples(features(tweets.blocks), tweets.targets.argmax(axis=1)) if tweets else None
    mean, sd = centre(rated), spreads(rated)
    for dropped in _subsets(tasks) if tasks else []:
        learns = RATED in tasks and RATED not in dropped
        model = train_multitask(
            stories,
            (rated - mean) / sd,
            None if "emojis" in dropped else emojis,
            settings.multitask,
            training.seed,
            learn_appraisals=learns,
        )
        emotions, layer = model.predict(features(test))
        name = f"multitask without {' or '.join(dropped)}" if dropped else "multitask"
        role = "ablation" if dropped else "multitask"
        yield Guess(name, TEXT, role, emotions, mean + sd * layer if learns else None)
        if RATED in tasks:
            seen = replace(
                training, blocks={**training.blocks, LAYER: model.predict(stories.features)[1]}
            )
            cost, groups = settings.evaluation.svm_c, ([*states, LAYER], [RATED])
            yield Guess(name, BOTH, role, _svm(seen, {**test, LAYER: layer}, cost, *groups))


def _subsets(items: Sequence[str]) -> list[list[str]]:
    picks = product((False, True), repeat=len(items))
    return [[item for item, on in zip(items, pick, strict=True) if on] for pick in picks]


def pack_guesses(guesses: Sequence[Guess]) -> dict[str, np.ndarray]:
    optional = {
        f"{part}.{number}": values
        for number, guess in enumerate(guesses)
        for part in _OPTIONAL
        if (values := getattr(guess, part)) is not None
    }
    return optional | {
        "models": np.array([(guess.features, guess.input, guess.role) for guess in guesses]),
        "emotions": np.stack([guess.emotions for guess in guesses]),
    }


def unpack_guesses(arrays: Mapping[str, Any]) -> list[Guess]:
    def optional(number: int) -> list[np.ndarray | None]:
        return [arrays.get(f"{part}.{number}") for part in _OPTIONAL]

    return [
        Guess(features, given, role, arrays["emotions"][i], *optional(i))
        for i, (features, given, role) in enumerate(arrays["models"].tolist())
    ]
