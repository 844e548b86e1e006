"""The appraisal study's stages: features, then models on each split, then tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from affectscope.appraisal import compare, scores
from affectscope.appraisal.brain import brain_tables, feature_rdms, rdm_table
from affectscope.appraisal.default import Training, fit_text_model
from affectscope.appraisal.estimate import plan_study
from affectscope.appraisal.features import open_encoder
from affectscope.appraisal.features import stage as encoding
from affectscope.appraisal.inputs import Inputs, read_inputs
from affectscope.appraisal.predict import MODEL
from affectscope.appraisal.published import reproduction_table
from affectscope.appraisal.results import AppraisalResults as R
from affectscope.appraisal.settings import AppraisalStudy, FeatureSpace
from affectscope.appraisal.space import RATED, Blocks, blocks_of, take
from affectscope.appraisal.stories import held_out_sets
from affectscope.lm.linear import usable_precision
from affectscope.page.results import Tables
from affectscope.people.rdm_files import hdf5_bytes
from affectscope.running.plan import Plan, Prepared
from affectscope.running.runner import Run, open_run, owner_of
from affectscope.running.settings import Study
from affectscope.running.shards import Shards
from affectscope.running.stage import Stage, Worker, code_key, usable_devices
from affectscope.settings import PUBLIC, commit_key
from affectscope.stats.rdm import cells

FEW_STORIES = 1000
"""Below this many, the matrices are so small that a second thread only gets in the way."""


@dataclass(frozen=True)
class Features:
    blocks: Blocks
    tweets: compare.Encoded | None
    n_cut: dict[str, int]
    stages: dict[str, Shards]


def prepare(study: Study[AppraisalStudy], commits: Mapping[str, str]) -> Prepared:
    settings, inputs = study.settings, read_inputs(study.settings)
    encoders, spaces, found = {}, {}, {}
    device = usable_devices(settings.execution.device)[0]
    for name, space in settings.features.items():
        key = commit_key(space.model or name, space.revision)
        revision = commits.get(key, space.revision)
        precision = usable_precision(space.precision, device)
        space = space.model_copy(update={"revision": revision, "precision": precision})
        encoders[name] = open_encoder(space, inputs.stories.emotions)
        found[key] = encoders[name].revision
        spaces[name] = space.model_copy(update={"revision": found[key]})
    estimate = cache(partial(plan_study, settings, inputs, encoders, spaces))
    return Prepared(
        settings.execution, estimate, partial(_run, study, inputs, spaces, found, estimate)
    )


def _run(
    study: Study[AppraisalStudy],
    inputs: Inputs,
    spaces: Mapping[str, FeatureSpace],
    commits: Mapping[str, str],
    estimate: Callable[[], Plan],
    out: Path,
    progress: bool,
) -> None:
    settings, checksums = study.settings, inputs.checksums
    splits = held_out_sets(inputs.stories, settings.evaluation)
    with open_run(study, out, owner_of(study), progress, commits=commits, estimate=estimate) as run:
        features = _encode(run, inputs, spaces, settings)
        identity = _models_identity(settings, checksums, features)
        guesses = _fit(run, inputs, features, splits, settings, identity)

        def compute() -> Tables:
            answers = [
                (splits[unit], compare.unpack_guesses(guesses.load(unit))) for unit in splits
            ]
            return result_tables(inputs, features.blocks, answers, settings)

        about = settings.model_dump(mode="json", exclude={"execution", "title"})
        tables = run.tables("statistics", {"models": identity, "settings": about}, compute)
        facts = _facts(inputs, spaces, features, splits, settings)
        run.publish(R.checked(tables), facts, checksums)
        run.folder.write("results/feature_rdms.h5", _rdm_file(tables, inputs.stories.emotions))


def _encode(
    run: Run, inputs: Inputs, spaces: Mapping[str, FeatureSpace], settings: AppraisalStudy
) -> Features:
    sets, emotions = encoding.texts_to_encode(inputs, settings), inputs.stories.emotions
    names = {(space, kind): f"{space}-{kind}" for space in sets for kind in sets[space]}
    run.plan([*names.values(), "splits", MODEL, "statistics"])
    encoded: dict[str, dict[str, np.ndarray]] = {}
    n_cut, stages = {}, {}
    for (space, kind), name in names.items():
        if kind == encoding.STORIES:
            encoding.cached_encoder.cache_clear()  # one model in memory at a time
            if settings.execution.executor == "slurm":  # its nodes cannot download the weights
                open_encoder(spaces[space], emotions).load("cpu")
        texts = sets[space][kind]
        stages[name] = run.stage(encoding.encoding_stage(name, spaces[space], emotions, texts))
        blocks, n_cut[name] = encoding.read_features(stages[name], space, texts)
        encoded.setdefault(kind, {}).update(blocks)
    encoding.cached_encoder.cache_clear()
    blocks = {**encoded[encoding.STORIES], RATED: inputs.appraisals.to_numpy(float)}
    for name, corpus in inputs.corpora.items():
        source = compare.Encoded(encoded[encoding.corpus_texts(name)], corpus.targets)
        learned = compare.transfer_block(source, blocks, settings.transfer_features)
        blocks[compare.transfer_name(name)] = learned
    sample = inputs.tweets
    tweets = compare.Encoded(encoded[encoding.TWEETS], sample.targets) if sample else None
    return Features(blocks, tweets, n_cut, stages)


def _models_identity(
    settings: AppraisalStudy, checksums: Mapping[str, str], features: Features
) -> dict[str, Any]:
    return {
        "code": code_key(),
        "features": {name: shards.key for name, shards in features.stages.items()},
        "inputs": checksums,
        "data": settings.data.model_dump(mode="json", exclude={"readers", "brain"}),
        "models": [settings.default, settings.multitask, settings.transfer],
        "evaluation": settings.evaluation.model_dump(exclude={"repeats"}),
    }


def _fit(
    run: Run,
    inputs: Inputs,
    features: Features,
    splits: Mapping[str, np.ndarray],
    settings: AppraisalStudy,
    identity: Mapping[str, Any],
) -> Shards:
    """Every split's guesses. The model for new texts is stored too."""
    stories, blocks = inputs.stories, features.blocks
    labels, families, n_emotions = stories.labels, stories.families, len(stories.emotions)
    scored_model: dict[str, np.ndarray] = {}

    def training(rows: np.ndarray) -> Training:
        seed = settings.evaluation.seed
        return Training(take(blocks, rows), labels[rows], families[rows], n_emotions, seed)

    def guess(unit: str, worker: Worker) -> dict[str, np.ndarray]:
        is_test = splits[unit]
        with threadpool_limits(1 if len(labels) < FEW_STORIES else worker.cores):
            guesses, model = compare.all_guesses(
                training(~is_test), take(blocks, is_test), features.tweets, settings
            )
        if stories.is_test is not None:
            scored_model.update(model)
        return compare.pack_guesses(guesses)

    def final_model(unit: str, worker: Worker) -> dict[str, np.ndarray]:
        """With a given split, the very model that was scored; otherwise one from all stories."""
        rows = np.ones(len(labels), bool) if stories.is_test is None else ~stories.is_test
        names = blocks_of(blocks, settings.default_features)
        return scored_model or fit_text_model(training(rows), names)[0].to_arrays()

    guesses = run.stage(Stage("splits", identity, list(splits), guess, local=True))
    run.stage(Stage(MODEL, identity, [MODEL], final_model, local=True))
    return guesses


def _rdm_file(tables: Mapping[str, pd.DataFrame], emotions: list[str]) -> bytes:
    rdms = {}
    for name, rows in tables[R.feature_rdms].groupby("features", sort=False):
        matrix = rows.pivot(index="emotion_a", columns="emotion_b", values="distance")
        rdms[str(name)] = cells(matrix.loc[emotions, emotions])
    return hdf5_bytes(rdms, emotions)


def _facts(
    inputs: Inputs,
    spaces: Mapping[str, FeatureSpace],
    features: Features,
    splits: Mapping[str, np.ndarray],
    settings: AppraisalStudy,
) -> dict[str, Any]:
    stories = inputs.stories
    return {
        "emotions": stories.emotions,
        "appraisals": list(inputs.appraisals),
        "n_stories": len(stories.table),
        "left_out": stories.left_out,
        "reading": inputs.record.stored_notes,
        "n_writers": stories.n_writers,
        "has_writers": bool(stories.writer_column),
        "n_gaps": int(inputs.appraisals.isna().to_numpy().sum()),
        "n_guesses": round(inputs.readers.votes.sum()) if inputs.readers else 0,
        "n_cut": {name: features.n_cut[f"{name}-{encoding.STORIES}"] for name in spaces},
        "given_split": stories.is_test is not None,
        "n_splits": len(splits),
        "n_test": round(np.mean([is_test.sum() for is_test in splits.values()])),
        "n_tweets": len(inputs.tweets.texts) if inputs.tweets else 0,
        "corpora": {name: len(corpus.texts) for name, corpus in inputs.corpora.items()},
        "other_answers": inputs.readers.other_answers if inputs.readers else [],
        "participants": {region: len(people) for region, people in inputs.brain.items()},
        "brain_from_figures": any(
            str(source.path).startswith(f"{PUBLIC}skerry2015") for source in settings.data.brain
        ),
        "revisions": {name: space.revision for name, space in spaces.items()},
        "default_features": settings.default_features,
        "multitask_features": settings.multitask_features,
        "precisions": {name: space.precision for name, space in spaces.items()},
    }


def result_tables(
    inputs: Inputs,
    blocks: Blocks,
    splits: Sequence[tuple[np.ndarray, Sequence[compare.Guess]]],
    settings: AppraisalStudy,
) -> Tables:
    stories, rated = inputs.stories, blocks[RATED]
    labels, emotions, families = stories.labels, stories.emotions, stories.families
    outcomes = scores.pool_splits(splits, len(emotions), rated)
    if inputs.readers:
        tested = outcomes[0].shares.sum(axis=1) > 0
        outcomes += scores.reader_outcomes(inputs.readers, tested, rated)
    outcomes.append(scores.chance_outcome(labels, [is_test for is_test, _ in splits], rated))
    spaces = feature_rdms(blocks, labels, outcomes, settings)
    tables: Tables = {
        R.prediction: scores.prediction_table(outcomes, labels, families, settings.inference),
        R.story_predictions: scores.story_table(outcomes[0], stories, list(inputs.appraisals)),
        R.confusion: scores.confusion_table(outcomes, labels, emotions),
        R.feature_rdms: rdm_table(spaces, emotions, "features"),
    }
    if rated.shape[1]:
        tables[R.appraisal_errors] = scores.appraisal_table(
            outcomes, inputs.appraisals, families, settings.inference
        )
    if inputs.brain:
        means = {region: people.mean(axis=0) for region, people in inputs.brain.items()}
        tables[R.brain_rdms] = rdm_table(means, inputs.brain_emotions, "region")
        rows = [emotions.index(name) for name in inputs.brain_emotions]
        shared = {name: matrix[np.ix_(rows, rows)] for name, matrix in spaces.items()}
        tables |= brain_tables(shared, inputs.brain, settings.inference)
    if settings.replicates:
        tables[R.reproduction] = reproduction_table(tables, settings)
    return tables
