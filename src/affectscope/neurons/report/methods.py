"""A methods section written from the run's settings."""

from affectscope.neurons.report import layer_methods, materials, rival_methods
from affectscope.neurons.report.departures import departures
from affectscope.neurons.report.extra_methods import further_analyses
from affectscope.neurons.report.lesions import adjustment
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.blocks import Block, Heading, Part, Section
from affectscope.page.record import DIGITS
from affectscope.page.wording import count, level, listing, percent, plural, sentences
from affectscope.stats.permutation import LONGEST_TAIL

PAPER = (
    "The design follows Li et al. (2023), Language-Specific Representation of Emotion-Concept "
    "Knowledge Causally Supports Emotion Inference, arXiv:2302.09582."
)


def methods(run: R) -> Part:
    names = run.settings.asks_names
    paper = PAPER.replace("design follows", "questions follow") if names else PAPER
    topics = {
        "Design": [sentences(paper, materials.design(run))],
        "Data": [
            *materials.ratings(run),
            materials.similarity(run),
            materials.texts(run),
            materials.brain(run),
            materials.imported(run),
            *materials.public_data(run),
        ],
        "The model and its task": [
            layer_methods.task(run) if names else "",
            sentences(_prompts(run), _tuning(run), _samples(run)) if run.has(R.tuning) else "",
        ],
        "What the model represents": [
            layer_methods.geometry(run),
            rival_methods.describe_decoding_tests(run),
            rival_methods.describe_gain_tests(run),
            *([_rsa(run), _neuron_tests(run)] if run.has(R.attribute_rsa) else []),
        ],
        "What the model needs": [
            layer_methods.interventions(run),
            rival_methods.describe_conditional_interventions(run),
            _lesions(run) if run.has(R.attribute_effects) else "",
        ],
        "Weights": [
            _weights(run),
            rival_methods.describe_conditional_weights(run),
            rival_methods.describe_link_tests(run),
        ],
        "Further analyses": further_analyses(run),
        "Statistics and software": [sentences(_inference(run), _software(run))],
    }
    blocks: list[Block] = []
    for heading, paragraphs in topics.items():
        if any(paragraphs):
            blocks += [Heading(heading), *filter(None, paragraphs)]
    if run.has(R.attribute_rsa) and not names:
        blocks += [Heading("Departures from the paper"), *departures(run)]
    return Part(Section("methods", "Methods", blocks))


def _prompts(run: R) -> str:
    prompts, model = run.settings.prompts, run.facts["model"]
    revision = f"revision {model['revision'][:DIGITS]}, " if model["revision"] else ""
    absent, present = (answer.strip() for answer in prompts.answers)
    start = "random values"
    if prompts.start != "random":
        start = (
            f"the template “{prompts.template.replace('{}', '[concept]')}”, whose slot held a "
            "vector pointing towards the tokens most typical of the concept's training texts; "
            "any further vectors started at random"
        )
    layout = (
        "Prompt and text attended to each other"
        if prompts.layout == "joint"
        else "The prompt attended to the text, but not the text to the prompt"
    )
    if prompts.layout == "joint" and model["causal"]:
        layout = "The model read prompt and text in one sequence"
    return sentences(
        f"The model was {run.model} ({revision}{plural(run.facts['n_layers'], 'layer')} of "
        f"{count(run.facts['layer_width'])} neurons, {run.settings.model.precision} arithmetic), "
        "with its weights frozen.",
        f"For each concept and each of {plural(len(prompts.seeds), 'seed')}, a prompt of "
        f"{plural(run.facts['prompt_length'], 'vector')} was tuned so that the model answered "
        f"“{present}” when a text expressed the concept and “{absent}” otherwise.",
        f"Practice prompts started from {start}. After their tuning, every concept's prompt "
        "started afresh from the practice prompts' mean, so that the start was the same for all "
        "concepts. Only the slot could then differ between concepts."
        if prompts.start == "neutral"
        else f"Prompts started from {start}.",
        "Each prompt was the sum of a base shared by all concepts and the concept's own offset."
        if prompts.shared
        else "",
        f"{layout} (the {prompts.layout} layout).",
    )


def _tuning(run: R) -> str:
    tuning = run.settings.tuning
    if not (tuning.epochs or tuning.steps):
        return "No tuning updates were made."
    length = plural(tuning.epochs, "epoch") if tuning.epochs else plural(tuning.steps, "update")
    practised = ""
    if steps := run.facts.get("practice_steps"):
        later, length = tuning.after_practice, f"{plural(steps, 'update')} of practice"
        practised = (
            f"It went on for {plural(tuning.steps, 'update')} from the common start, with a "
            f"learning rate of {later.learning_rate:g} for the base, a rate of "
            f"{later.offset_learning_rate:g} and a decay of {later.offset_weight_decay:g} for the "
            "offsets, and no concept's gradient longer than twice the median over concepts."
        )
    decay = f"weight decay {tuning.weight_decay:g}, towards the start"
    details = [f"learning rate {tuning.learning_rate:g}", decay]
    if run.settings.prompts.shared:
        details.append(
            f"for the offsets {tuning.offset_learning_rate:g} and {tuning.offset_weight_decay:g}"
        )
    details.append(f"{tuning.schedule} schedule")
    details += [f"warm-up over {plural(tuning.warmup, 'update')}"] * bool(tuning.warmup)
    details += [f"gradients clipped at {tuning.clip:g}"] * bool(tuning.clip)
    details += [f"dropout {tuning.dropout:g}"] * bool(tuning.dropout)
    details += ["no bias correction"] * (not tuning.bias_correction)
    return sentences(
        f"Tuning used AdamW for {length} with {tuning.batch} texts a concept in each update "
        f"({'; '.join(details)}).",
        practised,
        f"The best of {tuning.checkpoints} checkpoints on the dev split was kept"
        + (", by the mean over concepts." if run.settings.prompts.shared else ".")
        if tuning.checkpoints > 1
        else "",
    )


def _up_to(limit: int | None) -> str:
    return "all" if limit is None else f"up to {count(limit)}"


def _samples(run: R) -> str:
    samples = run.settings.samples
    return (
        f"Of the texts that express a concept, {_up_to(samples.train)} were used in the training "
        f"split, {_up_to(samples.dev)} in the dev split and {_up_to(samples.test)} in the test "
        "split, each balanced with texts that do not. Scores come from the test split, pooled over "
        "a concept's texts: the share of right answers, and the area under the ROC curve (AUC)."
    )


def _rsa(run: R) -> str:
    recording = "Activations were recorded elsewhere and supplied as a file."
    if run.settings.asks_names:
        recording = (
            f"Every feed-forward neuron was recorded {run.settings.recording.site} its activation "
            "function, and averaged over each half of a concept's training texts."
        )
    elif run.model and not run.settings.data.activations:
        recording = (
            "Each prompt was run without a text, and every feed-forward neuron was recorded at the "
            f"answer position, {run.settings.recording.site} its activation function."
        )
    return sentences(
        recording,
        "For each neuron, the absolute differences in activation between all pairs of concepts "
        f"were averaged over {'the halves' if run.settings.asks_names else 'seeds'} and compared "
        "with the same differences in each attribute by "
        "Kendall's tau-b, which ranked the neurons (representational similarity analysis).",
    )


def _neuron_tests(run: R) -> str:
    shuffles, sizes = run.settings.inference.permutations, run.attribute_rsa["n_neurons"].unique()
    tail = min(max((shuffles + 1) // 100, 1), LONGEST_TAIL)
    return sentences(
        f"Each attribute's top {listing(map(count, sorted(sizes)), most=50)} neurons were tested "
        f"as a set, by their mean Spearman's rho, against {count(shuffles)} shuffles of the "
        "concepts. The set was chosen anew in every shuffle. To save memory, the neurons were "
        "split at random into fixed groups, and the same share was taken from each.",
        "Single neurons were tested by rho against the same shuffles. Correcting for so many tests "
        f"needs p-values below 1/{count(shuffles + 1)}, so the far tail was pooled: a neuron whose "
        f"rho was among the {count(tail)} highest of its own shuffles was ranked among the highest "
        "shuffles of all neurons for that attribute, each measured by how far it rose above the "
        "rest of its neuron's shuffles, in their standard deviations. A single neuron's p can thus "
        f"be as small as 1/({count(shuffles + 1)} \N{MULTIPLICATION SIGN} the number of neurons). "
        "These tests were corrected over all neurons and attributes together.",
        f"To see whether the choice of neurons repeats, it was made in each half of the "
        f"{run.repeats}." * run.has(R.stability),
    )


def _lesions(run: R) -> str:
    lesions, effects = run.settings.lesions, run.attribute_effects
    sizes = listing(map(count, run.sizes), most=50)
    controls = plural(effects["n_controls"].min(), "control mask")
    design = f"Lesions of {sizes} neurons were made elsewhere, with {controls} at each size."
    if run.model:
        change = (
            "set to zero"
            if lesions.ablation == "zero"
            else "replaced by their mean over training texts"
        )
        choice = "drawn at random"
        if lesions.control == "shuffled":
            choice = (
                "each chosen in the same way from an attribute whose concepts had been shuffled"
            )
        design = sentences(
            "The paper's kind of lesion was also made." * run.has(R.interventions),
            f"The outputs of each attribute's top {sizes} neurons were {change} at every "
            f"position, and the model was scored on {_up_to(run.settings.samples.lesions)} of "
            "each concept's positive test texts and as many negatives.",
            f"There were {controls} of the same size, {choice}.",
            _spared(run),
        )
    return sentences(
        design,
        "Each selective mask's mean accuracy was ranked among the controls', and its drop is the "
        "median of its differences from them.",
        adjustment(effects),
        "An interval holds the drops that this test does not reject. For each concept, all the "
        "selective masks were compared with the controls by Mann and Whitney's statistic, allowing "
        "for the overlap of the masks of correlated attributes.",
    )


def _spared(run: R) -> str:
    if not (n := run.facts.get("n_spared")):
        return ""
    return (
        f"No mask held the {plural(n, 'neuron')} ({percent(n / run.facts['n_neurons'])}) with the "
        "largest output."
    )


def _weights(run: R) -> str:
    if not run.has(R.attribute_weights):
        return ""
    return sentences(
        "An attribute's weight is Kendall's tau-b between its differences and the mean judged "
        "dissimilarities, tested by shuffling the concepts, with an interval from "
        f"{count(run.settings.inference.bootstraps)} bootstrap samples of the concepts and, where "
        "there were several, the participants.",
        "The noise ceiling runs from the tau between two halves of the participants to its "
        "Spearman-Brown estimate for the true similarities."
        * bool(run.noise_ceiling["lower"].notna().all()),
    )


def _software(run: R) -> str:
    versions = run.provenance["versions"]
    libraries = ["python", "numpy", "scipy", *["torch", "transformers"] * bool(run.model)]
    used = listing(f"{name} {versions[name]}" for name in libraries if name in versions)
    return (
        f"Shuffles and resamples used the random seed {run.settings.inference.seed}. The analyses "
        f"were run with affectscope {versions['affectscope']}" + f" ({used})" * bool(used) + "."
    )


def _inference(run: R) -> str:
    return sentences(
        "Unique parts are partial Spearman correlations, which are given as descriptions and "
        "were not tested."
        if run.has(R.unique_effects)
        else "",
        f"All tests were one-sided, at a level of {level(run.alpha)}. Benjamini and Hochberg's "
        "procedure gave the q-values.",
        rival_methods.describe_refinement(run),
        "Simes's test allowed for the choice among lesion sizes."
        if run.has(R.attribute_effects) and len(run.sizes) > 1
        else "",
    )
