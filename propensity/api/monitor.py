"""`monitor`: each champion's drift and live quality, and what to do about it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.api.build import Builder, current_summary
from propensity.api.results import Monitoring, ProductHealth
from propensity.dataset.from_logs import LogDatasets
from propensity.dataset.labels import complete_through
from propensity.dataset.sample import Sample
from propensity.dataset.target import is_response
from propensity.evaluation.ranking import Floats
from propensity.model import files
from propensity.model.champions import load_cut_model
from propensity.model.cut_model import CutModel
from propensity.model.model import Model
from propensity.model.profile import drift, profile
from propensity.monitoring.live import live_quality
from propensity.monitoring.verdict import (
    RECALIBRATE,
    RETRAIN,
    is_miscalibrated,
    judge,
    ranking_has_decayed,
    recall_has_slipped,
)
from propensity.reporting.pages import write_index, write_with_json
from propensity.scoring.assembled import origins_of
from propensity.scoring.on_date import OnDate
from propensity.scoring.population import Batch, Population
from propensity.scoring.predict import predict
from propensity.specs.errors import InputError, LateDataError
from propensity.specs.product import Product
from propensity.store.layout import Layout
from propensity.store.models import Versions
from propensity.tables.memory import MemoryTable
from propensity.tables.table import stack
from propensity.tables.typed import TypedReader
from propensity.targeting.audiences import table_population
from propensity.targeting.source import CandidateSource
from propensity.tracking.runs import track
from propensity.training.carry_over import deepened_for_recall, expected_recall, recalibrated
from propensity.warehouse.logs import day_date, day_number
from propensity.warehouse.warehouse import Warehouse

WATCHED_CUSTOMERS = 20_000
# Only the latest weeks count, so that good months cannot hide a bad one.
LIVE_DAYS = 25

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Live:
    probabilities: Floats
    sample: Sample
    first_day: int | None


class Monitor:
    def __init__(self, warehouse: Warehouse, who: CandidateSource, progress: Progress) -> None:
        self._warehouse, self._layout, self._who, self._progress = warehouse, warehouse.layout, who, progress
        self.live: dict[str, Live] = {}
        self._watched: dict[str, tuple[pa.Table, NDArray[Any]]] = {}
        self.day = who.day

    def look(self, offers: list[tuple[CutModel, Product]]) -> list[ProductHealth]:
        records = {
            cut_model.name: files.load_record(Versions(self._layout, cut_model.name).path(cut_model.version))
            for cut_model, _ in offers
        }
        dated = [(cut_model, product) for cut_model, product in offers if not product.table]
        on_date = None
        if dated:
            self.day = self.day or day_date(max(complete_through(self._warehouse, product) for _, product in dated) + 1)
            self._progress("assembling features")
            on_date = OnDate(self._warehouse, self.day, dated, most=WATCHED_CUSTOMERS)
            self._label(dated, records, day_number(self.day))
        found = []
        for cut_model, product in offers:
            self._progress(f"{cut_model.name}: looking for drift")
            population, record, moved = None, records[cut_model.name], None
            if on_date and not product.table:
                population = on_date.population(cut_model, on_date.own_rows(cut_model, product))
            elif self._who.table:
                population = table_population(self._warehouse, cut_model, product, self._who)
                self._label_table(cut_model, product, population)
            if population and len((watched := _features_of(cut_model, population))[0]):
                now = profile(cut_model.model, *watched, like=record["profile"])
                moved = drift(cut_model.model, record["profile"], now) | {"rows": now["rows"]}
                if cut_model.promise and cut_model.model.origins and not cut_model.model.predicts_uplift:
                    self._watched[cut_model.name] = watched
                    recall = expected_recall(cut_model.model, cut_model.thresholds, cut_model.positions, *watched)
                    moved |= {"promised_recall": cut_model.promise, "expected_recall": recall}
            rows = self.live.get(cut_model.name)
            live = rows and live_quality(rows.probabilities, rows.sample)
            verdict, reasons = judge(moved, live or None, record["shap_importance"])
            if not population:
                reasons = [
                    "It was built from a table, so there is nothing new to look at. Give a newer one with --table."
                ]
            found.append(ProductHealth(cut_model.name, cut_model.version, verdict, reasons, moved, live or None))
        return found

    def _label(self, offers: list[tuple[CutModel, Product]], records: dict[str, Any], today: int) -> None:
        logs, added = LogDatasets(self._warehouse), []
        for cut_model, product in offers:
            self._progress(f"{cut_model.name}: labelling")
            if logs.add_recent(
                cut_model.name,
                product,
                origins_of(cut_model),
                records[cut_model.name]["last_day"] + 1,
                today,
                LIVE_DAYS,
            ):
                added.append(cut_model)
        for cut_model in added:
            sample, cells, days = logs.cells(cut_model.name)
            reader = TypedReader(MemoryTable("The feature tables", cells.append_column("date", days.cast(pa.date32()))))
            scored = Population(reader, cut_model.model, [], "date", own_arms=True).map(partial(predict, cut_model))
            self.live[cut_model.name] = Live(
                np.concatenate([part.probabilities[0] for part in scored]), sample, int(days.to_numpy().min())
            )

    def _label_table(self, cut_model: CutModel, product: Product, population: Population) -> None:
        spec = product.table
        target = population.reader.table.lookup(spec.target) if spec else None
        if not spec or not target or spec.other_products or (cut_model.model.channel and not population.has_channels):
            return

        def outcomes(batch: Batch) -> pa.Table:
            return pa.table(
                {
                    "label": is_response(batch.cells[target], spec.positive),
                    "probability": predict(cut_model, batch).probabilities[0],
                }
            )

        rows = pa.concat_tables(population.map(outcomes, [target])).drop_null()
        ones, numbers = np.ones(len(rows)), np.arange(len(rows))
        sample = Sample(
            rows["label"].to_numpy(), ones, np.zeros(len(rows), np.int8), numbers.astype(float), numbers, ones
        )
        self.live[cut_model.name] = Live(rows["probability"].to_numpy(), sample, None)

    def recalibrate(self, cut_model: CutModel, health: ProductHealth) -> str:
        rows, versions, model = self.live.get(cut_model.name), Versions(self._layout, cut_model.name), cut_model.model
        if rows and is_miscalibrated(health.live) and not model.predicts_uplift:
            model = recalibrated(model, rows.probabilities, rows.sample) or model
        levelled = model
        if recall_has_slipped(health.drift):
            model = deepened_for_recall(model, *self._watched[cut_model.name])
        if model is cut_model.model:
            return f"Version {cut_model.version} stays champion: recalibrating did no better on held-out rows."
        evidence = files.load_evidence(versions.path(cut_model.version))
        said = f"It is version {cut_model.version} recalibrated to the latest data; the report's figures are from that build."
        now = datetime.now(UTC).isoformat(timespec="seconds")
        record = evidence.record | {"built_at": now, "decision": said, "notes": [*evidence.record["notes"], said]}
        # The scores have moved on purpose, and must not be taken for drift.
        record["profile"] = _moved_profile(evidence.record["profile"], cut_model.model, levelled)
        with versions.lock():
            versions.promote(
                number := versions.add(lambda folder: files.save(folder, model, replace(evidence, record=record)))
            )
        current_summary(self._layout, cut_model.name, self._progress)
        return " ".join([f"Version {number} is champion. {said}", *track(self._layout, cut_model.name)])


def _moved_profile(before: dict[str, Any], *models: Model) -> dict[str, Any]:
    old, new = (np.sort(own.cutoff_curve.thresholds[0]) for own in models)
    return before | {
        "edges": np.interp(before["edges"], old, new).tolist(),
        "mean": float(np.interp(before["mean"], old, new)),
    }


def _features_of(cut_model: CutModel, population: Population) -> tuple[pa.Table, NDArray[Any]]:
    """And the rows' days."""
    names = [feature.name for feature in cut_model.model.features if feature.name != cut_model.model.channel]
    batches = list(
        population.map(lambda batch: (batch.features.select(names), np.broadcast_to(batch.days, len(batch.rows))))
    )
    return stack([features for features, _ in batches], names), np.concatenate([days for _, days in batches])


def monitor(root: Path, wanted: tuple[str, ...], who: CandidateSource, retrain: bool, progress: Progress) -> Monitoring:
    layout = Layout(root)
    names = [name for name in layout.product_names(wanted) if wanted or Versions(layout, name).champion()]
    if not names:
        raise InputError("No product has a model yet. Run `propensity build` first.")
    offers = [(load_cut_model(layout, name, product := layout.product(name)), product) for name in names]
    with Warehouse(layout) as warehouse:
        watcher = Monitor(warehouse, who, progress)
        try:
            products = watcher.look(offers)
        except LateDataError as error:
            raise LateDataError(f"{error} To look at an earlier day, use --date.") from None
        # After a change in who buys, the older rows teach the wrong thing.
        since = {own.product: watcher.live[own.product].first_day for own in products if ranking_has_decayed(own.live)}
        decayed = [own.product for own in products if retrain and own.verdict == RETRAIN]
        rebuilt = {
            own.product: own for own in Builder(warehouse, progress, since).run(decayed, force=False, alone=False)
        }
        for own, (cut_model, _) in zip(products, offers, strict=True):
            if retrain and own.verdict == RECALIBRATE:
                own.action = watcher.recalibrate(cut_model, own)
            elif built := rebuilt.get(own.product):
                own.failed = built.status == "failed"
                own.action = built.error or (
                    f"Retrained. {built.decision}" if built.decision else "There is no new data to retrain on."
                )
    day = watcher.day or date.today()
    result = Monitoring(str(day), products, layout.reports / "monitor.html")
    write_with_json(
        layout, result.report, "monitor.html", {"date": result.date, "products": [vars(own) for own in products]}
    )
    write_index(layout)
    return result
