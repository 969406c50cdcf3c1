"""One sheet of an Excel workbook."""

import zipfile
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from propensity.specs.errors import InputError, listing, suggestion
from propensity.tables.table import HEAD_ROWS, Table, column_names, header_position, name_key

MAX_UNPACKED_BYTES = 2_000_000_000


class Sheet(Table):
    """The rows under one sheet's header."""

    def __init__(self, path: Path, name: str, sheet: str | None) -> None:
        super().__init__(name)
        try:
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:
                    if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                        raise InputError(f"{name}: unpacks to more than 2 GB. Export it as CSV or Parquet.")
            with CalamineWorkbook.from_path(path) as book:
                rows = _sheet(book, self._choose(book, sheet)).to_python(skip_empty_area=False)
        except (CalamineError, zipfile.BadZipFile) as error:
            raise InputError(f"{name}: cannot be opened as a workbook ({error}). Save it again as xlsx.") from None
        filled = [(number, row) for number, row in enumerate(rows, 1) if any(str(cell).strip() for cell in row)]
        if not filled:
            raise InputError(f"{name}: the sheet is empty. Choose another with `sheet:` or --sheet.")
        header = header_position([row for _, row in filled[:HEAD_ROWS]])
        self.columns = column_names([_text(cell) for cell in filled[header][1]], name)
        self._rows = filled[header + 1 :]
        if self._rows and self._is_total(self._rows[-1][1]):
            self._rows.pop()

    def _choose(self, book: CalamineWorkbook, wanted: str | None) -> str:
        if wanted:
            for title in book.sheet_names:
                if name_key(title) == name_key(wanted):
                    return title
            raise InputError(f'{self.name}: has no sheet "{wanted}". {suggestion(wanted, book.sheet_names)}')
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        if len(visible) > 1:
            visible = [title for title in visible if _sheet(book, title).height > 1] or visible[:1]
        if len(visible) > 1:
            raise InputError(
                f"{self.name}: has data on the sheets {listing(visible)}. Choose one with `sheet:` or --sheet."
            )
        return (visible or book.sheet_names)[0]

    def locate(self, row: int) -> str:
        return f"{self.name}, row {self._rows[row][0]}"

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        positions = {name: self.columns.index(name) for name in columns}
        yield pa.table({name: _column([row[at] for _, row in self._rows]) for name, at in positions.items()})


def _sheet(book: CalamineWorkbook, title: str) -> CalamineSheet:
    return book.get_sheet_by_name(title, load_merged_cells=False)


def _column(cells: list[Any]) -> pa.Array:
    if all(cell == "" or type(cell) in (int, float) for cell in cells):
        return pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64())
    return pa.array([_text(cell) for cell in cells], pa.string())


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        # A real number among text: a fourth decimal keeps 1.234 from looking like one thousand.
        text = repr(cell).removesuffix(".0")
        return text + "0" if text[-4:-3] == "." else text
    return cell.isoformat(" ") if isinstance(cell, datetime) else str(cell)
