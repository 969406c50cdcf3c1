"""A file that does little but name customers: those who bought, or those to erase."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from propensity.audience.draws import customer_keys
from propensity.specs.errors import InputError, listing
from propensity.tables.table import Table


def id_columns_in(table: Table, namings: Iterable[Sequence[str]]) -> list[list[str]]:
    """The table's spelling of each of these sets of id columns that it has."""
    spellings = [[table.lookup(name) for name in naming] for naming in namings if naming]
    return [list(filter(None, columns)) for columns in dict.fromkeys(map(tuple, spellings)) if all(columns)]


def listed_ids(table: Table, namings: Sequence[Sequence[str]]) -> tuple[pa.Array, str | None]:
    """Each row's customer. A file of one column may call it anything, or have no header at all.

    So such a file's first line comes back too: it is an id if it is some customer's.
    """
    if named := id_columns_in(table, namings):
        return customer_keys(table.read(named[0])).cast(pa.string()), None
    if len(table.columns) > 1 or (namings and all(len(naming) > 1 for naming in namings)):
        wanted = listing(namings[0]) if namings else "that is known to hold ids"
        raise InputError(
            f"{table.name}: has no column {wanted}, only {listing(table.columns)}. Give the customers' id that name."
        )
    first_line = customer_keys(pa.table({"id": table.columns}))[0].as_py()
    return customer_keys(table.read()).cast(pa.string()), first_line
