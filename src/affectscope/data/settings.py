"""How to read a user's table. A bare path stands for `{ path = ... }`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, model_validator

from affectscope.data.locate import as_location
from affectscope.settings import Location, Settings


def _as_texts(value: Any) -> list[str]:
    return [str(code) for code in (value if isinstance(value, list | tuple) else [value])]


Codes = Annotated[list[str], BeforeValidator(_as_texts)]
"""One cell value or several, written as numbers or as text."""
Source = Annotated[Location, BeforeValidator(as_location)]
"""A location or, from Python, a data frame or array in its place."""


class Table(Settings):
    path: Source
    """A table (CSV, Excel, SPSS, Stata, Parquet or JSON Lines), or a folder of them."""
    columns: dict[str, str] = {}
    """The file's own column for each name that affectscope expects, such as `text = "comment"`.
    It renames attributes in the same way."""
    missing: Codes = []
    """Codes that mean "no answer", such as -99. An empty cell, `NA` and `NaN` always do."""
    labels: dict[str, float] = {}
    """The numbers of answers that are written as words, such as `{ "strongly agree" = 7 }`."""
    sheet: str | None = None
    """The sheet to read, when several in a workbook hold such a table."""
    encoding: str | None = None
    """The encoding of a text file, such as `gb18030`. UTF-8, UTF-16 and Windows-1252 need none."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Needed only when a number such as 1,234 could be read in two ways."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        if isinstance(value, str | Path | pd.DataFrame | np.ndarray):
            value = {"path": value}
        if isinstance(value, dict) and isinstance(value.get("path"), pd.DataFrame):
            return {"decimal": ".", **value}
        return value


class TableWithTexts(Table):
    replace: dict[Annotated[str, Field(min_length=1)], str] = {}
    """Placeholders in the texts and what stands for them, such as `{ NAMEVAR = "Sarah" }`."""

    def replaced(self, texts: pd.Series) -> pd.Series:
        for placeholder, word in self.replace.items():
            texts = texts.str.replace(placeholder, word)
        return texts


class TextsTable(TableWithTexts):
    held_out: float = Field(0.15, gt=0, le=0.3)
    """The share of each label's texts for dev, and again for test, where the file names none."""
    keep_writers_together: bool = True
    """With a `writer` column, all of a writer's texts are in one split. Where the file puts them in
    several, only those in the last of train, dev and test are used."""
