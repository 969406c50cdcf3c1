"""A Parquet file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from propensity.specs.errors import InputError
from propensity.tables.table import BATCH_ROWS, Table, column_names

# Reading a column a piece at a time keeps memory flat even when the file is one huge row group.
BUFFER_BYTES = 1 << 20
INSTANT = pa.timestamp("us", "UTC")


@dataclass(frozen=True)
class Footer:
    """A file's columns and their types."""

    schema: pa.Schema
    # Times in the INT96 form that Spark and Hive write. They are instants in UTC, though the file does not say so.
    int96: tuple[str, ...]

    @property
    def nanoseconds(self) -> list[pa.Field]:
        """The columns of times in that unit, as pandas writes them."""
        return [field for field in self.schema if pa.types.is_timestamp(field.type) and field.type.unit == "ns"]


def read_footer(path: Path, name: str) -> Footer:
    try:
        # In nanoseconds, 9999-12-31 would overflow into 1816.
        with pq.ParquetFile(path, coerce_int96_timestamp_unit="us") as file:
            int96 = tuple(column.path for column in file.schema if column.physical_type == "INT96")
            schema = file.schema_arrow.remove_metadata()
    except (pa.ArrowInvalid, OSError) as error:
        raise _unreadable(name, error) from None
    fields = [field.with_type(INSTANT) if field.name in int96 else field for field in schema]
    return Footer(pa.schema(fields), tuple(name for name in int96 if name in schema.names))


def _unreadable(name: str, error: Exception) -> InputError:
    if isinstance(error, PermissionError | FileNotFoundError):
        return InputError(f"{name}: cannot be read ({error}). Check its permissions, or copy it again.")
    return InputError(f"{name}: is not a whole Parquet file ({str(error).strip()}). Copy or export it again.")


class ParquetFile(Table):
    """One Parquet file, with the types that it stores."""

    def __init__(self, path: Path, name: str) -> None:
        super().__init__(name)
        self._path = path
        footer = read_footer(path, name)
        self.schema, self._int96 = footer.schema, footer.int96
        self.columns = column_names(self.schema.names, name)

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        stored = dict(zip(self.columns, self.schema.names, strict=True))
        wanted = [stored[name] for name in columns]
        # Text arrives as the file stores it, a dictionary and indices, so each value is cleaned once.
        texts = [name for name in wanted if self.schema.field(name).type in (pa.string(), pa.large_string())]
        try:
            with pq.ParquetFile(
                self._path,
                read_dictionary=texts,
                buffer_size=BUFFER_BYTES,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",
            ) as file:
                for group in range(file.num_row_groups):
                    for batch in file.iter_batches(BATCH_ROWS, row_groups=[group], columns=wanted):
                        cells = [batch[name].cast(INSTANT) if name in self._int96 else batch[name] for name in wanted]
                        yield pa.table(cells, list(columns))
        except (pa.ArrowInvalid, OSError) as error:
            raise _unreadable(self.name, error) from None
