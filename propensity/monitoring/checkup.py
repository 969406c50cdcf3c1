"""Looking at each champion: how its customers have moved, and how it has done since it was built."""

from dataclasses import dataclass
from datetime import date
from typing import Self

from propensity.dataset.from_logs import LogDatasets
from propensity.dataset.labels import complete_through
from propensity.model import files
from propensity.model.champions import load_cut_model
from propensity.model.cut_model import CutModel
from propensity.model.profile import drift, profile
from propensity.model.record import EvidenceRecord
from propensity.monitoring import rows
from propensity.monitoring.figures import CustomerDrift, LiveQuality
from propensity.monitoring.live import live_quality
from propensity.monitoring.rows import LiveRows, WatchedCustomers
from propensity.monitoring.verdict import NOT_CHECKED, RETRAIN, judge
from propensity.registry.publish import Progress
from propensity.specs.errors import InputError, LateDataError
from propensity.specs.product import Product
from propensity.store.layout import Layout
from propensity.store.models import Versions
from propensity.targeting.candidates.source import CandidateSource
from propensity.training.carry_over import expected_recall
from propensity.warehouse.logs import day_date, day_number
from propensity.warehouse.warehouse import Warehouse


@dataclass(frozen=True)
class WatchedChampion:
    """A product's model in use, as it was when the monitor started."""

    cut_model: CutModel
    product: Product
    record: EvidenceRecord
    history: list[int]  # of champions, to tell later whether someone has chosen another

    @classmethod
    def load(cls, layout: Layout, name: str) -> Self:
        product = layout.product(name)
        versions = Versions(layout, name)
        history = versions.history()  # before the model, so that a promotion in between counts as a change
        cut_model = load_cut_model(layout, name, product)
        return cls(cut_model, product, files.load_record(versions.path(cut_model.version)), history)

    @property
    def name(self) -> str:
        return self.cut_model.name


@dataclass(frozen=True)
class Checkup:
    """The verdict on one champion, with the figures and the rows behind it."""

    champion: WatchedChampion
    verdict: str
    reasons: list[str]
    drift: CustomerDrift | None
    live: LiveQuality | None
    customers: WatchedCustomers | None
    live_rows: LiveRows | None


def load_champions(layout: Layout, wanted: tuple[str, ...]) -> list[WatchedChampion]:
    """Of the named products, or of all that have one."""
    names = [name for name in layout.product_names(wanted) if wanted or Versions(layout, name).champion()]
    if not names:
        raise InputError("No product has a model yet. Run `propensity build` first.")
    return [WatchedChampion.load(layout, name) for name in names]


def check_champions(
    warehouse: Warehouse, champions: list[WatchedChampion], source: CandidateSource, progress: Progress
) -> tuple[date, list[Checkup]]:
    """The day that was looked at, by default the first whose purchases have not arrived, and each checkup."""
    from_logs = [champion for champion in champions if not champion.product.table]
    day = source.day or date.today()
    checkups = {}
    try:
        if from_logs:
            day = source.day or day_date(max(complete_through(warehouse, each.product) for each in from_logs) + 1)
            checkups = _check_on_day(warehouse, from_logs, day, progress)
        for champion in champions:
            if champion.product.table:
                checkups[champion.name] = _check_on_table(warehouse, champion, source, progress)
    except LateDataError as error:
        raise LateDataError(f"{error} To look at an earlier day, use --date.") from None
    return day, [checkups[champion.name] for champion in champions]


def _check_on_day(
    warehouse: Warehouse, champions: list[WatchedChampion], day: date, progress: Progress
) -> dict[str, Checkup]:
    progress("assembling features")
    customers = rows.CustomersOnDay(warehouse, day, [(each.cut_model, each.product) for each in champions])
    logs = LogDatasets(warehouse)
    labelled = []
    for champion in champions:
        progress(f"{champion.name}: labelling")
        assert champion.record.last_day is not None  # rows from logs always have dates
        first_day = champion.record.last_day + 1
        if rows.label_recent(logs, champion.cut_model, champion.product, first_day, day_number(day)):
            labelled.append(champion)
    live_rows = {champion.name: rows.score_recent(logs, champion.cut_model) for champion in labelled}
    checkups = {}
    for champion in champions:
        progress(f"{champion.name}: looking for drift")
        eligible = customers.eligible_for(champion.cut_model, champion.product)
        checkups[champion.name] = _checkup(champion, eligible, live_rows.get(champion.name))
    return checkups


def _check_on_table(
    warehouse: Warehouse, champion: WatchedChampion, source: CandidateSource, progress: Progress
) -> Checkup:
    progress(f"{champion.name}: looking for drift")
    if not source.table:
        reason = "It was built from a table, so there is nothing new to look at. Give a newer one with --table."
        return Checkup(champion, NOT_CHECKED, [reason], drift=None, live=None, customers=None, live_rows=None)
    return _checkup(champion, *rows.read_table(warehouse, champion.cut_model, champion.product, source))


def _checkup(champion: WatchedChampion, customers: WatchedCustomers, live_rows: LiveRows | None) -> Checkup:
    moved = _drift(champion, customers) if len(customers.features) else None
    live = live_quality(live_rows.probabilities, live_rows.sample) if live_rows else None
    verdict, reasons = judge(moved, live, champion.record.importance_shares, champion.product.words)
    if champion.cut_model.model.is_borrowed and live_rows:
        sales = int(live_rows.sample.labels.sum())
        verdict, reasons = RETRAIN, [f"It borrows from the catalogue, and has {sales:,} new sales to learn from."]
    return Checkup(champion, verdict, reasons, moved, live, customers, live_rows)


def _drift(champion: WatchedChampion, customers: WatchedCustomers) -> CustomerDrift:
    cut_model = champion.cut_model
    model = cut_model.model
    before = champion.record.profile
    now = profile(model, customers.features, customers.days, like=before)
    moved = CustomerDrift(**drift(model, before, now).to_dict(), rows=now.rows)
    if cut_model.promise and model.origins and not model.predicts_uplift:
        recall = expected_recall(model, cut_model.thresholds, cut_model.positions, customers.features, customers.days)
        return moved.model_copy(update={"promised_recall": cut_model.promise, "expected_recall": recall})
    return moved
