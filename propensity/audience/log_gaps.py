"""Days on which a purchase log has next to nothing. A late or lost export looks just like every customer leaving."""

from collections.abc import Mapping
from statistics import median

import numpy as np

from propensity.specs.data import Purchases
from propensity.specs.errors import LateDataError
from propensity.warehouse.logs import Log, day_date, day_number

# Whole weeks are compared, so a quiet weekend or a holiday is no gap.
WEEK = 7
# A week with less than this share of the usual rows is a gap. No season takes so much so suddenly.
THIN_SHARE = 0.2
# Usual is the median of the weeks that ended on this many days before, gaps aside.
USUAL_DAYS = 91
# Where a usual week has fewer rows, chance alone can leave one thin.
FEWEST_WEEKLY_ROWS = 30
# With more than this share of the active days missing, most customers seem to have slowed down.
MOST_MISSING_SHARE = 0.25


def gap_days(rows_by_day: Mapping[int, int], last_day: int, vouched_through: int | None = None) -> list[int]:
    """Up to `last_day`, ascending. A thin week that the user vouches for is no gap, but an empty one is."""
    first_day = min(rows_by_day, default=last_day)
    rows = np.array([rows_by_day.get(day, 0) for day in range(first_day, last_day + 1)])
    is_gap = np.zeros(len(rows), bool)
    whole_weeks: list[int] = []
    for end in range(WEEK, len(rows) + 1):
        week = slice(end - WEEK, end)
        usual = median(whole_weeks[-USUAL_DAYS:]) if len(whole_weeks) >= 2 * WEEK else 0
        is_vouched = vouched_through is not None and first_day + end - 1 <= vouched_through
        least = 1 if is_vouched else THIN_SHARE * usual
        if usual >= FEWEST_WEEKLY_ROWS and rows[week].sum() < least:
            is_gap[week] |= rows[week] < least / WEEK
        else:
            whole_weeks.append(int(rows[week].sum()))
    return (first_day + np.flatnonzero(is_gap)).tolist()


def purchase_gaps(log: Log, spec: Purchases, last_day: int) -> list[int]:
    return gap_days(log.rows_by_day, last_day, day_number(spec.complete_through) if spec.complete_through else None)


def last_day_before_gap(log: Log, spec: Purchases, last_day: int) -> int:
    """`last_day`, unless the log has run dry by then."""
    gaps = set(purchase_gaps(log, spec, last_day))
    while last_day in gaps:
        last_day -= 1
    return last_day


def require_recent_purchases(log: Log, spec: Purchases, day: int, active_days: int) -> None:
    """An error unless the log can tell who is active on the day, and how lately they bought."""
    missing = [gap for gap in purchase_gaps(log, spec, day - 1) if gap >= day - max(active_days, WEEK)]
    if missing and (missing[-1] == day - 1 or len(missing) > MOST_MISSING_SHARE * active_days):
        raise LateDataError(
            f"{spec.label}: has next to no purchases on {len(missing):,} days from {day_date(missing[0])} to "
            f"{day_date(missing[-1])}, so on {day_date(day)} every customer would seem to be lapsing. Bring the log "
            "up to date, or choose an earlier day. If sales really fell so far, say with `complete_through:` under "
            "`purchases:` that the log is whole."
        )
