"""What the model benchmarks share: real texts, the paper's settings, and a stopwatch."""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

import affectscope
from affectscope.lm.layouts import Layout
from affectscope.lm.loading import load_stock_model
from affectscope.neurons.human import load_human_data
from affectscope.neurons.prompts.recipe import Recipe, read_recipe
from affectscope.neurons.settings import Prompts

MASK_SIZE = 4000


def arguments(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", default="FacebookAI/roberta-base", help="or a folder with it")
    parser.add_argument("--decoder", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="cuda:0" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--scale", type=float, help="multiplies the work; 1, or 64 on a GPU")
    options = parser.parse_args()
    options.scale = options.scale or (1 if options.device == "cpu" else 64)
    return options


def paper_recipe(model: str, overrides: dict | None = None) -> Recipe:
    settings = affectscope.load_study("li2023", {"model.name": model, **(overrides or {})}).settings
    return read_recipe(settings, list(load_human_data(settings.data).scores.index))


def short_recipe(paper: Recipe) -> Recipe:
    prompts = Prompts(length=4, seeds=paper.prompts.seeds)
    return replace(paper, prompts=prompts, layout=Layout.of(paper.source, prompts))


def random_prompts(recipe: Recipe, seeds: int) -> np.ndarray:
    shape = len(recipe.corpus.concepts), seeds, recipe.length, recipe.source.config.hidden_size
    return np.random.default_rng(0).normal(0, 0.1, shape).astype(np.float32)


def random_mask(recipe: Recipe, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).choice(recipe.source.n_neurons, MASK_SIZE, replace=False)


def rate(count: int, work: Callable[[], object], repeats: int = 3) -> float:
    """Items a second: the median of `repeats`, after a first run that is not timed."""
    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return count / float(np.median(seconds[1:]))


class Stock:
    """Unmodified transformers in the paper's layout, with hooks that zero a mask's neurons."""

    def __init__(self, recipe: Recipe, device: str, dtype: torch.dtype = torch.float32) -> None:
        self.model = load_stock_model(recipe.source).to(device, dtype).requires_grad_(False).eval()
        self.layout, self.pad = recipe.layout, recipe.source.tokenizer.pad_token_id

    def downs(self) -> list[torch.nn.Module]:
        return [layer.output.dense for layer in self.model.roberta.encoder.layer]

    def gains(self, mask: np.ndarray) -> torch.Tensor:
        shape = len(self.downs()), self.model.config.intermediate_size
        gains = torch.ones(shape, device=self.model.device, dtype=self.model.dtype)
        gains.view(-1)[mask] = 0
        return gains

    def lesion(self, mask: np.ndarray) -> None:
        for down, gain in zip(self.downs(), self.gains(mask), strict=True):
            down.register_forward_pre_hook(lambda _, inputs, gain=gain: inputs[0] * gain)

    def tokens(self, texts: list[np.ndarray], width: int = 0) -> torch.Tensor:
        rows = [[*self.layout.start, *text, *self.layout.end] for text in texts]
        width = max(width, *map(len, rows))
        padded = [row + [self.pad] * (width - len(row)) for row in rows]
        return torch.tensor(padded, device=self.model.device)

    def inputs(self, prompts: np.ndarray, texts: list[np.ndarray], width: int = 0) -> dict:
        embeddings, tokens = self.model.roberta.embeddings, self.tokens(texts, width)
        vectors = torch.from_numpy(prompts).to(self.model.device, self.model.dtype)
        parts = [
            embeddings.word_embeddings.weight[self.layout.mask].expand(len(texts), -1, -1),
            vectors - embeddings.token_type_embeddings.weight[0],
            embeddings.word_embeddings(tokens),
        ]
        x = torch.cat(parts, dim=1)
        visible = torch.nn.functional.pad(tokens != self.pad, (1 + vectors.shape[1], 0), value=True)
        positions = torch.arange(x.shape[1], device=x.device)[None]
        return {"inputs_embeds": x, "attention_mask": visible, "position_ids": positions}

    def answer(self, states: torch.Tensor) -> torch.Tensor:
        return self.model.lm_head(states[:, 0])[:, self.layout.answers]
