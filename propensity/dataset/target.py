"""Which rows of a labelled table are responses."""

import pyarrow as pa
import pyarrow.compute as pc

from propensity.specs.errors import InputError, listing
from propensity.specs.loading import inline
from propensity.tables import codes
from propensity.tables.numbers import known_text
from propensity.tables.typed import TypedReader

_SYNONYMS = dict.fromkeys(("1", *codes.YES), "yes") | dict.fromkeys(("0", *codes.NO), "no")


def outcomes(cells: codes.Cells) -> pa.Array:
    """Each cell's value, with every spelling of yes and of no made one; null where it is unknown."""

    def meanings(values: pa.Array) -> pa.Array:
        keys = codes.code_keys(values)
        # As an outcome, "none" says that nothing was bought.
        keys = pc.if_else(pc.equal(keys, "none"), keys, known_text(keys))
        return pa.array([_SYNONYMS.get(key, key) for key in keys.to_pylist()], pa.string())

    return codes.each_distinct(cells, meanings)


def is_response(cells: codes.Cells, positive: str | None) -> pa.Array:
    return pc.equal(outcomes(cells), outcomes(pa.array([positive or "yes"]))[0])


def read_labels(reader: TypedReader, column: str, cells: codes.Cells, positive: str | None) -> pa.Array:
    """True, false, or null where the outcome is unknown. It never guesses which value is the response."""
    written = reader.categories(column, cells)
    values = outcomes(written)
    classes = pc.unique(values).drop_null().to_pylist()
    where = f'{reader.table.name}: the target "{column}"'
    shown = listing(written.dictionary.drop_null().to_pylist())
    if not classes:
        raise InputError(f"{where} is empty in every row. Use a table of past contacts whose outcome is known.")
    if len(classes) == 1:
        raise InputError(
            f"{where} has only one class: {shown}. A model needs both people who responded and people who did not. "
            + ("Fill in the empty cells if they mean no." if values.null_count else "Export all who were contacted.")
        )
    if positive is None and set(classes) != {"yes", "no"}:
        raise InputError(
            f"{where} holds {shown}. Say which value is a response, with --positive or, under `table:`, "
            f"a line such as `positive: {inline(written.dictionary.drop_null()[-1].as_py())}`. "
            "Every other value then counts as no response."
        )
    labels = is_response(written, positive)
    if not pc.any(labels).as_py():
        raise InputError(f'{where} is never "{positive}". Set `positive:` to one of {shown}.')
    return labels
