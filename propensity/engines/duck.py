"""DuckDB, embedded. What does not fit its share of memory goes to a scratch folder."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from propensity.engines.base import Engine, Transform
from propensity.engines.failures import raise_if_explained
from propensity.engines.memory import Memory
from propensity.engines.shelf import COMPRESSED, Shelf, exact_path
from propensity.engines.sql import literal, quote
from propensity.tables.atomic import scratch
from propensity.tables.parquet import Footer
from propensity.tables.table import BATCH_ROWS
from propensity.tables.threads import cores, in_threads


class DuckEngine(Engine):
    """A database that lasts as long as one command."""

    failure = (duckdb.Error,)

    def __init__(self, cache: Path | None = None, timezone: str = "UTC") -> None:
        super().__init__()
        self._cleanup = ExitStack()
        try:
            self._folder = self._cleanup.enter_context(scratch(cache or Path(tempfile.gettempdir())))
        except OSError:  # a read-only workspace can still be scored
            self._folder = self._cleanup.enter_context(scratch(Path(tempfile.gettempdir())))
            self.can_write_cache = False
        settings: dict[str, str | bool | int | float | list[str]] = {
            "threads": cores(),
            "temp_directory": str(self._folder),
            # Left to itself, DuckDB downloads extensions.
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_file_cache": False,
            # Nothing here outlives the command, so compressing it at each checkpoint only costs time.
            "checkpoint_threshold": "1TB",
        }
        self._database = self._cleanup.enter_context(duckdb.connect(config=settings))
        # The progress bar is turned off in each cursor. Here, in Jupyter, that would need ipywidgets.
        self._database.execute(f"SET GLOBAL TimeZone = {literal(timezone)}")
        self._memory = Memory(self._database)
        self._shelf = Shelf(self._memory.limit, self._folder)
        self._pieces: dict[str, list[str]] = {}  # the tables behind each view that `map` made

    @contextmanager
    def _cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """Each statement gets its own, so that one result can stream while others are computed."""
        try:
            with self._database.cursor() as cursor:
                yield cursor.execute("SET enable_progress_bar = false")
        except duckdb.OutOfMemoryException as error:
            raise OSError(f"{str(error).splitlines()[0]}. PROPENSITY_MEMORY sets how much may be used") from error
        except duckdb.IOException as error:
            raise OSError(str(error).splitlines()[0]) from error
        except (duckdb.InterruptException, RuntimeError) as error:
            if "interrupt" in str(error).lower():  # or Ctrl-C would pass for one product's failure
                raise KeyboardInterrupt from None
            raise
        except (duckdb.Error, OSError, pa.ArrowException) as error:  # a streamed result fails through Arrow
            raise_if_explained(error, self._opened)
            raise

    def _alike_parquet(self, label: str, files: Sequence[Path], footer: Footer, partitioned_under: Path | None) -> str:
        paths = ", ".join(map(exact_path, files))
        hive = (
            "hive_partitioning = true, hive_types_autocast = false"
            if partitioned_under
            else "hive_partitioning = false"
        )
        times = [f"make_timestamptz(epoch_us({name})) AS {name}" for name in map(quote, footer.int96)]
        for field in footer.nanoseconds:  # or no time past the year 2262 could be compared with them
            times.append(
                f"CAST({quote(field.name)} AS TIMESTAMP{'TZ' if field.type.tz else ''}) AS {quote(field.name)}"
            )
        columns = f"* REPLACE ({', '.join(times)})" if times else "*"
        return self.view(label, f"SELECT {columns} FROM read_parquet([{paths}], {hive})")

    def table(self, label: str, rows: pa.Table) -> str:
        name = self._name(label)
        self._load(name, f"CREATE TABLE {name} AS FROM arriving", rows)
        self._kept.append(name)
        return name

    def _load(self, name: str, statement: str, rows: pa.Table) -> None:
        with self._cursor() as cursor:
            self._fill(cursor.register("arriving", rows), name, statement)

    def _fill(self, cursor: duckdb.DuckDBPyConnection, name: str, statement: str) -> None:
        [(rows,)] = self._memory.enough_for(lambda: cursor.execute(statement).fetchall())
        self._shelf.add(cursor, name, rows)

    def view(self, label: str, query: str) -> str:
        name = self._name(label)
        with self._cursor() as cursor:
            cursor.execute(f"CREATE VIEW {name} AS {query}")
        return name

    def write(self, query: str, folder: Path, by: str | None = None) -> None:
        target, options = (folder, f", PARTITION_BY ({by})") if by else (folder / "part.parquet", "")

        def copy() -> None:
            folder.mkdir()
            try:
                cursor.execute(f"COPY ({query}) TO {literal(str(target))} ({COMPRESSED}{options})")
            except duckdb.OutOfMemoryException:
                shutil.rmtree(folder)
                raise

        with self._cursor() as cursor:
            self._memory.enough_for(copy)

    def _store(self, name: str, query: str) -> None:
        with self._cursor() as cursor:
            self._fill(cursor, name, f"CREATE TABLE {name} AS {query}")

    def _release(self, name: str) -> None:
        with self._cursor() as cursor:
            if name in self._pieces:
                cursor.execute(f"DROP VIEW {name}")
                self.drop(*self._pieces.pop(name))
            else:
                self._shelf.drop(cursor, name)

    def map(self, label: str, query: str, transform: Transform, schema: pa.Schema) -> str:
        pieces = [self.table(label, schema.empty_table())]
        for rows in in_threads(transform, filter(len, self.batches(query))):
            if self._shelf.is_in_memory(pieces[-1]):
                self._load(pieces[-1], f"INSERT INTO {pieces[-1]} FROM arriving", rows.cast(schema))
            else:
                pieces.append(self.table(label, rows.cast(schema)))
        if len(pieces) == 1:
            return pieces[0]
        name = self.view(label, " UNION ALL ".join(f"FROM {piece}" for piece in pieces))
        self._pieces[name] = pieces
        self._kept.append(name)
        return name

    def stream[T](self, work: Callable[[int], T], numbers: Sequence[int]) -> Iterator[T]:
        return in_threads(work, numbers)

    def batches(self, query: str) -> Iterator[pa.Table]:
        with self._cursor() as cursor:
            reader: pa.RecordBatchReader = cursor.sql(query).to_arrow_reader(BATCH_ROWS)
            is_empty = True
            for batch in reader:
                is_empty = False
                yield pa.Table.from_batches([batch])
            if is_empty:
                yield reader.schema.empty_table()

    def fetch(self, query: str) -> pa.Table:
        with self._cursor() as cursor:
            return self._memory.enough_for(lambda: cursor.sql(query).to_arrow_table())

    def close(self) -> None:
        self._cleanup.close()
