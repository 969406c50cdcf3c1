"""A pandas, Polars or Arrow table, saved as Parquet so that it is read like any other file."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from propensity.specs.errors import InputError
from propensity.specs.source import FRAME_LABEL
from propensity.tables import codes
from propensity.tables.table import column_names

_UNNAMED_INDEX = "__index_level_"
# Polars hands over a column of Python objects as their addresses in memory.
_ADDRESSES = pa.binary(8)


def save_frame(frame: Any, path: Path) -> None:
    """The rows keep their order. An index with a name becomes a column, and one with none is left out."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(frame, pandas.DataFrame):
        frame = _fit_for_arrow(frame)
    try:
        rows = pa.RecordBatchReader.from_stream(frame).read_all()
    except TypeError, pa.ArrowInvalid:
        raise InputError(
            f"Give a path, or a pandas, Polars or Arrow table; this is a {type(frame).__name__}. "
            "A Series becomes a table with .to_frame(), and a lazy frame with .collect()."
        ) from None
    column_names(rows.column_names, FRAME_LABEL)
    columns = {name: _plain(name, rows[name]) for name in rows.column_names if not name.startswith(_UNNAMED_INDEX)}
    if not columns:
        raise InputError(f"{FRAME_LABEL}: has no columns. Check the step that made it.")
    try:
        pq.write_table(pa.table(columns), path)
    except pa.ArrowNotImplementedError as error:
        raise InputError(f"{FRAME_LABEL}: has a column that no file can hold ({error}). Drop it.") from None


def _plain(name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A categorical becomes its values, since its codes and their order are not data."""
    if cells.type == _ADDRESSES:
        raise InputError(f'{FRAME_LABEL}: column "{name}" holds Python objects. Make them text, or drop it.')
    if pa.types.is_dictionary(cells.type):
        kind = pa.large_string() if codes.is_text(cells) else cells.type.value_type
        return pa.chunked_array([chunk.dictionary.cast(kind).take(chunk.indices) for chunk in cells.chunks], kind)
    return cells.cast(pa.large_string()) if cells.type == pa.string_view() else cells


def _fit_for_arrow(frame: Any) -> pa.Table:
    """pandas alone has an index and columns of mixed types. Its own stream loses the one and refuses the other."""
    levels = [at for at, name in enumerate(frame.index.names) if name is not None and name not in frame.columns]
    columns = [(frame.index.names[at], frame.index.get_level_values(at)) for at in levels] + list(frame.items())
    names = [str(name) for name, _ in columns]
    if names == ["0"] and not isinstance(columns[0][0], str):
        names = ["(column 1)"]  # the header of a file of one column may be an id, and this is not customer 0
    return pa.Table.from_arrays([_cells(column) for _, column in columns], names)


def _cells(column: Any) -> codes.Cells:
    """Mixed values, periods and the intervals of `pd.cut` become the text that a CSV file would have."""
    from pandas.api.types import infer_dtype

    with suppress(pa.ArrowException, TypeError, ValueError, OverflowError):
        cells = pa.array(column, from_pandas=True)
        kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
        # Among dates, Arrow would take a number for a moment in 1970.
        is_mixed = infer_dtype(column) in ("mixed", "mixed-integer") and not pa.types.is_nested(kind)
        if not (is_mixed or isinstance(kind, pa.BaseExtensionType)):
            return cells
    # Beside a gap, pandas would write the interval (0, 5] as (0.0, 5.0].
    texts = np.full(len(column), None, object)
    texts[np.asarray(column.notna())] = list(map(str, column.dropna()))
    return pa.array(texts, pa.large_string())
