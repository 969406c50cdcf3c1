"""What has happened to customers so far, from logs that are checked before a rule trusts them, and the ledger."""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from propensity.audience.contact_count import count_contacts
from propensity.audience.log_ids import matching_share
from propensity.audience.log_rhythm import Silence, unexplained_silence
from propensity.audience.log_sources import ContactLog, contact_logs, events_key, widened
from propensity.audience.offers import committed_campaigns, offers_of
from propensity.audience.people import People
from propensity.engines import sql
from propensity.specs.data import Contacts, Purchases
from propensity.specs.errors import InputError, LateDataError
from propensity.specs.product import Product
from propensity.store.layout import COMPANY_FILE
from propensity.tables import codes
from propensity.warehouse.logs import day_date, day_number
from propensity.warehouse.matching import Side, example_ids
from propensity.warehouse.warehouse import Warehouse, product_keys

CAP = "the frequency cap"


@dataclass
class _Memory:
    """What one command has worked out already. Fifty products may share a log."""

    contact_logs: list[ContactLog] | None = None
    shares: dict[tuple[str, str, int, int | None], float] = field(default_factory=dict)


_memories = WeakKeyDictionary[Warehouse, _Memory]()


def recent_contacts(warehouse: Warehouse, people: People, days: int, except_for: str = "") -> str:
    """A query of `customer` and their number of `contacts`: those logged, and those committed and not yet logged."""
    check_contact_logs(warehouse, people, days)
    # A campaign committed for a later day counts too: this one must not push that one over the cap.
    nearby = [campaign for campaign in committed_campaigns(warehouse) if abs(campaign.record.day - people.day) <= days]
    earlier = committed_campaigns(warehouse, except_for)
    counted = [campaign for campaign in nearby if campaign in earlier]
    excepted = [campaign for campaign in nearby if campaign not in earlier]
    return count_contacts(warehouse, _contact_logs(warehouse), counted, excepted, people.day - days, people.day)


def open_controls(warehouse: Warehouse, day: int, name: str, product: Product, except_for: str = "") -> str | None:
    """A query of each `customer` who is a control for this product until this day or later. None if no campaign has any."""
    queries = []
    for campaign in committed_campaigns(warehouse, except_for):
        record = campaign.record
        same_products = [
            offered
            for offered, terms in record.products.items()
            if day <= terms.last_day(record.day)
            and (offered == name or _overlap(codes.keys_of(terms.codes), product_keys(name, product)))
        ]
        if same_products and record.outlook.controls:
            is_held = f"arm = 'control' AND {sql.among('product', same_products)}"
            queries.append(f"SELECT customer FROM {offers_of(warehouse, campaign)} WHERE {is_held}")
    return f"SELECT DISTINCT customer FROM ({' UNION ALL '.join(queries)}) AS c" if queries else None


def _overlap(keys: list[str], other_keys: list[str]) -> bool:
    """Two products for any purchase do; but one of them does not bar its controls from every other offer."""
    return keys == other_keys or bool(set(keys) & set(other_keys))


def check_log(
    warehouse: Warehouse, spec: Contacts | Purchases, people: People, needed_for: str, looks_back: int | None
) -> float:
    """The share of the log's ids that match; an error if it is empty, has other ids, or ends too early.

    `needed_for` names the rule, as in "the owner rule". It looks back so many days, or for ever.
    """
    company = warehouse.company
    shared = company.contacts if isinstance(spec, Contacts) else company.purchases
    if shared and events_key(shared, company.customer_id) == events_key(spec, company.customer_id):
        # One product's part of the company's log may rightly be empty, or quiet.
        spec = widened(shared, [spec])
    if silence := _silence(warehouse, spec, people, needed_for):
        raise _late(spec, silence, people, needed_for)
    return _check_ids(warehouse, spec, people, needed_for, looks_back)


def check_contact_logs(warehouse: Warehouse, people: People, days: int) -> dict[str, float]:
    """Check each log that counts toward a cap of so many days. For each, the share of its ids that match."""
    logs = _contact_logs(warehouse)
    silences = [_silence(warehouse, log.spec, people, CAP) for log in logs]
    for log, silence in zip(logs, silences, strict=True):
        if silence is None:
            continue
        # A product's own calls, say, have an end. That shows once they have been over for longer than they ran.
        is_over = people.day - silence.last_day > max(days, silence.last_day - silence.first_day)
        if log.is_company_wide or not is_over or all(silences):
            raise _late(log.spec, silence, people, CAP)
    return {log.spec.label: _check_ids(warehouse, log.spec, people, CAP, days) for log in logs}


def _contact_logs(warehouse: Warehouse) -> list[ContactLog]:
    memory = _memories.setdefault(warehouse, _Memory())
    if memory.contact_logs is None:
        memory.contact_logs = contact_logs(warehouse.layout)
    return memory.contact_logs


def _setting(spec: Contacts | Purchases) -> str:
    return "`contacts:`" if isinstance(spec, Contacts) else "`purchases:`"


def _silence(warehouse: Warehouse, spec: Contacts | Purchases, people: People, needed_for: str) -> Silence | None:
    if not warehouse.company.customer_id:
        raise InputError(f"{COMPANY_FILE}: {needed_for} needs `customer_id:`, to read {spec.label}. Add it.")
    log = warehouse.log(spec)
    if log.rows and not log.rows_by_day:
        raise InputError(f"{spec.label}: no row has a customer id, so {needed_for} would stop nobody. Restore the ids.")
    if not log.rows and not spec.complete_through:
        raise InputError(
            f"{spec.label}: has no rows{' that `where:` keeps' if spec.where else ''}, so {needed_for} would stop "
            f"nobody. Restore the log. If there is nothing to log yet, add `complete_through: {day_date(people.day)}` "
            f"under {_setting(spec)}."
        )
    stated = day_number(spec.complete_through) if spec.complete_through else None
    campaigns = committed_campaigns(warehouse) if isinstance(spec, Contacts) else []
    return unexplained_silence(log.rows_by_day, people.day, stated, [campaign.record.day for campaign in campaigns])


def _late(spec: Contacts | Purchases, silence: Silence, people: People, needed_for: str) -> LateDataError:
    pause = silence.longest_pause
    rhythm = f", and until then its days were at most {pause:,} apart" if pause else ""
    return LateDataError(
        f"{spec.label}: ends on {day_date(silence.last_day)}, {people.day - silence.last_day:,} days before "
        f"{day_date(people.day)}{rhythm}, so {needed_for} would miss whatever came since. Bring the log up to date. "
        f"If nothing came since, set `complete_through: {day_date(people.day)}` under {_setting(spec)}."
    )


def _check_ids(
    warehouse: Warehouse, spec: Contacts | Purchases, people: People, needed_for: str, looks_back: int | None
) -> float:
    log = warehouse.log(spec)
    if not log.rows:
        return 1.0
    if not people.ids:
        raise InputError(f"{people.name}: has no customer id, which {needed_for} needs. Name the id column.")
    shares = _memories.setdefault(warehouse, _Memory()).shares
    key = log.relation, people.relation, people.day, looks_back
    if key not in shares:
        share = matching_share(warehouse, log, people, looks_back)
        if share is None:
            raise InputError(
                f"{log.name}: its ids do not match those of {people.name}, so {needed_for} would miss customers. It has "
                f"ids like {_unmatched(warehouse, log.side, people.side)}, and the other has "
                f"{_unmatched(warehouse, people.side, log.side)}. Make them agree; `columns:` can rewrite an id."
            )
        shares[key] = share
    return shares[key]


def _unmatched(warehouse: Warehouse, side: Side, other: Side) -> str:
    only_here = f"SELECT a.id FROM ({side[1]}) AS a ANTI JOIN ({other[1]}) AS b ON a.id = b.id"
    return example_ids(warehouse.engine, (side[0], only_here)) or example_ids(warehouse.engine, side)
