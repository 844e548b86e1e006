"""Settings of the browser tasks."""

import re
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from affectscope.settings import Location, Settings

Task = Literal["scales", "pictures", "recall", "similarity"]
TASKS: tuple[Task, ...] = get_args(Task)
# A language, then any of script, region and variant. Browsers stop at a tag of another shape.
LANGUAGE_TAG = re.compile(
    r"[a-z]{2,3}(-[a-z]{4})?(-[a-z]{2}|-\d{3})?(-\w{5,8}|-\d\w{3})?", re.IGNORECASE | re.ASCII
)


def _web_address(address: str) -> str:
    parts = urlsplit(address)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("write a full address that starts with https:// or http://")
    return address.strip()


def _fit_nine_points(labels: list[str]) -> list[str]:
    if len(labels) not in (2, 3, 5, 9):
        raise ValueError("give 2, 3, 5 or 9 labels, so that they spread evenly over nine points")
    return labels


def _language_tag(written: str) -> str:
    tag = written.strip().replace("_", "-")
    if not LANGUAGE_TAG.fullmatch(tag):
        raise ValueError('write a language code, such as "de", "pt-BR" or "zh-Hans"')
    return tag


def _for_every_task(value: Any) -> Any:
    return dict.fromkeys(TASKS, value) if isinstance(value, str) else value


Text = Annotated[str, Field(pattern=r"\S", max_length=2000)]
Labels = Annotated[list[Text], AfterValidator(_fit_nine_points)]
WebAddress = Annotated[str, AfterValidator(_web_address)]
PictureFiles = Annotated[
    list[Location],
    Field(min_length=1, max_length=4),
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
]


class Scale(Settings):
    question: Text | None = None
    """What people are asked about each concept. `valence` and `arousal` have their own default."""
    labels: Labels | None = None
    """2, 3, 5 or 9 labels, spread evenly from point 1 to point 9."""


class Survey(Settings):
    consent: Location | None = None
    """A text file with your consent form. Without one, the pages say that they are a preview."""
    definitions: dict[Text, Text] = {}
    """Each concept's definition, such as `joy = "a feeling of great pleasure"`."""
    scales: dict[Text, Scale] = Field({}, max_length=200)
    """The attributes of the scale task, each with its `question` and `labels`."""
    pictures: dict[Text, PictureFiles] = Field({}, max_length=200)
    """The attributes of the picture task, each with up to four files that are shown together."""
    items: dict[Text, Text] = Field({}, max_length=200)
    """The attributes of the recall task, each with the statement that people rate."""
    picture_labels: Labels | None = None
    """The labels of the picture task's nine points. By default, the two ends in the wording."""
    item_labels: Labels | None = None
    """The same for the recall task."""
    similarity_labels: Labels | None = None
    """The same for the similarity task."""
    situation_words: int = Field(100, ge=1, le=1000)
    """The fewest words in which the recalled situation may be described."""
    event_words: int = Field(50, ge=1, le=1000)
    """The most words in which its event may be summed up."""
    pairs_per_person: int = Field(200, ge=1, le=2000)
    """With more pairs than this, each person rates a balanced share of them."""
    attention_checks: int = Field(2, ge=0, le=9)
    """Questions in each task that say which answer to choose."""
    allowed_failures: int = Field(0, ge=0)
    """People who fail more attention checks than this are marked as excluded."""
    completion_url: Annotated[dict[Task, WebAddress], BeforeValidator(_for_every_task)] = {}
    """Where people go at the end, such as Prolific's completion address: one, or one per task."""
    language: Annotated[str, AfterValidator(_language_tag)] = "en"
    """The pages' language tag, such as `de` or `zh-Hans`. The words come from `wording`."""
    wording: dict[str, Text] = {}
    """Your own version of any of the pages' instructions and buttons, by name."""
    jspsych: Location | None = None
    """jsPsych's npm package as a `.tgz` file. By default, your `npm` fetches it once."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if 0 < self.attention_checks <= self.allowed_failures:
            raise ValueError("allowed_failures must be below attention_checks, or nobody can fail")
        return self
