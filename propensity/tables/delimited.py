"""CSV and its relatives, read as text so that nothing is retyped behind the user's back."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import chardet
import pyarrow as pa
import pyarrow.csv

from propensity.specs.errors import InputError, shorten
from propensity.specs.source import Dialect
from propensity.tables.table import HEAD_ROWS, Table, column_names, header_position, without_empty_rows

SEPARATORS = "\t;|,"  # the likelier a mark is inside values, the later it is considered
# Offered every encoding that it knows, the detector takes a few Spanish letters for Polish or Thai.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp1251"]
_PLAIN_STRETCH = re.compile(rb"(?<=[\t-~]{12})[\t-~]+(?=[\t-~]{12})")
BLOCK_BYTES = 16 << 20
MAX_CELL_CHARACTERS = 1_000_000


class DelimitedFile(Table):
    """One file of separated text, whose cells are all read as text."""

    def __init__(self, path: Path, name: str, dialect: Dialect) -> None:
        super().__init__(name)
        self._path = path
        csv.field_size_limit(MAX_CELL_CHARACTERS)
        self._encoding = dialect.encoding or self._detected_encoding()
        if not dialect.encoding and not self._encoding.lower().startswith("utf"):
            self.note(f"{name} was read as {self._encoding}. If its letters look wrong, name its encoding.")
        with self._text() as text:
            head = "".join(islice(iter(lambda: text.readline(BLOCK_BYTES), ""), HEAD_ROWS))
        declared = re.match(r'\ufeff?"?sep=(.)"?\r?\n', head)  # Excel's own way to name the separator
        self.separator = dialect.separator or (declared[1] if declared else self._likeliest_separator(head))
        rows = self._head_rows(head, self.separator)
        if declared:
            rows[0] = []
        if not any(cell.strip() for row in rows for cell in row):
            raise InputError(f"{name}: is empty. Export it again, with a row of column names first.")
        width = _usual_width(rows)
        # A title or comment that happens to hold separators is still narrower than the rows below it.
        self._header_row = header_position([row if len(row) >= width - 1 else [] for row in rows])
        header = rows[self._header_row]
        if width == len(header) + 1 and not any(row[-1].strip() for row in rows if len(row) == width):
            header = [*header, ""]  # every row but the header ends with a separator
        self.columns = column_names(header, name)

    def _detected_encoding(self) -> str:
        with pa.input_stream(self._path) as stream:
            head = stream.read(BLOCK_BYTES)
        # The detector weighs only the start of what it is given, and in a table that is mostly digits.
        telling = _PLAIN_STRETCH.sub(b"", head)
        detected = chardet.detect(telling, include_encodings=ENCODINGS)["encoding"]
        if detected is None:
            raise InputError(f"{self.name}: is not a text file. Save it as CSV, xlsx or Parquet, with that suffix.")
        return "utf-8" if detected == "ascii" else detected

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(pa.input_stream(self._path), self._encoding, errors="replace", newline="")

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

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row below the header, with the line that it starts on. Slow: used for messages."""
        with self._text() as text:
            reader = csv.reader(text, delimiter=str(self.separator))
            line = 1
            try:
                for position, row in enumerate(reader):
                    if position > self._header_row and any(cell.strip() for cell in row):
                        yield line, row
                    line = reader.line_num + 1
            except csv.Error:
                raise self._cell_too_long(line) from None

    def locate(self, row: int) -> str:
        line, _ = next(islice(self._records(), row, None))
        return f"{self.name}, line {line}"

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        if next(self._records(), None) is None:
            return
        blank = f" \t\r\x1a{self.separator}"
        try:
            reader = pyarrow.csv.open_csv(
                self._path,
                pyarrow.csv.ReadOptions(
                    column_names=self.columns,
                    skip_rows=self._header_lines(),
                    encoding=self._encoding,
                    block_size=BLOCK_BYTES,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=True,
                    invalid_row_handler=lambda row: "error" if row.text.strip(blank) else "skip",
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(self.columns, pa.string())),
            )
            last = pa.table({})
            for batch in reader:
                if len(rows := without_empty_rows(pa.table(batch))):
                    if len(last):
                        yield last.select(columns)
                    last = rows
            self._refuse_unclosed_quote(last)
            if len(last):
                yield last.select(columns)[: len(last) - self._is_total([cells[-1].as_py() for cells in last.columns])]
        except (pa.ArrowInvalid, UnicodeError) as error:
            raise self._first_fault(error) from None

    def _header_lines(self) -> int:
        with self._text() as text:
            reader = csv.reader(text, delimiter=str(self.separator))
            next(islice(reader, self._header_row, None))
            return reader.line_num

    def _refuse_unclosed_quote(self, last: pa.Table) -> None:
        """A quote left open in the last column swallows the rest of the file without upsetting the parser."""
        swallowed = last.columns[-1][-1].as_py().splitlines()[1:] if last.num_rows else []
        if swallowed and all(line.count(str(self.separator)) >= max(len(self.columns) - 1, 1) for line in swallowed):
            line = max(line for line, _ in self._records())
            raise InputError(f'{self.name}, line {line}: a quote (") is opened and never closed. Close or remove it.')

    def _first_fault(self, error: Exception) -> InputError:
        for line, row in self._records():
            if any("\ufffd" in cell for cell in row):
                return InputError(
                    f"{self.name}, line {line}: is not {self._encoding} text. Save the file as UTF-8, "
                    "or name its encoding, as in `encoding: cp1252` or --encoding cp1252."
                )
            if len(row) != len(self.columns):
                return InputError(
                    f"{self.name}, line {line}: has {len(row)} values where the header has {len(self.columns)} "
                    f"({shorten(str(self.separator).join(row))!r}). Mend or remove the line, or set `separator:` "
                    f"if {self.separator!r} is not what separates the columns."
                )
        return InputError(f"{self.name}: cannot be read as a table ({error}). Export it again.")

    def _cell_too_long(self, line: int) -> InputError:
        return InputError(
            f"{self.name}, from line {line}: a cell is longer than {MAX_CELL_CHARACTERS:,} characters. "
            'Look for a quote (") that is never closed.'
        )


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(len(row) for row in rows if any(cell.strip() for cell in row))
    return max(widths, key=lambda width: (widths[width], width), default=0)
