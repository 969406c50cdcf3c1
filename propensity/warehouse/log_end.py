"""A log ends where its volume ends. After that there may be pre-orders, test rows and mistyped years."""

from collections.abc import Mapping

import numpy as np

# Strays are at most this share of the log, so a small log has none.
MOST_STRAY_SHARE = 0.02
# They come at under this share of the rate of the days before them, so a sparse or monthly log's last rows are none.
STRAY_RATE = 0.05
RATE_DAYS = 90
# A quiet weekend is no end.
QUIET_DAYS = 2


def without_stray_end(rows_by_day: Mapping[int, int]) -> dict[int, int]:
    days = np.array(sorted(rows_by_day), np.int64)
    totals = np.cumsum([0, *(rows_by_day[day] for day in days.tolist())])  # of the rows before each day
    for last in np.flatnonzero(totals[-1] - totals[1:] <= MOST_STRAY_SHARE * totals[-1]):
        if days[-1] - days[last] <= QUIET_DAYS:
            break
        first = np.searchsorted(days, days[last] - RATE_DAYS, side="right")
        rate = (totals[last + 1] - totals[first]) / min(days[last] - days[0] + 1, RATE_DAYS)
        rows_since = totals[last + 2 :] - totals[last + 1]
        if (rows_since <= STRAY_RATE * rate * (days[last + 1 :] - days[last])).all():
            return {day: rows_by_day[day] for day in days[: last + 1].tolist()}
    return dict(rows_by_day)
