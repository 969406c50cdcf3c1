"""All of a campaign's customers as one problem, worked on part by part wherever the parts are."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.campaign.problem import NOTHING, Choices, Problem
from propensity.engines.base import Engine
from propensity.engines.parts import Parts
from propensity.evaluation.ranking import Floats
from propensity.tables.threads import in_threads

Ranges = NDArray[np.int64]  # a row for each: the first customer, and the one after the last

# A part has this many customers, products and channels, but no more than this many customers.
PART_CELLS, PART_CUSTOMERS = 16_000_000, 250_000


def part_size(cells: int) -> int:
    return max(min(PART_CELLS // cells, PART_CUSTOMERS), 1)


@dataclass(frozen=True)
class UnevenParts(Parts):
    """Parts of about `size` rows, which begin where a household does."""

    starts: Sequence[int]

    @property
    def numbers(self) -> range:
        return range(len(self.starts))

    def span(self, part: int) -> range:
        return range(self.starts[part], self.starts[part + 1] if part + 1 < len(self.starts) else self.rows)

    def spread(self, engine: Engine, name: str, query: str) -> None:
        engine.write(
            f"SELECT *, {self._part_among(self.numbers)} AS part FROM ({query}) AS q", self.folder / name, by="part"
        )

    def _part_among(self, parts: range) -> str:
        """SQL for a binary search."""
        if len(parts) == 1:
            return str(parts[0])
        earlier, later = parts[: len(parts) // 2], parts[len(parts) // 2 :]
        return f"CASE WHEN position < {self.starts[later[0]]} THEN {self._part_among(earlier)} ELSE {self._part_among(later)} END"

    def read(self, name: str, part: int, columns: list[str] | None = None) -> tuple[NDArray[np.int64], pa.Table]:
        places, rows = super().read(name, part, columns)
        return places + (part * self.size - self.starts[part]), rows

    def read_span(self, name: str, span: range) -> tuple[NDArray[np.int64], pa.Table]:
        """The span must be one part's."""
        return self.read(name, self.starts.index(span.start))


@dataclass(frozen=True)
class PartitionedProblem:
    """Customers are in a random order, so the first part is a sample. Only that part is ever loaded here."""

    load: Callable[[int], Problem]  # one part's customers, with the limits of the whole
    customers: int
    starts: Sequence[int]  # each part's first customer
    each: Callable[[Callable[[int], Any], Sequence[int]], Iterable[Any]] = in_threads

    @classmethod
    def of(cls, problem: Problem, size: int | None = None) -> Self:
        """From a problem that is in memory."""
        size = size or part_size(problem.open[0].size)
        customers = len(problem.slots)
        edges = np.unique(problem.in_households(np.append(np.arange(0, customers, size), customers))).tolist()
        return cls(lambda part: problem.take(slice(edges[part], edges[part + 1])), customers, edges[:-1])

    @cached_property
    def sample(self) -> Problem:
        return self.load(0)

    @property
    def is_one_part(self) -> bool:
        return len(self.starts) == 1

    def with_terms(self, **terms: Any) -> Self:
        return replace(self, load=partial(_changed, self.load, terms))

    def visit[T](self, work: Callable[[Problem, int], T], ranges: Ranges | None = None) -> list[T]:
        """`work` gets each part that the ranges touch, or every part, and the number of its first customer."""
        spans = [(0, self.customers)] if ranges is None else ranges
        part_of = partial(bisect_right, self.starts)
        parts = sorted({part for start, end in spans for part in range(part_of(start) - 1, part_of(end - 1))})
        if parts == [0]:
            return [work(self.sample, 0)]
        return list(self.each(partial(_visited, self.load, self.starts, work), parts))


def _changed(load: Callable[[int], Problem], terms: dict[str, Any], part: int) -> Problem:
    return replace(load(part), **terms)


def _visited[T](
    load: Callable[[int], Problem], starts: Sequence[int], work: Callable[[Problem, int], T], part: int
) -> T:
    return work(load(part), starts[part])


def within(ranges: Ranges, problem: Problem, first: int) -> tuple[NDArray[np.int64], Ranges]:
    """Which ranges reach into a part, and how far."""
    local_ranges = (ranges - first).clip(0, len(problem.slots))
    touching = np.flatnonzero(local_ranges[:, 1] > local_ranges[:, 0])
    return touching, local_ranges[touching]


@dataclass(frozen=True)
class AllocationRule:
    """An allocation in brief: prices for ranges of customers, and a few exceptions."""

    charges: Floats  # for controls outside those ranges; the others there get nothing
    ranges: list[tuple[Floats, Ranges]] = field(default_factory=list)  # with their charges
    exceptions: dict[int, Choices] = field(default_factory=dict)  # by customer

    def choices(self, problem: Problem, first: int = 0) -> Choices:
        choices = np.empty(problem.open.shape[:2], np.int8)
        is_left = np.ones(len(problem.slots), bool)
        for charges, ranges in self.ranges:
            local_ranges = within(ranges, problem, first)[1]
            problem.respond(charges, local_ranges, choices)
            for start, end in problem.in_households(local_ranges):
                is_left[start:end] = False
        choices[is_left] = NOTHING
        controls = np.flatnonzero(is_left & ~problem.counted)
        problem.respond(self.charges, np.column_stack([controls, controls + 1]), choices)
        for customer, settled in self.exceptions.items():
            if first <= customer < first + len(choices):
                choices[customer - first] = settled
        return choices
