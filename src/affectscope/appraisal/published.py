"""Campero et al.'s two tables. They serve the "paper" column alone."""

import numpy as np
import pandas as pd

from affectscope.appraisal.compare import BOTH, TEXT
from affectscope.appraisal.results import AppraisalResults as R
from affectscope.appraisal.scores import CHANCE, ONE_READER
from affectscope.appraisal.settings import AppraisalStudy

ACCURACY = {
    "Chance": {TEXT: 0.05},
    "Appraisals": {"appraisals": 0.58},
    "Word2Vec": {BOTH: 0.44, TEXT: 0.10},
    "DeepMoji": {BOTH: 0.53, TEXT: 0.40},
    "Multitask": {BOTH: 0.64, TEXT: 0.42},
    "One human reader": {TEXT: 0.65},
}
REGIONS = ("DMPFC", "MMPFC", "RTPJ", "ToM")
TAU = {
    "Appraisals": (0.25, 0.19, 0.24, 0.27),
    "DeepMoji": (0.21, 0.16, 0.23, 0.25),
    "Multitask": (0.26, 0.19, 0.27, 0.29),
}


def _counterparts(settings: AppraisalStudy) -> dict[str, list[str]]:
    """Our rows for each of the paper's. Its best model is also set beside ours."""
    kinds = {space.kind: name for name, space in reversed(settings.features.items())}
    return {
        "Chance": [CHANCE],
        "Appraisals": ["appraisals"],
        "Word2Vec": [kinds.get("vectors", "")],
        "DeepMoji": [kinds.get("deepmoji", "")],
        "Multitask": ["multitask", "default"],
        "One human reader": [ONE_READER],
    }


def reproduction_table(tables: dict[str, pd.DataFrame], settings: AppraisalStudy) -> pd.DataFrame:
    """`ours` is empty where the study has no such model."""
    ours = {"accuracy": tables[R.prediction].set_index(["features", "input"])["accuracy"].to_dict()}
    if R.brain_rsa in tables:
        ours["tau"] = tables[R.brain_rsa].set_index(["features", "region"])["tau"].to_dict()
    taus = {model: dict(zip(REGIONS, row, strict=True)) for model, row in TAU.items()}
    rows = [
        {
            "quantity": f"{measure}: {model}, {setting}" + " (default)" * (features == "default"),
            "paper": value,
            "ours": ours.get(measure, {}).get((features, setting), np.nan),
            "measure": measure,
            "model": model,
            "features": features,
            "setting": setting,
        }
        for measure, table in (("accuracy", ACCURACY), ("tau", taus))
        for model, values in table.items()
        for features in _counterparts(settings)[model]
        for setting, value in values.items()
    ]
    return pd.DataFrame(rows)
