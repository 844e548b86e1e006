"""The Python interface. Each command is one of these functions.

Some import their work when called, so that a command which needs no model starts quickly.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from affectscope.appraisal.results import AppraisalResults
from affectscope.config.kinds import KINDS, Kind
from affectscope.config.load import load_study, write_study
from affectscope.data.activations import label_activations, read_activations
from affectscope.data.locate import as_location, has_row_numbers
from affectscope.errors import InputError
from affectscope.neurons.results import VECTORS, NeuronResults
from affectscope.neurons.settings import NeuronStudy
from affectscope.people.scores import AttributeScores, score_ratings
from affectscope.people.settings import RatingsTable
from affectscope.running.folder import RunFolder, run_status
from affectscope.running.plan import Plan
from affectscope.running.predictions import beside, prediction_table, table_of_texts
from affectscope.running.progress import say
from affectscope.running.settings import Execution, Study
from affectscope.running.shards import write_arrays
from affectscope.settings import Inference, validated

__all__ = [
    "AppraisalResults", "AttributeScores", "InputError", "NeuronResults", "Plan", "Study",
    "StudyRun", "check", "compare", "export", "fetch_data", "init", "lesion", "load_study",
    "open_results", "predict", "predict_stream", "ratings", "record", "rsa", "run", "status",
    "tune", "write_report", "write_survey",
]  # fmt: skip

StudyLike = str | Path | Study
"""A study file, a built-in study's name, or what `load_study` returned."""
Overrides = Mapping[str, Any] | None
"""Settings by dotted key, such as `{"lesions.controls": 99}`. A data frame may stand for a file."""
type Texts = str | Iterable[str | None] | pd.DataFrame | Path
ACTIVATION_DIMS = {"concept", "seed", "neuron"}
TEXTS_AT_ONCE = 256


class StudyRun(RunFolder):
    """A run folder, read as its kind of study."""

    @property
    def kind(self) -> Kind:
        return KINDS[self.provenance()["kind"]]

    def results(self) -> NeuronResults | AppraisalResults:
        """The tables in results/, as attributes or by name."""
        return self.kind.results(self.tables(), self.provenance())

    def representations(self) -> dict[str, xr.DataArray]:
        """All the activations that the run recorded, by stage and unit."""
        facts, found = self.provenance()["facts"], {}
        for shards in map(self.shards, self.stage_names()):
            for unit in shards.units if "n_layers" in facts else ():
                if "activations" not in (arrays := shards.load(unit)):
                    break
                labels = facts["concepts"], arrays["seeds"].tolist(), facts["n_layers"]
                found[f"{shards.name}/{unit}"] = label_activations(arrays["activations"], *labels)
        return found

    def vectors(self, site: str | None = None) -> xr.Dataset:
        """The concepts' `vectors` and the attributes' `directions` in each layer, standardised.

        `site` is `residual` or `neurons`. In the model's own units, a vector is `mean + spread *
        vectors`, and a direction is `spread * directions`.
        """
        shards = self.shards(VECTORS)
        if (site := site or shards.units[0]) not in shards.units:
            raise InputError(
                f"This run has vectors of the {' and '.join(shards.units)}, not {site!r}."
            )
        arrays, each = shards.load(site), ("layer", "unit")
        shapes = {
            "vectors": ("concept", *each),
            "directions": ("attribute", *each),
            "mean": each,
            "spread": each,
        }
        coords = {"concept": arrays["concepts"], "attribute": arrays["attributes"], "site": site}
        return xr.Dataset(
            {name: (dims, arrays[name]) for name, dims in shapes.items()},
            coords | {"layer": np.arange(len(arrays["mean"]))},
        )


def _neuron_study(study: StudyLike, overrides: Overrides) -> Study[NeuronStudy]:
    loaded = load_study(study, overrides)
    if not isinstance(loaded.settings, NeuronStudy):
        raise InputError(
            f'{loaded.source}: this needs a study with kind = "neurons". '
            "`affectscope init DIR` starts one."
        )
    return loaded


def run(
    study: StudyLike, out: str | Path, overrides: Overrides = None, *, progress: bool = True
) -> StudyRun:
    """Run or resume a study in the folder `out`, through to its report."""
    study, folder = load_study(study, overrides), StudyRun(out)
    prepared = KINDS[study.settings.kind].prepare(study, folder.path)
    plan = prepared.plan()
    if progress:
        say(str(plan))
    prepared.run(folder.path, progress)
    write_report(folder)
    return folder


def check(study: StudyLike, overrides: Overrides = None) -> Plan:
    """Validate every input without loading weights, and estimate the time and memory."""
    study = load_study(study, overrides)
    return KINDS[study.settings.kind].prepare(study).plan()


def init(folder: str | Path, like: str = "quickstart") -> Path:
    """Write an editable study file and its sample tables; return the study file."""
    return write_study(Path(folder).expanduser(), like)


def open_results(folder: str | Path | RunFolder) -> StudyRun:
    """A run folder, with its `results()` and `provenance()`."""
    return StudyRun(folder.path if isinstance(folder, RunFolder) else folder)


def status(folder: str | Path | RunFolder) -> pd.DataFrame:
    """How far each stage of a run has come."""
    return run_status(open_results(folder).path)


def write_report(folder: str | Path | RunFolder) -> Path:
    """Rebuild a run's report from its stored results."""
    from affectscope.page.frame import run_page, write_page

    run = open_results(folder)
    results = run.results()
    return write_page(run, run_page(run.kind.title, run.kind.sections(results), results.provenance))


def compare(folders: Iterable[str | Path | RunFolder], out: str | Path) -> Path:
    """Write a report in the folder `out` that sets several neuron studies side by side."""
    from affectscope.neurons.report.comparison import write_comparison

    return write_comparison([open_results(folder) for folder in folders], out)


def fetch_data(name: str) -> Path:
    """The folder of a public data set, downloaded and prepared if it is missing."""
    from affectscope.data.public import prepared

    return prepared(name)


def ratings(table: str | Path | pd.DataFrame | RatingsTable | Mapping[str, Any]) -> AttributeScores:
    """Each concept's mean on each attribute, with the means' reliability."""
    return score_ratings(validated(RatingsTable, table, "The ratings' settings"))


def rsa(
    activations: str | Path | xr.DataArray | Mapping[str, Any],
    attributes: str | Path | pd.DataFrame,
    *,
    permutations: int = Inference().permutations,
    seed: int = 0,
) -> xr.Dataset:
    """Each neuron's `tau`, `p` and `q` for each attribute, on RDMs averaged over seeds.

    `activations` is an NPZ file, its arrays by name, or an array over (concept, seed, neuron).
    `attributes` is a table of ratings, or means indexed by concept.
    The two are joined by the concepts' names.
    """
    from affectscope.neurons.rsa import neuron_rsa

    inference = validated(Inference, {"permutations": permutations, "seed": seed}, "rsa")
    if not isinstance(activations, xr.DataArray) or set(activations.dims) != ACTIVATION_DIMS:
        activations = read_activations(as_location(activations))
    if isinstance(attributes, str | Path) or has_row_numbers(attributes):
        attributes = ratings(attributes).scores
    return neuron_rsa(activations, attributes, inference)


def tune(
    study: StudyLike, out: str | Path, overrides: Overrides = None, *, progress: bool = True
) -> xr.Dataset:
    """A neuron study's first stage alone: its `prompts` and their `dev_accuracy`."""
    from affectscope.neurons import steps

    return steps.tune(_neuron_study(study, overrides), Path(out), progress)


def record(
    study: StudyLike, out: str | Path, overrides: Overrides = None, *, progress: bool = True
) -> xr.DataArray:
    """The neurons' activations over (concept, seed, neuron), tuning first if need be."""
    from affectscope.neurons import steps

    return steps.record(_neuron_study(study, overrides), Path(out), progress)


def lesion(
    study: StudyLike,
    out: str | Path,
    masks: Mapping[str, Sequence[int]],
    overrides: Overrides = None,
    *,
    dose: float = 0.0,
    progress: bool = True,
) -> pd.DataFrame:
    """Scores for the intact model and for each named list of neurons, scaled by `dose`."""
    from affectscope.neurons import steps

    return steps.lesion(_neuron_study(study, overrides), Path(out), masks, dose, progress)


def export(
    folder: str | Path | RunFolder,
    out: str | Path,
    *,
    site: str | None = None,
    layer: int | None = None,
) -> Path:
    """Write a run's `vectors()` as NPZ, for one layer or for all."""
    found, out = open_results(folder).vectors(site), Path(out).expanduser()
    if layer is not None and layer not in found["layer"]:
        raise InputError(f"The layers are numbered 0 to {found.sizes['layer'] - 1}, not {layer}.")
    if out.exists():
        raise InputError(f"{out} is there already. Choose a new name.")
    found = found if layer is None else found.sel(layer=[layer])
    write_arrays(out, {str(name): values.to_numpy() for name, values in found.variables.items()})
    return out


def predict_stream(
    folder: str | Path | RunFolder, texts: Texts, *, column: str | None = None, device: str = "auto"
) -> Iterator[pd.DataFrame]:
    """As `predict`, a block of rows at a time, for any number of texts."""
    run, table = open_results(folder), None
    if isinstance(texts, str) and Path(texts).suffix and Path(texts).is_file():
        raise InputError(
            f"{texts!r} names a file. Pass Path({texts!r}) to score that table, or [{texts!r}] to "
            "score this string."
        )
    if isinstance(texts, pd.DataFrame | Path):
        table, texts = table_of_texts(texts, column)
    elif column:
        raise InputError("A column can be chosen only in a table: a file, or a data frame.")
    remaining = iter([texts] if isinstance(texts, str) else texts)
    score = run.kind.predictor(run, validated(Execution, {"device": device}, "predict").device)
    block, start = list(islice(remaining, TEXTS_AT_ONCE)), 0
    while True:  # with no texts, one empty table still names the columns
        scored, end = prediction_table(score, block), start + len(block)
        yield scored if table is None else beside(table.iloc[start:end], scored)
        block, start = list(islice(remaining, TEXTS_AT_ONCE)), end
        if not block:
            return


def predict(
    folder: str | Path | RunFolder, texts: Texts, *, column: str | None = None, device: str = "auto"
) -> pd.DataFrame:
    """A row for each text: the likeliest `emotion`, each one's probability, and any appraisals.

    Of a data frame, or a table's `Path`, the text `column` is scored and all columns are kept.
    A series keeps its index.
    """
    blocks = predict_stream(folder, texts, column=column, device=device)
    table = pd.concat(blocks, ignore_index=not isinstance(texts, pd.DataFrame))
    return table.set_axis(texts.index) if isinstance(texts, pd.Series) else table


def write_survey(study: StudyLike, out: str | Path, overrides: Overrides = None) -> Path:
    """Write the browser tasks that collect a neuron study's human data; return their index."""
    from affectscope.survey import build

    loaded = _neuron_study(study, overrides)
    settings = loaded.settings
    return build.write_survey(
        settings.title or loaded.name, settings.data, settings.survey, Path(out)
    )
