"""When a table's partitions could first be used, and so which one a given day sees."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cached_property
from itertools import pairwise
from statistics import median_low

import pyarrow as pa
from dateutil.relativedelta import relativedelta

from propensity.specs.data import Published
from propensity.specs.errors import InputError
from propensity.specs.source import Place
from propensity.tables import dates
from propensity.tables.memory import MemoryTable
from propensity.tables.typed import TypedReader

STALE_PERIODS = 3
# Assumed while there is one partition and no schedule.
USUAL_PERIOD_DAYS = 31
RECENT_GAPS = 12


def usable_from(spec: Published, dated: date) -> date:
    """Months first, clamped to the month's end, then weeks and days; then the next scheduled run."""
    day = dated + relativedelta(months=spec.month_delay) + timedelta(weeks=spec.week_delay, days=spec.day_delay)
    return _run_on_or_after(spec.schedule, day) if spec.schedule else day


def _run_on_or_after(schedule: str, day: date) -> date:
    from croniter import croniter

    return croniter(schedule, datetime.combine(day, time()) - timedelta(seconds=1)).get_next(datetime).date()


def known_before(spec: Published, day: date) -> date:
    """For events: those dated before the result had been published by the start of `day`."""
    longest = 31 * spec.month_delay + 7 * spec.week_delay + spec.day_delay + (1500 if spec.schedule else 0)
    ends = range(day.toordinal() - longest, day.toordinal() + 1)
    # A day's events are whole only once it has ended, so the delays count from the next day.
    return date.fromordinal(ends[bisect_right(ends, day, key=lambda end: usable_from(spec, date.fromordinal(end))) - 1])


@dataclass(frozen=True)
class Partition:
    """The rows of a table that bear one date, and the day from which they may be used."""

    dated: date
    usable: date
    values: tuple[str, ...]  # as the table spells it


class Calendar:
    """A table's partitions, and which of them each day sees. One that is only partly written counts as not there."""

    def __init__(
        self, spec: Published, values: Sequence[str | None], timezone: str, unfinished: Sequence[str] = ()
    ) -> None:
        self._spec = spec
        column = str(spec.partition_col_name)
        if None in values:
            raise InputError(f'{spec.label}: some rows have no date in "{column}". Fill it in, or remove them.')
        texts = pa.array(values, pa.string())
        dialect = Place.model_construct(date_format=spec.partition_col_format or spec.date_format)
        reader = TypedReader(MemoryTable(spec.label, pa.table({column: texts})), dialect, timezone)
        moments = reader.moments(column, texts)
        reader.require_dates(column, moments)
        by_date: dict[date, list[str]] = {}
        for dated, value in zip(dates.local_days(moments).to_pylist(), texts.to_pylist(), strict=True):
            if not spec.start_date or dated >= spec.start_date:
                by_date.setdefault(dated, []).append(value)
        self.partitions: list[Partition] = []
        self._unfinished: list[Partition] = []
        for day in sorted(by_date):
            partition = Partition(day, usable_from(spec, day), tuple(sorted(by_date[day])))
            is_whole = set(unfinished).isdisjoint(partition.values)
            (self.partitions if is_whole else self._unfinished).append(partition)

    def awaited(self, day: date) -> Partition | None:
        """The partition that `day` should be using, if it is only partly written."""
        due = [partition for partition in self._unfinished if partition.usable <= day]
        published = self.published(day)
        return due[-1] if due and (not published or due[-1].dated > published[-1].dated) else None

    def published(self, day: date) -> list[Partition]:
        return self.partitions[: bisect_right(self.partitions, day, key=lambda partition: partition.usable)]

    @cached_property
    def _scheduled_gap(self) -> int | None:
        if not self._spec.schedule:
            return None
        runs = [_run_on_or_after(self._spec.schedule, date(2024, 1, 1))]
        for _ in range(RECENT_GAPS):
            runs.append(_run_on_or_after(self._spec.schedule, runs[-1] + timedelta(days=1)))
        return max((later - earlier).days for earlier, later in pairwise(runs))

    @staticmethod
    def _gap(published: list[Partition]) -> int | None:
        gaps = [(later.dated - earlier.dated).days for earlier, later in pairwise(published[-RECENT_GAPS:])]
        return median_low(gaps) if gaps else None

    def period(self, day: date) -> int:
        """In days. Only partitions published by `day` count, so that later ones cannot change the past."""
        return self._scheduled_gap or self._gap(self.published(day)) or USUAL_PERIOD_DAYS

    def on(self, day: date) -> Partition | None:
        """The newest partition that had been published, unless it had gone stale."""
        published = self.published(day)
        is_fresh = published and (day - published[-1].usable).days <= STALE_PERIODS * self.period(day)
        return published[-1] if is_fresh else None

    def _next_after(self, dated: date, gap: int) -> date:
        if gap < 28:
            following = dated + timedelta(days=gap)
            works_weekdays = len(self.partitions) > 7 and all(part.dated.weekday() < 5 for part in self.partitions)
            return following + timedelta(
                days=7 - following.weekday() if works_weekdays and following.weekday() > 4 else 0
            )
        ends_months = all((partition.dated + timedelta(days=1)).day == 1 for partition in self.partitions)
        return dated + relativedelta(months=round(gap / 30.4), day=31 if ends_months else None)

    def missing(self, through: date) -> list[date]:
        """Partitions that the table's rhythm says should have been published by then, and are not there."""
        published = self.published(through)
        gap = self._gap(published) or self._scheduled_gap
        if not published or not gap:
            return []
        absent = []
        for partition, following in zip(published, [*self.partitions[1:], None], strict=False):
            expected = self._next_after(partition.dated, gap)
            while usable_from(self._spec, expected) <= through and (
                not following or (following.dated - expected).days > gap // 2
            ):
                absent.append(expected)
                expected = self._next_after(expected, gap)
        return absent

    def overdue(self, day: date) -> date | None:
        """The partition that `day` should be using, if it is not there."""
        published = self.published(day)
        absent = self.missing(day)
        return absent[-1] if absent and absent[-1] > published[-1].dated else None
