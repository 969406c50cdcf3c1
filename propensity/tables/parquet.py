"""A Parquet file."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from propensity.specs.errors import InputError
from propensity.tables.table import BATCH_ROWS, Table, column_names

# Reading a column a piece at a time keeps memory flat even when the file is one huge row group.
BUFFER_BYTES = 1 << 20


class ParquetFile(Table):
    """One Parquet file, with the types that it stores."""

    def __init__(self, path: Path, name: str) -> None:
        super().__init__(name)
        self._path = path
        try:
            self.schema = pq.read_schema(path)
        except pa.ArrowInvalid as error:
            raise self._damaged(error) from None
        self.columns = column_names(self.schema.names, name)

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        stored = dict(zip(self.columns, self.schema.names, strict=True))
        wanted = [stored[name] for name in columns]
        # Text arrives as the file stores it, a dictionary and indices, so each value is cleaned once.
        texts = [name for name in wanted if self.schema.field(name).type in (pa.string(), pa.large_string())]
        try:
            with pq.ParquetFile(self._path, read_dictionary=texts, buffer_size=BUFFER_BYTES, pre_buffer=False) as file:
                for group in range(file.num_row_groups):
                    for batch in file.iter_batches(BATCH_ROWS, row_groups=[group], columns=wanted):
                        yield pa.Table.from_batches([batch]).select(wanted).rename_columns(list(columns))
        except (pa.ArrowInvalid, OSError) as error:
            raise self._damaged(error) from None

    def _damaged(self, error: Exception) -> InputError:
        return InputError(f"{self.name}: is not a whole Parquet file ({str(error).strip()}). Copy or export it again.")
