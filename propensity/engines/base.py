"""What an engine does. All logic is SQL and functions of Arrow batches, written once for every engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from propensity.engines.failures import plain_reason
from propensity.engines.unions import alike_files, union_by_name
from propensity.specs.errors import InputError
from propensity.tables.parquet import Footer

Transform = Callable[[pa.Table], pa.Table]


class Engine(ABC):
    """Methods that make a relation take a word for it, and return the name to use in later SQL."""

    failure: tuple[type[Exception], ...]  # what it raises about a query or its data
    is_distributed = False
    can_write_cache = True
    _folder: Path

    def __init__(self) -> None:
        self._numbers = count()
        self._kept: list[str] = []
        self._opened: set[Path] = set()

    def _name(self, label: str) -> str:
        return f"{label}_{next(self._numbers)}"

    def folder(self, label: str) -> Path:
        """A new one that every worker can reach. It goes when the engine is closed."""
        (folder := self._folder / self._name(label)).mkdir()
        return folder

    def parquet(self, label: str, files: Sequence[Path], partitioned_under: Path | None = None) -> str:
        """Columns are matched by name, and widened where the files' types differ. `key=value` folders become text columns."""
        self._opened.update(files)
        groups = alike_files(files)
        relations = [self._alike_parquet(label, paths, footer, partitioned_under) for footer, paths in groups]
        if len(relations) == 1:
            return relations[0]
        schemas = {}
        for relation, (footer, _) in zip(relations, groups, strict=True):
            # The engines make up a type for a column that a file stores with none.
            untyped = {field.name for field in footer.schema if pa.types.is_null(field.type)}
            fields = self.schema(relation)
            schemas[relation] = pa.schema([it.with_type(pa.null()) if it.name in untyped else it for it in fields])
        return self.view(label, union_by_name(schemas))

    @abstractmethod
    def _alike_parquet(self, label: str, files: Sequence[Path], footer: Footer, partitioned_under: Path | None) -> str:
        """Of files that all have this footer."""

    def catalogue(self, label: str, database: str, table: str) -> str:
        raise InputError(f"{database}.{table}: `bd_name:` names a table of Spark's catalogue. Set `engine: spark`.")

    @abstractmethod
    def table(self, label: str, rows: pa.Table) -> str: ...

    @abstractmethod
    def view(self, label: str, query: str) -> str: ...

    @abstractmethod
    def write(self, query: str, folder: Path, by: str | None = None) -> None:
        """As Parquet files in a new folder, or in a `COLUMN=value` folder there for each value of the column `by`."""

    @abstractmethod
    def _store(self, name: str, query: str) -> None: ...

    @abstractmethod
    def _release(self, name: str) -> None: ...

    @abstractmethod
    def map(self, label: str, query: str, transform: Transform, schema: pa.Schema) -> str:
        """Kept. `transform` may run in another process, on batches of any size and in any order."""

    @abstractmethod
    def stream[T](self, work: Callable[[int], T], numbers: Sequence[int]) -> Iterable[T]:
        """The results of `work`, in order. It may run in another process, and more than once.

        A distributed engine holds all the results at once, so there they must be small.
        """

    def each[T](self, work: Callable[[int], T], numbers: Sequence[int]) -> list[T]:
        return list(self.stream(work, numbers))

    @abstractmethod
    def batches(self, query: str) -> Iterator[pa.Table]:
        """At least one, so that even an empty result has its columns."""

    @abstractmethod
    def close(self) -> None: ...

    def keep(self, label: str, query: str) -> str:
        """Computed now, once."""
        name = self._name(label)
        self._store(name, query)
        self._kept.append(name)
        return name

    def drop(self, *names: str) -> None:
        for name in names:
            if name in self._kept:
                self._kept.remove(name)
                self._release(name)

    def fetch(self, query: str) -> pa.Table:
        return pa.concat_tables(self.batches(query))

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return list(zip(*(column.to_pylist() for column in self.fetch(query).columns), strict=True))

    def count(self, relation: str) -> int:
        return int(self.rows(f"SELECT COUNT(*) AS n FROM {relation}")[0][0])

    def schema(self, relation: str) -> pa.Schema:
        return self.fetch(f"SELECT * FROM {relation} LIMIT 0").schema

    @contextmanager
    def blaming(self, what: str, advice: str) -> Iterator[None]:
        """Around work that can fail only because of the user's own SQL or file."""
        try:
            yield
        except self.failure as error:
            raise InputError(f"{what}: {plain_reason(error)}. {advice}") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
