"""Products' affinities for rows of customers and days, worked out part by part on the workers.

Most of the work is the same for every product: dealing out the rows, reading the histories and building their matrix.
So when several products are to be scored on one day, it is done once, for every user, and each takes its columns.
"""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from propensity.affinity.features.events import ItemEvents
from propensity.affinity.features.fits import MonthlyFits
from propensity.affinity.features.percentiles import Histories, Percentiles, folds_in
from propensity.engines.parts import Parts

# Products share a pass only while their scores for one part come to no more than this.
SHARED_CELLS = 25_000_000

Keys = tuple[str, ...]  # of one product's items
Column = tuple[str, Keys]  # a method and a product
Expected = Mapping[Keys, set[str]]  # the products that a command has taken up, with the methods that each may ask for


@dataclass(frozen=True)
class ScoreTable:
    """A relation of `id`, `day`, and c0, c1... for these columns."""

    relation: str
    columns: list[Column]

    def query(self, columns: Sequence[Column]) -> str:
        selects = "".join(f", c{self.columns.index(column)} AS f{at}" for at, column in enumerate(columns))
        return f"SELECT id, day{selects} FROM {self.relation}"


class ProductAffinities:
    """Scores the products of one log, and keeps on disk what later products of the same command will ask for."""

    def __init__(self, fits: MonthlyFits, expected: Expected) -> None:
        self._fits = fits
        self._engine = fits.engine
        self._expected = expected
        self._shared: dict[int, list[ScoreTable]] = {}  # by day
        self._served: set[tuple[Keys, int]] = set()  # with the day

    def relation(self, rows: str, months: dict[int, int], methods: Sequence[str], keys: Keys) -> str:
        """Of `id`, `day`, and f0, f1... for the methods. It may have other customers besides those of `rows`.

        `rows` is a relation of customer and day, and `months` has the first of the month for each of its days.
        """
        columns = [(method, keys) for method in methods]
        if len(months) == 1 and (shared := self._shared_table(rows, months, methods, keys)):
            return self._engine.view("affinity", shared.query(columns))
        joined = f"{rows} AS s JOIN {self._fits.users} AS u ON s.customer = u.customer"
        asked = self._score(f"SELECT DISTINCT u.position, s.customer, s.day FROM {joined}", months, columns)
        relation = self._engine.keep("affinity", self._open(asked, columns).query(columns))
        shutil.rmtree(asked.folder)
        return relation

    def _shared_table(self, rows: str, months: dict[int, int], methods: Sequence[str], keys: Keys) -> ScoreTable | None:
        """Every user's scores on the one day, unless it is less work to score just these rows for just this product."""
        (day,) = months
        self._served.add((keys, day))
        tables = self._shared.setdefault(day, [])

        def table_with(product: Keys) -> ScoreTable | None:
            columns = {(method, product) for method in methods}
            return next((table for table in tables if columns.issubset(table.columns)), None)

        if table := table_with(keys):
            return table
        products = [keys]
        for product, offered in self._expected.items():
            if offered.issuperset(methods) and (product, day) not in self._served and not table_with(product):
                products.append(product)
        products = products[: self._most_products(methods)]
        if len(products) < 2 or self._engine.count(rows) * len(products) < self._fits.parts.rows:
            return None
        columns = [(method, product) for product in products for method in methods]
        everyone = f"SELECT position, customer, CAST({day} AS INTEGER) AS day FROM {self._fits.users}"
        tables.append(self._open(self._score(everyone, months, columns), columns))
        return tables[-1]

    def _most_products(self, methods: Sequence[str]) -> int:
        parts = self._fits.parts
        # A method that does not fold in brings every user's scores to each part.
        cells = sum(min(parts.size, parts.rows) if folds_in(method) else parts.rows for method in methods)
        return SHARED_CELLS // max(cells, 1)

    def _score(self, rows: str, months: dict[int, int], columns: list[Column]) -> Parts:
        """Parts that hold the `scores` for a query of position, customer and day."""
        days: dict[int, list[int]] = {}
        for day, month in months.items():
            days.setdefault(month, []).append(day)
        fits = {}
        for month in days:
            fits[month] = [self._fits.percentiles(method, month).only(keys) for method, keys in columns]
        asked = replace(self._fits.parts, folder=self._engine.folder("asked"))
        asked.spread(self._engine, "rows", rows)
        self._engine.each(partial(_score_part, self._fits.parts, asked, days, fits, len(columns)), asked.numbers)
        return asked

    def _open(self, asked: Parts, columns: list[Column]) -> ScoreTable:
        if files := asked.written("scores"):
            return ScoreTable(self._engine.parquet("scores", files), columns)
        schema = {"id": pa.string(), "day": pa.int32()} | {f"c{at}": pa.float32() for at in range(len(columns))}
        return ScoreTable(self._engine.table("scores", pa.schema(schema).empty_table()), columns)


def _score_part(
    history: Parts,
    asked: Parts,
    days: dict[int, list[int]],
    fits: dict[int, list[Percentiles | None]],
    width: int,
    part: int,
) -> None:
    """For each month, `days` has its days and `fits` has a fit for each of the `width` columns."""
    users, rows = asked.read("rows", part)
    if not len(rows):
        return
    events = ItemEvents.of(*history.read("history", part))
    row_days = rows["day"].to_numpy()
    scores = np.full((width, len(rows)), np.nan, np.float32)
    for month, month_fits in fits.items():
        inside = np.isin(row_days, days[month])
        if not inside.any():
            continue
        histories = Histories(users[inside], history.span(part).start, events, month)
        for column, fitted in zip(scores, month_fits, strict=True):
            if fitted:
                column[inside] = fitted.of(histories)
    columns = {f"c{at}": pa.array(column, mask=np.isnan(column)) for at, column in enumerate(scores)}
    asked.write("scores", part, pa.table({"id": rows["customer"], "day": rows["day"], **columns}))
