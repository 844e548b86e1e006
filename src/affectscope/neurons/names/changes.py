"""The stage that erases, steers and lesions. A unit is some texts under every change of every
design, so that each text is encoded once."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from affectscope.lm.answers import Hold, Reading, Shift
from affectscope.lm.batches import rows_for_a_pass
from affectscope.lm.questions import Question
from affectscope.neurons.geometry import States, usable
from affectscope.neurons.intervening import choose_held_neurons
from affectscope.neurons.interventions import DOSES, INTACT, Design, Fold
from affectscope.neurons.names.naming import Naming, over_readings, unit_name
from affectscope.neurons.names.states import Recorded
from affectscope.running.runner import Run
from affectscope.running.shards import Shards, digest
from affectscope.running.stage import Stage, Worker

UNIT_TEXTS = 64
ALL_CONCEPTS = "all concepts"
STAGE_VERSION = 2


class ChangedAnswers(NamedTuple):
    by_design: list[dict[str, list[np.ndarray]]]
    """By `intact`, method and `doses`: each fold's scores [text, condition, concept]."""
    intact_scores: dict[int, np.ndarray]
    """By text index, the intact model's raw scores of all the concepts."""


@dataclass(frozen=True)
class _Changer:
    naming: Naming
    designs: list[Design]
    """They have the same folds."""
    residual: States
    neuron_means: np.ndarray | None
    masks: list[Shards | None]
    """For each design."""
    units: dict[str, tuple[int, list[Question]]]

    def __call__(self, unit: str, worker: Worker) -> dict[str, np.ndarray]:
        number, questions = self.units[unit]
        fold, answers = self.designs[0].folds[number], self.naming.answers
        words, choice = answers.among(fold.concepts)
        masks = [shards.load(str(number))["neurons"] if shards else None for shards in self.masks]

        def work(reading: Reading) -> dict[str, np.ndarray]:
            # The rest of a name, once its tokens tell it from the others, is scored as when intact.
            all_scores = reading.scores(answers.names)
            intact = all_scores[..., words]
            rest, found = intact - reading.scores(choice), defaultdict(list, {INTACT: [intact]})
            step = max(
                rows_for_a_pass(reading.network)
                // (len(intact) * len(choice.nodes) * reading.branch_rows),
                1,
            )
            for design, design_masks in zip(self.designs, masks, strict=True):
                for name, change in self.changes(design, fold, design_masks, step):
                    found[design.qualify_name(name)].append(rest + reading.scores(choice, change))
            arrays = {
                name: answers.of_concepts(np.hstack(parts), words) for name, parts in found.items()
            }
            return arrays | {ALL_CONCEPTS: answers.of_concepts(all_scores[:, 0])}

        precision = self.naming.settings.model.precision
        extra_rows = len(choice.nodes) * sum(len(design.ratings) for design in self.designs)
        source = self.naming.source
        return over_readings(source, precision, questions, worker, work, extra_rows=extra_rows)

    def changes(
        self, design: Design, fold: Fold, masks: np.ndarray | None, step: int
    ) -> Iterator[tuple[str, Shift | Hold]]:
        """At most `step` at a time, so that memory does not grow with the controls."""
        states = self.residual
        conditions = design.get_fitting_ratings(fold)
        real = conditions[: len(design.attributes)]
        jobs: list[tuple[str, np.ndarray, np.ndarray]] = [
            (method, conditions, np.ones(len(conditions))) for method in design.settings.methods
        ]
        if design.doses:
            jobs.append(
                (DOSES, np.tile(real, (len(design.doses), 1)), np.repeat(design.doses, len(real)))
            )
        for name, ratings, doses in jobs:
            layers = design.layers("steer" if name == DOSES else name, len(states.mean))
            mean, spread = (x[layers.start : layers.stop] for x in (states.mean, states.spread))
            for rows in np.array_split(np.arange(len(ratings)), -(-len(ratings) // step)):
                if name == "lesion":
                    assert masks is not None and self.neuron_means is not None
                    yield name, Hold(layers, masks[rows], self.neuron_means)
                    continue
                directions = states.directions(ratings[rows], fold.others, layers)
                if name == "erase":
                    yield (
                        name,
                        Shift(
                            layers, -directions * spread, directions / usable(spread, mean), mean
                        ),
                    )
                else:
                    push = (
                        design.settings.strength * np.sqrt(mean.shape[1]) * doses[rows, None, None]
                    )
                    yield name, Shift(layers, push * directions * spread)


def changed_answers(
    run: Run, naming: Naming, designs: list[Design], recorded: Recorded
) -> ChangedAnswers:
    marginal, *conditional = designs
    residual, neurons = recorded.at_answer["residual"], recorded.at_answer.get("neurons")
    of_neurons = [neurons.vectors, neurons.mean] if neurons else []
    identity = {
        **naming.identity,
        "version": STAGE_VERSION,
        "states": digest(residual.vectors, residual.mean, residual.spread, *of_neurons),
        **marginal.identity,
    }
    if conditional:
        identity["conditional"] = [design.identity for design in conditional]
    masks = [
        choose_held_neurons(run, design, neurons)
        if neurons and "lesion" in design.settings.methods
        else None
        for design in designs
    ]
    units: dict[str, tuple[int, list[Question]]] = {}
    for number, fold in enumerate(marginal.folds):
        for part, texts in enumerate(np.array_split(fold.texts, -(-len(fold.texts) // UNIT_TEXTS))):
            questions = naming.questions(texts)
            units[f"{number}-{part}-{unit_name(questions)}"] = number, questions
    changer = _Changer(naming, designs, residual, neurons.mean if neurons else None, masks, units)
    shards = run.stage(Stage("interventions", identity, [*units], changer))
    found: dict[str, list[np.ndarray]] = defaultdict(list)
    intact_scores: dict[int, np.ndarray] = {}
    for number, fold in enumerate(marginal.folds):
        parts = [shards.load(unit) for unit in units if units[unit][0] == number]
        arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        intact_scores.update(zip(fold.texts.tolist(), arrays.pop(ALL_CONCEPTS), strict=True))
        for name, scores in arrays.items():
            found[name].append(scores - recorded.name_means[fold.concepts])
    by_design = [
        {INTACT: found[INTACT]}
        | {name: found[design.qualify_name(name)] for name in design.condition_names}
        for design in designs
    ]
    return ChangedAnswers(by_design, intact_scores)
