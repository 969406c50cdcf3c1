"""A file that describes users or items, as a matrix of the groups that each is in."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from propensity.affinity.commands.event_file import coded, read_ids
from propensity.affinity.interactions import Array, Codes, Matrix
from propensity.tables import codes
from propensity.tables.table import is_unnamed
from propensity.tables.typed import TypedReader

LIST_MARK = "|"
NUMBER_BANDS = 8
MOST_VALUES = 2000


class Attributes:
    """Every column but the id is an attribute. An id may have several rows, and a cell several values, as in a|b."""

    def __init__(self, reader: TypedReader, id_column: str, flag: str) -> None:
        self.reader = reader
        self._id_column = reader.table.find(id_column, flag)
        self._cells = reader.table.read()
        self.ids = read_ids(reader, self._id_column, self._cells[self._id_column])

    def matrix(self, vocabulary: pa.Array) -> Matrix | None:
        owners = coded(self.ids, vocabulary)
        pieces = []
        for name in self._cells.column_names:
            if name != self._id_column and not is_unnamed(name) and (values := self._values(name)):
                pieces.append(_shared_groups(owners[values[0]], values[1], len(vocabulary)))
        pieces = [piece for piece in pieces if piece.nnz]
        return sparse.hstack(pieces, format="csr") if pieces else None

    def _values(self, name: str) -> tuple[Array, Array] | None:
        """The rows that have a value, and a code for each value. Numbers and dates are cut into bands."""
        cells = self._cells[name]
        kind = self.reader.kind(name, cells)
        if kind is None:
            return None
        if kind == "category":
            lists = pc.split_pattern(codes.as_text(cells), LIST_MARK)
            values = codes.code_keys(pc.list_flatten(lists)).dictionary_encode().indices.fill_null(-1).to_numpy()
            return pc.list_parent_indices(lists).to_numpy(), values
        numbers = self.reader.convert(kind, name, cells).to_numpy(zero_copy_only=False)
        rows = np.flatnonzero(np.isfinite(numbers))
        edges = np.unique(numbers[rows])
        if len(edges) > 2 * NUMBER_BANDS:
            edges = np.unique(np.quantile(numbers[rows], np.arange(1, NUMBER_BANDS) / NUMBER_BANDS))
        return rows, np.searchsorted(edges, numbers[rows])


def _shared_groups(owners: Codes, values: Array, size: int) -> Matrix:
    """A value that only one id has, such as a title, says no more than the id."""
    known = (owners >= 0) & (values >= 0)
    cells = owners[known], values[known].astype(np.int32)
    matrix = sparse.csr_array((np.ones(known.sum(), np.float32), cells), shape=(size, values.max(initial=0) + 1))
    matrix.data[:] = 1
    members = matrix.sum(axis=0)
    commonest = np.argsort(-members, kind="stable")[:MOST_VALUES]
    return matrix[:, commonest[members[commonest] > 1]]
