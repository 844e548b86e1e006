"""The stages that score texts, with the model intact or lesioned. Every margin is stored."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from affectscope.data.writing import write_bytes
from affectscope.lm.layouts import Texts
from affectscope.neurons.corpus import Sample, score_table
from affectscope.neurons.prompts.tuning import Tuned, by_seed, open_engine
from affectscope.running.runner import Run
from affectscope.running.shards import IDENTITY, Shards, digest, json_bytes, key_of
from affectscope.running.stage import Stage, Worker


@dataclass(frozen=True)
class Lesion:
    neurons: np.ndarray
    dose: float = 0.0


INTACT = {"intact": Lesion(np.empty(0, dtype=np.int32), 1.0)}


@dataclass(frozen=True)
class _Scorer:
    tuned: Tuned
    texts: Texts
    sample: Sample
    baseline: np.ndarray | None
    units: dict[str, tuple[Lesion, slice]]

    @cached_property
    def prompts(self) -> np.ndarray:
        return self.tuned.vectors()

    def __call__(self, unit: str, worker: Worker) -> dict[str, np.ndarray]:
        (lesion, seeds), pairs = self.units[unit], self.sample.pairs
        with open_engine(self.tuned.recipe, worker) as intact:
            engine = intact.lesioned(lesion.neurons, lesion.dose, self.baseline)
            margins = engine.margins(self.prompts[:, seeds], self.texts, pairs, worker.advance)
        return {
            "margins": margins,
            "concept": pairs.concepts.astype(np.int32),
            "text": pairs.texts.astype(np.int32),
            "present": self.sample.present,
            "seeds": np.array(self.tuned.recipe.prompts.seeds[seeds]),
            "neurons": lesion.neurons,
        }


@dataclass(frozen=True)
class Scored:
    tuned: Tuned
    sample: Sample
    shards: Shards
    units: dict[str, list[str]]

    def table(self, name: str) -> pd.DataFrame:
        """Accuracy, AUC and answer rate for each concept and seed, under one lesion."""
        margins = np.hstack([self.shards.load(unit)["margins"] for unit in self.units[name]])
        recipe = self.tuned.recipe
        return score_table(margins, self.sample, recipe.corpus.concepts, recipe.prompts.seeds)


def score(
    run: Run,
    name: str,
    tuned: Tuned,
    sample: Sample,
    lesions: Mapping[str, Lesion],
    baseline: np.ndarray | None = None,
    texts: Texts | None = None,
) -> Scored:
    """A unit is named after its lesion and its seeds' prompts, and is scored only once."""
    recipe, seeds = tuned.recipe, tuned.recipe.prompts.seeds
    texts = recipe.corpus.tokens if texts is None else texts
    identity = {
        "prompts": tuned.shards.key,
        "texts": digest(sample.pairs.concepts, *(texts[text] for text in sample.pairs.texts)),
        "rows": digest(sample.pairs.texts),
        "baseline": None if baseline is None else digest(baseline),
    }
    stored = Shards(run.folder.path, name, key_of([name, identity]), ())
    _adopt_format_1(stored, identity)
    names, prompts = {path.stem for path in stored.folder.glob("*.npz")}, _digests(tuned.shards)
    units: dict[str, list[str]] = {}
    work: dict[str, tuple[Lesion, slice]] = {}
    labels = {}
    for label, lesion in lesions.items():
        stem, first, units[label] = digest(lesion.neurons, np.array(lesion.dose))[:12], 0, []
        while first < len(seeds):
            runs = [seeds[first:end] for end in range(first + 1, len(seeds) + 1)]
            # In `readout` the seeds share the encoded texts. In `joint`, apart they are smaller.
            done = (own for own in runs[::-1] if _unit(stem, own, prompts) in names)
            own = next(done, runs[0 if recipe.layout.joint else -1])
            unit = _unit(stem, own, prompts)
            units[label].append(unit)
            work[unit] = lesion, slice(first, first := first + len(own))
            labels[f"{label}-{stem}-seed-{own[0]}"] = unit
    scorer = _Scorer(tuned, texts, sample, baseline, work)
    shards = run.stage(Stage(name, identity, [*work], scorer, labels=labels))
    return Scored(tuned, sample, shards, units)


def _digests(prompts: Shards) -> dict[int, str]:
    return {seed: digest(vectors) for seed, vectors in by_seed(prompts).items()}


def _unit(lesion: str, seeds: Iterable[int], prompts: Mapping[int, str]) -> str:
    return f"{lesion}-{key_of([prompts[seed] for seed in seeds])}"


def _adopt_format_1(stored: Shards, identity: Mapping[str, Any]) -> None:
    """Format 1 kept the same scores under the masks' names and the whole list of seeds."""
    for folder in stored.folder.parent.glob(f"{stored.name}-*"):
        old = replace(stored, key=folder.name.rpartition("-")[2])
        then = old.identity()
        if not isinstance(tuning := then.get("prompts"), list):
            continue
        tuned = Shards(stored.run, "prompts", *tuning)
        if then | {"prompts": tuned.key} != identity or len(tuned.records()) < len(tuned.units):
            continue
        prompts = _digests(tuned)
        for unit, record in (
            replace(old, units=[p.stem for p in folder.glob("*.npz")]).records().items()
        ):
            arrays, stem = old.load(unit), unit.partition("-seed-")[0][-12:]
            if not stored.path(new := _unit(stem, arrays["seeds"], prompts)).exists():
                write_bytes(stored.folder / IDENTITY, json_bytes(identity))
                stored.save(new, arrays, **record)
