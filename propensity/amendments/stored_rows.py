"""Changing the rows of a campaign's Parquet files, a batch at a time."""

from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from propensity.audience.draws import customer_keys
from propensity.tables import codes
from propensity.tables.table import BATCH_ROWS
from propensity.targeting.candidates.customers import id_columns


def stored_keys(rows: pa.Table, ids: Sequence[str]) -> pa.Array:
    """The `customer` of a campaign's file, as ids are spelt today."""
    parts = id_columns(codes.plain(rows["customer"]).cast(pa.string()), ids)
    return customer_keys(pa.table(parts)).cast(pa.string())


def rewrite_parquet(source: Path, target: Path, change: Callable[[pa.Table], pa.Table]) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with pq.ParquetFile(source) as file:
        schema = change(file.schema_arrow.empty_table()).schema
        with pq.ParquetWriter(target, schema) as writer:
            for batch in file.iter_batches(BATCH_ROWS):
                writer.write_table(change(pa.table(batch)))
