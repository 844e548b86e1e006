"""How to read people's ratings, similarity judgments and brain data."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_serializer, model_validator

from affectscope.data.settings import Codes, Source, Table, TextsTable
from affectscope.settings import Distinct, OneOrMany, Settings

WITHHELD = "(withheld)"
OFFSET_NOTE = "raters' offsets were subtracted before averaging"


class ScaledTable(Table):
    scale: tuple[float, float] | None = None
    """The lowest and highest possible rating. Anything outside is refused."""

    @model_validator(mode="after")
    def _check_scale(self) -> Self:
        if self.scale and self.scale[0] >= self.scale[1]:
            raise ValueError("scale is the lowest answer, then the highest, such as [1, 9]")
        return self


class AnswersTable(ScaledTable):
    checks: dict[str, Codes] = {}
    """Attention checks and their right answers, such as `{ "28_*" = 9 }`. Each names a column, or
    a concept or attribute that is really a check. Anyone with another answer is excluded."""
    exclude: dict[str, Codes] = {}
    """Columns and the answers that exclude a participant, such as `{ Finished = false }`. A column
    called `excluded` needs no setting. Results record no answer but true and false."""
    pattern: str | None = None
    """How a wide table names its columns, such as `{concept}_{attribute}`, `rater{participant}` or
    `{concept_a}-{concept_b}`."""
    average_repeats: bool = False
    """Average a participant's different answers to one question. By default they are refused."""
    rater_offsets: bool = True
    """Where each participant answers only some of the questions, and some clearly answer higher
    than others throughout, subtract each one's offset before averaging."""

    @property
    def has_raters_in_columns(self) -> bool:
        return "{participant}" in (self.pattern or "")

    @field_serializer("exclude", when_used="json")
    def _without_answers(self, exclude: dict[str, list[str]]) -> dict[str, list[str]]:
        """An address or a code may identify someone, and settings are stored with the results."""
        return {
            column: [answer if answer.lower() in ("true", "false") else WITHHELD for answer in some]
            for column, some in exclude.items()
        }


class RatingsTable(AnswersTable):
    group: str = ""
    """What these attributes have in common, such as `faces`. Figures colour them by it."""
    attributes: Codes = []
    """The columns that hold ratings; `*` stands for any characters. A plain table
    or a known export needs no list."""
    ignore: Codes = []
    """Columns that hold no ratings; `*` stands for any characters."""
    task: str | None = None
    """Read only the rows with this value in the `task` column."""
    loop: Codes = []
    """What the numbers of Qualtrics loop columns (`1_Valence_1`) stand for, lowest first and checks
    left out: concepts or, if the table has a concept column, attributes."""
    not_applicable: Codes = []
    """Codes that mean "not applicable". `N/A` always does."""
    not_applicable_value: float | None = None
    """The rating that stands in for "not applicable". By default it counts as missing."""
    components: Literal["auto"] | Annotated[int, Field(ge=1)] | None = None
    """Reduce the items to this many varimax-rotated principal components. `auto` chooses the
    number by parallel analysis."""
    component_names: list[str] = []
    """Names for the components, in order of explained variance."""
    varimax_tolerance: float = Field(1e-10, gt=0, lt=1)
    """The rotation stops when it improves by less than this share. R stops at 1e-5."""
    rescale: bool = False
    """Rescale each attribute's scores to run from 0 to 1."""

    @model_validator(mode="after")
    def _check_layout(self) -> Self:
        if self.loop and self.pattern:
            raise ValueError("give either loop or pattern, not both")
        return self

    @field_serializer("ignore", when_used="json")
    def _without_raters(self, ignore: list[str]) -> list[str]:
        return [WITHHELD] * len(ignore) if self.has_raters_in_columns else ignore


class SimilarityTable(AnswersTable):
    distances: bool | None = None
    """A higher number means less alike. By default, only if the column is called `distance`."""


class RdmFile(Table):
    path: Source
    """A table, a MATLAB or rsatoolbox HDF5 file, or a folder of them."""
    region: str | None = None
    """The region that all of these matrices belong to, one for each participant. By default the
    file says which region, or else its path does."""
    emotions: list[str] = []
    """The emotions in the order of the rows, for a MATLAB or HDF5 file that does not name them."""


class ConceptData(Settings):
    texts: TextsTable | None = None
    """Labelled texts: `text`, `label` and, optionally, `split`."""
    ratings: Annotated[list[RatingsTable], OneOrMany] = []
    """One table or several: `concept`, a column per attribute and, optionally, `participant`."""
    similarity: SimilarityTable | None = None
    """Similarity judgments: `concept_a`, `concept_b`, `similarity`, optionally `participant`."""
    concepts: Annotated[list[str], Distinct] = []
    """The concepts to study. By default the texts' labels or, without texts, all that are rated."""
    aliases: dict[str, Codes] = {}
    """Other names that the texts, ratings or similarities have for a concept, such as
    `{ anticipating = "anticipation" }`. Results use the name on the left."""
    attributes: Annotated[list[str], Distinct] = []
    """The attributes to study. By default, all that are rated."""
    other_labels: list[str] = ["neutral"]
    """Labels that are not concepts. Their texts serve as negatives only."""
