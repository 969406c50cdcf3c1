"""Numbered rows in parts that each fit one worker's memory, for work that SQL cannot do.

The parts are files in the engine's scratch folder, so any worker can take any part, and take it again after a failure.
"""

import pickle
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from propensity.engines.base import Engine
from propensity.tables.table import lined_up


@dataclass(frozen=True)
class Parts:
    """A folder of files for each part, and which positions each part has."""

    folder: Path
    rows: int
    size: int  # of each part but the last

    @property
    def numbers(self) -> range:
        return range(-(-self.rows // self.size))

    def span(self, part: int) -> range:
        """Its rows' positions."""
        return range(part * self.size, min((part + 1) * self.size, self.rows))

    def spread(self, engine: Engine, name: str, query: str) -> None:
        """Deal out the rows of a query by their `position`."""
        engine.write(f"SELECT *, position // {self.size} AS part FROM ({query}) AS q", self.folder / name, by="part")

    def spread_files(self, name: str, part: int | str = "*") -> list[Path]:
        return sorted((self.folder / name).glob(f"part={part}/*.parquet"))

    def read(self, name: str, part: int, columns: list[str] | None = None) -> tuple[NDArray[np.int64], pa.Table]:
        """In no order, with each row's place in the part. If the part got no rows, the table has no columns."""
        files = self.spread_files(name, part)
        if not files:
            return np.empty(0, np.int64), pa.table({})
        wanted = None if columns is None else ["position", *columns]
        rows = pa.concat_tables(pq.ParquetFile(file).read(wanted, use_threads=False) for file in files)
        return rows["position"].to_numpy().astype(np.int64) - part * self.size, rows

    def spread_beside(self, engine: Engine, name: str, query: str) -> str:
        """More columns for the rows of `name`, from a query of some of their positions. Returns their own name.

        Joining very wide rows in the engine instead would spill them all, uncompressed.
        """
        beside = f"{name}/beside{len(self._besides(name))}"
        self.spread(engine, beside, query)
        columns = engine.schema(engine.view("beside", query)).empty_table()
        pq.write_table(columns, self.folder / beside / "none.parquet", store_schema=False)
        return beside

    def read_beside(self, name: str, part: int) -> dict[str, pa.ChunkedArray]:
        """The columns of every `spread_beside`, in the order of the part's positions; null where one had no row."""
        columns: dict[str, pa.ChunkedArray] = {}
        for beside in self._besides(name):
            places, rows = self.read(beside, part)
            if not len(rows):
                rows = pq.ParquetFile(self.folder / beside / "none.parquet").read()
            rows = lined_up(rows.drop_columns("position"), places, len(self.span(part)))
            columns |= dict(zip(rows.column_names, rows.columns, strict=True))
        return columns

    def _besides(self, name: str) -> list[str]:
        return [f"{name}/{folder.name}" for folder in sorted((self.folder / name).glob("beside*"))]

    def read_span(self, name: str, span: range) -> tuple[NDArray[np.int64], pa.Table]:
        """Like `read`, for positions that need not be those of one part. Places count from the span's start."""
        parts = range(span.start // self.size, -(-span.stop // self.size))
        tables = [rows for part in parts if len(rows := self.read(name, part)[1])]
        if not tables:
            return np.empty(0, np.int64), pa.table({})
        rows = pa.concat_tables(tables)
        places = rows["position"].to_numpy().astype(np.int64) - span.start
        inside = (places >= 0) & (places < len(span))
        return (places, rows) if inside.all() else (places[inside], rows.filter(inside))

    def write(self, name: str, part: int, rows: pa.Table) -> None:
        with _renamed(self.folder / name / f"{part}.parquet") as draft:
            pq.write_table(rows, draft, store_schema=False, use_dictionary=False, write_statistics=False)

    def written(self, name: str) -> list[Path]:
        return sorted((self.folder / name).glob("*.parquet"), key=lambda file: int(file.stem))

    def stash(self, name: str, part: int, value: object) -> None:
        """Only this command's own workers read it back."""
        with _renamed(self.folder / name / f"{part}.pickle") as draft, draft.open("wb") as file:
            pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)

    def unstash(self, name: str, part: int) -> Any:
        with (self.folder / name / f"{part}.pickle").open("rb") as file:
            return pickle.load(file)

    def save(self, part: int, arrays: Mapping[str, NDArray[Any]]) -> None:
        for name, array in arrays.items():
            with _renamed(self.folder / "arrays" / f"{name}{part}.npy") as draft, draft.open("wb") as file:
                np.save(file, array)

    def load(self, part: int, name: str) -> NDArray[Any]:
        """Read from disk only as far as it is used. Changes to it are not saved."""
        return np.asarray(np.load(self.folder / "arrays" / f"{name}{part}.npy", mmap_mode="c"))


@contextmanager
def _renamed(target: Path) -> Iterator[Path]:
    """A worker that was given up for lost may still be writing the same file."""
    target.parent.mkdir(parents=True, exist_ok=True)
    yield (draft := target.with_suffix(f".{uuid.uuid4().hex}"))
    draft.replace(target)
