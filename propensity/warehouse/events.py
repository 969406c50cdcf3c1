"""Event logs, summarised over windows that end before the row's day."""

from collections.abc import Callable, Sequence
from datetime import date
from functools import cached_property

import pyarrow as pa

from propensity.specs.data import FeatureTable, Published
from propensity.tables.table import is_unnamed, name_key
from propensity.tables.typed import stored_kind
from propensity.warehouse.feature_source import Attachment, FeatureSource, Key, Spine
from propensity.warehouse.logs import Log, day_date, day_number, read_log
from propensity.warehouse.matching import check_match
from propensity.warehouse.publication import known_before, usable_from
from propensity.warehouse.sources import Sources
from propensity.warehouse.staging import Needs

LOG_WINDOWS = (7, 30, 90, 365)
# A log whose last day is further back than these is late, and too late to use.
LATE_DAYS, UNUSABLE_DAYS = 7, 90


class Events(FeatureSource):
    """Counts and recency, and for each value its sum and mean."""

    def __init__(
        self,
        name: str,
        label: str,
        read: Callable[[], Log],
        key: Key,
        values: Callable[[], dict[str, str]],
        windows: Sequence[int] = LOG_WINDOWS,
        published: Published | None = None,
        rows: Callable[[Log], str] = lambda log: f"SELECT * FROM {log.relation}",
        complete_through: date | None = None,
    ) -> None:
        """`values` maps the name that features give a number to its column in the log. `rows` queries those that count."""
        self.name = name
        self.label = label
        self._read = read
        self._key = key
        self._values = values
        self._windows = sorted(set(windows))
        self._published = published
        self._rows = rows
        self._complete_through = complete_through

    @cached_property
    def _log(self) -> Log:
        return self._read()

    def _aggregates(self) -> dict[str, tuple[str, str | None]]:
        """For each feature: its SQL, and its value for a customer with no events."""
        aggregates: dict[str, tuple[str, str | None]] = {
            "days_since_last": ("MAX(w.day) - MAX(CASE WHEN counts THEN e.day END)", None)
        }
        for days in self._windows:
            inside = f"e.day >= w.ends - {days}"
            aggregates[f"count_{days}d"] = f"COUNT(CASE WHEN {inside} AND counts THEN 1 END)", "0"
            for name, column in self._values().items():
                # Rounded, so that the order in which an engine adds them up cannot show.
                aggregates[f"{name}_sum_{days}d"] = f"ROUND(SUM(CASE WHEN {inside} THEN e.{column} END), 6)", "0"
                aggregates[f"{name}_mean_{days}d"] = f"ROUND(AVG(CASE WHEN {inside} THEN e.{column} END), 6)", None
        return {f"{self.name}_{suffix}": aggregate for suffix, aggregate in aggregates.items()}

    def columns(self, day: date) -> list[str]:
        return list(self._aggregates())

    def _events(self) -> str:
        log = self._log
        spec = self._published
        since = f"WHERE day >= {day_number(spec.start_date)}" if spec and spec.start_date else ""
        rows = f"({self._rows(log)}) AS r {since}"
        # A refund lowers the spend, but is not a purchase.
        counts = "COALESCE(amount >= 0, TRUE)" if "amount" in log.columns else "TRUE"
        if "basket" not in log.columns:
            return f"SELECT *, {counts} AS counts FROM {rows}"
        amount = "SUM(amount) AS amount, " if "amount" in log.columns else ""
        return f"""
            SELECT customer, day, {amount}BOOL_OR({counts}) AS counts FROM {rows}
            GROUP BY customer, day, COALESCE(basket, CAST(moment AS VARCHAR))"""

    def attach(self, spine: Spine, columns: Sequence[str]) -> Attachment:
        engine = self._log.engine
        aggregates = self._aggregates()
        ends = [
            day_number(known_before(self._published, day_date(day))) if self._published else day for day in spine.days
        ]
        mapping = engine.table(
            "ends", pa.table({"day": pa.array(spine.days, pa.int32()), "ends": pa.array(ends, pa.int32())})
        )
        wanted = f"SELECT DISTINCT {self._key.of('customer')} AS id, day FROM {spine.relation}"
        selects = "".join(f", CAST({aggregates[name][0]} AS FLOAT) AS f{number}" for number, name in enumerate(columns))
        query = f"""
            SELECT w.id, w.day{selects} FROM ({self._events()}) AS e
            JOIN (SELECT w.id, w.day, m.ends FROM ({wanted}) AS w JOIN {mapping} AS m ON w.day = m.day) AS w
            ON e.customer = w.id AND e.day < w.ends
            GROUP BY w.id, w.day"""
        on = f"{{t}}.id = {self._key.of('s.customer')} AND {{t}}.day = s.day"
        return Attachment(engine.keep("summary", query), on, [aggregates[name][1] for name in columns])

    def first_seen(self, through: date) -> str | None:
        log = self._log
        spec = self._published
        if not self._key.is_whole:
            return None
        days = range(log.first_day, day_number(through))
        known = [day_number(usable_from(spec, day_date(day + 1))) if spec else day + 1 for day in days]
        mapping = log.engine.table(
            "known", pa.table({"day": pa.array(days, pa.int32()), "known": pa.array(known, pa.int32())})
        )
        first = f"SELECT customer, MIN(day) AS day FROM {log.relation} GROUP BY 1"
        return f"SELECT customer, known AS day FROM ({first}) AS e JOIN {mapping} AS m ON e.day = m.day"

    def check_ids(self, known: tuple[str, str], days: Sequence[int] | None = None) -> float | None:
        theirs = f"SELECT {self._key.of('id')} AS id FROM ({known[1]}) AS known"
        return check_match(
            self._log.engine, (self.label, f"SELECT customer AS id FROM {self._log.relation}"), (known[0], theirs)
        )

    def lateness(self, day: date) -> tuple[bool, str] | None:
        ends = known_before(self._published, day) if self._published else day
        last = max(day_date(self._log.last_whole_day), self._complete_through or date.min)
        behind = (ends - last).days - 1
        if behind <= LATE_DAYS:
            return None
        return behind > UNUSABLE_DAYS, f"{self.label}: ends on {last}, {behind} days short of what {day} needs."


def events_table(sources: Sources, spec: FeatureTable) -> Events:
    key = Key(spec.primary_key, sources.layout.company.customer_id, spec.label)
    time = str(spec.time)
    values: dict[str, str] = {}

    def numbers() -> dict[str, str]:
        if not values:
            names = spec.features
            if not names:
                relation = sources.open(spec, Needs(key.columns, [time], others=None))
                taken = {name_key(name) for name in (*key.columns, time, spec.partition_col_name or "")}
                others = (name for name in relation.columns if name_key(name) not in taken and not is_unnamed(name))
                names = [name for name in others if stored_kind(relation.resolve(name, "")[1]) in ("number", "flag")]
            values.update({name: f"value{number}" for number, name in enumerate(names)})
        return values

    def read() -> Log:
        by_column = {column: name for name, column in numbers().items()}
        return read_log(sources, spec, key.columns, time, numbers=dict(by_column), distinct=spec.drop_duplicates)

    return Events(spec.name, spec.label, read, key, numbers, spec.windows, spec)
