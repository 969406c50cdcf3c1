"""A zip of CSV files, which is how mailing services deliver an export."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

import pyarrow as pa

from propensity.specs.errors import InputError, listing
from propensity.specs.source import Dialect
from propensity.tables.delimited import DelimitedFile
from propensity.tables.table import Table, name_key


class Archive(Table):
    """Its files, one after another. They are read in place, and must have the same columns."""

    def __init__(self, path: Path, name: str, dialect: Dialect) -> None:
        super().__init__(name)
        with self._unpacking():
            with zipfile.ZipFile(path) as archive:
                members = sorted(filter(_is_data, archive.namelist()))
            if not members or not all(member.lower().endswith((".csv", ".tsv", ".txt")) for member in members):
                raise InputError(
                    f"{name}: a zip must hold CSV files only, and this holds {listing(members) or 'none'}. Unpack it."
                )
            self._files = [
                DelimitedFile(partial(_open, path, member), f"{name}/{member}", dialect) for member in members
            ]
        if len({frozenset(map(name_key, file.columns)) for file in self._files}) > 1:
            raise InputError(f"{name}: holds {listing(members)}, whose columns differ. Unpack it, and name one file.")
        if len(members) > 1:
            self.note(f"{name}: {listing(members)} were read as one table.")
        self.columns = self._files[0].columns
        self.separator = self._files[0].separator

    @contextmanager
    def _unpacking(self) -> Iterator[None]:
        try:
            yield
        except zipfile.BadZipFile, zlib.error, EOFError, RuntimeError:
            raise InputError(
                f"{self.name}: cannot be unpacked: it is damaged or has a password. Unpack it, or download it again."
            ) from None

    @property
    def distinct_columns(self) -> list[str]:
        return self._files[0].distinct_columns

    def parts(self) -> Sequence[Table]:
        return self._files if len(self._files) > 1 else [self]

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        for file in self._files:
            with self._unpacking():
                for batch in file.batches([file.find(name, self.name) for name in columns]):
                    yield batch.rename_columns(list(columns))
            for note in file.notes:
                self.note(note)

    def locate(self, row: int) -> str:
        for file in self._files[:-1]:
            rows = len(file.read(file.columns[:1]))
            if row < rows:
                return file.locate(row)
            row -= rows
        return self._files[-1].locate(row)


def _is_data(member: str) -> bool:
    """Not a folder, a note to the reader, or what macOS adds."""
    name = PurePosixPath(member).name.lower()
    return not (member.endswith("/") or member.startswith("__MACOSX") or name.startswith((".", "readme")))


def _open(path: Path, member: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:  # the file stays open until the member is closed
        return archive.open(member)
