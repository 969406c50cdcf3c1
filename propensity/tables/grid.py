"""What CSV files and sheets have in common: a header below titles, a footer, and cells guarded for spreadsheets."""

import re
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from propensity.specs.errors import InputError, shorten
from propensity.tables.codes import Cells
from propensity.tables.table import name_key, repeated_column, tidy_names

Row = Sequence[Any]

MOST_FOOTER_ROWS = 20
# A footer is told from data by comparing it with this many of the last rows.
TAIL_ROWS = 100
_TOTALS = ("total", "totals", "grand total", "sum", "summe", "gesamt", "итого", "всего")
_ADDRESS_OR_PHONE = re.compile(r"[^@\s]+@[^@\s]+\.[^\W\d]{2,}|'?\+\d[\d ().-]{7,}")
# Exports put an apostrophe before a sign or a long number, so that a spreadsheet leaves it alone.
_GUARDED_NUMBER = r"^'([+-]\d[\d ().,/-]*|[\d(][\d ().,/-]{4,})$"
_PHONE_COLUMN = re.compile(r"phone|mobil|tel|sms|тел", re.IGNORECASE)


def filled_cells(row: Row) -> list[str]:
    return [text for cell in row if (text := str(cell).strip())]


def header_position(rows: Sequence[Row]) -> int:
    """Which of the first rows holds the names: titles and notes above it fill few cells."""
    filled = [len(filled_cells(row)) for row in rows]
    widest = max(filled)
    if widest == 1:
        return _header_of_list(rows)
    # One empty name is allowed for: pandas and R leave the row numbers unnamed.
    enough = max(min(widest, 2), widest - 1 if widest < 5 else 0.7 * widest)
    return next(position for position, count in enumerate(filled) if count >= enough)


def _header_of_list(rows: Sequence[Row]) -> int:
    """One column: its name is the line above the ids, if all that comes before reads as a title."""
    lines = [(position, cells[0]) for position, row in enumerate(rows) if (cells := filled_cells(row))]
    words = list(takewhile(lambda line: " " in line[1] or not re.search(r"[\d@]", line[1]), lines))
    if not 1 < len(words) < len(lines):
        return lines[0][0]
    (above, title), (position, _) = words[-2:]
    is_set_apart = above < position - 1 or ":" in title or title.startswith("#")
    return (
        position
        if is_set_apart and all(" " in text for _, text in words[:-1]) and "@" not in words[-1][1]
        else lines[0][0]
    )


class Header:
    """The columns' names and positions. A name may come twice, so long as nobody has to choose between the two."""

    def __init__(self, cells: Row, first_rows: Sequence[Row], where: str) -> None:
        self._where = where
        self.width = len(cells)
        names = tidy_names(cells, where)
        self._positions: dict[str, list[int]] = {}
        spellings: dict[str, str] = {}
        for position, name in enumerate(names):
            self._positions.setdefault(spellings.setdefault(name_key(name), name), []).append(position)
        self.names = list(self._positions)
        self.distinct_names = [name for name, positions in self._positions.items() if len(positions) == 1]
        self._first_rows = [row for row in first_rows if len(row) == self.width]
        self._is_untidy: dict[str, bool] = {}

    def refuse_values(self) -> None:
        values = [name for name in self.names if _ADDRESS_OR_PHONE.fullmatch(name)]
        if values or (self.width == 1 and self.names[0].isdigit()):
            raise InputError(
                f'{self._where}: has no header: its first row holds "{shorten((values or self.names)[0])}". '
                "Add a first row with the name of each column."
            )

    def select(self, names: Sequence[str], column_at: Callable[[int], Cells]) -> pa.Table:
        columns = []
        for name in names:
            cells, *copies = map(column_at, self._positions[name])
            if not all(copy.equals(cells) for copy in copies):
                raise repeated_column(self._where, name)
            if cells.type == pa.string() and self._needs_tidying(name):
                cells = pc.replace_substring_regex(pc.utf8_trim_whitespace(cells), _GUARDED_NUMBER, r"\1")
            columns.append(cells)
        return pa.table(columns, list(names))

    def _needs_tidying(self, name: str) -> bool:
        """Searching every cell for padding and apostrophes would slow a wide file, so the first rows say where to look."""
        if name not in self._is_untidy:
            cells = [text for row in self._first_rows if (text := str(row[self._positions[name][0]]))]
            has_marks = any(cell.startswith(("'", "+", " ")) or cell.endswith(" ") for cell in cells)
            self._is_untidy[name] = has_marks or not cells or bool(_PHONE_COLUMN.search(name))
        return self._is_untidy[name]


def footer_length(tail: Sequence[Row], width: int) -> int:
    """How many of a table's last rows, empty ones included, are sums or a report's remarks."""
    filled = [at for at, row in enumerate(tail) if any(str(cell).strip() for cell in row)]
    for count, start in enumerate(filled):
        if start < len(tail) - MOST_FOOTER_ROWS:
            continue
        data = [tail[at] for at in filled[:count]]
        rows = [tail[at] for at in filled[count:]]
        is_set_apart = start > 0 and start - 1 not in filled
        if all(_is_total(row, width) or _is_remark(row, width, data, is_set_apart) for row in rows):
            return len(tail) - start
    return 0


def footer_note(where: str, footer: Sequence[Row], width: int) -> str:
    rows = [row for row in footer if filled_cells(row)]
    first = shorten(filled_cells(rows[0])[0])
    if len(rows) > 1:
        return f'{where}: the last {len(rows)} rows, from "{first}", were taken for a footer and left out.'
    kind = "a line of sums" if _is_total(rows[0], width) else "a footer"
    return f'{where}: the last row, "{first}", was taken for {kind} and left out.'


def _is_total(row: Row, width: int) -> bool:
    """A spreadsheet's last line of sums would otherwise be the best customer of all."""
    filled = filled_cells(row)
    return len(filled) < width and name_key(re.sub(r"\(.*\)|:", "", filled[0])) in _TOTALS


def _is_remark(row: Row, width: int, data: Sequence[Row], is_set_apart: bool) -> bool:
    """A customer of whom only the id is known fills one cell too, and on a list of opt-outs must not be lost."""
    filled = filled_cells(row)
    text = filled[0]
    # Commas in a sentence split it into a few cells.
    most_cells = max(width // 2, min(width - 1, 3)) if is_set_apart or len(row) < width else 1
    if not data or width < 2 or len(filled) > most_cells:
        return False
    position = next(position for position, cell in enumerate(row) if str(cell).strip())
    above = filled_cells([cells[position] for cells in data if position < len(cells)])
    words = text.split()
    if not any(character.isalpha() for character in text) or (len(words) < 3 and "@" in text):
        return set(text) <= set("-=_*")  # a ruled line
    if is_set_apart and width > 2 and len(words) > 1:
        return True
    if len(words) > 1:
        return len(above) > 1 and not any(" " in cell for cell in above)
    are_codes = len(above) > 1 and all(re.search(r"[\d@]", cell) for cell in above)
    return is_set_apart and not re.search(r"\d", text) and (are_codes or (width > 2 and len(above) == len(data)))


def refuse_markup(start: str, where: str) -> None:
    """Many reporting tools save a web page under a spreadsheet's suffix."""
    if re.match(r"\W*?(<(!doctype|!--|\?xml|html|head|meta|style|body|table|div)|mime-version:)", start, re.IGNORECASE):
        raise InputError(
            f"{where}: is a web page (HTML) or XML, whatever its name says. Open it in a spreadsheet and save it as "
            "xlsx or CSV."
        )
