"""Batches written to CSV, Parquet or xlsx, whole or not at all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from propensity.specs.errors import InputError, shorten
from propensity.tables import codes
from propensity.tables.atomic import atomic_file, atomic_folder

EXCEL_ROWS = 1_048_576
EXCEL_CELL_CHARACTERS = 32_767
COLUMN_WIDTHS = 10, 60  # the least and the most, in characters
DICTIONARY_BYTES = 1 << 16  # a column with more values than fit in this goes on without a dictionary
_NUMBER_FORMATS = {
    "probability": "0.0000",
    "uplift": "0.0000",
    "expected_value": "#,##0.00",
    "expected_spend": "#,##0.00",
}
_FORMULA = r"^[\s]*[=+\-@]"
# A sign and then a number or a phone number calls no function, so it is safe as it stands.
_SIGNED_NUMBER = r"^\s*[+-][\d\s().,/-]*([eE][+-]?\d+)?$"

Writer = Callable[[Path, pa.Schema, Iterable[pa.Table], Sequence[str]], None]


def check_destination(out: Path) -> None:
    if out.suffix.lower() not in _WRITERS:
        raise InputError(f"{out}: the suffix picks the format. End the name with .csv, .parquet or .xlsx.")
    if out.is_dir() and not (out / "_SUCCESS").exists():  # Spark's mark on a folder of parts that it wrote
        raise InputError(f"{out}: is a folder. Name a file.")


def export(batches: Iterable[pa.Table], out: Path, ids: Sequence[str] = (), separator: str = ",") -> int:
    """Write at least one batch, and return the number of rows. Columns in `ids` are never altered."""
    check_destination(out)
    remaining = iter(batches)
    first = next(remaining)
    rows = 0

    def counted() -> Iterable[pa.Table]:
        nonlocal rows
        yield first
        rows = len(first)
        for batch in remaining:
            rows += len(batch)
            yield batch if batch.schema == first.schema else batch.cast(first.schema)

    with (atomic_folder if out.is_dir() else atomic_file)(out) as draft:
        if draft.is_dir():
            (draft / "_SUCCESS").touch()
            draft /= f"part{out.suffix}"
        write = (_WRITERS | {".csv": partial(_write_csv, separator=separator)})[out.suffix.lower()]
        write(draft, first.schema, counted(), ids)
    return rows


def _write_parquet(path: Path, schema: pa.Schema, batches: Iterable[pa.Table], ids: Sequence[str]) -> None:
    import pyarrow.parquet as pq

    # Most features have few values. Listing those is quicker than compressing every cell, and half the size.
    floats = [field.name for field in schema if pa.types.is_floating(field.type) and field.name not in _NUMBER_FORMATS]
    repeated = [*floats, *(field.name for field in schema if pa.types.is_dictionary(field.type))]
    # Without Arrow's own schema in the file, dictionary columns come back as the plain text that they are.
    options = {"use_dictionary": repeated, "store_schema": False, "write_statistics": False}
    options["dictionary_pagesize_limit"] = DICTIONARY_BYTES
    compression = {name: "none" if name == "probability" else "snappy" for name in schema.names}  # it never shrinks
    with pq.ParquetWriter(path, schema, compression=compression, **options) as writer, ThreadPoolExecutor(1) as thread:
        writing = thread.submit(int)
        for batch in batches:  # the next batch is made while this one is written
            writing.result()
            writing = thread.submit(writer.write_table, batch)
        writing.result()


def _write_csv(
    path: Path, schema: pa.Schema, batches: Iterable[pa.Table], ids: Sequence[str], separator: str = ","
) -> None:
    with path.open("wb") as file:
        for lines in chain(
            [csv_header(schema.names, separator)], (csv_lines(rows, ids, separator) for rows in batches)
        ):
            if len(lines):
                file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


def csv_header(names: Sequence[str], separator: str) -> pa.Array:
    return csv_lines(pa.table({name: [name] for name in names}), (), separator)


def csv_lines(rows: pa.Table, ids: Sequence[str], separator: str) -> pa.Array:
    # Arrow's CSV writer quotes either all text or none; sending tools expect quotes only where needed.
    columns = [_csv_cells(rows[name], name if name in ids else None, separator) for name in rows.column_names]
    return pc.binary_join_element_wise(
        pc.binary_join_element_wise(*columns, separator, null_handling="replace"), "", "\n"
    )


def _csv_cells(cells: codes.Cells, id_column: str | None, separator: str) -> pa.Array:
    if not codes.is_text(cells):
        return codes.plain(cells).cast(pa.string())
    if pa.types.is_dictionary(cells.type):
        return codes.each_distinct(cells, lambda texts: _csv_cells(texts, id_column, separator))
    texts = codes.plain(cells)
    formula = pc.match_substring_regex(texts, _FORMULA)
    if pc.any(formula).as_py():
        formula = pc.and_not(formula, pc.match_substring_regex(texts, _SIGNED_NUMBER))
        if id_column and pc.any(formula).as_py():
            raise InputError(
                f'The id "{shorten(texts.filter(formula)[0].as_py())}" in column "{id_column}" would run as a formula '
                "in a spreadsheet, and ids are never altered. Write an .xlsx or .parquet file instead."
            )
        texts = pc.if_else(formula, pc.binary_join_element_wise("'", texts, ""), texts)
    # A semicolon or a tab starts a new cell in some spreadsheets, and that cell could be a formula.
    special = pc.match_substring_regex(texts, f'[",;\t\r\n\\x{ord(separator):02x}]')
    if not pc.any(special).as_py():
        return texts
    return pc.if_else(special, pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', ""), texts)


@contextmanager
def _as_os_error(wrapper: type[Exception]) -> Iterator[None]:
    try:
        yield
    except wrapper as error:
        raise OSError(str(error)) from None


def _width(name: str, cells: codes.Cells) -> int:
    least, most = COLUMN_WIDTHS
    longest = 0
    if not pa.types.is_floating(cells.type):
        longest = pc.max(pc.utf8_length(codes.plain(cells).cast(pa.string()))).as_py() or 0
    return min(max(len(name), longest, least) + 2, most)


def _write_workbook(path: Path, schema: pa.Schema, batches: Iterable[pa.Table], ids: Sequence[str]) -> None:
    from datetime import datetime

    import xlsxwriter

    # Held back until the count is known, so that a list too long for Excel is refused at once.
    held = []
    rows = 1
    for batch in batches:
        held.append(batch)
        rows += len(batch)
        if rows > EXCEL_ROWS:
            raise InputError(f"{path.name}: Excel holds {EXCEL_ROWS - 1:,} rows at most. Write .csv or .parquet.")
    options = {
        "constant_memory": True,
        "tmpdir": path.parent,
        "strings_to_formulas": False,
        "strings_to_urls": False,
        "nan_inf_to_errors": True,
        "remove_timezone": True,
        "default_date_format": "yyyy-mm-dd",
    }
    with _as_os_error(xlsxwriter.exceptions.FileCreateError), xlsxwriter.Workbook(path, options) as book:
        book.set_properties({"created": datetime(2000, 1, 1)})  # the same rows give the same bytes
        sheet = book.add_worksheet()
        # Left to itself, the library still reads {=...} as a formula.
        sheet.add_write_handler(str, lambda _, row, column, *cell: sheet.write_string(row, column, *cell))
        sheet.freeze_panes(1, 0)
        for at, field in enumerate(schema):
            # As text, an id that someone retypes keeps its zeros.
            is_text = field.name in ids or codes.is_text(held[0][field.name])
            number_format = "@" if is_text else _NUMBER_FORMATS.get(field.name)
            style = book.add_format({"num_format": number_format}) if number_format else None
            sheet.set_column(at, at, _width(field.name, held[0][field.name]), style)
        sheet.write_row(0, 0, schema.names, book.add_format({"bold": True}))
        row = 0
        for batch in held:
            # Excel keeps 15 digits of a number, which is not enough for an id.
            columns = [batch[name].cast(pa.string()) if name in ids else batch[name] for name in schema.names]
            for cells in zip(*(column.to_pylist() for column in columns), strict=True):
                row += 1
                if sheet.write_row(row, 0, cells):
                    raise InputError(
                        f"{path.name}, row {row + 1}: Excel holds {EXCEL_CELL_CHARACTERS:,} characters in a cell "
                        "at most. Write .csv or .parquet."
                    )


_WRITERS: dict[str, Writer] = {".csv": _write_csv, ".parquet": _write_parquet, ".xlsx": _write_workbook}
