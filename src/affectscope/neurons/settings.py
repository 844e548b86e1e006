"""Settings of the neuron study."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from affectscope.data.settings import Source, Table
from affectscope.people.settings import ConceptData, RatingsTable, RdmFile
from affectscope.running.settings import BaseStudy
from affectscope.settings import Distinct, Inference, ModelName, OneOrMany, Settings, commit_key
from affectscope.survey.settings import Survey

Depth = Annotated[float, Field(ge=0, le=1)]
Word = Annotated[str, Field(pattern=r"\S")]
SENTENCES = (
    "I feel {name}.", "Today it was all {name}.", "There is a word for it: {name}.",
    "Her face showed {name}.", "He spoke with {name}.", "It left me with {name}.",
    "We all know {name}.", "Then came {name}.", "They described it as {name}.",
    "The poem is about {name}.", "I can only call it {name}.", "So this is {name}.",
    "In a word, {name}.", "She wrote of {name}.", "What stayed was {name}.",
    "You could hear the {name}.", "It began with {name}.", "My mood: {name}.",
    "That evening brought {name}.", "I remember the {name}.",
)  # fmt: skip


class Model(Settings):
    name: ModelName = "FacebookAI/roberta-base"
    """A name on the Hugging Face hub, or a folder."""
    revision: str | None = None
    """A branch, tag or commit on the hub. The commit that was used is recorded, and a
    resumed run keeps it."""
    precision: Literal["fp32", "bf16"] = "fp32"
    """`bf16` is faster on recent GPUs and processors, and changes a few answers. The
    prompts' activations are always recorded in fp32."""
    max_text_tokens: int = Field(256, ge=1)
    """Longer texts are cut to this many tokens, or to what the model can hold, and counted."""

    @property
    def asked(self) -> str:
        return commit_key(self.name, self.revision)


class TextRatings(RatingsTable):
    id: str = "id"
    """The column that this table shares with `data.texts`. It takes the place of `concept`."""
    splits: Annotated[list[Literal["train", "dev", "test"]], OneOrMany, Distinct] = Field(
        ["dev", "test"], min_length=1
    )
    """The splits whose texts' ratings are averaged. The training texts give the concepts' vectors,
    so their ratings would share those texts' sampling error with the vectors."""


class NeuronData(ConceptData):
    text_ratings: TextRatings | None = None
    """Ratings of single texts. A concept's score is the mean over the texts with its label."""
    agreement: Table | None = None
    """Raters' agreement on the texts' labels: `concept` and `kappa`, or each rater's labels."""
    brain: Annotated[list[RdmFile], OneOrMany] = []
    """Dissimilarity matrices of the concepts, for each brain region, to compare with each layer."""
    activations: Source | None = None
    """Activations made elsewhere, as NPZ. With these and no texts, no model is run."""
    layers: int | None = Field(None, ge=1)
    """How many layers those activations span, if the file does not say."""
    accuracy: Table | None = None
    """Intact accuracy measured elsewhere: `concept`, `seed`, `accuracy`."""
    lesions: Table | None = None
    """Lesions made elsewhere: `condition`, `concept`, `seed`, `attribute`, `n_neurons`,
    `accuracy`."""


def _with_breaks(template: str) -> str:
    """TOML's single quotes, and the shell, leave a backslash and an n as they are."""
    return template.replace("\\n", "\n")


class Task(Settings):
    ask: Literal["prompts", "names"] = "prompts"
    """`names` has the model name the concept after `template`, with nothing tuned. `prompts` tunes
    the paper's soft prompts. A study that names a model but has no texts asks for names."""
    template: Annotated[str, AfterValidator(_with_breaks)] = (
        'Comment: "{text}"\nThe writer of this comment feels a sense of'
    )
    """What the model reads before the name, in your texts' language. For a masked model, `{name}`
    may mark where the name goes. `\\n` is a line break."""
    chat: bool = False
    """Use the model's chat template. The last line of `template` begins its reply."""
    names: dict[str, Annotated[list[Word], OneOrMany, Field(min_length=1, max_length=20)]] = {}
    """Wordings that replace a concept's name, such as `joy = ["joy", "happiness"]`. By
    default the name itself is used, in small letters."""
    sentences: Annotated[list[str], Distinct] = Field(
        list(SENTENCES), min_length=8, max_length=1000
    )
    """In a study without texts, each concept's name in each of these stands for it."""
    dev_only: bool = False
    """Score only the dev texts, and test nothing. Use it to choose a template or a model without
    seeing any finding."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        before, _, after = self.template.partition("{name}")
        if before.count("{text}") != 1 or "{text}" in after or "{name}" in after:
            raise ValueError("template needs {text} once, and may have {name} once after it")
        if not all("{name}" in sentence for sentence in self.sentences):
            raise ValueError("each of sentences needs {name}")
        return self


class Geometry(Settings):
    site: Literal["residual", "neurons"] = "residual"
    """What is compared layer by layer: the layer's output (the residual stream), or its
    feed-forward neurons. Prompts and imported activations always use the neurons."""
    pooling: Literal["answer", "text"] = "answer"
    """Read each text at the answer position, or take the mean over its own tokens."""
    remove_neutral: int = Field(0, ge=0, le=100)
    """Take out of the residual stream this many leading principal components of the training texts
    that have one of `data.other_labels`."""


class Interventions(Settings):
    methods: Annotated[list[Literal["erase", "steer", "lesion"]], OneOrMany, Distinct] = ["erase"]
    """`erase` removes an attribute's direction, `steer` pushes along it, and `lesion` holds the
    best-matching neurons at their means. Prompts allow `lesion` alone, which is their default. The
    verdict rests on `erase`, or else on `lesion`. An empty list skips the interventions."""
    controls: int | None = Field(None, ge=2, le=10_000)
    """Controls for each method. By default, just enough for a lone effect to survive correction
    (20 for each attribute, less one), and 99 at least."""
    erase_depth: tuple[Depth, Depth] = (0.25, 0.75)
    """The stretch of layers in which a direction is erased, as shares of the model's depth."""
    steer_depth: Depth = 0.667
    """The share of the model's depth at which it is steered."""
    strength: float = Field(0.25, gt=0, le=10)
    """The push, as a share of a typical standardised state's length."""
    doses: Annotated[list[float], OneOrMany, Distinct] = Field([-2, -1, 2], max_length=50)
    """More multiples of that push, for the curve of dose and response. They are not tested."""
    lesion_share: float = Field(0.05, gt=0, le=0.5)
    """The share of the model's neurons in a lesion."""
    lesion_depth: float = Field(0.25, ge=0, le=0.5)
    """Lesions spare the layers below this share of the depth."""
    deals: int = Field(3, ge=1, le=20)
    """How often the concepts are dealt into three folds. The texts are shared among the deals."""
    seed: int = Field(0, ge=0)
    """Seeds the deals and the controls."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.erase_depth[0] >= self.erase_depth[1]:
            raise ValueError("erase_depth is the lower share, then the higher")
        return self


class Prompts(Settings):
    layout: Literal["readout", "joint"] = "readout"
    """`joint` is the paper's: prompt and text see each other. In `readout` the text sees only
    itself, so it is encoded once for all prompts."""
    length: int = Field(3, ge=1, le=400)
    """Vectors in a prompt; more if `template` needs them. Those it does not fill start random."""
    start: Literal["neutral", "data", "random"] = "neutral"
    """`data` starts from `template`, filled with the tokens that mark the concept's training
    texts. `neutral` first tunes such prompts for practice, and then starts every concept from
    their mean. `random` is the paper's. Without a shared base, the default is `data`."""
    template: str = "{}?"
    """The words that a `data` start, or the practice, begins with. `{}` stands for the concept."""
    shared: bool = True
    """Tune one base for all concepts plus an offset for each. The paper's prompts are separate."""
    answers: tuple[str, str] = (" No", " Yes")
    """The words for "absent" and "present", one token each. A leading space counts."""
    positions: Literal["model", "zero"] = "model"
    """`zero` is the paper's: position ids from 0, and no token type on the prompt."""
    seeds: Annotated[list[Annotated[int, Field(ge=0)]], OneOrMany, Distinct] = Field(
        [1, 2], min_length=1, max_length=100
    )
    """One prompt is tuned for each concept and seed."""

    @model_validator(mode="before")
    @classmethod
    def _start_of_separate_prompts(cls, values: Any) -> Any:
        separate = isinstance(values, dict) and not values.get("shared", True)
        return {"start": "data", **values} if separate else values

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.start == "neutral" and not self.shared:
            raise ValueError('start = "neutral" needs shared = true')
        if self.template.count("{}") != 1:
            raise ValueError("template needs exactly one {} for the concept")
        return self


class AfterPractice(Settings):
    learning_rate: float = Field(0.002, gt=0)
    """With a `neutral` start, `tuning`'s rates serve the practice. This is the base's after it."""
    offset_learning_rate: float = Field(0.007, gt=0)
    """The offsets' rate after the practice."""
    offset_weight_decay: float = Field(2.0, ge=0)
    """Their decay. More of it makes seeds agree better, and costs accuracy."""


class Tuning(Settings):
    steps: int = Field(700, ge=0, le=1_000_000)
    """Updates for each prompt, unless `epochs` is set. Practice takes half as many again."""
    epochs: int | None = Field(None, ge=1, le=1000)
    """Passes over each concept's balanced sample, for separate prompts."""
    batch: int = Field(2, ge=2, le=1024, multiple_of=2)
    """Texts for each concept in one update."""
    learning_rate: float = Field(0.02, gt=0)
    """AdamW's rate for a separate prompt, or for the shared base."""
    weight_decay: float = Field(0.5, ge=0)
    """AdamW's decay for the same, which pulls it back towards its start."""
    offset_learning_rate: float = Field(0.002, gt=0)
    """The rate for each concept's offset from a shared base."""
    offset_weight_decay: float = Field(1.0, ge=0)
    """The offsets' decay."""
    schedule: Literal["linear", "constant"] = "linear"
    """`linear` lowers the rates to 0 by the last update."""
    warmup: int = Field(20, ge=0)
    """Updates over which the rates first rise from 0. The paper has none."""
    clip: float = Field(1.0, ge=0)
    """The greatest gradient norm. 0 turns clipping off."""
    bias_correction: bool = True
    """Adam's correction of its first updates. The paper has none."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """Dropout in the frozen model while tuning. The paper has 0.1."""
    checkpoints: int = Field(2, ge=1, le=1000)
    """How often the dev split is scored, evenly spaced. The best checkpoint is kept."""
    after_practice: AfterPractice = AfterPractice()


class Samples(Settings):
    train: int | None = Field(300, ge=1)
    """The most training texts for a concept. Prompts meet as many texts without it."""
    dev: int | None = Field(50, ge=1)
    """The same for the dev split, by which to choose checkpoints and templates."""
    test: int | None = Field(None, ge=1)
    """The same for the test split, on which the intact model is scored. By default, all."""
    lesions: int | None = Field(30, ge=1)
    """The same for the sample of the test split on which lesions and interventions are scored."""
    controls: int | None = Field(20, ge=2)
    """How many of a concept's training texts the names task uses for the controls in `extras`."""
    seed: int = Field(0, ge=0)
    """Seeds the automatic splits and the choice of texts."""


class Recording(Settings):
    site: Literal["after", "before"] = "after"
    """Record each neuron after its activation function (the down projection's input, as in the
    authors' code) or before it (as in the paper's text)."""


class Lesions(Settings):
    sizes: Annotated[list[Annotated[float, Field(gt=0)]], OneOrMany, Distinct] = Field(
        [0.1], min_length=1, max_length=50
    )
    """Neurons in a mask: a count, or below 1 a share of the model's neurons. The extras use the
    first size."""
    controls: int | None = Field(None, ge=2, le=10_000)
    """Control masks for each size. By default, just enough for a lone effect to survive correction
    (20 for each attribute, less one), and 39 at least."""
    control: Literal["shuffled", "uniform"] = "shuffled"
    """`shuffled` picks neurons in the same way from an attribute with its concepts shuffled.
    `uniform` is the paper's: any neurons, at random."""
    spare: float = Field(0.001, ge=0, lt=0.5)
    """The share of neurons, those with the largest output, that no mask holds. One of them can
    disable a model by itself. The paper spares none."""
    ablation: Literal["zero", "mean"] = "mean"
    """What replaces a lesioned neuron's output: its mean over training texts, or 0 as in the paper,
    which can bias the answers one way."""
    seed: int = Field(0, ge=0)
    """Seeds the control masks."""


class Extras(Settings):
    text_means: bool = False
    """Also represent each concept by the mean activation over its training texts."""
    untrained_model: bool = False
    """Also take those means from a copy of the model with random weights. With names, this is on
    by default."""
    shuffle_words: bool = False
    """Also take them from texts whose words are shuffled. It needs names, and is then on by
    default."""
    least_related: bool = False
    """Also lesion the neurons least related to each attribute."""
    doses: Annotated[list[Annotated[float, Field(ge=0)]], OneOrMany, Distinct] = Field(
        [], max_length=50
    )
    """Also scale the selected neurons by these factors, for dose-response curves."""
    hide_words: bool = False
    """Also score the test texts with the concepts' own words hidden. With names, this is on by
    default, and also applies to the training texts."""
    words: dict[str, list[str]] = {}
    """More words to hide, by concept, such as `joy = ["happy", "glad"]`."""


class NeuronInference(Inference):
    covariates: Literal["auto"] | Annotated[list[Word], OneOrMany] = "auto"
    """The attributes that the conditional tests hold constant. `auto` takes the one that correlates
    most with the others, if any correlation reaches .3; it does not look at the model."""


def _with_defaults(
    values: dict[str, Any], section: str, defaults: dict[str, Any]
) -> dict[str, Any]:
    provided = values.get(section, {})
    return {**values, section: defaults | provided} if isinstance(provided, dict) else values


class NeuronStudy(BaseStudy):
    SMOKE_LIMITS: ClassVar[dict[str, int]] = {
        "prompts.seeds": 2,
        "prompts.length": 4,
        "tuning.steps": 4,
        "tuning.epochs": 1,
        "tuning.batch": 2,
        "tuning.checkpoints": 1,
        "samples.train": 4,
        "samples.dev": 2,
        "samples.test": 2,
        "samples.lesions": 1,
        "lesions.sizes": 1,
        "lesions.controls": 6,
        "extras.doses": 2,
        "interventions.controls": 6,
        "inference.permutations": 99,
        "inference.bootstraps": 99,
    }

    kind: Literal["neurons"] = "neurons"
    """The neuron study."""
    replicates: Literal["li2023"] | None = None
    """Also run that paper's own procedures, and set its numbers beside ours."""
    model: Model = Model()
    task: Task = Task()
    data: NeuronData = NeuronData()
    geometry: Geometry = Geometry()
    interventions: Interventions = Interventions()
    prompts: Prompts = Prompts()
    tuning: Tuning = Tuning()
    samples: Samples = Samples()
    recording: Recording = Recording()
    lesions: Lesions = Lesions()
    extras: Extras = Extras()
    inference: NeuronInference = NeuronInference()
    survey: Survey = Survey()

    @model_validator(mode="before")
    @classmethod
    def _apply_task_defaults(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        data = values.get("data", {})
        if isinstance(data, dict) and "model" in values:
            has_input = any(data.get(key) is not None for key in ("texts", "activations"))
            if not has_input and not values.keys() & {"prompts", "replicates"}:
                values = _with_defaults(values, "task", {"ask": "names"})
        task = values.get("task", {})
        if (task.get("ask") if isinstance(task, dict) else getattr(task, "ask", None)) == "names":
            controls = dict.fromkeys(["hide_words", "shuffle_words", "untrained_model"], True)
            return _with_defaults(values, "extras", controls)
        return _with_defaults(values, "interventions", {"methods": ["lesion"]})

    @property
    def asks_names(self) -> bool:
        return self.task.ask == "names"

    @model_validator(mode="after")
    def _check(self) -> Self:
        prompts_only = {
            "replicates": self.replicates,
            "data.activations": self.data.activations,
            "extras.text_means": self.extras.text_means,
            "extras.least_related": self.extras.least_related,
            "extras.doses": self.extras.doses,
        }
        names_only = {
            "extras.shuffle_words": self.extras.shuffle_words,
            "task.dev_only": self.task.dev_only,
        }
        unsupported = prompts_only if self.asks_names else names_only
        if key := next((key for key, value in unsupported.items() if value), None):
            required_task = "prompts" if self.asks_names else "names"
            raise ValueError(f'{key} needs task.ask = "{required_task}"')
        if self.prompts.shared and self.tuning.epochs:
            raise ValueError("tuning.epochs needs prompts.shared = false; or use tuning.steps")
        if self.prompts.start == "neutral" and not self.tuning.steps:
            raise ValueError('untuned prompts are all alike, unless prompts.start = "data"')
        return self
