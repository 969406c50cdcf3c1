"""Features as the learners see them: columns of small integers, called bins."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from propensity.dataset.stability import detrended
from propensity.model import kernels
from propensity.model.ranges import range_from_edges
from propensity.specs.source import Kind
from propensity.tables import codes

Bins = NDArray[np.uint8]  # a row for each encoded column, a column for each table row


@dataclass(frozen=True)
class Feature:
    """A number becomes one column: its rank among `edges`. A category becomes a column for each of `level_bins`."""

    name: str
    kind: Kind
    edges: list[float] = field(default_factory=list)
    levels: list[str] = field(default_factory=list)
    # Each list has a bin for every level, then one for an empty cell, then one for a level that was rare or never seen.
    level_bins: list[list[int]] = field(default_factory=list)
    # For a number that grows with the calendar: the lines that it is measured against.
    trend: list[float] = field(default_factory=list)
    # For a feature made from the flags of a table of who owns what: each flag's weight.
    mix: dict[str, float] = field(default_factory=dict)
    empty_share: float = 0.0  # of the training rows
    rare_share: float = 0.0  # of the training rows: those whose level too few customers had for it to be kept
    value_range: list[float] | None = None  # see `training_range`; format 1 has none

    @property
    def known_range(self) -> list[float]:
        """Empty where a range would say nothing."""
        if self.kind not in ("number", "date") or self.trend:
            return []
        if self.value_range is not None:
            return self.value_range
        return range_from_edges(self.edges) if self.kind == "number" else []

    @property
    def width(self) -> int:
        return len(self.level_bins) if self.kind == "category" else 1

    @cached_property
    def _levels(self) -> pa.Array:
        return pa.array(self.levels, pa.string())

    @cached_property
    def _lookup(self) -> Bins:
        return np.array(self.level_bins, np.uint8)

    def level_positions(self, cells: codes.Cells) -> NDArray[np.int32]:
        encoded = codes.distinct(cells)
        keys = codes.code_keys(encoded.dictionary)
        empty = len(self.levels)
        new_level = len(self.levels) + 1
        positions = pc.if_else(keys.is_null(), empty, pc.index_in(keys, self._levels).fill_null(new_level))
        return np.asarray(positions.cast(pa.int32()).take(encoded.indices).fill_null(empty))

    def levelled(self, cells: codes.Cells, days: Any) -> NDArray[np.float32]:
        return floats(pa.array(detrended(floats(cells), days, self.trend)) if self.trend else cells)

    def encode(self, cells: codes.Cells, out: Bins, days: Any = None) -> int:
        """Fill `out`, and return how many rows hold a level that training never saw."""
        if self.kind != "category":
            kernels.bin_numbers(self.levelled(cells, days), np.array(self.edges, np.float32), out[0])
            return 0
        positions = self.level_positions(cells)
        self.encode_positions(positions, out)
        return int(np.count_nonzero(positions > len(self.levels)))

    def encode_positions(self, positions: NDArray[np.int32], out: Bins) -> None:
        np.take(self._lookup, positions, axis=1, out=out, mode="clip")


def floats(cells: codes.Cells) -> NDArray[np.float32]:
    """With NaN for missing. Always read-only, so that the kernels are compiled for one kind of array."""
    values: NDArray[np.float32] = codes.flat(cells).to_numpy(zero_copy_only=False)
    values.flags.writeable = False
    return values


def spans(features: Sequence[Feature]) -> dict[str, slice]:
    """Which encoded columns belong to each feature."""
    ends = np.cumsum([feature.width for feature in features]).tolist()
    return {feature.name: slice(end - feature.width, end) for feature, end in zip(features, ends, strict=True)}


def encode(
    features: Sequence[Feature], table: pa.Table, days: Any, later: str | None = None
) -> tuple[Bins, dict[str, int]]:
    """The bins, and for each feature the number of rows with a level that training never saw.

    `days` is the rows' day, one number or one for each. The feature named `later` is left for the caller to fill in.
    """
    bins = np.zeros((sum(feature.width for feature in features), len(table)), np.uint8)
    where = spans(features)
    wanted = (feature for feature in features if feature.name != later)
    return bins, {
        feature.name: feature.encode(table[feature.name], bins[where[feature.name]], days) for feature in wanted
    }
