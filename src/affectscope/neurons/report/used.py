"""Which of a study's settings had any part in its results."""

from copy import deepcopy
from functools import reduce
from typing import Any

from affectscope.neurons.results import NeuronResults as R


def used_settings(run: R) -> dict[str, Any]:
    """Without those of work that was not done, and with the model that was actually run."""
    settings = deepcopy(run.provenance["settings"])  # An earlier version stored fewer settings.
    if run.model:
        settings["model"] |= {key: run.facts["model"][key] for key in ("name", "revision")}
    if run.has(R.attribute_rsa):
        settings["lesions"]["sizes"] = run.facts["sizes"]
    if run.has(R.attribute_effects):
        settings["lesions"]["controls"] = int(run.attribute_effects["n_controls"].min())
    for name in _unused(run):
        *groups, last = name.split(".")
        reduce(lambda group, key: group.get(key) or {}, groups, settings).pop(last, None)
    return settings


def _unused(run: R) -> list[str]:
    settings, names = run.settings, run.settings.asks_names
    prompts = bool(run.model) and not names
    methods = set(run.interventions["method"]) if run.has(R.interventions) else set()
    needs = {
        "model task samples recording": run.model,
        "prompts tuning extras.text_means extras.least_related extras.doses": prompts,
        "extras": run.model,
        "extras.shuffle_words task.dev_only": names,
        "samples.controls": names and run.has(R.baseline_gains),
        "inference.covariates": "covariates" in run.facts,
        "lesions.controls lesions.control lesions.spare lesions.ablation lesions.seed": prompts,
        "lesions": run.has(R.attribute_rsa),
        "task.template task.chat task.names geometry": names,
        "task.sentences": names and not settings.data.texts,
        "interventions": methods,
        "interventions.erase_depth": "erase" in methods,
        "interventions.steer_depth interventions.strength interventions.doses": "steer" in methods,
        "interventions.lesion_share interventions.lesion_depth": "lesion" in methods,
        "samples.lesions": prompts or methods,
        "prompts.template": settings.prompts.start != "random",
        "tuning.after_practice": settings.prompts.start == "neutral",
        "tuning.steps": not settings.tuning.epochs,
        "tuning.offset_learning_rate tuning.offset_weight_decay": settings.prompts.shared,
        "extras.words": settings.extras.hide_words,
        "data.layers": not run.model,
    }
    return [name for group, needed in needs.items() if not needed for name in group.split()]
