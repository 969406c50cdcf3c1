"""Where a command is to take its candidates from."""

import re
from dataclasses import dataclass
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any, Self

from propensity.specs.errors import InputError
from propensity.specs.fields import parse_day
from propensity.specs.loading import validate
from propensity.specs.source import FRAME_FILE, Dialect, Source
from propensity.store.fingerprints import digest, file_digest
from propensity.store.layout import Layout
from propensity.store.outputs import portable_name

AnyPath = str | PathLike[str]
_SUFFIXES = re.compile(r"(?i)(\.[a-z]{2,7})?(\.gz|\.zip)?$")  # not the parts of a date, as in customers_01.03.2026.csv


@dataclass(frozen=True)
class CandidateSource:
    """The rows of a table, the customers in a file of scores, or else the company's customers on the day."""

    table: Path | None
    day: date | None
    dialect: Dialect
    scores: Path | None = None
    assembled: Path | None = None  # the folder in which `assemble` saved the day's customers

    @classmethod
    def of(
        cls,
        root: Path,
        table: AnyPath | None,
        day: str | date | None,
        dialect: dict[str, Any],
        scores: AnyPath | None = None,
    ) -> Self:
        if table is not None and scores is not None:
            raise InputError("Give either --table, to score its rows, or --scores, to use scores that exist.")
        return cls(
            _located(root, table),
            None if day is None else parse_day(day, Layout(root).company.timezone),
            validate(Dialect, dialect, "The options"),
            _located(root, scores),
        )

    @property
    def file(self) -> Path | None:
        return self.table or self.scores

    @property
    def is_frame(self) -> bool:
        return self.file is not None and self.file.name == FRAME_FILE

    def file_stem(self, wanted: tuple[str, ...]) -> str:
        """A name for what is made from this source. Scoring one product must not replace the scores of the others."""
        stem = str(self.day or "holdings")
        if self.is_frame:
            stem = "dataframe"
        elif self.file:
            stem = _SUFFIXES.sub("", re.sub(r"[*?\[\]]", "", self.file.name)) or "table"
        if len(wanted) > 1:
            return f"{stem}-{digest(sorted(wanted))[:8]}"
        return "-".join([stem, *wanted])

    def identity(self, layout: Layout, wanted: tuple[str, ...]) -> str:
        """Two runs with the same one may replace each other's scores."""
        if self.file and self.is_frame:  # it has no name, so it is known by its rows
            return repr((file_digest(self.file, layout.cache), sorted(wanted)))
        return repr((portable_name(layout, self.file) if self.file else str(self.day), sorted(wanted)))

    def file_source(self) -> Source:
        """The file as a spec would describe it."""
        return Source.model_construct(path=str(self.file), **self.dialect.model_dump(exclude_unset=True))

    def stored_source(self, root: Path) -> Source:
        """The file as a record names it, so that it is still found when the workspace has moved."""
        assert self.file is not None
        path = self.file.relative_to(root) if self.file.is_relative_to(root) else self.file
        return self.file_source().model_copy(update={"path": path.as_posix()})


def _located(root: Path, given: AnyPath | None) -> Path | None:
    """A relative path is looked for in the current folder, and then in the workspace."""
    if given is None:
        return None
    path = Path(given).expanduser()
    return path.absolute() if path.exists() or not (root / path).exists() else root / path
