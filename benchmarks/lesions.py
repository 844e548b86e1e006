"""Lesioned evaluations a second, on GoEmotions texts with masks of 4,000 neurons.

padded   the authors' way: 357 positions, the vocabulary head everywhere, fp32
careful  transformers on texts sorted by length, the head at the answer position only
nnsight  the same through nnsight, if it is installed
joint    ours, in the paper's layout with 100 vectors
readout  ours, with the paper's 324 prompts of 4 vectors, encoding the texts included

Ours include building the lesioned model. On a GPU all but `padded` run in bf16.
"""

import json
import warnings
from importlib.util import find_spec

import numpy as np
import torch
from bench import Stock, arguments, paper_recipe, random_mask, random_prompts, rate, short_recipe

from affectscope.lm.batches import across_cores
from affectscope.lm.engine import Engine, Pairs
from affectscope.lm.linear import PRECISIONS
from affectscope.lm.loading import load_network
from affectscope.neurons.prompts.recipe import Recipe


def draw_pairs(recipe: Recipe, count: float) -> Pairs:
    pairs = recipe.lesion_sample.pairs
    return pairs[np.random.default_rng(0).permutation(len(pairs))[: max(2, round(count))]]


@torch.no_grad()
def stock_margins(stock: Stock, recipe: Recipe, prompts, pairs: Pairs, how: str, forward=None):
    texts = [recipe.corpus.tokens[text] for text in pairs.texts]
    order = np.argsort([len(text) for text in texts])
    size = 16 if stock.model.device.type == "cpu" else 100 if how == "padded" else 512
    margins = torch.empty(len(pairs), device=stock.model.device)
    for batch in np.split(order, range(size, len(order), size)):
        given = prompts[pairs.concepts[batch], 0], [texts[number] for number in batch]
        if how == "padded":
            logits = stock.model(**stock.inputs(*given, 256)).logits[:, 0, recipe.layout.answers]
        else:
            logits = stock.answer((forward or stock.model.roberta)(**stock.inputs(*given))[0])
        margins[batch] = logits.float().diff()[:, 0]
    return margins.cpu().numpy()


def through_nnsight(stock: Stock, mask: np.ndarray):
    from nnsight import NNsight

    with warnings.catch_warnings(action="ignore"):  # of modules named `output`, which we avoid
        traced, gains = NNsight(stock.model.roberta), stock.gains(mask)

    def forward(**inputs):
        with traced.trace(**inputs):
            for layer, gain in zip(traced.encoder.layer, gains, strict=True):
                layer.intermediate.output = layer.intermediate.output * gain
            output = traced.output.save()
        return output

    return forward


def measure(paper: Recipe, device: str, scale: float) -> dict[str, float]:
    precision, mask = "fp32" if device == "cpu" else "bf16", random_mask(paper)
    prompts, rates, margins = random_prompts(paper, 1), {}, {}
    pairs = draw_pairs(paper, 128 * scale)

    def time(name, count, work):
        rates[name] = round(rate(count, lambda: margins.update({name: work()})), 2)
        print(f"{name:8} {rates[name]:12,.1f} a second", flush=True)

    stock, few = Stock(paper, device), draw_pairs(paper, 16 * scale)
    stock.lesion(mask)
    time("padded", len(few), lambda: stock_margins(stock, paper, prompts, few, "padded"))
    stock = Stock(paper, device, PRECISIONS[precision])
    stock.lesion(mask)
    time("careful", len(pairs), lambda: stock_margins(stock, paper, prompts, pairs, "careful"))
    if find_spec("nnsight"):
        stock = Stock(paper, device, PRECISIONS[precision])
        traced = through_nnsight(stock, mask)
        time("nnsight", len(pairs), lambda: stock_margins(stock, paper, prompts, pairs, "", traced))

    network, short = load_network(paper.source, device, precision), short_recipe(paper)
    texts, seeds = paper.corpus.tokens, len(short.prompts.seeds)
    vectors, asked = random_prompts(short, seeds), draw_pairs(short, 324 * scale)
    with across_cores(torch.get_num_threads(), network.device) as each:
        joint, readout = Engine(network, paper.layout, each), Engine(network, short.layout, each)
        time("joint", len(pairs), lambda: joint.lesioned(mask).margins(prompts, texts, pairs)[:, 0])
        count = seeds * len(asked)
        time("readout", count, lambda: readout.lesioned(mask).margins(vectors, texts, asked))

    for name in margins.keys() & {"padded", "careful", "nnsight"}:
        gap = np.abs(margins[name] - margins["joint"][: len(margins[name])]).max()
        print(f"largest difference between joint's margins and {name}'s: {gap:.1e}")
        assert precision == "bf16" or gap < 1e-3, "the contenders do not compute the same thing"
    return rates


if __name__ == "__main__":
    options = arguments(__doc__)
    print(json.dumps(measure(paper_recipe(options.model), options.device, options.scale)))
