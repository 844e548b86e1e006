"""Checks and times both back ends on a GPU, and extrapolates to all of `li2023`.

It stops with an error if fp32 answers or gradients differ from plain transformers by over 1e-4, or
if erasure, steering or a lesion of the answer position differs that much from the processor's.
With `--device cpu` it does the same on the processor.
"""

import json
from dataclasses import replace
from functools import partial

import lesions
import numpy as np
import torch
from bench import Stock, arguments, paper_recipe, random_mask, random_prompts, rate, short_recipe
from tuning import our_steps

from affectscope.lm.answers import Hold, Shift
from affectscope.lm.batches import across_cores
from affectscope.lm.engine import Engine
from affectscope.lm.gradients import prompt_gradients
from affectscope.lm.loading import load_network
from affectscope.lm.questions import Template
from affectscope.lm.source import ModelSource, open_model
from affectscope.neurons.names.naming import over_readings
from affectscope.neurons.prompts.recipe import Group, Recipe
from affectscope.neurons.settings import Task
from affectscope.running.stage import Worker

TOLERANCE = 1e-4
BACKENDS = "packed", "stock"
WORDS = ["joy", "fear", "anger", "pride", "Schadenfreude"]
MASKS = 7 * (14 + 28) + 2
"""Sizes times attributes and controls, and the intact model on both test samples."""


def parity(paper: Recipe, device: str) -> dict[str, float]:
    """The paper's layout against transformers, and `readout` against the processor's answer."""
    texts, mask, pairs = paper.corpus.tokens, random_mask(paper), lesions.draw_pairs(paper, 16)
    prompts, stock = random_prompts(paper, 1), Stock(paper, device)
    engine = Engine(load_network(paper.source, device), paper.layout).lesioned(mask)
    stock.lesion(mask)
    inputs = stock.inputs(prompts[pairs.concepts, 0], [texts[text] for text in pairs.texts])
    x, present = inputs["inputs_embeds"].requires_grad_(), np.arange(16) % 2
    logits = stock.answer(stock.model.roberta(**inputs)[0])
    answers = torch.tensor(present, device=device)
    torch.nn.functional.cross_entropy(logits, answers, reduction="sum").backward()
    vectors = torch.tensor(prompts[pairs.concepts, 0], device=device)
    gradients = prompt_gradients(engine, vectors, texts, pairs.texts[:, None], present[:, None])

    short = short_recipe(paper)
    there, here = (
        Engine(load_network(paper.source, place), short.layout)
        .lesioned(mask)
        .margins(random_prompts(short, 3), texts, pairs)
        for place in (device, "cpu")
    )
    margins = engine.margins(prompts, texts, pairs)
    return {
        "joint_error": float(np.abs(margins - logits.diff().detach().cpu().numpy()).max()),
        "gradient_error": (gradients - x.grad[:, 1 : 1 + paper.length]).abs().max().item(),
        "readout_error": float(np.abs(there - here).max()),
    }


def bf16_agreement(paper: Recipe, device: str, scale: float) -> float:
    """Random prompts give one answer to all texts, so each is split at its median margin. That
    puts more texts near the boundary than a tuned prompt does."""
    pairs, prompts = lesions.draw_pairs(paper, 64 * scale), random_prompts(paper, 1)[:1]
    pairs = replace(pairs, concepts=np.zeros_like(pairs.concepts))
    exact, rough = (
        Engine(load_network(paper.source, device, precision), paper.layout)
        .lesioned(random_mask(paper))
        .margins(prompts, paper.corpus.tokens, pairs)
        for precision in ("fp32", "bf16")
    )
    return float(np.mean((exact > np.median(exact)) == (rough > np.median(exact))))


def joint_rate(paper: Recipe, device: str, scale: float) -> float:
    network = load_network(paper.source, device, "fp32" if device == "cpu" else "bf16")
    pairs, prompts = lesions.draw_pairs(paper, 128 * scale), random_prompts(paper, 1)
    with across_cores(torch.get_num_threads(), network.device) as each:
        engine = Engine(network, paper.layout, each).lesioned(random_mask(paper))
        return rate(len(pairs), lambda: engine.margins(prompts, paper.corpus.tokens, pairs))


def tuning_rate(paper: Recipe, device: str, scale: float) -> float:
    network = load_network(paper.source, device, "fp32" if device == "cpu" else "bf16")
    group = Group([0], next(iter(paper.groups().values())).seeds)
    draws = paper.draws(group)[: max(1, round(scale / 2))]
    present = paper.corpus.present[draws[0], 0]
    with across_cores(torch.get_num_threads(), network.device) as each:
        engine = Engine(network, paper.layout, each)
        return rate(draws.size, our_steps(engine, paper, draws, present), repeats=1)


def changes(source: ModelSource, count: int) -> dict[str, Shift | Hold]:
    generator, n_layers = np.random.default_rng(0), source.n_layers
    middle, late = range(n_layers // 4, 3 * n_layers // 4), 2 * n_layers // 3
    axes = generator.normal(size=(count, len(middle), source.anatomy.size)).astype(np.float32)
    axes /= np.linalg.norm(axes, axis=2, keepdims=True)
    held = generator.integers(source.n_neurons, size=(count, source.n_neurons // 20))
    zeros = np.zeros((n_layers, source.layer_width), np.float32)
    return {
        "erase": Shift(middle, -axes, axes, 0 * axes[0]),
        "steer": Shift(range(late, late + 1), axes[:, :1]),
        "lesion": Hold(range(middle.start, n_layers), held, zeros),
    }


def changed_scores(source: ModelSource, texts: list[str], change, device: str, precision: str):
    template = Template.of(source, Task().template, chat=False)
    questions, names = template.questions(texts, 256)[0], template.names(WORDS)

    def work(reading):
        return {"scores": reading.scores(names, change)}

    worker = Worker(device, torch.get_num_threads(), 0)
    return over_readings(source, precision, questions, worker, work)["scores"]


def interventions(decoder: str, texts: list[str], device: str, scale: float) -> tuple[dict, dict]:
    """Each back end's difference from the processor's packed engine, and its changes a second."""
    source, errors, rates = open_model(decoder), {}, {}
    few, many, precision = (
        changes(source, 2),
        changes(source, 16),
        "fp32" if device == "cpu" else "bf16",
    )
    expected = {name: changed_scores(source, texts[:4], few[name], "cpu", "fp32") for name in few}
    sample = texts[: max(2, round(8 * scale))]
    for backend in BACKENDS:
        own = replace(source, backend=backend)
        for name, change in few.items():
            found = changed_scores(own, texts[:4], change, device, "fp32")
            errors[f"{backend}_{name}_error"] = float(np.abs(found - expected[name]).max())
        for name, change in many.items():
            work = partial(changed_scores, own, sample, change, device, precision)
            rates[f"{backend}_{name}"] = round(rate(len(sample) * len(change), work), 1)
    return errors, rates


def main() -> None:
    options = arguments(__doc__)
    paper, device = paper_recipe(options.model), options.device
    stock = replace(paper, source=replace(paper.source, backend="stock"))
    errors, changed = interventions(options.decoder, paper.corpus.texts, device, options.scale)
    errors |= parity(paper, device)
    errors |= {f"stock_{name}": error for name, error in parity(stock, device).items()}
    print(errors, flush=True)
    assert max(errors.values()) <= TOLERANCE, "a back end differs from its reference"
    rates = lesions.measure(paper, device, options.scale) | changed
    rates["tuning"] = round(tuning_rate(paper, device, options.scale), 2)
    rates["stock_joint"] = round(joint_rate(stock, device, options.scale), 2)
    rates["stock_tuning"] = round(tuning_rate(stock, device, options.scale), 2)
    examples = sum(paper.draws(group).size for group in paper.groups().values())
    dev = paper.tuning.checkpoints * len(paper.dev.pairs)
    scored = len(paper.prompts.seeds) * (MASKS * len(paper.lesion_sample.pairs) + dev)
    summary = {
        "device": "cpu" if device == "cpu" else torch.cuda.get_device_name(device),
        "bf16_agreement": bf16_agreement(paper, device, options.scale),
        "li2023_hours_extrapolated": (examples / rates["tuning"] + scored / rates["joint"]) / 3600,
    }
    print(json.dumps(summary | errors | rates))


if __name__ == "__main__":
    main()
