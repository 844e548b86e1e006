"""The neuron explorer's data. Its behaviour is in templates/explorer.js."""

import math
from collections.abc import Iterable
from typing import Any

from affectscope.neurons.reach import Floor
from affectscope.neurons.report.evidence import cannot_tell, evidence
from affectscope.neurons.report.mirroring import repeats
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.blocks import Block, Part, Section, Widget
from affectscope.page.wording import coefficient, p_number, p_value, plural


def explorer(run: R) -> Part | None:
    if not run.has(R.attribute_rsa, R.top_neurons, R.top_neuron_values):
        return None
    data = {
        "concepts": run.concepts,
        "ratingLabel": f"{run.source.capitalize()} rating",
        "attributes": [
            _attribute(run, row) for row in run.at_main_size(R.attribute_rsa).itertuples()
        ],
    }
    blocks: list[Block] = [
        "Pick an attribute, then one of its top neurons. These neurons were chosen because they "
        "fit, so their plots look good even when the fit is luck: q says whether it is more. A "
        "neuron can mirror an attribute by rising with it or by falling.",
        Widget("explorer.html", {"data": data, "repeats": repeats(run)}),
    ]
    return Part(Section("explorer", "Neuron explorer", blocks))


def _attribute(run: R, test: Any) -> dict[str, Any]:
    top, values = (
        run[name][run[name]["attribute"] == test.attribute]
        for name in (R.top_neurons, R.top_neuron_values)
    )
    in_set = top.loc[top["rank"] <= test.n_neurons, "layer"].value_counts()
    activations = values.pivot(index="rank", columns="concept", values="activation").reindex(
        columns=run.concepts
    )
    found, top_set = evidence(test.q, run.alpha), f"top {plural(test.n_neurons, 'neuron')}"
    claim = f"its {top_set} beat chance ({p_value(test.q, 'q')})"
    floor = Floor.of_shuffles(len(run.concepts), "concept", run.settings.inference)
    obstacle = "" if test.q <= run.alpha else floor.obstacle(run.alpha, len(run.attributes))
    return {
        "name": test.attribute,
        "verdict": cannot_tell(claim, obstacle) if obstacle else f"There is {found} that {claim}.",
        "layerTitle": f"Its {top_set}, by layer",
        "layers": in_set.reindex(range(run.facts["n_layers"]), fill_value=0).tolist(),
        "ratings": _compact(run.attribute_scores[test.attribute]),
        "neurons": [
            {
                "rank": int(row.rank),
                "layer": int(row.layer),
                "unit": int(row.unit),
                "tau": coefficient(row.tau),
                "q": p_number(row.q),
                "values": _compact(activations.loc[row.rank]),
            }
            for row in top[top["rank"].isin(activations.index)].itertuples()
        ],
    }


def _compact(values: Iterable[float]) -> list[float | None]:
    return [float(f"{value:.4g}") if math.isfinite(value) else None for value in values]
