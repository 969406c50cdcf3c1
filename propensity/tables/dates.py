"""Dates and times as people write them."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from propensity.tables.codes import each_distinct, null_where

_MOMENT = (
    r"^(?P<day>.*?)(?:(?:t|,? +)(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?$"
)
_NUMERIC = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{2})")
_PLAIN_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y %m", "%b %Y", "%B %Y")
_EXCEL_EPOCH = date(1899, 12, 30)
DAY_FIRST, MONTH_FIRST = "%d/%m/%Y", "%m/%d/%Y"
_USUAL_FORMAT = re.compile(r"%[dm]([/.-])%[dm]\1%[Yy]")
_DIGITS = {"%Y": 4, "%j": 3, "%y": 2, "%m": 2, "%d": 2, "%H": 2, "%M": 2, "%S": 2}
# MySQL's way to say that there is no date.
ZERO_DATE = r"^0+[-/.]0+[-/.]0+(?:[ t]|$)|^0{8}$"
_DATE_AND_HOUR = r"^(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])\d\d$"


def stated_order(date_format: str) -> str | None:
    """DAY_FIRST or MONTH_FIRST, if the format says how to read the likes of 03/04/2025."""
    if "%m" not in date_format or "%d" not in date_format or date_format.startswith(("%Y", "%y")):
        return None
    return DAY_FIRST if date_format.index("%d") < date_format.index("%m") else MONTH_FIRST


def is_usual_format(date_format: str) -> bool:
    return _USUAL_FORMAT.fullmatch(date_format) is not None


def _parse(text: str, date_format: str, is_past: bool) -> datetime:
    moment = datetime.strptime(text, date_format)
    if is_past and "%y" in date_format and moment.date() > date.today():
        return moment.replace(year=moment.year - 100)
    return moment


def parse_day(text: str, order: str, is_past: bool = False) -> date | None:
    """`order` is DAY_FIRST or MONTH_FIRST, and matters only to the likes of 03/04/2025.

    With `is_past`, a two-digit year is never put in the future.
    """
    if numeric := _NUMERIC.fullmatch(text):
        text = f"{numeric[1]}/{numeric[3]}/{numeric[4]}"
        formats: tuple[str, ...] = (order, order.replace("%Y", "%y"))
    elif re.fullmatch(r"\d{5}", text):
        return _EXCEL_EPOCH + timedelta(days=int(text))
    elif text.isdigit():
        # 250301 is no month of the year 2503.
        months = ("%Y%m",) if text.startswith(("19", "20", "9999")) else ()
        formats = {6: months, 8: ("%Y%m%d",)}.get(len(text), ())
    else:
        text = re.sub(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |(?<=\d)(st|nd|rd|th)\b", "", text)
        text = re.sub(r"[-/., ]+", " ", text)
        formats = _PLAIN_FORMATS
    for candidate in formats:
        with suppress(ValueError):
            return _parse(text, candidate, is_past).date()
    return None


class WrittenDates:
    """Distinct lower-case values, each split into a day, a time of day and an offset."""

    def __init__(self, texts: pa.Array) -> None:
        self._parts = pc.extract_regex(texts, _MOMENT)
        self._days: list[str] = pc.unique(self._part("day")).drop_null().to_pylist()

    def _part(self, name: str) -> pa.Array:
        part = pc.struct_field(self._parts, name)
        return null_where(part, pc.equal(part, ""))

    def shown_order(self) -> str | None:
        """Whether the day or the month comes first, if the values show it."""
        numeric = [match for day in self._days if (match := _NUMERIC.fullmatch(day))]
        day_first = sum(int(match[1]) > 12 for match in numeric)
        month_first = sum(int(match[3]) > 12 for match in numeric)
        if day_first or month_first:
            return DAY_FIRST if day_first >= month_first else MONTH_FIRST
        # Where dates are written with dots, the day comes first.
        return DAY_FIRST if numeric and all(match[2] == "." for match in numeric) else None

    def first_ambiguous(self) -> str | None:
        return next((day for day in self._days if (m := _NUMERIC.fullmatch(day)) and int(m[1]) != int(m[3])), None)

    def has_short_years(self) -> bool:
        return any(not day[:4].isdigit() and not day[-4:].isdigit() for day in self._days)

    def values(self, order: str, timezone: str, is_past: bool = False) -> pa.Array:
        """Null where the text is not a date."""
        days = each_distinct(
            self._part("day"),
            lambda texts: pa.array([parse_day(day, order, is_past) for day in texts.to_pylist()], pa.date32()),
        )
        hour, minute, second = (
            self._part(name).cast(pa.float64()).fill_null(0) for name in ("hour", "minute", "second")
        )
        half = self._part("half").fill_null("")
        hour = pc.if_else(pc.and_(pc.equal(half, "am"), pc.equal(hour, 12)), 0.0, hour)
        hour = pc.if_else(pc.and_(pc.equal(half, "pm"), pc.less(hour, 12)), pc.add(hour, 12), hour)
        clock = _duration(pc.add(pc.multiply(pc.add(pc.multiply(hour, 60), minute), 60), second))
        wall = pc.add(days.cast(pa.timestamp("us")), clock)
        offset = each_distinct(
            self._part("zone"), lambda zones: pa.array(map(_offset, zones.to_pylist()), pa.float64())
        )
        zoned = pc.subtract(wall, _duration(offset)).cast(pa.timestamp("us", timezone))
        return pc.coalesce(zoned, in_zone(wall, timezone))


def _duration(seconds: pa.Array) -> pa.Array:
    return pc.round(pc.multiply(seconds, 1e6)).cast(pa.int64()).cast(pa.duration("us"))


def _offset(zone: str) -> float:
    digits = re.sub(r"\D", "", zone).ljust(4, "0")
    return (-60 if zone.startswith("-") else 60) * (int(digits[:2]) * 60 + int(digits[2:]))


def in_zone(moments: pa.Array, timezone: str) -> pa.Array:
    """Dates and timestamps as instants. Those with no offset are taken to be in `timezone`."""
    if pa.types.is_timestamp(moments.type) and moments.type.tz:
        return moments.cast(pa.timestamp("us", timezone), safe=False)
    wall = moments.cast(pa.timestamp("us"), safe=False)
    if timezone == "UTC":
        return wall.cast(pa.timestamp("us", "UTC"))
    return pc.assume_timezone(wall, timezone, ambiguous="earliest", nonexistent="latest")


def formatted_dates(texts: pa.Array, date_format: str, timezone: str, is_past: bool = False) -> pa.Array:
    """Null where the text does not follow the format."""
    directives = re.findall("%?.", date_format)
    digits = sum(_DIGITS[part] for part in directives) if set(directives) <= set(_DIGITS) else None

    def parse(text: str) -> datetime | None:
        if digits:
            # Kept as a number, 010325 has lost its zero. Left to itself, strptime finds a date in any few digits.
            text = text if date_format.startswith("%Y") else text.zfill(min(len(text) + 1, digits))
            if len(text) != digits:
                return None
        with suppress(ValueError, re.error):
            return _parse(text, date_format, is_past)
        return None

    zone = "UTC" if "%z" in date_format else None
    return in_zone(pa.array(map(parse, texts.fill_null("").to_pylist()), pa.timestamp("us", zone)), timezone)


def counted_moments(texts: pa.Array, timezone: str) -> pa.Array:
    """Unix times, from seconds to nanoseconds, and a spreadsheet's days with a fraction. Null for other text."""
    numeric = null_where(texts, pc.invert(pc.match_substring_regex(texts, r"^\d+(?:\.\d+)?(?:e\+?\d\d?)?$")))
    numbers = numeric.cast(pa.float64()).to_numpy(zero_copy_only=False)
    seconds = np.full(len(numbers), np.nan)
    if not pc.all(pc.match_substring_regex(numeric, _DATE_AND_HOUR)).as_py():
        # From 1979 to 2100, the size of a number tells its unit, and it cannot be 202503141030 or the like.
        for per_second in (1, 1e3, 1e6, 1e9):
            fits = (numbers >= 3e8 * per_second) & (numbers < 4.1e9 * per_second)
            seconds[fits] = numbers[fits] / per_second
    if np.isfinite(seconds).any():
        seconds[numbers == 0] = 0
    unix = _duration(pa.array(seconds, mask=np.isnan(seconds))).cast(pa.int64())
    is_serial = (numbers >= 10_000) & (numbers < 100_000)
    since_1970 = np.round((numbers - (date(1970, 1, 1) - _EXCEL_EPOCH).days) * 86_400)
    wall = _duration(pa.array(since_1970, mask=~is_serial)).cast(pa.int64()).cast(pa.timestamp("us"))
    return pc.coalesce(unix.cast(pa.timestamp("us", timezone)), in_zone(wall, timezone))


def are_whole_days(moments: pa.Array) -> bool:
    wall = pc.local_timestamp(moments)
    return pc.all(pc.equal(wall.cast(pa.date32()).cast(wall.type), wall)).as_py() is not False


def local_days(moments: pa.Array) -> pa.Array:
    return pc.local_timestamp(moments).cast(pa.date32())
