"""The time and memory that asking for names takes."""

import numpy as np
import pandas as pd

from affectscope.lm.loading import weight_bytes
from affectscope.neurons.gains import MATCHED, UNTRAINED_MODEL
from affectscope.neurons.interventions import FEWEST_CONCEPTS
from affectscope.neurons.names.controls import list_control_texts
from affectscope.neurons.names.naming import Naming, build_naming_designs
from affectscope.neurons.prompts.estimate import GB, LIBRARY_BYTES, machine_speed

EFFICIENCY = 0.7
"""The share of a bare matrix product's speed that the stages reach, as measured on a processor."""
STATE_COPIES = 8
"""How many arrays of all the concepts' neurons are held at once."""


def naming_work(naming: Naming, scores: pd.DataFrame) -> tuple[list[str], float, float]:
    """What `check` says of the task, its seconds and its gigabytes."""
    facts, rows = _workload(naming, scores)
    source, precision = naming.source, naming.settings.model.precision
    speed = machine_speed(naming.settings.execution, precision)
    states = (
        STATE_COPIES
        * 2
        * 4
        * len(scores)
        * source.n_layers
        * max(source.layer_width, source.anatomy.size)
    )
    seconds = rows * 2 * source.layer_weights / (EFFICIENCY * speed)
    return facts, seconds, (LIBRARY_BYTES + weight_bytes(source, precision) + states) / GB


def _workload(naming: Naming, scores: pd.DataFrame) -> tuple[list[str], float]:
    """What `check` says of the task, and its work as rows through the whole model."""
    texts = np.concatenate([*naming.training, *naming.scored.values()])
    rows, n_layers = float(naming.rows(texts)), naming.source.n_layers
    long = sum(len(name) > 1 for name in naming.answers.names.spellings)
    facts = [
        f"The model names the concept of {len(texts):,} texts; {long} names have several tokens."
    ]
    if naming.settings.task.dev_only:
        return [*facts, "With task.dev_only, only the dev AUC is computed."], rows
    if controls := list_control_texts(naming):
        facts.append(f"Controls: {', '.join(name for name in controls if name != MATCHED)}.")
        rows += _count_control_rows(naming, controls)
    designs = build_naming_designs(naming, scores)
    if not designs:
        facts.append(f"No interventions: they need methods, and {FEWEST_CONCEPTS} concepts.")
    elif not naming.settings.data.texts:
        facts.append("Without data.texts, the run cannot tell whether an attribute is needed.")
    if designs:
        intervened = np.concatenate([fold.texts for fold in designs[0].folds])
        rows += naming.rows(np.setdiff1d(intervened, naming.scored["test"]))
    for design in designs:
        facts.append(design.summary(naming.settings.inference.alpha))
        depth = {
            m: 1 - design.layers(m, n_layers).start / n_layers for m in design.settings.methods
        }
        each = len(design.ratings) * sum(depth.values())
        each += len(design.doses) * len(design.attributes) * depth.get("steer", 0)
        for fold in design.folds:
            _, choice = naming.answers.among(fold.concepts)
            rows += len(fold.texts) * len(choice.nodes) * each
    return facts, rows


def _count_control_rows(naming: Naming, controls: dict[str, list[list[str]]]) -> int:
    """A concept's texts are not encoded again if an earlier stage has encoded the same ones."""
    encoded = {tuple(naming.get_texts(indices)) for indices in naming.training}
    row_count = 0
    for name, groups in controls.items():
        for texts in groups:
            if name == UNTRAINED_MODEL or tuple(texts) not in encoded:
                row_count += sum(len(question.tokens) for question in naming.encode_texts(texts))
            encoded.add(tuple(texts))
    return row_count
