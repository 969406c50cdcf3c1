"""Where a command is to take its candidates from."""

from dataclasses import dataclass
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any, Self

from propensity.specs.fields import parse_day
from propensity.specs.loading import validate
from propensity.specs.source import Dialect
from propensity.store.layout import Layout

AnyPath = str | PathLike[str]


@dataclass(frozen=True)
class CandidateSource:
    """Whom to score: the rows of a file, or the customers on a date."""

    table: Path | None
    day: date | None
    dialect: Dialect

    @classmethod
    def of(cls, root: Path, table: AnyPath | None, day: str | date | None, dialect: dict[str, Any]) -> Self:
        path = None if table is None else Path(table).expanduser()
        if path and (path.exists() or not (root / path).exists()):
            path = path.absolute()
        return cls(
            path and root / path,
            None if day is None else parse_day(day, Layout(root).company.timezone),
            validate(Dialect, dialect, "The options"),
        )
