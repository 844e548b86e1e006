"""What each of several runs studied, and how they differ."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from affectscope.data.names import name_key
from affectscope.neurons.report.used import used_settings
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.blocks import Block, Caution, Section, Table
from affectscope.page.record import DIGITS, NO_EFFECT, flat, printable, short_paths
from affectscope.page.results import Column
from affectscope.page.wording import listing


def run_names(runs: Sequence[R], folders: Sequence[Path]) -> list[str]:
    """The models' names if those tell the runs apart, then their revisions, then the folders'."""
    own = list(short_paths(map(str, folders)).values())
    models = [_model(run) for run in runs]
    short = short_paths(f"/{model['name']}" for model in models if model)
    plain = [short[f"/{m['name']}"] if m else name for m, name in zip(models, own, strict=True)]
    revised = [
        f"{name}@{model['revision'][:7]}" if model and plain.count(name) > 1 else name
        for name, model in zip(plain, models, strict=True)
    ]
    return next((names for names in (plain, revised) if len(set(names)) == len(names)), own)


def _model(run: R) -> Mapping[str, Any] | None:
    return run.facts.get("model")


def subjects(runs: Mapping[str, R]) -> dict[str, str]:
    """For each run, its model and revision, or the activations that stood for one."""
    short = short_paths(model["name"] for run in runs.values() if (model := _model(run)))
    files = _files(runs)

    def subject(run: R) -> str:
        if model := _model(run):
            return f"{short[model['name']]} ({model['revision'][:DIGITS]})"
        if activations := run.settings.data.activations:
            return f"activations from {_file(run, str(activations), files)}"
        return "no model"

    return {name: subject(run) for name, run in runs.items()}


def _files(runs: Mapping[str, R]) -> dict[str, str]:
    return short_paths(name for run in runs.values() for name in run.provenance["inputs"])


def _file(run: R, location: str, files: Mapping[str, str]) -> str:
    return printable(files[location], {files[location]: run.provenance["inputs"][location]})


def unlike(runs: Mapping[str, R]) -> list[Caution]:
    """Warnings that the runs' numbers answer different questions."""
    designs = {(_keys(run.concepts), _keys(run.attributes)) for run in runs.values()}
    tasks = {run.settings.task.ask for run in runs.values() if run.model}
    cautions = {
        Caution(
            "Different designs",
            "The runs have different concepts or attributes, so their means and q-values are not "
            "like for like.",
        ): len(designs) > 1,
        Caution(
            "Different tasks",
            "Some runs ask the model for names and others tune prompts, so their scores and "
            "activations are not like for like.",
        ): len(tasks) > 1,
    }
    return [caution for caution, applies in cautions.items() if applies]


def _keys(names: Sequence[str]) -> frozenset[str]:
    return frozenset(map(name_key, names))


def differences(runs: Mapping[str, R]) -> Section:
    """Models go by revision and files by checksum. A setting counts where it had an effect."""
    files, shown_subjects = _files(runs), subjects(runs)
    compared, shown, always = {}, {}, {"model"}
    for name, run in runs.items():
        inputs, model = run.provenance["inputs"], _model(run)
        entries = _entries(run)
        read = {key: value for key, value in entries.items() if str(value) in inputs}
        printed = {key: printable(value, {}) for key, value in entries.items()}
        compared[name] = {"model": model and model["revision"], **printed}
        compared[name] |= {key: inputs[location] for key, location in read.items()}
        shown[name] = {"model": model and shown_subjects[name], **printed}
        shown[name] |= {key: _file(run, location, files) for key, location in read.items()}
        always |= set(read)
    values = pd.DataFrame(compared)
    lacking = values.index.isin(always) & values.isna().any(axis=1) & values.notna().any(axis=1)
    rows = pd.DataFrame(shown)[lacking | (values.nunique(axis=1) > 1)]
    blocks: list[Block] = [*_own_names(runs)]
    if len(rows):
        blocks.append(_table(rows))
    else:
        blocks.append("The runs have the same model or activations, data, settings and software.")
    return Section("differences", "What differs between the runs", blocks)


def _entries(run: R) -> dict[str, Any]:
    settings = {name: value for name, value in used_settings(run).items() if name not in NO_EFFECT}
    settings["data"] = {name: value for name, value in settings["data"].items() if value}
    entries = flat(settings) | {
        # The stored settings withhold the answers that exclude people, so count the people too.
        "participants kept": run.participants["kept"].tolist(),
        "device": run.provenance["device"],
        "affectscope version": run.provenance["versions"]["affectscope"],
    }
    # The revision stands for the model, and the concepts and attributes are compared by name.
    told_otherwise = {"model.name", "model.revision", "data.concepts", "data.attributes"}
    return {
        key: value
        for key, value in entries.items()
        if key not in told_otherwise and not key.endswith(".encoding")
    }


def _own_names(runs: Mapping[str, R]) -> list[str]:
    lines = []
    for unit in ("concepts", "attributes"):
        shared = frozenset.intersection(*(_keys(getattr(run, unit)) for run in runs.values()))
        lines += [
            f"{name} has {unit} that some other run lacks: {listing(own)}."
            for name, run in runs.items()
            if (own := [one for one in getattr(run, unit) if name_key(one) not in shared])
        ]
    return lines


def _table(rows: pd.DataFrame) -> Table:
    columns = {"entry": Column("Entry")} | {str(i): Column(name) for i, name in enumerate(rows)}
    caption = (
        "Any of these, not only the model, may explain a difference in the results. In brackets "
        "is the start of a model's revision or a file's checksum. A dash means that the run had "
        "no use for the entry."
    )
    frame = rows.reset_index().set_axis(list(columns), axis=1)
    return Table("What differs", caption, frame, columns, unfolded=True)
