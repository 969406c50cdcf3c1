"""The model that a product uses: now, or on a past day."""

from datetime import date, datetime
from typing import TYPE_CHECKING

from propensity.model import files
from propensity.model.cut_model import CutModel, make_cut_model
from propensity.specs.errors import InputError
from propensity.specs.product import Product
from propensity.store.layout import Layout
from propensity.store.models import Versions
from propensity.warehouse.logs import day_date, day_number

if TYPE_CHECKING:
    from propensity.model.record import EvidenceRecord


def load_cut_model(layout: Layout, name: str, product: Product, day: date | None = None) -> CutModel:
    """The champion; or, to score a `day` of the logs, a version that has seen no outcome from that day on."""
    versions = Versions(layout, name)
    number = versions.require_champion()
    if day and not product.table:
        number = _version_for(versions, number, product, day)
    return make_cut_model(name, number, files.load_model(versions.path(number)), product, layout.company)


def last_outcome_day(record: EvidenceRecord, product: Product) -> int | None:
    """The last day whose purchases, or lack of them, a version learnt from. None if its rows had no dates."""
    if record.outcomes_through is not None or record.last_day is None:
        return record.outcomes_through
    if product.table:
        return record.last_day
    # A record without the day has only its last contact, which its window follows. A month's counts its own first day.
    has_contacts = product.contacts or product.objective == "uplift"
    window_closes = record.last_day + product.window_days - (0 if has_contacts else 1)
    return min(window_closes, day_number(datetime.fromisoformat(record.built_at).date()) - 1)


def _version_for(versions: Versions, champion: int, product: Product, day: date) -> int:
    seen_through = last_outcome_day(files.load_record(versions.path(champion)), product)
    if seen_through is None or seen_through < day_number(day):
        return champion
    history = versions.history()
    preferences = {}
    for number in versions.numbers():
        if not files.is_whole(versions.path(number)):
            continue
        record = files.load_record(versions.path(number))
        last_outcome = last_outcome_day(record, product)
        if last_outcome is None or last_outcome >= day_number(day):
            continue
        if files.load_model(versions.path(number)).origins:  # not from a time when the product had a table
            was_turned_down = number not in history and record.inputs.as_of is None
            preferences[number] = (not was_turned_down, last_outcome, number)
    if not preferences:
        name = versions.product
        raise InputError(
            f'"{name}" has learnt from purchases up to {day_date(seen_through)}, so its scores for {day} would know '
            f"what happened next, and no version knows less. Run `propensity build {name} --as-of {day}` first. To see "
            f"how its lists would have done in the past, run `propensity backtest {name}`."
        )
    return max(preferences, key=preferences.__getitem__)
