"""Scoring new texts with a finished run's recommended model."""

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from affectscope.appraisal.default import TextModel
from affectscope.appraisal.features import loaded_encoder
from affectscope.appraisal.settings import FeatureSpace
from affectscope.running.folder import RunFolder
from affectscope.running.predictions import Predictor
from affectscope.running.stage import usable_devices

MODEL = "model"


def predictor(folder: RunFolder, device: str) -> Predictor:
    provenance = folder.provenance()
    facts, spaces = provenance["facts"], provenance["settings"]["features"]
    model = TextModel.from_arrays(folder.shards(MODEL).load(MODEL))
    encoders = {
        name: loaded_encoder(
            FeatureSpace(**spaces[name] | {"revision": facts["revisions"][name]}),
            facts["emotions"],
            usable_devices(device)[0],
        )
        for name in facts["default_features"]
    }

    def score(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        blocks: dict[str, np.ndarray] = {}
        any_cut = np.zeros(len(texts), bool)
        for space, encoder in encoders.items():
            parts, cut = encoder.encode([text.strip() for text in texts], torch.get_num_threads())
            blocks |= {f"{space}.{name}": part for name, part in parts.items()}
            any_cut |= cut
        with threadpool_limits(1):  # idle BLAS threads would spin through the next texts' encoding
            return np.hstack(model.predict(blocks)), any_cut

    return Predictor(facts["emotions"], [f"appraisal_{a}" for a in facts["appraisals"]], score)
