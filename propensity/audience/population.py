"""Who was a customer on a day."""

from datetime import date
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from propensity.audience.draws import draw_digits
from propensity.specs.product import Product
from propensity.specs.source import Place
from propensity.tables import codes, dates
from propensity.tables.memory import MemoryTable
from propensity.tables.typed import TypedReader
from propensity.warehouse.logs import day_date, known_keys
from propensity.warehouse.snapshots import Snapshots
from propensity.warehouse.staging import Needs
from propensity.warehouse.warehouse import Warehouse

_ALWAYS = 10**6  # days either side of 1970
_SPAN = pa.schema(
    {"customer": pa.string(), "part": pa.int32(), "since": pa.int32(), "until": pa.int32(), "is_blanked": pa.bool_()}
)


class CustomerBase:
    """Queries of `customer` and `day`."""

    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse, self._engine = warehouse, warehouse.engine
        self._kept: dict[object, str] = {}

    def _spans(self, table: Snapshots, days: list[int]) -> tuple[str, str]:
        """A relation of when each listed customer was one, and another of each day's partition."""
        spec, company = self._warehouse.company.customers, self._warehouse.company
        assert spec is not None
        partitions, mapping = table.by_day(days)
        if (key := ("listed", *partitions)) not in self._kept:
            bounds = {bound: name for bound in ("since", "until") if (name := getattr(spec, bound))}
            rows = table.rows(partitions, list(bounds.values()), Needs(dates=list(bounds.values())))
            dialect = Place.model_construct(path=spec.label, date_format=spec.date_format)
            spans = partial(_day_spans, dialect, company.timezone, bounds)
            self._kept[key] = self._engine.map(
                "customers", f"SELECT * FROM ({rows}) AS t WHERE id IS NOT NULL", spans, _SPAN
            )
            if spec.until:
                self._note_odd_ends(self._kept[key], spec.label, spec.until)
        return self._kept[key], mapping

    def _note_odd_ends(self, spans: str, label: str, column: str) -> None:
        [(blanked, backward)] = self._engine.rows(
            f"SELECT COUNT_IF(is_blanked) AS blanked, COUNT_IF(until < since) AS backward FROM {spans}"
        )
        note = self._warehouse.sources.note
        if blanked:
            note(
                f'{label}: in {int(blanked):,} rows "{column}" is a placeholder such as 1970-01-01: they have not left.'
            )
        if backward:
            note(
                f'{label}: in {int(backward):,} rows "{column}" is before the joining date, so they count as having '
                "left. If they came back, empty those cells."
            )

    def _listed(self, table: Snapshots, days: list[int]) -> str:
        """Those whom `customers` has on each day: from `since`, up to the day before `until`."""
        spans, mapping = self._spans(table, days)
        return f"""
            SELECT DISTINCT c.customer, m.day FROM {spans} AS c
            JOIN {mapping} AS m ON c.part = m.part AND m.day >= c.since AND m.day < c.until
            WHERE c.customer IS NOT NULL"""

    def _seen(self, product: Product, through: date) -> str:
        """A relation of each customer and the first day on which a log or a table showed them."""
        company = self._warehouse.company
        logs = [
            log
            for log in (product.purchases, product.contacts)
            if log and log not in (company.purchases, company.contacts)
        ]
        if (key := ("seen", through, *(log.model_dump_json() for log in logs))) not in self._kept:
            queries = [
                feature_source.first_seen(through) for feature_source in self._warehouse.shared_feature_sources.values()
            ]
            queries += [f"SELECT customer, day + 1 AS day FROM {self._warehouse.log(log).relation}" for log in logs]
            union = " UNION ALL ".join(f"SELECT * FROM ({query}) AS q" for query in queries if query)
            first = f"SELECT customer, MIN(day) AS day FROM ({union}) AS s WHERE customer IS NOT NULL GROUP BY 1"
            self._kept[key] = self._engine.keep("seen", first)
        return self._kept[key]

    def on_days(self, product: Product, days: list[int], *, scoring: bool) -> str:
        """A list with no dates describes today. It is scored whole, but trains only those who had been seen."""
        table, spec = self._warehouse.customers, self._warehouse.company.customers
        if table and spec and (scoring or spec.since or table.calendar):
            return self._listed(table, days)
        seen = self._seen(product, day_date(max(days, default=0)))
        if table:
            return f"SELECT s.* FROM ({self._listed(table, days)}) AS s SEMI JOIN {seen} AS f ON s.customer = f.customer AND f.day <= s.day"
        calendar = self._engine.table("days", pa.table({"day": pa.array(days, pa.int32())}))
        queries = [f"SELECT f.customer, d.day FROM {seen} AS f JOIN {calendar} AS d ON f.day <= d.day"]
        for feature_source in self._warehouse.shared_feature_sources.values() if scoring else []:
            if isinstance(feature_source, Snapshots) and not feature_source.calendar and feature_source.key.is_whole:
                queries.append(
                    f"SELECT id, day FROM ({feature_source.rows([])}) AS t CROSS JOIN {calendar} WHERE id IS NOT NULL"
                )
        return " UNION ".join(queries)

    def among(self, spine: str, days: list[int]) -> str:
        """The spine's rows, less those of people who were not customers that day. A contact counts as being seen."""
        table = self._warehouse.customers
        if table is None:
            return f"SELECT * FROM {spine}"
        spans, mapping = self._spans(table, days)
        return f"""
            SELECT s.* FROM {spine} AS s JOIN {mapping} AS m ON s.day = m.day SEMI JOIN {spans} AS c
            ON s.customer = c.customer AND c.part = m.part AND s.day >= c.since AND s.day < c.until"""


def some_of(customers: str, most: int) -> str:
    """A query for a random part of them, the same from one day to the next."""
    return f"SELECT * FROM ({customers}) AS c ORDER BY {draw_digits('customer', 'watch')} LIMIT {most}"


def _day_spans(source: Place, timezone: str, bounds: dict[str, str], batch: pa.Table) -> pa.Table:
    reader = TypedReader(MemoryTable(source.label, batch), source, timezone)
    days = {
        bound: dates.local_days(reader.moments(name, batch[f"f{number}"])).cast(pa.int32())
        for number, (bound, name) in enumerate(bounds.items())
    }
    unknown = pa.nulls(len(batch), pa.int32())
    since = days.get("since", unknown).fill_null(-_ALWAYS)
    until = days.get("until", unknown).fill_null(_ALWAYS)
    # Nobody in today's list left by 1970: that is how some systems write an empty time.
    is_blanked = pc.less_equal(until, 0)
    until = codes.null_where(until, is_blanked).fill_null(_ALWAYS)
    return pa.table([known_keys(batch["id"]), batch["part"], since, until, is_blanked], _SPAN.names)
