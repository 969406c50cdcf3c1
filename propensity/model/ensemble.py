"""Trees of any library and a linear model, as one sum of lookup tables.

A table asks up to eight questions of the form "is this column's bin above this cut?", and the byte of answers
picks one of 256 values. A symmetric CatBoost tree is one table as it stands. Any other tree is the sum of its
leaves, which are shared out among as many tables as they need. Nothing is approximated.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from propensity.model import kernels
from propensity.model.features import Bins
from propensity.model.kernels import CONDITIONS

# Scores are summed as integers, so the order of the tables cannot change the last digit.
UNITS = 2.0**24
NEVER = 255  # the cut of an unused condition

Condition = tuple[int, int]  # a column and a cut


@dataclass(frozen=True)
class Leaves:
    """Leaves whose paths all ask the same conditions."""

    conditions: Sequence[Condition]
    answers: NDArray[np.bool_]  # a row for each leaf, a column for each condition
    shares: NDArray[np.float64]  # of the training rows that reached the condition, those that answered so
    values: NDArray[np.float64]


@dataclass(frozen=True)
class Ensemble:
    """A model's log odds as a sum of lookup tables, one linear term for each column, and a bias."""

    bias: NDArray[np.float64]
    columns: NDArray[np.int32]  # a row for each table
    cuts: NDArray[np.uint8]
    leaf_tables: NDArray[np.int32]  # a row for each leaf
    leaf_asked: NDArray[np.uint8]
    leaf_answers: NDArray[np.uint8]
    leaf_values: NDArray[np.float32]
    leaf_shares: NDArray[np.float32]
    linear: NDArray[np.float32]  # a row for each column: the value of each bin, zero on average

    @classmethod
    def of(cls, width: int, bias: float, leaves: Iterable[Leaves] = (), linear: NDArray[Any] | None = None) -> Self:
        tables: list[dict[Condition, int]] = [{}]
        groups = [Leaves([], np.empty((0, 0), bool), np.empty((0, 0)), np.empty(0)), *leaves]
        group_tables = []
        slots = []  # of each leaf's conditions, leaf after leaf
        for group in groups:
            if len(tables[-1].keys() | set(group.conditions)) > CONDITIONS:
                tables.append({})
            group_slots = [tables[-1].setdefault(condition, len(tables[-1])) for condition in group.conditions]
            slots += group_slots * len(group.values)
            group_tables.append(len(tables) - 1)
        sizes = [len(group.values) for group in groups]
        depths = np.repeat([len(group.conditions) for group in groups], sizes)
        places = np.repeat(np.arange(len(depths)), depths), np.array(slots, np.int64)
        asked = np.zeros((len(depths), CONDITIONS), bool)
        asked[places] = True
        answers = np.zeros_like(asked)
        answers[places] = np.concatenate([group.answers for group in groups], axis=None)
        shares = np.ones(asked.shape, np.float32)
        shares[places] = np.concatenate([group.shares for group in groups], axis=None)
        padded = np.array([[*table, *[(0, NEVER)] * (CONDITIONS - len(table))] for table in tables])
        return cls(
            np.array(bias, np.float64),
            padded[:, :, 0].astype(np.int32),
            padded[:, :, 1].astype(np.uint8),
            np.repeat(group_tables, sizes).astype(np.int32),
            np.packbits(asked, bitorder="little"),
            np.packbits(answers, bitorder="little"),
            np.concatenate([group.values for group in groups]).astype(np.float32),
            shares,
            np.zeros((width, 256), np.float32) if linear is None else linear.astype(np.float32),
        )

    @classmethod
    def weighted_sum(cls, members: Iterable[tuple[float, Ensemble]]) -> Self:
        used = [(np.float32(weight), member) for weight, member in members if weight > 0]
        firsts = np.cumsum([0, *(len(member.columns) for _, member in used)], dtype=np.int32)

        def joined(name: str) -> Any:
            return np.concatenate([getattr(member, name) for _, member in used])

        return cls(
            np.array(sum(weight * member.bias for weight, member in used)),
            joined("columns"),
            joined("cuts"),
            np.concatenate([member.leaf_tables + first for first, (_, member) in zip(firsts, used, strict=False)]),
            joined("leaf_asked"),
            joined("leaf_answers"),
            np.concatenate([weight * member.leaf_values for weight, member in used]),
            joined("leaf_shares"),
            np.sum([weight * member.linear for weight, member in used], axis=0),
        )

    def arrays(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _values(self) -> NDArray[np.int32]:
        sums = kernels.tabulate(self.leaf_tables, self.leaf_asked, self.leaf_answers, self.leaf_values, len(self.cuts))
        return np.rint(sums * UNITS).astype(np.int32)

    def part(self, span: slice, *, touching: bool = True) -> TermGroup:
        """The terms that read any of the columns in `span`, or all the others."""
        inside = np.zeros(len(self.linear), bool)
        inside[span] = True
        tables = np.flatnonzero((inside[self.columns] & (self.cuts != NEVER)).any(axis=1) == touching)
        padding = ((0, -len(tables) % 4), (0, 0))
        by_bin = np.flatnonzero((inside == touching) & self.linear.any(axis=1))
        return TermGroup(
            np.pad(self.columns[tables], padding),
            np.pad(self.cuts[tables], padding),
            np.pad(self._values[tables], padding),
            {int(column): np.rint(self.linear[column] * UNITS).astype(np.int32) for column in by_bin},
        )

    @cached_property
    def _all_terms(self) -> TermGroup:
        return self.part(slice(0), touching=False)

    def log_odds(self, units: NDArray[np.int32]) -> NDArray[np.float64]:
        return units / UNITS + self.bias

    def score(self, bins: Bins) -> NDArray[np.float64]:
        """Log odds, before calibration."""
        return self.log_odds(self._all_terms.units(bins))

    @property
    def average(self) -> float:
        """The score that SHAP values start from."""
        return float(self.bias + self.leaf_values @ self.leaf_shares.prod(axis=1, dtype=np.float64))

    @cached_property
    def _shap(self) -> NDArray[np.float32]:
        return kernels.tabulate_shap(
            self.columns, self.leaf_tables, self.leaf_asked, self.leaf_answers, self.leaf_values, self.leaf_shares
        )

    def shap(self, bins: Bins) -> NDArray[np.float32]:
        """Exact SHAP values of the encoded columns. With `average`, each row adds up to its score."""
        totals = np.ascontiguousarray(np.take_along_axis(self.linear, bins, axis=1).T)
        kernels.add_shap(np.ascontiguousarray(bins), self.columns, self.cuts, self._shap, totals)
        return totals


@dataclass(frozen=True)
class TermGroup:
    """Some terms of an ensemble. When one feature changes, only the part that reads it is scored again."""

    columns: NDArray[np.int32]
    cuts: NDArray[np.uint8]
    values: NDArray[np.int32]
    by_bin: dict[int, NDArray[np.int32]]

    def __bool__(self) -> bool:
        return bool(len(self.values) or self.by_bin)

    def units(self, bins: Bins) -> NDArray[np.int32]:
        bins = np.ascontiguousarray(bins)
        totals = np.zeros(bins.shape[1], np.int32)
        kernels.add_tables(bins, self.columns, self.cuts, self.values, totals)
        for column, values in self.by_bin.items():
            kernels.add_by_bin(bins[column], values, totals)
        return totals
