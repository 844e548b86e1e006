"""What `check` says of a neuron study: its work, time and memory, found without weights."""

import numpy as np

from affectscope.neurons.analysis_cost import Shape, analysis_cost
from affectscope.neurons.inputs import Inputs
from affectscope.neurons.masks import count_control_masks
from affectscope.neurons.reach import enough_draws
from affectscope.neurons.settings import NeuronStudy
from affectscope.running.plan import Plan


def plan_study(settings: NeuronStudy, inputs: Inputs) -> Plan:
    concepts, attributes = inputs.human.scores.shape
    recipe, extras = inputs.recipe, settings.extras
    judged = "with" if inputs.human.judgments is not None else "without"
    facts = [f"{concepts} concepts and {attributes} attributes, {judged} similarity judgments."]
    facts += [
        f"Participants in {row.table}: {row.kept} kept, {row.excluded} excluded."
        for row in inputs.human.tables["participants"].itertuples()
    ]
    facts += inputs.record.notes
    facts.append(f"Covariates (inference.covariates): {', '.join(inputs.covariates) or 'none'}.")
    if inputs.task is None:
        shape = Shape()
        if (stored := inputs.activations) is not None:
            layers = int(stored["layer"].max()) + 1
            shape = Shape(stored.sizes["neuron"], layers, stored.sizes["seed"])
        facts.append(
            f"Stored activations of {shape.neurons:,} neurons. " * bool(shape.neurons)
            + "No model is run."
        )
        return Plan(facts, *analysis_cost(settings, inputs.human, shape))
    source, corpus = inputs.task.source, inputs.task.corpus
    counts = corpus.counts().set_index("split")
    facts += [
        f"Texts: {', '.join(f'{n:,} {split}' for split, n in counts['n'].items())}. "
        f"{counts['n_empty'].sum():,} are empty, {counts['n_cut'].sum():,} are cut to "
        f"{corpus.token_limit} tokens, and {corpus.n_repeated:,} that recur in a "
        "later split are used there only.",
        f"{source.name}: {source.n_layers} layers of {source.layer_width:,} neurons."
        if source.n_neurons
        else f"{source.name}: {source.n_layers} layers with no plain feed-forward neurons, so "
        "lesions and the analyses of single neurons are left out.",
    ]
    if inputs.naming:
        from affectscope.neurons.names.estimate import naming_work

        said, seconds, memory = naming_work(inputs.naming, inputs.human.scores)
        analysis = analysis_cost(
            settings, inputs.human, Shape(source.n_neurons, source.n_layers, 1)
        )
        return Plan(facts + said, seconds + analysis.seconds, max(memory, analysis.gb))
    assert recipe

    # Imported here because a study of stored activations does without torch.
    from affectscope.neurons.prompts.estimate import model_work
    from affectscope.neurons.prompts.tracking import build_prompt_designs

    seeds = len(settings.prompts.seeds)
    controls = count_control_masks(settings.lesions, attributes, settings.inference.alpha)
    masks = len(inputs.sizes) * (attributes * (1 + extras.least_related) + controls)
    masks += len(set(extras.doses) - {0, 1}) * (attributes + min(attributes, controls))
    facts += [
        f"{concepts * seeds} prompts of {recipe.length} vectors, in the "
        f"{settings.prompts.layout} layout.",
        f"The smallest test sample has {np.bincount(recipe.test.pairs.concepts).min()} texts, "
        "half of them positive.",
        f"{masks:,} lesioned models each give {seeds * len(recipe.lesion_sample.pairs):,} answers. "
        f"With {controls} controls, no lesion's p-value can be below {1 / (controls + 1):.3g}; a "
        f"lone effect needs {enough_draws(attributes, settings.inference.alpha)} to survive "
        "correction.",
    ]
    designs = build_prompt_designs(settings, recipe, inputs.human.scores)
    facts += [design.summary(settings.inference.alpha) for design in designs]
    seconds, memory = model_work(settings, recipe, masks, designs)
    others = (settings.prompts.start == "data") + extras.text_means + extras.untrained_model
    shape = Shape(source.n_neurons, source.n_layers, seeds)
    analysis = analysis_cost(settings, inputs.human, shape, others)
    return Plan(facts, seconds + analysis.seconds, max(memory, analysis.gb))
