"""Who did what with which item, as integer codes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

type Codes = NDArray[np.int32]
type Floats = NDArray[np.float32]
type Days = NDArray[np.float64]
type Array = NDArray[Any]
type Matrix = Any  # a scipy.sparse.csr_array, for which SciPy ships no types

_EVENT_COLUMNS = {
    "users": np.int32,
    "items": np.int32,
    "ratings": np.float32,
    "weights": np.float32,
    "times": np.float64,
}


@dataclass(frozen=True)
class Interactions:
    """One entry for each event. A pair may repeat. With no ratings, the events are implicit feedback."""

    users: Codes
    items: Codes
    shape: tuple[int, int]
    ratings: Floats | None = None
    weights: Floats | None = None  # a count or an amount
    times: Days | None = None  # days since 1970; NaN where unknown
    user_features: Matrix | None = None  # users by attributes, positive where the user has the attribute
    item_features: Matrix | None = None

    def __post_init__(self) -> None:
        for name, kind in _EVENT_COLUMNS.items():
            if (column := getattr(self, name)) is not None:
                if len(column) != len(self.users):
                    raise ValueError(f"{name} has {len(column)} entries, and users has {len(self.users)}")
                object.__setattr__(self, name, np.require(column, kind, ["C", "W"]))
        # Compiled loops do not check their indices.
        for codes, size in zip((self.users, self.items), self.shape, strict=True):
            if len(codes) and not 0 <= codes.min() <= codes.max() < size:
                raise ValueError(f"codes from {codes.min()} to {codes.max()} do not fit the shape {self.shape}")

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: Array | slice) -> Interactions:
        columns = {name: column[rows] for name in _EVENT_COLUMNS if (column := getattr(self, name)) is not None}
        return replace(self, **columns)

    def with_blanks(self) -> Interactions:
        """With one more user and item, which have no events and no attributes. They stand in for unknown ones."""
        users, items = self.shape[0] + 1, self.shape[1] + 1
        user_features = resized(self.user_features, users)
        item_features = resized(self.item_features, items)
        return replace(self, shape=(users, items), user_features=user_features, item_features=item_features)

    def totals(self, values: Array | None = None) -> Matrix:
        """Users by items: the sum of `values` over each pair's events, or else their number. Zeros stay stored."""
        values = np.ones(len(self), np.float32) if values is None else values.astype(np.float32, copy=False)
        return sparse.csr_array((values, (self.users, self.items)), shape=self.shape)

    def averages(self, values: Array) -> Matrix:
        matrix = self.totals(values)
        if matrix.nnz < len(self):
            matrix.data /= self.totals().data
        return matrix

    def owned(self) -> Matrix:
        """Users by items: 1 where there is any event."""
        matrix = self.totals()
        matrix.data[:] = 1
        return matrix


def pair_keys(first: Array, second: Array) -> NDArray[np.int64]:
    return (first.astype(np.int64) << 32) + second.astype(np.int64)


def refilled(matrix: Matrix, values: Array) -> Matrix:
    """The same cells holding other values. The indices are shared, not copied."""
    return sparse.csr_array((values.astype(np.float32, copy=False), matrix.indices, matrix.indptr), shape=matrix.shape)


def resized(matrix: Matrix | None, rows: int, columns: int | None = None) -> Matrix | None:
    if matrix is None:
        return None
    copy = sparse.csr_array(matrix, dtype=np.float32, copy=True)
    copy.resize((rows, copy.shape[1] if columns is None else columns))
    copy.sum_duplicates()
    return copy


def unit_rows(matrix: Matrix) -> Matrix:
    """Each row scaled to length 1, so that a long history weighs no more than a short one."""
    lengths = np.sqrt(matrix.power(2).sum(axis=1))
    return refilled(matrix, matrix.data / np.repeat(np.maximum(lengths, 1e-12), np.diff(matrix.indptr)))
