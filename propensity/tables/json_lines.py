"""JSON Lines: one record on each line, read as text like a CSV."""

import io
import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from propensity.specs.errors import InputError
from propensity.tables.table import Table, column_names

_BATCH_CELLS = 1_000_000


class JsonLinesFile(Table):
    """Its columns are the keys of all its records. A nested record gives names such as `address.city`."""

    def __init__(self, path: Path, name: str) -> None:
        super().__init__(name)
        self._path = path
        keys = list(dict.fromkeys(key for _, record in self._records() for key in record))
        if not keys:
            raise InputError(f"{name}: is empty. Export it again.")
        self.columns = column_names(keys, name)
        self._keys = dict(zip(self.columns, keys, strict=True))

    def _records(self) -> Iterator[tuple[int, dict[str, str]]]:
        with io.TextIOWrapper(pa.input_stream(self._path), "utf-8-sig") as lines:
            number = 1
            try:
                for number, line in enumerate(lines, 1):
                    if line.strip():
                        # Numbers stay as they are written, so that a long id keeps its digits.
                        yield number, _flat(json.loads(line, parse_int=str, parse_float=str, parse_constant=str))
            except UnicodeError:
                raise InputError(f"{self.name}: is not UTF-8 text. Save it as UTF-8.") from None
            except ValueError, RecursionError:
                raise InputError(
                    f"{self.name}, line {number}: is not one whole JSON record. Export JSON Lines, with one "
                    "{...} on each line, or CSV."
                ) from None

    def locate(self, row: int) -> str:
        line, _ = next(islice(self._records(), row, None))
        return f"{self.name}, line {line}"

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        records = (record for _, record in self._records())
        while batch := list(islice(records, _BATCH_CELLS // len(self.columns))):
            cells = ([record.get(self._keys[name], "") for record in batch] for name in columns)
            yield pa.table([pa.array(texts, pa.string()) for texts in cells], list(columns))


def _flat(record: Any, prefix: str = "") -> dict[str, str]:
    if not isinstance(record, dict):
        raise ValueError("not a record")
    cells = {}
    for key, value in record.items():
        if isinstance(value, dict):
            cells.update(_flat(value, f"{prefix}{key}."))
        else:
            cells[prefix + key] = value if isinstance(value, str) else "" if value is None else json.dumps(value)
    return cells
