"""What the results of all commands share: a summary for notebooks, and the way back to the rows that they wrote."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from html import escape
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    import pandas as pd

    from propensity.store.outputs import Output

MOST_ITEMS = 12  # of any list or mapping
MOST_RECORDS = 60  # such as products or findings, which take a line each
MOST_CHARACTERS = 600
DEEPEST = 3  # figures that lie deeper are for programs, and for the report
_STYLE = 'style="text-align: left; vertical-align: top"'


class Result:
    """The base of the dataclasses that commands return. It has no fields, so it adds nothing to their JSON."""

    def _repr_html_(self) -> str:
        # The classes keep Jupyter from reading the text between two dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><b>{type(self).__name__}</b>{_html(self, 0)}</div>'


class TableResult(Result):
    """The result of a command that wrote one table."""

    _output: Output

    def written_to(self, output: Output) -> Self:
        self._output = output
        return self

    def to_pandas(self) -> pd.DataFrame:
        """The rows that were written, with ids as text."""
        return self._output.rows().to_pandas()


def _html(value: Any, depth: int) -> str:
    """Empty where there is nothing to show."""
    if is_dataclass(value):
        named = {field.name.replace("_", " "): getattr(value, field.name) for field in fields(value)}
        return _table(named, depth, len(named))
    if isinstance(value, Mapping):
        return _table(value, depth, MOST_ITEMS)
    if isinstance(value, tuple):
        return " to ".join(map(_text, value))
    if isinstance(value, list):
        return _records(value, depth) if value and is_dataclass(value[0]) else _lines(value, depth)
    return "" if value is None else _text(value)


def _table(values: Mapping[Any, Any], depth: int, most: int) -> str:
    if depth >= DEEPEST:
        return ""
    rows = []
    for name, value in list(values.items())[:most]:
        if cell := _html(value, depth + 1):
            rows.append(f"<tr><th {_STYLE}>{_text(name)}</th><td {_STYLE}>{cell}</td></tr>")
    return f"<table>{''.join(rows)}</table>{_rest(len(values) - most)}" if rows else ""


def _records(items: Sequence[Any], depth: int) -> str:
    """A row for each, without the figures that are nested in it."""
    if depth >= DEEPEST:
        return ""
    columns = []
    for field in fields(items[0]):
        cells = [_html(getattr(item, field.name), DEEPEST) for item in items[:MOST_RECORDS]]
        if any(cells):
            heading = f"<th {_STYLE}>{field.name.replace('_', ' ')}</th>"
            columns.append([heading, *(f"<td {_STYLE}>{cell}</td>" for cell in cells)])
    rows = "".join(f"<tr>{''.join(row)}</tr>" for row in zip(*columns, strict=True))
    return f"<table>{rows}</table>{_rest(len(items) - MOST_RECORDS)}"


def _lines(items: Sequence[Any], depth: int) -> str:
    shown = filter(None, (_html(item, depth) for item in items[:MOST_ITEMS]))
    lines = "".join(f"<div>{line}</div>" for line in shown)
    return lines and lines + _rest(len(items) - MOST_ITEMS)


def _rest(count: int) -> str:
    return f"<div>and {count:,} more</div>" if count > 0 else ""


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    text = str(value)
    return escape(text if len(text) <= MOST_CHARACTERS else text[:MOST_CHARACTERS] + "…")
