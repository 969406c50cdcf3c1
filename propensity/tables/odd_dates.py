"""Dates that are not what they seem: stand-ins for "none", and years written with two digits."""

import re
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_BIRTH = re.compile(r"birth|born|(?<![a-z])dob(?![a-z])|geb(urt|oren)|naiss|nasc|nacim|рожд", re.IGNORECASE)
_DEADLINE = re.compile(r"(?<![a-z])(ends?|due)(?![a-z])|expir|until|valid|matur|renew", re.IGNORECASE)
# A date this many years ahead is a plan; one further off may as well be a century back.
YEARS_AHEAD = 10


def _day(year: int, month: int, day: int) -> int:
    return (date(year, month, day) - date(1970, 1, 1)).days


# Systems write the first or last day that they can hold. A time zone moves it by a day.
_EARLIEST, _LATEST = _day(1900, 1, 3), _day(2099, 12, 29)
_ABOUT_1970 = 10 * 365
_FEWEST_IN_A_HEAP = 10


def placeholders(column: str, days: pa.Array) -> NDArray[np.bool_]:
    """Which of the days, counted from 1970, stand for "none" or "never"."""
    values = days.fill_null(_LATEST).to_numpy()
    is_placeholder = (values < _EARLIEST) | (values > _LATEST)
    is_zero = (values == 0) | (values == -1)  # Unix time 0 is still 1969 in the west
    if is_zero.any():
        _, neighbours = np.unique(values[(np.abs(values) < _ABOUT_1970) & ~is_zero], return_counts=True)
        # People were born on that day too, but no more than on any other.
        is_heap = is_zero.sum() >= _FEWEST_IN_A_HEAP * neighbours.max(initial=1)
        if is_heap or not (len(neighbours) or _BIRTH.search(column)):
            is_placeholder |= is_zero
    return np.asarray(is_placeholder)


def lies_in_the_past(column: str, moments: pa.Array) -> bool | None:
    """For a column whose two-digit years were read as 1969 to 2068, some in the future. None if nothing shows it."""
    if _BIRTH.search(column):
        return True
    years = pc.unique(pc.year(moments)).drop_null().to_pylist()
    if _DEADLINE.search(column) or max(years) <= date.today().year + YEARS_AHEAD:
        return False
    # 99 is left out, because it is also written for "never".
    return True if min(years) < 1999 else None
