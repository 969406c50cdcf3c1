"""CSV and its relatives, read as text so that nothing is retyped behind the user's back."""

import csv
import io
import re
import threading
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import IO

import chardet
import pyarrow as pa
import pyarrow.csv

from propensity.specs.errors import InputError, shorten
from propensity.specs.source import Dialect
from propensity.tables import grid
from propensity.tables.table import HEAD_ROWS, Table, without_empty_rows

SEPARATORS = "\t;|,"  # the likelier a mark is inside values, the later it is considered
# Offered every encoding that it knows, the detector takes a few Spanish letters for Polish or Thai.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp1251"]
_PLAIN_STRETCH = re.compile(rb"(?<=[\t-~]{12})[\t-~]+(?=[\t-~]{12})")
HEAD_BYTES = 16 << 20
# Arrow reads up to 32 blocks ahead, so they are small, and several make a batch.
BLOCK_BYTES, BLOCKS_IN_BATCH = 4 << 20, 4
MAX_CELL_CHARACTERS = 1_000_000
_RELEASE_SECONDS = 2


class DelimitedFile(Table):
    """One file of separated text, whose cells are all read as text."""

    def __init__(self, file: Path | Callable[[], IO[bytes]], name: str, dialect: Dialect) -> None:
        """`file` is a path, or opens a member of an archive."""
        super().__init__(name)
        self._file = file
        csv.field_size_limit(MAX_CELL_CHARACTERS)
        self._encoding = dialect.encoding or self._detected_encoding()
        if not dialect.encoding and not self._encoding.lower().startswith("utf"):
            self.note(f"{name} was read as {self._encoding}. If its letters look wrong, name its encoding.")
        with self._text() as text:
            head = "".join(islice(iter(lambda: text.readline(HEAD_BYTES), ""), HEAD_ROWS))
        grid.refuse_markup(head, name)
        declared = re.match(r'\ufeff?"?sep=(.)"?\r?\n', head)  # Excel's own way to name the separator
        self.separator = dialect.separator or (declared[1] if declared else self._likeliest_separator(head))
        rows = self._head_rows(head, self.separator)
        if declared:
            rows[0] = []
        if not any(cell.strip() for row in rows for cell in row):
            raise InputError(f"{name}: is empty. Export it again, with a row of column names first.")
        width = _usual_width(rows)
        # A title or comment that happens to hold separators is still narrower than the rows below it.
        self._header_row = grid.header_position([row if len(row) >= width - 1 else [] for row in rows])
        header = rows[self._header_row]
        if width == len(header) + 1 and not any(row[-1].strip() for row in rows if len(row) == width):
            header = [*header, ""]  # every row but the header ends with a separator
        below = rows[self._header_row + 1 :]
        if len(header) == 1 and not dialect.separator and _is_aligned(header[0], below):
            raise InputError(
                f"{name}: its columns are aligned with spaces, so a gap could be an empty cell or part of a value. "
                "Export it as CSV, or with tabs."
            )
        self._header = grid.Header(header, below, name)
        self._header.refuse_values()
        self.columns = self._header.names

    @property
    def distinct_columns(self) -> list[str]:
        return self._header.distinct_names

    def _bytes(self) -> IO[bytes]:
        return pa.input_stream(self._file) if isinstance(self._file, Path) else self._file()

    def _detected_encoding(self) -> str:
        with self._bytes() as stream:
            head = stream.read(HEAD_BYTES)
        # The detector weighs only the start of what it is given, and in a table that is mostly digits.
        telling = _PLAIN_STRETCH.sub(b"", head)
        detected = chardet.detect(telling, include_encodings=ENCODINGS)["encoding"]
        if detected is None:
            raise InputError(f"{self.name}: is not a text file. Save it as CSV, xlsx or Parquet, with that suffix.")
        return "utf-8" if detected == "ascii" else detected

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self._bytes(), self._encoding, errors="replace", newline="")

    def _head_rows(self, head: str, separator: str) -> list[list[str]]:
        try:
            return list(csv.reader(io.StringIO(head.lstrip("\ufeff"), newline=""), delimiter=separator))
        except csv.Error:
            raise self._cell_too_long(1) from None

    def _likeliest_separator(self, head: str) -> str:
        def evenness(separator: str) -> float:
            rows = [row for row in self._head_rows(head, separator) if row]
            width = _usual_width(rows)
            return sum(len(row) == width for row in rows) / len(rows) if width > 1 else 0

        scores = {separator: evenness(separator) for separator in SEPARATORS}
        best = max(scores, key=scores.__getitem__)
        return best if scores[best] else ","

    def _lines(self) -> Iterator[tuple[int, list[str]]]:
        """Each row below the header, with the line that it starts on. Slow: used for messages and footers."""
        with self._text() as text:
            reader = csv.reader(text, delimiter=str(self.separator))
            line = 1
            try:
                for position, row in enumerate(reader):
                    if position > self._header_row:
                        yield line, row
                    line = reader.line_num + 1
            except csv.Error:
                raise self._cell_too_long(line) from None

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        return ((line, row) for line, row in self._lines() if any(cell.strip() for cell in row))

    def locate(self, row: int) -> str:
        line, _ = next(islice(self._records(), row, None))
        return f"{self.name}, line {line}"

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        if next(self._records(), None) is None:
            return
        misfits: list[str] = []
        last = pa.table({})
        try:
            for rows in filter(len, map(without_empty_rows, _gathered(self._blocks(misfits)))):
                self._refuse_misfits(misfits)
                if len(last) and len(rows) < grid.TAIL_ROWS:  # a footer may begin in one block and end in the next
                    rows = pa.concat_tables([last, rows])
                elif len(last):
                    yield self._header.select(columns, last.column)
                last = rows
        except (pa.ArrowInvalid, UnicodeError) as error:
            raise self._first_fault(error) from None
        except OSError:
            raise InputError(f"{self.name}: cannot be read to its end. Copy or download it again.") from None
        self._refuse_misfits(misfits)
        self._refuse_unclosed_quote(last)
        if (misfits or self._may_end_in_footer(last)) and self._footer:
            self.note(grid.footer_note(self.name, self._footer, self._header.width))
            last = last[: len(last) - sum(len(row) == self._header.width for row in self._footer)]
        if last.num_columns:
            yield self._header.select(columns, last.column)

    def _blocks(self, misfits: list[str]) -> Iterator[pa.Table]:
        """The rows that have the header's width. The text of the others goes to `misfits`."""
        blank = f" \t\r\x1a{self.separator}"
        names = [str(position) for position in range(self._header.width)]
        # Arrow passes over a byte-order mark by itself, and then has nothing to convert.
        encoding = "utf-8" if self._encoding.lower() == "utf-8-sig" else self._encoding
        is_native = isinstance(self._file, Path) and encoding.lower() == "utf-8"

        def on_misfit(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.strip(blank):
                misfits.append(row.text)
            return "error" if len(misfits) > grid.MOST_FOOTER_ROWS else "skip"

        with ExitStack() as loans:
            yield from map(
                pa.table,
                pyarrow.csv.open_csv(
                    self._file if is_native else _lend(io.BufferedReader(self._bytes()), loans),  # type: ignore[type-var]
                    pyarrow.csv.ReadOptions(
                        column_names=names, skip_rows=self._header_lines(), encoding=encoding, block_size=BLOCK_BYTES
                    ),
                    pyarrow.csv.ParseOptions(
                        delimiter=self.separator,
                        newlines_in_values=True,
                        invalid_row_handler=_lend(partial(on_misfit), loans),
                    ),
                    pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
                ),
            )

    def _may_end_in_footer(self, last: pa.Table) -> bool:
        """Whether it would, were there an empty line before its last row. That saves most files a second reading."""
        rows = list(zip(*(column.to_pylist() for column in last[-grid.TAIL_ROWS :].columns), strict=True))
        return bool(rows) and grid.footer_length([*rows[:-1], [], rows[-1]], self._header.width) > 0

    @cached_property
    def _footer(self) -> list[list[str]]:
        tail: deque[list[str]] = deque(maxlen=grid.TAIL_ROWS)
        for _, row in self._lines():
            if any(cell.strip() for cell in row):
                tail.append(row)
            elif tail and tail[-1]:
                tail.append([])
        rows = list(tail)
        return [row for row in rows[len(rows) - grid.footer_length(rows, self._header.width) :] if row]

    def _refuse_misfits(self, misfits: list[str]) -> None:
        if misfits and len(misfits) > sum(len(row) != self._header.width for row in self._footer):
            raise self._first_fault(f"it has the line {shorten(misfits[0])!r}")

    def _header_lines(self) -> int:
        with self._text() as text:
            reader = csv.reader(text, delimiter=str(self.separator))
            next(islice(reader, self._header_row, None))
            return reader.line_num

    def _refuse_unclosed_quote(self, last: pa.Table) -> None:
        """A quote left open in the last column swallows the rest of the file without upsetting the parser."""
        swallowed = last.columns[-1][-1].as_py().splitlines()[1:] if last.num_rows else []
        if swallowed and all(line.count(str(self.separator)) >= max(self._header.width - 1, 1) for line in swallowed):
            line = max(line for line, _ in self._records())
            raise InputError(f'{self.name}, line {line}: a quote (") is opened and never closed. Close or remove it.')

    def _first_fault(self, error: Exception | str) -> InputError:
        for line, row in self._records():
            if any("\ufffd" in cell for cell in row):
                return InputError(
                    f"{self.name}, line {line}: is not {self._encoding} text. Save the file as UTF-8, "
                    "or name its encoding, as in `encoding: cp1252` or --encoding cp1252."
                )
            if len(row) != self._header.width:
                return InputError(
                    f"{self.name}, line {line}: has {len(row)} values where the header has {self._header.width} "
                    f"({shorten(str(self.separator).join(row))!r}). Mend or remove the line, or set `separator:` "
                    f"if {self.separator!r} is not what separates the columns."
                )
        return InputError(f"{self.name}: cannot be read as a table ({error}). Export it again.")

    def _cell_too_long(self, line: int) -> InputError:
        return InputError(
            f"{self.name}, from line {line}: a cell is longer than {MAX_CELL_CHARACTERS:,} characters. "
            'Look for a quote (") that is never closed.'
        )


def _gathered(blocks: Iterator[pa.Table]) -> Iterator[pa.Table]:
    while batch := list(islice(blocks, BLOCKS_IN_BATCH)):
        yield pa.concat_tables(batch)


def _lend[T](value: T, loans: ExitStack) -> T:
    """Hand Arrow a Python object, and on leaving `loans` wait until it has let go.

    It does so in a thread of its own, which aborts the process if Python has begun to exit by then.
    """
    released = threading.Event()
    weakref.finalize(value, released.set)
    loans.callback(released.wait, _RELEASE_SECONDS)
    return value


def _is_aligned(header: str, rows: list[list[str]]) -> bool:
    lines = [row[0].strip() for row in rows if row and row[0].strip()]
    return len(header.split()) > 1 and 2 * sum("  " in line for line in lines) > len(lines)


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(len(row) for row in rows if any(cell.strip() for cell in row))
    return max(widths, key=lambda width: (widths[width], width), default=0)
