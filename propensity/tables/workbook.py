"""The sheet of an Excel workbook that holds the data."""

import zipfile
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from propensity.specs.errors import InputError, listing, suggestion
from propensity.tables import grid
from propensity.tables.table import HEAD_ROWS, Table, name_key

MAX_UNPACKED_BYTES = 2_000_000_000


class Sheet:
    """The rows under one sheet's header, each with its number."""

    def __init__(self, title: str, cells: list[list[Any]], where: str) -> None:
        self.title = title
        filled = [(number, row) for number, row in enumerate(cells, 1) if any(str(cell).strip() for cell in row)]
        position = grid.header_position([row for _, row in filled[:HEAD_ROWS]])
        header_number, names = filled[position]
        below = cells[header_number : filled[-1][0]]
        self.header = grid.Header([_text(cell) for cell in names], below[:HEAD_ROWS], where)
        # A sheet's margins are as wide as anything that was ever typed in them.
        self.width = len(grid.filled_cells(names))
        length = grid.footer_length(below[-grid.TAIL_ROWS :], self.width)
        self.footer = below[len(below) - length :]
        self.rows = [(number, row) for number, row in filled[position + 1 :] if number <= filled[-1][0] - length]

    def has(self, column: str) -> bool:
        return name_key(column) in map(name_key, self.header.names)


class Workbook(Table):
    """Of several sheets, the one that has the columns which are asked for. Until then it offers those of them all."""

    def __init__(self, path: Path, name: str, sheet: str | None) -> None:
        super().__init__(name)
        try:
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:
                    if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                        raise InputError(f"{name}: unpacks to more than 2 GB. Export it as CSV or Parquet.")
            with CalamineWorkbook.from_path(path) as book:
                cells = {title: _cells(book, title) for title in self._titles(book, sheet)}
        except (CalamineError, zipfile.BadZipFile) as error:
            with path.open(encoding="utf-8", errors="ignore") as file:
                grid.refuse_markup(file.read(1000).replace("\0", ""), name)
            raise InputError(
                f"{name}: cannot be opened as a workbook ({error}). Save it again as xlsx; or, if it is text, end "
                "its name with .csv."
            ) from None
        sheets = [Sheet(title, rows, name) for title, rows in cells.items() if any(map(grid.filled_cells, rows))]
        if not sheets:
            raise InputError(f"{name}: the sheet is empty. Choose another with `sheet:` or --sheet.")
        self._with_data = [sheet for sheet in sheets if sheet.rows] or sheets[:1]
        self._narrow(self._with_data)

    def _titles(self, book: CalamineWorkbook, wanted: str | None) -> list[str]:
        if wanted:
            for title in book.sheet_names:
                if name_key(title) == name_key(wanted):
                    return [title]
            raise InputError(f'{self.name}: has no sheet "{wanted}". {suggestion(wanted, book.sheet_names)}')
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        return visible or book.sheet_names[:1]

    def _narrow(self, sheets: list[Sheet]) -> None:
        self._sheets = sheets
        self.columns = list({name_key(name): name for sheet in sheets for name in sheet.header.names}.values())
        if len(sheets) == 1:
            sheets[0].header.refuse_values()

    @property
    def distinct_columns(self) -> list[str]:
        return self._sheets[0].header.distinct_names if len(self._sheets) == 1 else self.columns

    def find(self, name: str, needed_by: str) -> str:
        if sheets := [sheet for sheet in self._sheets if sheet.has(name)]:
            self._narrow(sheets)
        elif any(sheet.has(name) for sheet in self._with_data):
            raise self._undecided()
        return super().find(name, needed_by)

    def _undecided(self) -> InputError:
        titles = listing(sheet.title for sheet in self._with_data)
        return InputError(f"{self.name}: has data on the sheets {titles}. Choose one with `sheet:` or --sheet.")

    def locate(self, row: int) -> str:
        return f"{self.name}, row {self._sheets[0].rows[row][0]}"

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        names = [self.find(name, "its spec") for name in columns]
        if len(self._sheets) > 1:
            raise self._undecided()
        [sheet] = self._sheets
        if len(self._with_data) > 1:
            self.note(f'{self.name}: only the sheet "{sheet.title}" was read. No other has the columns.')
        if sheet.footer:
            self.note(grid.footer_note(self.name, sheet.footer, sheet.width))
        names = [self.find(name, "its spec") for name in names]  # as this sheet spells them
        rows = sheet.header.select(names, lambda at: _column([row[at] for _, row in sheet.rows]))
        yield rows.rename_columns(list(columns))


def _cells(book: CalamineWorkbook, title: str) -> list[list[Any]]:
    return book.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)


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
