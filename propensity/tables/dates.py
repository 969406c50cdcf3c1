"""Dates and times as people write them."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta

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


def parse_day(text: str, order: str) -> date | None:
    """`order` is DAY_FIRST or MONTH_FIRST, and matters only to the likes of 03/04/2025."""
    if numeric := _NUMERIC.fullmatch(text):
        text = f"{numeric[1]}/{numeric[3]}/{numeric[4]}"
        formats: tuple[str, ...] = (order, order.replace("%Y", "%y"))
    elif re.fullmatch(r"\d{5}", text):
        return _EXCEL_EPOCH + timedelta(days=int(text))
    elif text.isdigit():
        formats = {6: ("%Y%m",), 8: ("%Y%m%d",)}.get(len(text), ())
    else:
        text = re.sub(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |(?<=\d)(st|nd|rd|th)\b", "", text)
        text = re.sub(r"[-/., ]+", " ", text)
        formats = _PLAIN_FORMATS
    for candidate in formats:
        with suppress(ValueError):
            return datetime.strptime(text, candidate).date()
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

    def values(self, order: str, timezone: str) -> pa.Array:
        """Null where the text is not a date."""
        days = each_distinct(
            self._part("day"), lambda texts: pa.array([parse_day(day, order) for day in texts.to_pylist()], pa.date32())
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


def formatted_dates(texts: pa.Array, date_format: str, timezone: str) -> pa.Array:
    """Null where the text does not follow the format."""

    def parse(text: str | None) -> datetime | None:
        with suppress(ValueError, re.error):
            return datetime.strptime(text or "", date_format)
        return None

    zone = "UTC" if "%z" in date_format else None
    return in_zone(pa.array(map(parse, texts.to_pylist()), pa.timestamp("us", zone)), timezone)


def are_whole_days(moments: pa.Array) -> bool:
    wall = pc.local_timestamp(moments)
    return pc.all(pc.equal(wall.cast(pa.date32()).cast(wall.type), wall)).as_py() is not False


def local_days(moments: pa.Array) -> pa.Array:
    return pc.local_timestamp(moments).cast(pa.date32())
