"""The one place where a kind of study is looked up."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from affectscope.appraisal.results import AppraisalResults
from affectscope.appraisal.settings import AppraisalStudy
from affectscope.neurons.results import NeuronResults
from affectscope.neurons.settings import NeuronStudy
from affectscope.page.results import Results
from affectscope.running.folder import RunFolder
from affectscope.running.plan import Prepared
from affectscope.running.predictions import Predictor
from affectscope.running.settings import BaseStudy, Study

if TYPE_CHECKING:  # it brings in matplotlib
    from affectscope.page.blocks import Section


@dataclass(frozen=True)
class Kind:
    """Each study's folder has the same three modules, loaded on first use to start quickly."""

    title: str
    package: str
    settings: type[BaseStudy]
    results: type[NeuronResults | AppraisalResults]

    def prepare(self, study: Study, out: Path | None = None) -> Prepared:
        """Read and check the inputs. A run in `out` keeps the models that it began with."""
        commits = RunFolder(out).commits() if out else {}
        return import_module(f"{self.package}.study").prepare(study, commits)

    def sections(self, results: Results) -> list["Section"]:
        return import_module(f"{self.package}.report").sections(results)

    def predictor(self, folder: RunFolder, device: str) -> Predictor:
        return import_module(f"{self.package}.predict").predictor(folder, device)


KINDS = {
    "neurons": Kind("Neuron study", "affectscope.neurons", NeuronStudy, NeuronResults),
    "appraisal": Kind("Appraisal study", "affectscope.appraisal", AppraisalStudy, AppraisalResults),
}
