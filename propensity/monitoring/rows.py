"""The rows that the monitor looks at, read and scored as `score` would."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.dataset.from_logs import LogDatasets
from propensity.dataset.sample import Sample
from propensity.dataset.target import is_response
from propensity.evaluation.ranking import Floats
from propensity.model.cut_model import CutModel
from propensity.specs.product import Product
from propensity.tables.memory import MemoryTable
from propensity.tables.table import stack
from propensity.tables.typed import TypedReader
from propensity.targeting.candidates.batches import Batch, BatchReader
from propensity.targeting.candidates.in_file import open_batches
from propensity.targeting.candidates.on_date import DayCandidates
from propensity.targeting.candidates.source import CandidateSource
from propensity.targeting.context import RuleContext
from propensity.targeting.lineup import Offering
from propensity.targeting.scores import predict
from propensity.targeting.stops import evaluate, outside_audience
from propensity.warehouse.warehouse import Warehouse

WATCHED_CUSTOMERS = 20_000
# Only the latest weeks count, so that good months cannot hide a bad one.
LIVE_DAYS = 25


@dataclass(frozen=True)
class WatchedCustomers:
    """Customers whom the champion would score now."""

    features: pa.Table  # those that the model uses, less the channel
    days: NDArray[Any]
    are_sampled: bool = False  # from more customers


@dataclass(frozen=True)
class LiveRows:
    """Contacts that the champion never learnt from, with its probabilities and their outcomes."""

    probabilities: Floats
    sample: Sample
    first_day: int | None  # None for the rows of a table
    outcomes_through: int | None = None  # the last day whose purchases decided a label


class CustomersOnDay:
    """A sample of one day's customers, assembled once for all products."""

    def __init__(self, warehouse: Warehouse, day: date, products: list[tuple[CutModel, Product]]) -> None:
        offerings = [Offering.of(model.name, product, warehouse.company, model) for model, product in products]
        self._candidates = DayCandidates(warehouse, offerings, day, most=WATCHED_CUSTOMERS)
        self._candidates.prepare(outside_audience(evaluate(RuleContext(self._candidates), audience_only=True)))

    def eligible_for(self, cut_model: CutModel, product: Product) -> WatchedCustomers:
        names = [offering.name for offering in self._candidates.offerings]
        watched = _watched(cut_model, self._candidates.batches(names.index(cut_model.name)))
        looked_at = self._candidates.engine.count(self._candidates.people.relation)
        return replace(watched, are_sampled=looked_at >= WATCHED_CUSTOMERS)


def label_recent(logs: LogDatasets, cut_model: CutModel, product: Product, first_day: int, today: int) -> bool:
    """Whether there are contacts from `first_day` on whose windows have closed."""
    return bool(logs.add_recent(cut_model.name, product, cut_model.origins, first_day, today, LIVE_DAYS))


def score_recent(logs: LogDatasets, cut_model: CutModel) -> LiveRows:
    """The contacts that `label_recent` found, each in the channel that it really had."""
    sample, cells, days = logs.cells(cut_model.name)
    reader = TypedReader(MemoryTable("The feature tables", cells.append_column("date", days.cast(pa.date32()))))
    scored = BatchReader(reader, cut_model.model, [], "date", reads_arms=True).map(
        lambda _, batch: predict(cut_model, batch)
    )
    probabilities = np.concatenate([part.probabilities[0] for part in scored])
    return LiveRows(probabilities, sample, int(days.to_numpy().min()), logs.outcomes_through(cut_model.name))


def read_table(
    warehouse: Warehouse, cut_model: CutModel, product: Product, source: CandidateSource
) -> tuple[WatchedCustomers, LiveRows | None]:
    """A newer table's rows, and their outcomes if it has them."""
    population = open_batches(warehouse, Offering.of(cut_model.name, product, warehouse.company, cut_model), source)
    outcomes = _table_outcomes(cut_model, product, population)
    return _watched(cut_model, population.map(lambda _, batch: batch)), outcomes


def _table_outcomes(cut_model: CutModel, product: Product, population: BatchReader) -> LiveRows | None:
    spec = product.table
    target = population.reader.table.lookup(spec.target) if spec else None
    if not spec or not target or spec.other_products or (cut_model.model.channel and not population.has_channels):
        return None

    weight = population.reader.table.lookup(spec.weight) if spec.weight else None

    def outcomes(number: int, batch: Batch) -> pa.Table:
        labels = is_response(batch.cells[target], spec.positive)
        weights = population.reader.numbers(weight, batch.cells[weight]) if weight else np.ones(len(labels))
        return pa.table({"label": labels, "weight": weights, "probability": predict(cut_model, batch).probabilities[0]})

    rows = pa.concat_tables(population.map(outcomes, [target, *filter(None, [weight])])).drop_null()
    ones = np.ones(len(rows))
    numbers = np.arange(len(rows))
    weights = rows["weight"].to_numpy().astype(float)
    sample = Sample(
        rows["label"].to_numpy(), weights, np.zeros(len(rows), np.int8), numbers.astype(float), numbers, ones
    )
    return LiveRows(rows["probability"].to_numpy(), sample, None)


def _watched(cut_model: CutModel, batches: Iterable[Batch]) -> WatchedCustomers:
    names = [feature.name for feature in cut_model.model.features if feature.name != cut_model.model.channel]
    features, days = [], [np.empty(0, np.int32)]
    for batch in batches:
        features.append(batch.features.select(names))
        days.append(np.broadcast_to(batch.days, len(batch.rows)))
    return WatchedCustomers(stack(features, names), np.concatenate(days))
