"""The rows that the monitor looks at, read and scored as `score` would."""

from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.dataset.from_logs import LogDatasets
from propensity.dataset.sample import Sample
from propensity.dataset.target import is_response
from propensity.evaluation.ranking import Floats
from propensity.model.cut_model import CutModel
from propensity.scoring.assembled import origins_of
from propensity.scoring.on_date import OnDate
from propensity.scoring.population import Batch, Population
from propensity.scoring.predict import predict
from propensity.specs.product import Product
from propensity.tables.memory import MemoryTable
from propensity.tables.table import stack
from propensity.tables.typed import TypedReader
from propensity.targeting.audiences import table_population
from propensity.targeting.source import CandidateSource
from propensity.warehouse.warehouse import Warehouse

WATCHED_CUSTOMERS = 20_000
# Only the latest weeks count, so that good months cannot hide a bad one.
LIVE_DAYS = 25


@dataclass(frozen=True)
class WatchedCustomers:
    """Customers whom the champion would score now."""

    features: pa.Table  # those that the model uses, less the channel
    days: NDArray[Any]


@dataclass(frozen=True)
class LiveRows:
    """Contacts that the champion never learnt from, with its probabilities and their outcomes."""

    probabilities: Floats
    sample: Sample
    first_day: int | None  # None for the rows of a table


class CustomersOnDay:
    """A sample of one day's customers, assembled once for all products."""

    def __init__(self, warehouse: Warehouse, day: date, products: list[tuple[CutModel, Product]]) -> None:
        self._on_date = OnDate(warehouse, day, products, most=WATCHED_CUSTOMERS)

    def eligible_for(self, cut_model: CutModel, product: Product) -> WatchedCustomers:
        return _watched(cut_model, self._on_date.population(cut_model, self._on_date.own_rows(cut_model, product)))


def label_recent(logs: LogDatasets, cut_model: CutModel, product: Product, first_day: int, today: int) -> bool:
    """Whether there are contacts from `first_day` on whose windows have closed."""
    return bool(logs.add_recent(cut_model.name, product, origins_of(cut_model), first_day, today, LIVE_DAYS))


def score_recent(logs: LogDatasets, cut_model: CutModel) -> LiveRows:
    """The contacts that `label_recent` found, each in the channel that it really had."""
    sample, cells, days = logs.cells(cut_model.name)
    reader = TypedReader(MemoryTable("The feature tables", cells.append_column("date", days.cast(pa.date32()))))
    scored = Population(reader, cut_model.model, [], "date", own_arms=True).map(partial(predict, cut_model))
    return LiveRows(np.concatenate([part.probabilities[0] for part in scored]), sample, int(days.to_numpy().min()))


def read_table(
    warehouse: Warehouse, cut_model: CutModel, product: Product, source: CandidateSource
) -> tuple[WatchedCustomers, LiveRows | None]:
    """A newer table's rows, and their outcomes if it has them."""
    population = table_population(warehouse, cut_model, product, source)
    outcomes = _table_outcomes(cut_model, product, population)
    return _watched(cut_model, population), outcomes


def _table_outcomes(cut_model: CutModel, product: Product, population: Population) -> LiveRows | None:
    spec = product.table
    target = population.reader.table.lookup(spec.target) if spec else None
    if not spec or not target or spec.other_products or (cut_model.model.channel and not population.has_channels):
        return None

    def outcomes(batch: Batch) -> pa.Table:
        labels = is_response(batch.cells[target], spec.positive)
        return pa.table({"label": labels, "probability": predict(cut_model, batch).probabilities[0]})

    rows = pa.concat_tables(population.map(outcomes, [target])).drop_null()
    ones = np.ones(len(rows))
    numbers = np.arange(len(rows))
    sample = Sample(rows["label"].to_numpy(), ones, np.zeros(len(rows), np.int8), numbers.astype(float), numbers, ones)
    return LiveRows(rows["probability"].to_numpy(), sample, None)


def _watched(cut_model: CutModel, population: Population) -> WatchedCustomers:
    names = [feature.name for feature in cut_model.model.features if feature.name != cut_model.model.channel]
    batches = list(
        population.map(lambda batch: (batch.features.select(names), np.broadcast_to(batch.days, len(batch.rows))))
    )
    return WatchedCustomers(
        stack([features for features, _ in batches], names), np.concatenate([days for _, days in batches])
    )
