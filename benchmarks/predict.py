"""Scoring new texts with a finished appraisal run, against transformers pipelines.

The pipelines only extract features, from the same encoders and the same texts. We also run the
decoder of a `question` model, and predict emotions and appraisals. Nobody's loading is timed.

    affectscope run envent --out DIR
    python benchmarks/predict.py DIR
"""

import argparse
import json
from collections.abc import Callable
from time import perf_counter
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer, T5EncoderModel, pipeline

from affectscope.appraisal.predict import predictor
from affectscope.data.table import read_table
from affectscope.running.folder import RunFolder

BATCH_SIZES = (1, 16)


def seconds(score: Callable[..., object], texts: list[str], **options: Any) -> float:
    score(texts[:4], **options)
    start = perf_counter()
    score(texts, **options)
    return perf_counter() - start


def pipeline_seconds(
    space: dict[str, Any], emotions: list[str], texts: list[str]
) -> dict[str, float]:
    if space["kind"] == "question":
        question = space["question"].replace("{emotions}", ", ".join(emotions).lower())
        texts = [question.replace("{text}", text) for text in texts]
    model_class = T5EncoderModel if space["kind"] == "question" else AutoModel
    extract = pipeline(
        "feature-extraction",
        model=model_class.from_pretrained(space["model"], dtype=torch.float32),
        tokenizer=AutoTokenizer.from_pretrained(space["model"]),
        device="cpu",
    )
    options = {"truncation": True, "return_tensors": True}
    times = {f"batch_{n}": seconds(extract, texts, batch_size=n, **options) for n in BATCH_SIZES}
    ordered = sorted(texts, key=len)
    return times | {"sorted_batch_16": seconds(extract, ordered, batch_size=16, **options)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a finished appraisal run on Hugging Face models")
    parser.add_argument("--texts", type=int, default=192, help="how many of crowd-enVENT's texts")
    arguments = parser.parse_args()
    corpus = read_table("public:envent/generation.csv")["hidden_emo_text"].drop_duplicates()
    texts = corpus.sample(arguments.texts, random_state=0).tolist()
    folder = RunFolder(arguments.run)
    facts, spaces = folder.provenance()["facts"], folder.provenance()["settings"]["features"]
    ours = len(texts) / seconds(predictor(folder, "cpu").score, texts)
    times = [
        pipeline_seconds(spaces[name], facts["emotions"], texts)
        for name in facts["default_features"]
    ]
    theirs = {f"pipeline_{way}": len(texts) / sum(one[way] for one in times) for way in times[0]}
    rates = {name: round(rate, 2) for name, rate in {"ours": ours, **theirs}.items()}
    ratios = {name: round(ours / rate, 2) for name, rate in theirs.items()}
    print(json.dumps({"texts_a_second": rates, "speed_up_over": ratios}))


if __name__ == "__main__":
    main()
