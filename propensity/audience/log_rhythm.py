"""Whether a log has fallen silent for longer than its own past explains."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise

from propensity.audience.offers import SENDING_DAYS
from propensity.warehouse.log_end import without_stray_end

# A campaign is often planned this far ahead of its data.
PLANNING_DAYS = 14
# Even a daily log may be exported only once a week.
LEAST_PAUSE = 7
# Long enough to hold a yearly pause.
RHYTHM_DAYS = 400
# A log's earliest rows, up to this share, may be stray, and the wait after them no pause.
STRAY_SHARE = 0.01
# Fewer days than this, far in the future, are mistyped dates and no sign that the log goes on.
FEWEST_DAYS = 3


@dataclass(frozen=True)
class Silence:
    """A log that ends too early. Days count from 1970."""

    first_day: int
    last_day: int
    longest_pause: int | None  # none if the log is empty


def _longest_pause(rows_by_day: Mapping[int, int], days: list[int]) -> int | None:
    """None for a log of one or two sends, which has no rhythm yet."""
    if len(days) < FEWEST_DAYS or days[-1] - days[0] <= SENDING_DAYS:
        return None
    lately = [day for day in days if day >= days[-1] - RHYTHM_DAYS]
    totals = list(accumulate(rows_by_day[day] for day in lately))
    usual = [day for day, total in zip(lately, totals, strict=True) if total > STRAY_SHARE * totals[-1]]
    # The share is no guide where it leaves next to nothing, as when small sends come before one huge one.
    judged = next(some for some in (usual, lately, days) if len(some) >= FEWEST_DAYS)
    return max(later - earlier for earlier, later in pairwise(judged))


def unexplained_silence(
    rows_by_day: Mapping[int, int], day: int, complete_through: int | None, our_sends: Iterable[int]
) -> Silence | None:
    """`our_sends` are the days of committed campaigns, which need no log. An empty log needs `complete_through`."""
    rows_by_day = without_stray_end(rows_by_day)
    past = sorted(logged for logged in rows_by_day if logged <= day + PLANNING_DAYS)
    pause = _longest_pause(rows_by_day, past)
    goes_on = len(rows_by_day) - len(past) >= FEWEST_DAYS
    if goes_on or (rows_by_day and pause is None):
        return None
    allowed = PLANNING_DAYS + max(2 * (pause or 0), LEAST_PAUSE)
    ends = past if complete_through is None else [*past, complete_through]
    known_through = max(ends)
    for sent in sorted(our_sends):
        if known_through < sent <= known_through + allowed:
            known_through = sent
    return Silence(min(ends), max(ends), pause) if day - known_through > allowed else None
