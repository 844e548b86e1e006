"""Erased texts per second, on GoEmotions comments.

kv_cache  transformers with forward hooks. All texts are one batch, encoded once; each condition
          reruns only the last token, from the KV cache
packed    affectscope's packed back end
stock     affectscope's back end for all other model families

Every rate includes encoding the texts. In fp32 the scores must agree, or the script fails.
"""

import argparse
import json
import time
from contextlib import ExitStack
from functools import partial

import numpy as np
import torch

from affectscope.data.texts import read_texts
from affectscope.lm.answers import Shift
from affectscope.lm.batches import rows_for_a_pass
from affectscope.lm.linear import PRECISIONS
from affectscope.lm.loading import load_stock_model, release
from affectscope.lm.questions import Template
from affectscope.lm.source import open_model
from affectscope.neurons.names.naming import over_readings
from affectscope.neurons.settings import Task
from affectscope.running.stage import Worker, device_name

LABELS = ["joy", "fear", "anger", "pride", "love", "grief", "relief", "surprise", "disgust"]
TOLERANCE = 1e-3


def score_with_affectscope(source, options, questions, names, layers, directions):
    def score_batch(reading):
        text_count = len(reading.states["residual"])
        chunk_size = max(rows_for_a_pass(reading.network) // text_count, 1)
        chunks = np.array_split(directions, -(-len(directions) // chunk_size))
        erasures = (Shift(layers, -chunk, chunk, 0 * chunk[0]) for chunk in chunks)
        return {"scores": np.hstack([reading.scores(names, erasure) for erasure in erasures])}

    worker = Worker(options.device, torch.get_num_threads(), 0)
    return over_readings(source, options.precision, questions, worker, score_batch)["scores"]


def erase_direction(direction, module, inputs, output):
    return output - (output @ direction)[..., None] * direction


@torch.no_grad()
def score_with_kv_cache(model, questions, names, layers, directions):
    sequences = [torch.tensor(question.tokens) for question in questions]
    input_ids = torch.nn.utils.rnn.pad_sequence(
        sequences, batch_first=True, padding_value=-1, padding_side="left"
    ).to(model.device)
    attention_mask = (input_ids >= 0).long()
    position_ids = attention_mask.cumsum(1) - attention_mask
    kv_cache = model.model(
        input_ids=input_ids[:, :-1].clamp(0),
        attention_mask=attention_mask[:, :-1],
        position_ids=position_ids[:, :-1],
        use_cache=True,
    ).past_key_values
    label_weights = model.lm_head.weight[[spelling[0] for spelling in names.spellings]]
    scores = []
    for condition in torch.tensor(directions).to(model.device, model.dtype):
        with ExitStack() as hooks:
            for layer, direction in zip(layers, condition, strict=True):
                hook = partial(erase_direction, direction)
                hooks.enter_context(model.model.layers[layer].register_forward_hook(hook))
            hidden_states = model.model(
                input_ids=input_ids[:, -1:],
                attention_mask=attention_mask,
                position_ids=position_ids[:, -1:],
                past_key_values=kv_cache,
            ).last_hidden_state
        kv_cache.crop(-1)
        scores.append(hidden_states[:, 0] @ label_weights.T)
    return torch.stack(scores, dim=1).float().cpu().numpy()


def measure_rate(score, directions):
    """Return the scores [text, condition, label] and their rate, after a short warm-up."""
    score(directions[:2])
    start = time.perf_counter()
    scores = score(directions)
    return scores, scores.shape[0] * scores.shape[1] / (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--texts", type=int, default=128)
    parser.add_argument("--conditions", type=int, default=294)
    parser.add_argument("--device", default="cuda:0" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--precision", choices=PRECISIONS, default="fp32")
    options = parser.parse_args()

    source = open_model(options.model)
    template = Template.of(source, Task().template, chat=False)
    texts = read_texts("public:goemotions")["text"].sample(options.texts, random_state=0).tolist()
    questions, _ = template.questions(texts, 256)
    names = template.names(LABELS)
    layers = range(source.n_layers // 4, 3 * source.n_layers // 4)
    shape = options.conditions, len(layers), source.config.hidden_size
    directions = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    directions /= np.linalg.norm(directions, axis=2, keepdims=True)

    scores = {}
    rates = {}
    for backend in ("packed", "stock"):
        forced = open_model(options.model, backend=backend)
        score = partial(score_with_affectscope, forced, options, questions, names, layers)
        scores[backend], rates[backend] = measure_rate(score, directions)
    release()
    model = load_stock_model(source).to(options.device, PRECISIONS[options.precision])
    score = partial(score_with_kv_cache, model, questions, names, layers)
    expected, rates["kv_cache"] = measure_rate(score, directions)

    difference = max(float(np.abs(actual - expected).max()) for actual in scores.values())
    summary = {
        "device": device_name(options.device),
        "precision": options.precision,
        "rates": {name: round(rate, 1) for name, rate in rates.items()},
        "speedups": {name: round(rates[name] / rates["kv_cache"], 2) for name in scores},
        "max_difference": difference,
    }
    print(json.dumps(summary))
    if options.precision == "fp32" and difference > TOLERANCE:
        raise SystemExit(f"The scores differ by {difference:.2g}; the tolerance is {TOLERANCE}.")


if __name__ == "__main__":
    main()
