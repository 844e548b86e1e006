"""The time and memory that tuning and scoring prompts take."""

from affectscope.lm.batches import flops_per_second
from affectscope.lm.loading import weight_bytes
from affectscope.lm.text_cache import STORED
from affectscope.neurons.interventions import Design
from affectscope.neurons.prompts.recipe import Recipe
from affectscope.neurons.settings import NeuronStudy
from affectscope.running.settings import Execution
from affectscope.running.slurm import task_request
from affectscope.running.stage import usable_cores, usable_devices

GB = 1e9
SCORING_EFFICIENCY = 0.8
TUNING_EFFICIENCY = 0.55
"""The share of a bare matrix product's speed that each reaches, as measured on a processor."""
LESION_ROWS = 300
"""Building a lesioned model takes as long as this many rows."""
KERNEL_BYTES_A_ROW = 3000
MOST_KERNEL_BYTES = 1.8 * GB
"""oneDNN keeps a kernel for each shape of product that it has met, up to a fixed number."""
LIBRARY_BYTES = 1.1 * GB
"""Python with its libraries, the texts and the batches in flight."""


def model_work(
    settings: NeuronStudy, recipe: Recipe, masks: int, designs: list[Design]
) -> tuple[float, float]:
    """Seconds and gigabytes for the model's stages, given the number of lesioned models."""
    seeds, extras, execution = len(settings.prompts.seeds), settings.extras, settings.execution
    tuning = sum(map(recipe.tuning_rows, recipe.groups().values()))
    scoring = (
        recipe.cache_rows()
        + recipe.scoring_rows(recipe.test, seeds) * (1 + extras.hide_words)
        + recipe.scoring_rows(recipe.output_sample, seeds)
        + (recipe.scoring_rows(recipe.lesion_sample, seeds) + LESION_ROWS) * (1 + masks)
    )
    if extras.text_means or extras.untrained_model:
        rows = sum(recipe.text_rows(positives) for positives, _ in recipe.training_texts)
        scoring += rows * (1 + extras.untrained_model)
    source = recipe.source
    if designs:
        scoring += seeds * recipe.scoring_rows(recipe.output_sample, 1)
    for design in designs:
        depth = len(design.layers("lesion", source.n_layers)) / source.n_layers
        a_pair = recipe.layout.prompt_rows(recipe.length) + len(design.ratings) * depth
        for fold in design.folds:
            readings = len(fold.concepts) if recipe.layout.joint else 1
            scoring += readings * recipe.text_rows(fold.texts)
            scoring += round(len(fold.texts) * len(fold.concepts) * a_pair)
    flops_a_row = 2 * source.layer_weights * (1 - 0.8 / source.n_layers)  # the last layer is narrow
    speed = machine_speed(execution, recipe.precision)
    seconds = (scoring / SCORING_EFFICIENCY + tuning / TUNING_EFFICIENCY) * flops_a_row / speed
    cache = cache_bytes(recipe)
    held = cache if cache <= cache_allowance(recipe, execution.memory_gb) else 0
    kernels = min(KERNEL_BYTES_A_ROW * scoring, MOST_KERNEL_BYTES)
    return seconds, (model_bytes(recipe) + max(held, kernels)) / GB


def machine_speed(execution: Execution, precision: str) -> float:
    if on_cluster := execution.executor == "slurm":
        task_request(execution)  # stops here if there is no such cluster or partition
    devices = usable_devices("auto" if on_cluster else execution.device)
    return len(devices) * flops_per_second(devices[0], precision, usable_cores(execution))


def model_bytes(recipe: Recipe) -> float:
    return LIBRARY_BYTES + weight_bytes(recipe.source, recipe.precision, gradients=True)


def cache_bytes(recipe: Recipe) -> int:
    source = recipe.source
    return recipe.cache_rows() * source.n_layers * 2 * source.key_size * STORED.itemsize


def cache_allowance(recipe: Recipe, memory_gb: float) -> float:
    return memory_gb * GB - model_bytes(recipe)
