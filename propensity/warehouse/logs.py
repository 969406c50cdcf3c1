"""Logs in one shape: customer, instant, local day, and codes in the form in which they are compared."""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property, partial

import pyarrow as pa
import pyarrow.compute as pc

from propensity.engines import sql
from propensity.engines.base import Engine
from propensity.specs.source import Place, Source
from propensity.tables import codes
from propensity.tables.dates import in_zone, local_days
from propensity.tables.memory import MemoryTable
from propensity.tables.typed import TypedReader
from propensity.warehouse.log_end import without_stray_end
from propensity.warehouse.matching import Side
from propensity.warehouse.sources import Sources
from propensity.warehouse.staging import Needs

EPOCH = date(1970, 1, 1)
DAY = 86_400_000_000  # in microseconds


def day_number(day: date) -> int:
    return (day - EPOCH).days


def day_date(number: int) -> date:
    return EPOCH + timedelta(days=int(number))


@dataclass(frozen=True)
class Log:
    """`relation` has customer, moment (microseconds), day, midnight, and the columns that were asked for.

    A code column comes twice: as its key, and with `_text` after its name as it was written. `until` comes as
    `until_day` and `until_moment`, that day's last instant.
    """

    engine: Engine
    name: str
    relation: str
    columns: tuple[str, ...]

    @cached_property
    def _summary(self) -> tuple[int, int, int, int]:
        selects = "COUNT(*) AS n, COUNT(customer) AS named, MIN(day) AS a, COUNT_IF(NOT midnight) AS timed"
        return tuple(int(value or 0) for value in self.engine.rows(f"SELECT {selects} FROM {self.relation}")[0])  # type: ignore[return-value]

    @property
    def rows(self) -> int:
        return self._summary[0]

    @property
    def rows_without_id(self) -> int:
        return self.rows - self._summary[1]

    @property
    def first_day(self) -> int:
        return self._summary[2]

    @property
    def has_times(self) -> bool:
        return self._summary[3] > 0

    @cached_property
    def last_whole_day(self) -> int:
        """Stray rows after it do not count, and an export made during the day has only part of its last day."""
        return max(without_stray_end(self._rows_by_day(having="TRUE")), default=0) - self.has_times

    @cached_property
    def rows_by_day(self) -> dict[int, int]:
        """Of the rows that have an id."""
        return self._rows_by_day(having="customer IS NOT NULL")

    def _rows_by_day(self, having: str) -> dict[int, int]:
        query = f"SELECT day, COUNT(*) AS n FROM {self.relation} WHERE {having} AND day IS NOT NULL GROUP BY day"
        return dict(self.engine.rows(query))

    @property
    def side(self) -> Side:
        return self.name, f"SELECT customer AS id FROM {self.relation}"

    def about(self, product_keys: list[str]) -> str:
        """A condition for the rows that have an id and are about one product; or about any, if there are no keys."""
        is_narrowed = product_keys and "product" in self.columns
        return "customer IS NOT NULL" + (f" AND {sql.among('product', product_keys)}" if is_narrowed else "")

    def spellings(self, column: str) -> dict[str, tuple[str, int]]:
        """For each key, commonest first: how it is usually written, and its number of rows."""
        by_key: dict[str, tuple[str, int]] = {}
        query = f"SELECT {column}, {column}_text, COUNT(*) AS n FROM {self.relation} WHERE {column} IS NOT NULL GROUP BY 1, 2"
        for key, text, rows in sorted(self.engine.rows(query), key=lambda row: (-row[2], row[1])):
            usual, earlier = by_key.get(key, (text, 0))
            by_key[key] = usual, earlier + rows
        return dict(sorted(by_key.items(), key=lambda item: (-item[1][1], item[0])))


def read_log(
    sources: Sources,
    source: Source,
    ids: list[str],
    time: str,
    code_columns: dict[str, str | None] | None = None,
    numbers: dict[str, str | None] | None = None,
    basket: str | None = None,
    distinct: bool = False,
    until: str | None = None,
) -> Log:
    """`code_columns` and `numbers` map our name for a column to the user's; those that map to None are left out."""
    coded = {ours: theirs for ours, theirs in (code_columns or {}).items() if theirs}
    counted = {ours: theirs for ours, theirs in (numbers or {}).items() if theirs}
    texts = [*ids, *coded.values(), *([basket] if basket else [])]
    times = {"time": time} | ({"until": until} if until else {})
    others = None if distinct else list(counted.values())
    needs = Needs(
        texts, [time], [until] if until else [], others=others, is_log=True, order_id=basket, of_order=[*ids, time]
    )
    relation = sources.open(source, needs)
    named = {**times, **coded, **counted}
    selects = [f"{relation.key(ids, 'the customer id')} AS customer"]
    selects += [f"{relation.resolve(theirs, 'its spec')[0]} AS raw_{ours}" for ours, theirs in named.items()]
    fields = {"customer": pa.string(), "moment": pa.int64(), "day": pa.int32(), "midnight": pa.bool_()}
    if until:
        fields |= {"until_day": pa.int32(), "until_moment": pa.int64()}
    fields |= {f"{name}{suffix}": pa.string() for name in coded for suffix in ("", "_text")}
    fields |= dict.fromkeys(counted, pa.float64())
    if basket:
        selects.append(f"{relation.key([basket], '`order:`')} AS basket")
        fields["basket"] = pa.string()
    rows = f"(SELECT DISTINCT * FROM {relation.relation}) AS once" if distinct else relation.relation
    dialect = Place.model_construct(path=source.label, decimal=source.decimal, date_format=source.date_format)
    clean = partial(_clean, dialect, sources.layout.company.timezone, named, tuple(coded))
    kept = sources.engine.map("log", f"SELECT {', '.join(selects)} FROM {rows}", clean, pa.schema(fields))
    sources.engine.drop(relation.relation)
    return Log(sources.engine, source.label, kept, tuple(fields))


def known_keys(keys: codes.Cells) -> pa.Array:
    """Null where an id, or a part of one, is a word such as NULL."""
    ids = codes.plain(keys)
    if not len(ids) or not pc.any(pc.match_substring(ids, sql.KEY_SEPARATOR)).as_py():
        return codes.known_ids(ids)
    parts = pc.split_pattern(ids, sql.KEY_SEPARATOR)
    rows = pc.list_parent_indices(parts).filter(codes.is_among(parts.flatten(), codes.NO_ID))
    return codes.null_where(ids, pc.is_in(pa.arange(0, len(ids)), rows))


def _clean(source: Place, timezone: str, named: dict[str, str], coded: tuple[str, ...], batch: pa.Table) -> pa.Table:
    reader = TypedReader(MemoryTable(source.label, batch), source, timezone)
    moments = reader.moments(named["time"], batch["raw_time"])
    reader.require_dates(named["time"], moments)
    wall = pc.local_timestamp(moments)
    days = wall.cast(pa.date32())
    columns = {
        "customer": known_keys(batch["customer"]),
        "moment": moments.cast(pa.int64()),
        "day": days.cast(pa.int32()),
    }
    columns["midnight"] = pc.equal(days.cast(wall.type), wall)
    for ours, theirs in list(named.items())[1:]:
        cells = batch[f"raw_{ours}"]
        if ours in coded:
            cells = codes.distinct(cells)
            columns |= {ours: codes.code_keys(cells), f"{ours}_text": codes.each_distinct(cells, codes.as_text)}
        elif ours == "until":
            columns["until_day"] = local_days(reader.moments(theirs, cells)).cast(pa.int32())
            next_day = pc.add(columns["until_day"], pa.scalar(1, pa.int32())).cast(pa.date32())
            columns["until_moment"] = pc.subtract(in_zone(next_day, timezone).cast(pa.int64()), 1)
        else:
            values = reader.numbers(theirs, cells)
            columns[ours] = codes.null_where(values, pc.invert(pc.is_finite(values)))
    return pa.table(columns | ({"basket": known_keys(batch["basket"])} if "basket" in batch.column_names else {}))
