"""A study's tables and their columns, declared once for the study, its report and the manual."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, overload

import pandas as pd

from affectscope.errors import did_you_mean
from affectscope.page.wording import percent
from affectscope.running.settings import BaseStudy


@dataclass(frozen=True)
class Column:
    heading: str
    format: Callable[[Any], str] = str
    """Anything but `str` marks a column of numbers. Missing values never reach it."""
    meaning: str = ""


class Name(str):
    """A table's name, which knows its columns. `*` stands for columns that the user names."""

    meaning: str
    columns: dict[str, Column]

    def shown(self, names: str) -> dict[str, Column]:
        return {name: self.columns[name] for name in names.split()}


Tables = dict[str, pd.DataFrame]


class Declared:
    """A table: its `Name` on the class, and its data frame on a run's results."""

    def __init__(self, meaning: str, columns: str, **own: Column) -> None:
        self._declaration = meaning, columns.split(), own

    def __set_name__(self, owner: type["Results"], name: str) -> None:
        self.name = Name(name)
        self.name.meaning, columns, own = self._declaration
        known = {**owner.COLUMNS, **own}
        self.name.columns = {one: known.get(one, Column(one.capitalize())) for one in columns}

    @overload
    def __get__(self, results: None, owner: type) -> Name: ...
    @overload
    def __get__(self, results: "Results", owner: type) -> pd.DataFrame: ...
    def __get__(self, results: "Results | None", owner: type) -> Name | pd.DataFrame:
        if results is not None and self.name not in results:
            raise AttributeError(f"This run has no table {self.name!r}: {self.name.meaning}")
        return self.name if results is None else results[self.name]


class Results[S: BaseStudy](dict[str, pd.DataFrame]):
    """A run's tables, by name or as attributes, with the `settings` and `facts` behind them."""

    COLUMNS: ClassVar[Mapping[str, Column]]
    SETTINGS: type[S]

    def __init__(self, tables: Mapping[str, pd.DataFrame], provenance: Mapping[str, Any]) -> None:
        super().__init__(tables)
        self.provenance, self.facts = provenance, provenance["facts"]
        self.settings = self.SETTINGS.model_validate(provenance["settings"])
        self.alpha = self.settings.inference.alpha

    def __missing__(self, name: str) -> pd.DataFrame:
        raise KeyError(f"No table {name!r}.{did_you_mean(name, self)} There are {', '.join(self)}.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self)})"

    @classmethod
    def declared(cls) -> dict[str, Name]:
        return {one.name: one.name for one in vars(cls).values() if isinstance(one, Declared)}

    @classmethod
    def checked(cls, tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
        """Nothing is published that the declaration does not know."""
        for name, table in tables.items():
            known = cls.declared()[name].columns
            if "*" not in known and (unknown := set(table) - set(known)):
                raise KeyError(f"The table {name} has undeclared columns: {sorted(unknown)}.")
        return {str(name): table for name, table in tables.items()}

    def has(self, *names: Name) -> bool:
        return all(name in self and not self[name].empty for name in names)

    def present(self, *names: Name) -> list[Name]:
        return [name for name in names if self.has(name)]

    @property
    def level(self) -> str:
        """Of the two-sided intervals, in words."""
        return percent(self.facts.get("interval_level", 1 - self.alpha), 1).replace(".0%", "%")
