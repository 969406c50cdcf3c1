"""Cutting history into periods. They are counted from its start, so later data never moves an earlier one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from propensity.warehouse.logs import day_date

# With fewer sales, or fewer rows without one, a period says nothing, and it runs on into the next.
FEWEST_SALES = 10
# Unless the next has this many times its sales. That is a launch, and is judged from its own first day.
LAUNCH_FACTOR = 4
# Days further apart than this belong to different waves.
LONGEST_PAUSE = 7
# An ordered table's periods end where it has grown by a tenth, counted from this many rows.
FIRST_ROWS = 100
GROWTH = 1.1


@dataclass(frozen=True)
class Period:
    """Its first and last day; or, in an ordered table, its first and last position."""

    first: int
    last: int


def dated_periods(days: Sequence[int], sales: Sequence[int], rows: Sequence[int], next_day: int) -> list[Period]:
    """A period is a wave of contacts, or a calendar month where they never pause.

    `days` ascend. `next_day` is the earliest on which a further row could come: a period that it may join is left out.
    """
    periods: list[Period] = []
    start = wave = 0
    for at, (day, following) in enumerate(zip(days, [*days[1:], next_day], strict=False)):
        if following - day <= LONGEST_PAUSE and day_date(following).month == day_date(day).month:
            continue
        before, in_wave = sum(sales[start:wave]), sum(sales[wave : at + 1])
        if start < wave and in_wave >= LAUNCH_FACTOR * max(before, FEWEST_SALES / 2):
            if not periods:
                periods.append(Period(days[start], days[wave - 1]))  # the first is only ever learnt from
            start = wave
        sold = sum(sales[start : at + 1])
        if min(sold, sum(rows[start : at + 1]) - sold) >= FEWEST_SALES:
            periods.append(Period(days[start], day))
            start = at + 1
        wave = at + 1
    return periods


def ordered_periods(sales: NDArray[np.bool_], has_outcome: NDArray[np.bool_]) -> list[Period]:
    """The rows after the last whole period are left out."""
    periods = []
    start = 0
    end = FIRST_ROWS
    while end <= len(sales):
        sold = sales[start:end].sum()
        if min(sold, has_outcome[start:end].sum() - sold) >= FEWEST_SALES:
            periods.append(Period(start, end - 1))
            start = end
        end = round(end * GROWTH)
    return periods
