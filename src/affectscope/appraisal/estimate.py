"""What an appraisal study will do, and about how long that takes here."""

from collections.abc import Mapping
from functools import cache, partial

from affectscope.appraisal.features.base import Encoder
from affectscope.appraisal.features.stage import texts_to_encode
from affectscope.appraisal.inputs import Inputs
from affectscope.appraisal.results import left_out_sentence
from affectscope.appraisal.settings import AppraisalStudy, FeatureSpace
from affectscope.appraisal.stories import held_out_sets
from affectscope.data.names import listed
from affectscope.lm.batches import flops_per_second
from affectscope.running.plan import Plan
from affectscope.running.stage import usable_cores, usable_devices

ENCODER_EFFICIENCY = 0.75
"""The share of a bare matrix product's speed that a whole encoder reaches."""
RIDGE_EFFICIENCY = 0.25
"""The same for inverting kernels, which is done in double precision."""
LOADED_BYTES_A_SECOND = 4e8
MULTITASK_STEP_SECONDS = 4e-4
FIXED_SECONDS, FIXED_GB = 20, 1.0


def plan_study(
    settings: AppraisalStudy,
    inputs: Inputs,
    encoders: Mapping[str, Encoder],
    spaces: Mapping[str, FeatureSpace],
) -> Plan:
    splits = held_out_sets(inputs.stories, settings.evaluation)
    n_train = max(int((~is_test).sum()) for is_test in splits.values())
    costs = {
        space: encoders[space].cost([text for texts in sets.values() for text in texts])
        for space, sets in texts_to_encode(inputs, settings).items()
    }
    device, cores = usable_devices(settings.execution.device)[0], usable_cores(settings.execution)
    speed = cache(partial(flops_per_second, cores=cores))
    cpu_speed = speed("cpu", "fp32")
    seconds = FIXED_SECONDS + len(splits) * _split_seconds(inputs, settings, n_train, cpu_speed)
    for space, cost in costs.items():
        seconds += cost.flops / (ENCODER_EFFICIENCY * speed(device, spaces[space].precision))
        seconds += cost.memory_bytes / LOADED_BYTES_A_SECOND
    most_bytes = max(6 * 8 * n_train**2, *(cost.memory_bytes for cost in costs.values()))
    return Plan(
        _facts(inputs, settings, len(splits), n_train), seconds, FIXED_GB + most_bytes / 1e9
    )


def _split_seconds(inputs: Inputs, settings: AppraisalStudy, n: int, speed: float) -> float:
    n_tasks = bool(inputs.appraisals.shape[1]) + bool(inputs.tweets)
    batches = {0: 0, 1: 2 + bool(inputs.tweets), 2: 6}[n_tasks] * settings.multitask.steps
    n_experts = 4 + 2 * len(settings.default_features) + len(inputs.corpora)
    ridge_flops = n_experts * (5 * n**3 + 4000 * n**2)
    return batches * MULTITASK_STEP_SECONDS + ridge_flops / (RIDGE_EFFICIENCY * speed) + 0.3


def _facts(inputs: Inputs, settings: AppraisalStudy, n_splits: int, n_train: int) -> list[str]:
    stories = inputs.stories
    facts = [
        f"{len(stories.table):,} stories of {len(stories.emotions)} emotions: "
        f"{listed(stories.emotions)}.",
        f"{n_splits} split{'s' * (n_splits > 1)} with up to {n_train:,} training stories.",
        f"Text features: {listed(settings.features)}.",
    ]
    if any(stories.left_out.values()):
        facts.append(left_out_sentence(stories.left_out))
    if stories.n_writers:
        facts.append(
            f"{stories.n_writers:,} writers, from the column {stories.writer_column!r}. Nobody's "
            "stories are both trained on and tested."
        )
    if names := list(inputs.appraisals):
        facts.append(f"{len(names)} appraisals: {', '.join(names)}.")
    if (gaps := inputs.appraisals.isna().sum()).any():
        counts = (f"{name} ({n:,})" for name, n in gaps.items() if n)
        facts.append(f"Stories without a rating, which are kept: {', '.join(counts)}.")
    if inputs.readers:
        others = inputs.readers.other_answers
        wrong = f" Answers that are none of the emotions count as wrong: {listed(others)}."
        facts.append(f"{inputs.readers.votes.sum():,.0f} readers' guesses." + wrong * bool(others))
    if inputs.brain:
        regions = (f"{region} ({len(people)})" for region, people in inputs.brain.items())
        facts.append(f"Brain regions (participants): {', '.join(regions)}.")
        if absent := [name for name in stories.emotions if name not in inputs.brain_emotions]:
            facts.append(f"Not in every brain matrix, and so not compared: {listed(absent)}.")
    if inputs.tweets:
        facts.append(f"{len(inputs.tweets.texts):,} tweets for the multitask model.")
    facts += [
        f"{len(c.texts):,} texts of {name} for transfer." for name, c in inputs.corpora.items()
    ]
    return [*facts, *inputs.record.notes]
