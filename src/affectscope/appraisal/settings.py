"""Settings of the appraisal study."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from affectscope.data.settings import Codes, TableWithTexts, TextsTable
from affectscope.errors import did_you_mean
from affectscope.people.settings import RdmFile, ScaledTable
from affectscope.running.settings import BaseStudy
from affectscope.settings import Distinct, Location, ModelName, OneOrMany, Settings

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$")]
RESERVED_NAMES = ("default", "appraisals", "multitask", "chance")


class StoriesTable(TableWithTexts):
    test_split: str = "test"
    """With a `split` column, the value that marks test stories. All others are training stories."""
    keep_writers_together: bool = True
    """With a `writer` column, nobody's stories are both trained on and tested: a writer stays in
    one fold, and a given split loses the training stories of its test writers."""


class AppraisalsTable(ScaledTable):
    attributes: Codes = []
    """The appraisals to use; `*` stands for any characters. By default, all of a long table's, or
    all columns of numbers but those that describe the story, the rater or the session."""
    ignore: Codes = []
    """Columns, or a long table's attributes, to leave out; `*` stands for any characters."""


class ReadersTable(ScaledTable):
    ignore: Codes = []
    """Columns that hold no votes; `*` stands for any characters."""


class AppraisalData(Settings):
    stories: StoriesTable
    """Columns `text` and `emotion`; optionally `id`, `writer` and `split`."""
    appraisals: AppraisalsTable | None = None
    """`id` or `text`, and a column for each appraisal. A story's rows are averaged. It may be the
    same file as `stories`, and may have gaps."""
    readers: ReadersTable | None = None
    """People's guesses: `id` or `text`, and either `emotion` (a row for each guess) or a column of
    votes for each emotion."""
    brain: Annotated[list[RdmFile], OneOrMany] = []
    """Dissimilarity matrices of the emotions, for each brain region."""
    emoji: TextsTable | None = None
    """Texts labelled with an emoji, for the multitask model's second task."""
    concepts: Annotated[list[str], Distinct] = []
    """The emotions to study. By default, all that the stories have."""
    max_stories: int | None = Field(None, ge=4)
    """Use a random sample of this many stories of each emotion (in training, and again in test)."""


class FeatureSpace(Settings):
    kind: Literal["encoder", "question", "vectors", "deepmoji"] = "encoder"
    """`encoder`: the pooled states of a Hugging Face encoder or sentence model. `question`: the
    states and answers of an instruction-tuned T5 model that is asked for the emotion. `vectors`:
    the mean of word vectors. `deepmoji`: DeepMoji's pooled layer."""
    model: ModelName | None = None
    """A name on the Hugging Face hub, or a folder. For `deepmoji`, `Uberduck/torchmoji`."""
    revision: str | None = None
    """A branch, tag or commit on the hub. The commit that was used is always recorded."""
    path: Location | None = None
    """For `vectors`: a word2vec (binary or text), GloVe or fastText `.vec` file."""
    layer: int | None = Field(None, ge=0)
    """For `encoder`: average this layer's states (0 is the embeddings). By default the last layer,
    pooled as a sentence model prescribes."""
    question: str = "{text}\n\nWhich emotion did the person feel?\nOPTIONS: {emotions}"
    """For `question`: what is asked. `{emotions}` stands for the list of the study's emotions."""
    max_text_tokens: int = Field(256, ge=1, le=8192)
    """Longer texts are cut to this many tokens, or to what the model can hold, and counted."""
    precision: Literal["fp32", "bf16", "auto"] = "fp32"
    """For `encoder` and `question`: `bf16` keeps fewer digits, and on recent processors and GPUs
    takes about half the time. `auto` chooses it there, and `fp32` elsewhere."""

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        needed, other = ("path", "model") if self.kind == "vectors" else ("model", "path")
        if getattr(self, needed) is None or getattr(self, other) is not None:
            raise ValueError(f"features of kind {self.kind!r} need {needed}, and take no {other}")
        if self.layer is not None and self.kind != "encoder":
            raise ValueError("only features of kind 'encoder' have a layer")
        if self.precision != "fp32" and self.kind not in ("encoder", "question"):
            raise ValueError("only features of kind 'encoder' or 'question' have a precision")
        if self.question.count("{text}") != 1:
            raise ValueError("question must hold {text} once")
        return self


class DefaultModel(Settings):
    features: list[str] = []
    """The feature spaces that the recommended model reads. By default, all of them."""


class Multitask(Settings):
    features: str | None = None
    """The feature space beneath the multitask model. By default the first that is no `question`."""
    steps: int = Field(500, ge=1, le=100_000)
    """Training steps, each a batch of tweets and then a batch of stories."""
    batch_size: int = Field(32, ge=1)
    """Texts in a batch."""
    learning_rate: float = Field(1e-3, gt=0, le=1)
    """Adam's step size."""
    penalty: float = Field(30.0, ge=0)
    """The weight decay is this, divided by the number of training stories."""
    tweets: int = Field(3000, ge=2, le=200_000)
    """The size of the random sample of `data.emoji` that is used."""


class Corpus(Settings):
    texts: TextsTable | None = None
    """Texts with one label or several, as in the neuron study. The training split is used."""
    stories: StoriesTable | None = None
    """In place of `texts`: stories as in `data.stories`. Test stories are not used."""
    appraisals: AppraisalsTable | None = None
    """The appraisals of `stories`."""

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if (self.texts is None) == (self.stories is None) or (self.texts and self.appraisals):
            raise ValueError("give either texts, or stories with optional appraisals")
        return self


class Transfer(Settings):
    corpora: dict[Name, Corpus] = {}
    """Other labelled corpora, by name. What each teaches is tried as an addition to `default`."""
    features: str | None = None
    """The feature space that they are learned from. By default the first that is no `question`."""
    texts: int = Field(2500, ge=10, le=200_000)
    """The size of the random sample of each corpus that is used."""


class Evaluation(Settings):
    folds: int = Field(5, ge=2, le=20)
    """Without a `split` column, each split holds out one in this many of each emotion's stories."""
    repeats: int = Field(6, ge=1, le=200)
    """How often the stories are dealt into folds. There are `folds` times `repeats` splits."""
    svm_c: float = Field(10.0, gt=0, le=1000)
    """The linear SVM's cost, for features scaled to a total variance of 1."""
    seed: int = Field(0, ge=0)
    """Seeds the splits, the samples and the multitask model."""


class AppraisalStudy(BaseStudy):
    SMOKE_LIMITS: ClassVar[dict[str, int]] = {
        "data.max_stories": 5,
        "evaluation.repeats": 1,
        "multitask.steps": 50,
        "multitask.tweets": 100,
        "transfer.texts": 100,
        "inference.permutations": 199,
        "inference.bootstraps": 199,
    }

    kind: Literal["appraisal"] = "appraisal"
    """The appraisal study."""
    replicates: Literal["campero2017"] | None = None
    """Set the results beside those of this paper."""
    data: AppraisalData
    features: dict[Name, FeatureSpace] = Field(
        {
            "flan-t5": FeatureSpace(kind="question", model="google/flan-t5-large"),
            "mpnet": FeatureSpace(model="sentence-transformers/all-mpnet-base-v2"),
        },
        min_length=1,
    )
    """Ways to turn a text into numbers, by name. Naming any replaces the two recommended ones."""
    default: DefaultModel = DefaultModel()
    multitask: Multitask = Multitask()
    transfer: Transfer = Transfer()
    evaluation: Evaluation = Evaluation()

    @field_validator("features")
    @classmethod
    def _check_names(cls, features: dict[str, FeatureSpace]) -> dict[str, FeatureSpace]:
        if taken := [name for name in features if name in RESERVED_NAMES]:
            raise ValueError(f"the results use the name {taken[0]!r}; choose another")
        return features

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        for name in [*self.default_features, self.multitask_features, self.transfer_features]:
            if name not in self.features:
                raise ValueError(
                    f"There are no features called {name!r}.{did_you_mean(name, self.features)} "
                    f"The study has {', '.join(self.features)}"
                )
        return self

    @property
    def default_features(self) -> list[str]:
        return list(dict.fromkeys(self.default.features or self.features))

    @property
    def multitask_features(self) -> str:
        return self.multitask.features or self._plain_features

    @property
    def transfer_features(self) -> str:
        return self.transfer.features or self._plain_features

    @property
    def _plain_features(self) -> str:
        return min(self.features, key=lambda name: self.features[name].kind == "question")
