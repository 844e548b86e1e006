"""Each way in which a run differs from what Li et al. did, going by their code."""

from typing import Literal

from affectscope.neurons.results import NeuronResults as R
from affectscope.page.blocks import Finding
from affectscope.page.wording import count, listing, plural, sentences

PAPER_SIZES = [1500, 2000, 2500, 3000, 4000, 5000, 6000]
PAPER_TUNING = {
    "learning_rate": 0.002,
    "weight_decay": 0.01,
    "schedule": "constant",
    "warmup": 0,
    "clip": 0.0,
    "bias_correction": False,
    "dropout": 0.1,
}
STARTS = {
    "data": (
        "The paper's prompts start at random. These start from the tokens typical of each "
        "concept's texts, which brings concept words into the prompt. Neurons may therefore "
        "mirror what the model knows of those words, and not anything learned in tuning. "
        "Compare the untrained prompts."
    ),
    "neutral": (
        "The paper's prompts start at random. These all start from one prompt, so that, as in the "
        "paper, every difference between concepts is learned from the labels. That prompt had "
        "been tuned beforehand, with the concepts' typical tokens in its slot."
    ),
}
Departures = dict[str, str | Literal[False]]
"""What to say on each topic, or False where the run does as the paper did."""


def departures(run: R) -> list[Finding]:
    topics = _data(run)
    if run.model:
        topics |= _model(run) | _prompts(run) | _tuning(run) | _scoring(run) | _lesions(run)
    return [Finding(topic, text) for topic, text in (topics | _tests(run)).items() if text]


def _data(run: R) -> Departures:
    return {
        "Data": not run.settings.replicates
        and (
            "The concepts and ratings are this study's own. The paper had 27 emotions, 14 "
            "attributes and the GoEmotions texts."
        ),
        "Labels": run.settings.model_labelled
        and ("A language model gave the labels and ratings. The paper's came from people."),
    }


def _model(run: R) -> Departures:
    name, precision, limit = str(run.model), run.settings.model.precision, run.facts["token_limit"]
    return {
        "Model": name.rpartition("/")[2] != "roberta-base"
        and f"This run studies {name}, and the paper roberta-base.",
        "Precision": precision != "fp32"
        and f"The paper used fp32 arithmetic. In {precision}, a few answers can change.",
        "Text length": limit != 256 and f"Texts were cut at {count(limit)} tokens, not 256.",
        "Recording": run.settings.recording.site == "before"
        and (
            "Neurons were read before their activation function, as the paper's text says. Its "
            "code reads them after."
        ),
    }


def _prompts(run: R) -> Departures:
    prompts, length = run.settings.prompts, run.facts["prompt_length"]
    absent, present = prompts.answers
    consequence = (
        "That is much faster, but a different method: the prompt cannot change how the text is "
        "read."
    )
    if run.facts["model"]["causal"]:
        consequence = "This model reads left to right, so that is the text followed by the prompt."
    return {
        "Layout": prompts.layout == "readout"
        and (
            "In the paper, prompt and text see each other. Here the text sees only itself (the "
            f"readout layout). {consequence}"
        ),
        "Prompt length": length != 100 and f"Prompts had {plural(length, 'vector')}, not 100.",
        "Start": STARTS.get(prompts.start, False),
        "Shared base": prompts.shared
        and (
            "The paper tunes each prompt alone. A shared base couples the concepts: each prompt "
            "is shaped by the other concepts' texts too, so their activations are not "
            "independent."
        ),
        "Answer words": prompts.answers != ("negative", "positive")
        and (
            f"The model chose between “{absent.strip()}” and “{present.strip()}”. The authors' "
            "code uses “negative” and “positive”, with no leading space, which may favour "
            "valence. Their text says “no” and “yes”."
        ),
        "Positions": prompts.positions != "zero"
        and (
            "The model's own position ids were used. The authors' code counts from 0 and gives "
            "the prompt no token type."
        ),
    }


def _tuning(run: R) -> Departures:
    seeds, tuning = len(run.settings.prompts.seeds), run.settings.tuning.model_dump()
    changed = listing(
        {"clip": "clipping", "warmup": "warm-up"}.get(name, name.replace("_", " "))
        for name, value in PAPER_TUNING.items()
        if tuning[name] != value
    )
    decay = "Weight decay pulls a prompt towards its start here, and towards 0 in their code."
    return {
        "Seeds": seeds != 12 and f"This run has {plural(seeds, 'seed')}, and the paper 12.",
        "Tuning": sentences(
            f"It differs from the authors' in {changed}." if changed else "",
            decay if tuning["weight_decay"] else "",
            "The authors' batch size and number of epochs are not known.",
        ),
    }


def _scoring(run: R) -> Departures:
    samples = run.settings.samples
    limits = {
        "training": samples.train,
        "dev": samples.dev,
        "test": samples.test,
        "lesion": samples.lesions,
    }
    limited = listing(f"{count(n)} in the {use} sample" for use, n in limits.items() if n)
    return {
        "Test split": (
            "Scores come from held-out test texts, each counted once. The authors' code scores "
            "the dev split that also chose the checkpoint, and averages over batches."
        ),
        "Negatives": (
            "No negative text carries the concept's label. The authors' code draws them from the "
            "whole split."
        ),
        "Sampled texts": bool(limited)
        and (f"A concept's positive texts were limited to {limited}. The paper uses them all."),
    }


def _lesions(run: R) -> Departures:
    lesions, spared = run.settings.lesions, run.facts["n_spared"]
    return {
        "Lesion sizes": run.sizes != PAPER_SIZES
        and (
            f"Masks held {listing(map(count, run.sizes))} neurons. The paper has seven sizes, "
            "from 1,500 to 6,000."
        ),
        "Spared neurons": spared > 0
        and (
            f"The {plural(spared, 'neuron')} with the largest output stayed out of every mask, "
            "because one such neuron can disable a model by itself. The paper spares none."
        ),
        "Controls": lesions.control == "shuffled"
        and (
            "Control masks were chosen like the selective ones, from shuffled attributes. The "
            "paper draws them uniformly from all neurons."
        ),
        "Ablation": lesions.ablation == "mean"
        and "Lesioned neurons were held at their mean. The paper sets them to zero.",
    }


def _tests(run: R) -> Departures:
    return {
        "Test of neurons": (
            "Significance comes from shuffling the concepts. The paper's test takes the pairs of "
            "concepts as independent, which they are not."
        ),
        "Test of lesions": run.has(R.attribute_effects)
        and (
            "Each selective mask is ranked against all the controls of its size. The paper "
            "compares it with one random mask, and counts every concept and seed as a replicate."
        ),
        "Test of weights": run.has(R.attribute_weights)
        and (
            "Tests and intervals allow for the sampling of concepts. The paper resamples only "
            "the participants."
        ),
        "Test of drop against weight": run.has(R.weight_effect)
        and (
            "Attributes are the units, and their redundancy is held constant. The paper's units "
            "are the concepts, which all share the same masks and weights."
        ),
    }
