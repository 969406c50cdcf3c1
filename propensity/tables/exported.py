"""Reading back a file that `export` wrote. Its types are known, so nothing is worked out from the cells."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from propensity.tables import codes

_ROW_NUMBER = "row"  # it stands in where a table has no id, and stays a number
_DISARMED_FORMULA = r"^'(\s*[=+\-@])"


def read_exported(path: Path, schema: pa.Schema | None, ids: Sequence[str]) -> pa.Table:
    """The same rows from every format: ids are text, and empty text is null. Parquet needs no `schema`."""
    suffix = path.suffix.lower()
    files = sorted(path.glob(f"*{suffix}")) if path.is_dir() else [path]
    if suffix == ".parquet":
        rows = pa.concat_tables(pq.ParquetFile(file).read() for file in files)
    else:
        assert schema is not None
        types = {field.name: _written_type(field, ids) for field in schema}
        rows = (_read_csv if suffix == ".csv" else _read_workbook)(files[0], types)
    columns = {}
    for name in rows.column_names:
        cells = codes.plain(rows[name])
        if name in ids and name != _ROW_NUMBER:
            cells = cells.cast(pa.string())
        columns[name] = codes.null_where(cells, pc.equal(cells, "")) if codes.is_text(cells) else cells
    return pa.table(columns)


def _written_type(field: pa.Field, ids: Sequence[str]) -> pa.DataType:
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    is_plain = pa.types.is_primitive(kind) and not (pa.types.is_null(kind) or pa.types.is_duration(kind))
    is_id = field.name in ids and field.name != _ROW_NUMBER
    return kind if (is_plain or pa.types.is_decimal(kind)) and not is_id else pa.string()


def _read_csv(path: Path, types: dict[str, pa.DataType]) -> pa.Table:
    rows = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(column_names=list(types), skip_rows_after_names=1),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=types, null_values=[""]),
    )
    columns = [
        pc.replace_substring_regex(cells, _DISARMED_FORMULA, r"\1") if codes.is_text(cells) else cells
        for cells in rows.columns
    ]
    return pa.table(columns, list(types))


def _read_workbook(path: Path, types: dict[str, pa.DataType]) -> pa.Table:
    import pandas as pd

    sheet = pd.read_excel(path, engine="calamine", dtype=object, keep_default_na=False, na_values=[""])
    columns = {}
    for (name, kind), (_, column) in zip(types.items(), sheet.items(), strict=True):
        cells = pa.array(column.astype("string") if kind == pa.string() else column, from_pandas=True)
        if pa.types.is_timestamp(cells.type) and getattr(kind, "tz", None):  # Excel keeps the time on the wall
            cells = pc.assume_timezone(cells, kind.tz, ambiguous="earliest")
        columns[name] = cells.cast(kind, safe=False)
    return pa.table(columns)
