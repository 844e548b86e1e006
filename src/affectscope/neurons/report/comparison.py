"""A report that sets several neuron studies side by side."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from affectscope.data.names import name_key
from affectscope.data.writing import csv_text
from affectscope.errors import InputError
from affectscope.neurons.geometry import best_layers
from affectscope.neurons.report import beware, parts
from affectscope.neurons.report.accuracy import concept_means
from affectscope.neurons.report.differences import differences, run_names, subjects, unlike
from affectscope.neurons.report.layers import best_distances
from affectscope.neurons.report.migration import migrate_results
from affectscope.neurons.report.side_by_side import Comparison, topics
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.blocks import Block, Caution, Finding, Heading, Page, Part, Section
from affectscope.page.frame import banners, write_page
from affectscope.page.results import Column, Name
from affectscope.page.wording import coefficient, count, fine, listing, percent, sentences
from affectscope.running.folder import RunFolder

MARK = "comparison.txt"
"""Lists the runs, and marks a folder whose files a later comparison may replace."""


def write_comparison(folders: Sequence[RunFolder], out: str | Path) -> Path:
    """Write `report.html`, `figures/` and `results/` in the folder `out`; return the page."""
    target = RunFolder(out)
    records = [folder.provenance() for folder in folders]
    _check(folders, records, target.path)
    loaded = [
        migrate_results(R(folder.tables(), record))
        for folder, record in zip(folders, records, strict=True)
    ]
    names = run_names(loaded, [folder.path for folder in folders])
    runs = dict(zip(names, loaded, strict=True))
    tables = comparison_tables(runs)
    target.write(MARK, "\n".join(["affectscope compared:", *names, ""]).encode())
    for name, table in tables.items():
        target.write(f"results/{name}.csv", csv_text(table).encode())
    return write_page(target, comparison_page(runs, tables))


def comparison_page(runs: Mapping[str, R], tables: Mapping[str, pd.DataFrame]) -> Page:
    concerned: dict[Caution, list[str]] = {}
    for name, run in runs.items():
        for banner in banners(run.provenance["settings"]):
            concerned.setdefault(banner, []).append(name)
    compared = Comparison(tables, list(runs), {b.topic: names for b, names in concerned.items()})
    shown = [section for section in topics(compared) if section.blocks]
    found = {name: parts(run) for name, run in runs.items()}
    sections = [
        _summary(found, compared, shown, unlike(runs)),
        *(replace(one, blocks=[*_warnings(found, one.id), *one.blocks]) for one in shown),
        differences(runs),
    ]
    named = [
        replace(banner, topic=f"{banner.topic} in {listing(names)}")
        for banner, names in concerned.items()
    ]
    return Page(listing(runs), "Comparison of runs", sections, named)


def _check(folders: Sequence[RunFolder], records: Sequence[Mapping[str, Any]], out: Path) -> None:
    if len({folder.path for folder in folders}) < max(len(folders), 2):
        raise InputError("A comparison needs two or more different run folders, each named once.")
    for folder, record in zip(folders, records, strict=True):
        if record["kind"] != "neurons":
            raise InputError(
                f"{folder.path} is an {record['kind']} study, whose own report compares its "
                "models. Name only neuron studies."
            )
    if out.is_file() or (out.is_dir() and any(out.iterdir()) and not (out / MARK).exists()):
        raise InputError(f"{out} already holds something else. Give the comparison a new folder.")


def comparison_tables(runs: Mapping[str, R]) -> dict[str, pd.DataFrame]:
    """A table is empty if no run has what it needs."""
    makers: dict[str, tuple[Name, Callable[[R], pd.DataFrame]]] = {
        "runs": (R.attribute_scores, _overview),
        "findings": (R.findings, lambda run: run.findings),
        "template_scores": (R.template_scores, lambda run: run.template_scores),
        "naming": (R.naming, lambda run: run.naming),
        "accuracy": (R.accuracy, lambda run: concept_means(run.accuracy)),
        "layer_decoding": (R.layer_decoding, lambda run: run.layer_decoding),
        "layer_rsa": (R.layer_rsa, lambda run: run.layer_rsa),
        "best_decoding": (
            R.layer_decoding,
            lambda run: best_layers(run.layer_decoding, "attribute", "r"),
        ),
        "best_rsa": (R.layer_rsa, best_distances),
        "interventions": (R.interventions, lambda run: run.interventions),
        "attribute_rsa": (R.attribute_rsa, _mirroring),
        "depth": (R.top_neurons, _depth),
        "attribute_effects": (
            R.attribute_effects,
            lambda run: run.at_main_size(R.attribute_effects),
        ),
        "attribute_weights": (R.attribute_weights, lambda run: run.attribute_weights),
        "intervention_link": (R.intervention_link, lambda run: run.intervention_link),
        "weight_effect": (R.weight_effect, lambda run: run.at_main_size(R.weight_effect)),
    }
    tables = dict.fromkeys(makers, pd.DataFrame(columns=["run"]))
    for name, (needed, make) in makers.items():
        if own := {n: _comparable(run, make(run)) for n, run in runs.items() if run.has(needed)}:
            stacked = pd.concat(own, names=["run"]).reset_index("run").reset_index(drop=True)
            tables[name] = _one_spelling(stacked)
    tables["runs"].insert(1, "model", tables["runs"]["run"].map(subjects(runs)))
    return tables


def _comparable(run: R, table: pd.DataFrame) -> pd.DataFrame:
    """Runs differ in their level of significance and their number of layers."""
    if "q" in table and "verdict" not in table:
        table = table.assign(evidence=table["q"] <= run.alpha)
    if "layer" in table and "n_layers" in run.facts:
        table = table.assign(depth=table["layer"] / max(run.facts["n_layers"] - 1, 1))
    return table


def _one_spelling(table: pd.DataFrame) -> pd.DataFrame:
    for unit in {"concept", "attribute", "target"} & set(table):
        table[unit] = table.groupby(table[unit].map(name_key))[unit].transform("first")
    return table


def _mirroring(run: R) -> pd.DataFrame:
    table = run.at_main_size(R.attribute_rsa)
    return table.assign(above_chance=table["mean_top_rho"] - table["chance_rho"])


def _depth(run: R) -> pd.DataFrame:
    top, layers = run.top_neurons, np.arange(run.facts["n_layers"])
    chosen = top.loc[top["rank"] <= run.main_size(R.attribute_rsa), "layer"]
    counts = chosen.value_counts().reindex(layers, fill_value=0).to_numpy()
    share = counts / len(run.attributes) / run.facts["layer_width"]
    return pd.DataFrame({"layer": layers, "share_of_layer": share})


def _overview(run: R) -> pd.DataFrame:
    row = {"model_labelled": run.settings.model_labelled, "size": run.settings.size} | {
        name: run.facts.get(name, np.nan) for name in ("n_layers", "n_neurons", "seed_agreement")
    }
    if run.has(R.naming):
        row |= {"naming_auc": run.naming["auc"].mean(), "named": run.naming["named"].mean()}
    if run.has(R.accuracy):
        means = concept_means(run.accuracy)
        row |= means.filter(["accuracy", "auc", "answer_rate"]).mean().to_dict()
    if run.has(R.attribute_effects):
        effects = run.at_main_size(R.attribute_effects)
        row |= {
            "lesion_size": effects["n_neurons"].iloc[0],
            "n_controls": effects["n_controls"].min(),
        }
    return pd.DataFrame([row])


def _summary(
    found: Mapping[str, list[Part]],
    compared: Comparison,
    shown: Sequence[Section],
    cautions: Sequence[Caution],
) -> Section:
    columns = {
        "model": Column("Model"),
        "n_layers": Column("Layers", count),
        "n_neurons": Column("Neurons", count),
        "naming_auc": Column("Naming AUC", fine),
        "named": Column("Named", percent),
        **R.accuracy.shown("accuracy auc answer_rate"),
        "seed_agreement": Column("Repeats' agreement", coefficient),
        "lesion_size": Column("Lesioned", count),
        "n_controls": Column("Controls", count),
    }
    known = compared.tables["runs"].dropna(axis="columns", how="all")
    caption = (
        "In brackets is the start of a model's revision or a file's checksum. Scores are means "
        "over concepts. Repeats are seeds or, if the model is asked for names, halves of the texts."
    )
    blocks: list[Block] = [
        "Each run is tested by itself, and its own report has the terms and methods. Differences "
        "between runs are not tested: evidence in one run and none in another does not show that "
        "they differ.",
        *compared.table(
            "runs", "The runs", caption, {n: columns[n] for n in columns if n in known}
        ),
        *cautions,
        *(
            replace(caution, topic=f"{name}: {caution.topic}", folded=True)
            for name, own in found.items()
            for part in own
            for caution in part.warnings
        ),
    ]
    for section in shown:
        blocks += [Heading(section.title), *_findings(found, section.id)]
    return Section("summary", "Summary", blocks)


def _about(own: list[Part], topic: str) -> list[Part]:
    """The two kinds of link have a section each in a run's report, and share one here."""
    return [part for part in own if part.section.id.removeprefix("need_") == topic]


def _warnings(found: Mapping[str, list[Part]], topic: str) -> list[Caution]:
    return [
        Caution(name, text)
        for name, own in found.items()
        if (text := beware(own, *(part.section.id for part in _about(own, topic))))
    ]


def _findings(found: Mapping[str, list[Part]], topic: str) -> list[Finding]:
    return [
        Finding(
            name, sentences(str(part.finding), beware(own, part.section.id)), topic, part.detail
        )
        for name, own in found.items()
        for part in _about(own, topic)
    ]
