"""All of a campaign's customers as one problem, worked on part by part wherever the parts are."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from propensity.campaign.problem import NOTHING, Choices, Problem
from propensity.evaluation.ranking import Floats
from propensity.tables.threads import in_threads

T = TypeVar("T")
Ranges = NDArray[np.int64]  # a row for each: the first customer, and the one after the last

# A part has this many customers, products and channels, but no more than this many customers.
PART_CELLS, PART_CUSTOMERS = 16_000_000, 250_000


def part_size(cells: int) -> int:
    return max(min(PART_CELLS // cells, PART_CUSTOMERS), 1)


@dataclass(frozen=True)
class PartitionedProblem:
    """Customers are in a random order, so the first part is a sample. Only that part is ever loaded here."""

    load: Callable[[int], Problem]  # one part's customers, with the limits of the whole
    customers: int
    part_size: int
    each: Callable[[Callable[[int], Any], Sequence[int]], Iterable[Any]] = in_threads

    @classmethod
    def of(cls, problem: Problem, size: int | None = None) -> Self:
        """From a problem that is in memory."""
        size = size or part_size(problem.open[0].size)
        return cls(lambda part: problem.take(slice(part * size, (part + 1) * size)), len(problem.slots), size)

    @cached_property
    def sample(self) -> Problem:
        return self.load(0)

    @property
    def is_one_part(self) -> bool:
        return self.customers <= self.part_size

    def with_terms(self, **terms: Any) -> Self:
        return replace(self, load=partial(_changed, self.load, terms))

    def visit(self, work: Callable[[Problem, int], T], ranges: Ranges | None = None) -> list[T]:
        """`work` gets each part that the ranges touch, or every part, and the number of its first customer."""
        size = self.part_size
        spans = [(0, self.customers)] if ranges is None else ranges
        parts = sorted({part for start, end in spans for part in range(start // size, -(-end // size))})
        if parts == [0]:
            return [work(self.sample, 0)]
        return list(self.each(partial(_visited, self.load, size, work), parts))


def _changed(load: Callable[[int], Problem], terms: dict[str, Any], part: int) -> Problem:
    return replace(load(part), **terms)


def _visited(load: Callable[[int], Problem], size: int, work: Callable[[Problem, int], T], part: int) -> T:
    return work(load(part), part * size)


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
            for start, end in local_ranges:
                is_left[start:end] = False
        choices[is_left] = NOTHING
        controls = np.flatnonzero(is_left & ~problem.counted)
        problem.respond(self.charges, np.column_stack([controls, controls + 1]), choices)
        for customer, settled in self.exceptions.items():
            if first <= customer < first + len(choices):
                choices[customer - first] = settled
        return choices
