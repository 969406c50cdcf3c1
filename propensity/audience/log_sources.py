"""The logs that the company and its products name, so that a row which several of them read is read once."""

import os
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from propensity.specs.data import Contacts, Purchases
from propensity.store.layout import Layout
from propensity.warehouse.warehouse import product_keys


@dataclass(frozen=True)
class ContactLog:
    """One source of contacts, with every row that the company or any product reads from it."""

    spec: Contacts
    is_company_wide: bool
    product_key: str | None  # what every row is about, in one product's log that has no product column


def events_key(spec: Contacts | Purchases, ids: Sequence[str]) -> Hashable:
    """Specs with one key take the same customer and time from the same rows, whichever of those they keep."""
    place = spec.path and os.path.normpath(spec.path), spec.url, spec.bd_name, spec.table, spec.sheet
    return place, tuple(spec.columns.get(name, name).lower() for name in (spec.time, *ids))


def widened[LogSpec: Contacts | Purchases](first: LogSpec, others: Sequence[LogSpec]) -> LogSpec:
    """The first spec, keeping the rows that any of them keeps."""
    specs = [first, *others]
    filters = list(dict.fromkeys(spec.where for spec in specs))
    stated = [spec.complete_through for spec in specs if spec.complete_through]
    changes: dict[str, Any] = {"complete_through": max(stated, default=None)}
    if None in filters:
        changes["where"] = None
    elif len(filters) > 1:
        # A filter may end in a comment, or use a joined column.
        changes["where"] = " OR ".join(f"({where}\n)" for where in filters)
        joins = {join.model_dump_json(): join for spec in specs for join in spec.join}
        changes["join"] = list(joins.values())
    return first.model_copy(update=changes)  # type: ignore[return-value]


def contact_logs(layout: Layout) -> list[ContactLog]:
    company = layout.company
    readings = [ContactLog(company.contacts, True, None)] if company.contacts else []
    for name in layout.spec_files("products"):
        product = layout.product_terms(name)
        if product.contacts:
            readings.append(ContactLog(product.contacts, False, next(iter(product_keys(name, product)), None)))
    by_events = defaultdict[Hashable, list[ContactLog]](list)
    for reading in readings:
        by_events[events_key(reading.spec, company.customer_id)].append(reading)
    return [_merged(*alike) for alike in by_events.values()]


def _merged(first: ContactLog, *others: ContactLog) -> ContactLog:
    spec = widened(first.spec, [other.spec for other in others])
    if not first.is_company_wide and any(other.spec.columns != spec.columns for other in others):
        # One product's computed columns say nothing of another's rows.
        spec = spec.model_copy(update={"product": None, "channel": None})
    return ContactLog(spec, first.is_company_wide, None if others else first.product_key)
