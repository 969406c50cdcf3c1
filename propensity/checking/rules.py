"""A rehearsal of the rules about who may be contacted, so that `check` opens all that a list will."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date
from functools import cache, partial

import pyarrow as pa

from propensity.audience.draws import customer_keys
from propensity.audience.people import People
from propensity.checking.findings import CheckFindings, Level
from propensity.dataset.labels import complete_through
from propensity.dataset.sources import labelled_table, open_reader
from propensity.specs.fields import parse_day
from propensity.specs.product import Product
from propensity.store.ledger import Ledger
from propensity.targeting.candidates.base import distinct_channels
from propensity.targeting.candidates.customer_file import CustomerFile
from propensity.targeting.candidates.customers import CustomerCandidates
from propensity.targeting.candidates.in_file import file_people
from propensity.targeting.candidates.on_date import customers_on
from propensity.targeting.context import RuleContext
from propensity.targeting.details import Details, check_exports
from propensity.targeting.lineup import Offering
from propensity.targeting.rules import RULES
from propensity.warehouse.logs import day_date
from propensity.warehouse.warehouse import Warehouse


class _StandIns(CustomerCandidates):
    """People to try the rules on. They need no model, and are never scored."""

    are_todays_customers = True

    def __init__(
        self, warehouse: Warehouse, products: dict[str, Product], people: Callable[[], People], day: date
    ) -> None:
        self.warehouse, self.day, self._find_people = warehouse, day, cache(people)
        self.offerings = [Offering.of(name, product, warehouse.company, None) for name, product in products.items()]
        named = [channel for product in products.values() for channel in product.channels]
        self.channels = distinct_channels(warehouse.company.channels or named) or [None]

    @property
    def people(self) -> People:
        return self._find_people()


def check_rules(warehouse: Warehouse, findings: CheckFindings, products: dict[str, Product], day: date | None) -> None:
    customers: Callable[[], People] | None = None
    from_logs = {name: product for name, product in products.items() if not product.table}
    if from_logs:
        ends = (complete_through(warehouse, product) for product in from_logs.values())
        on = day or day_date(max(ends) + 1)
        customers = cache(partial(customers_on, warehouse, list(from_logs.values()), on))
        _rehearse(findings, _StandIns(warehouse, from_logs, customers, on), "error")
    for name, product in products.items():
        if product.table:
            on = day or parse_day("today", warehouse.company.timezone)
            past_contacts = partial(_past_contacts, warehouse, product, on)
            # The file that will be scored may have other columns and other people, so a failure here proves nothing.
            _rehearse(findings, _StandIns(warehouse, {name: product}, past_contacts, on), "warning")
    # Whoever is scored, an opt-out source must open.
    for source in warehouse.company.opt_outs:
        with findings.about("opt_outs"):
            warehouse.sources.header(source)
    for name in warehouse.layout.spec_files("campaigns"):
        # A scheduled run, which gives a day, scores whatever state a campaign's draft is in.
        with findings.about(f"the campaign {name}", "warning" if day else "error"):
            if not Ledger(warehouse.layout).committed(name):
                _check_campaign(warehouse, findings, name, products, customers)


def _check_campaign(
    warehouse: Warehouse,
    findings: CheckFindings,
    name: str,
    checked: dict[str, Product],
    customers: Callable[[], People] | None,
) -> None:
    """The rules and columns that a campaign brings, tried on its table, or else on the customers."""
    spec = warehouse.layout.campaign(name)
    products = {product: terms for product, terms in checked.items() if product in (spec.products or checked)}
    if not (products and (spec.table or spec.audience or spec.suppress or spec.one_per or spec.keep or spec.export)):
        return
    if spec.table:
        file = CustomerFile.of_table(warehouse, spec.table, list(products.values()))
        listed = file.people(spec.date)[0]
        people = replace(listed, file=file.columns_for(listed))
    elif customers:
        people = customers()
    else:  # it can only be run on a file of scores, which is not known yet
        return
    stand_ins = _StandIns(warehouse, products, lambda: people, day_date(people.day))
    stand_ins.channels = distinct_channels([*stand_ins.channels, *([] if warehouse.company.channels else spec.export)])
    context = RuleContext(stand_ins, name, spec)
    if warehouse.company.channels:
        check_exports(spec, stand_ins.channels, context.where)
    Details.look_up(stand_ins, spec, context.where)
    for rule in RULES:
        if rule.find and rule.varies_by_campaign:
            list(rule.find(context))
    for matched in context.opt_out_files:
        findings.add(
            "ok", matched.name, f"{matched.name}: {matched.matched:,} of its {matched.ids:,} ids match a customer."
        )
    for note in context.notes:
        findings.add("warning", f"the campaign {name}", note)


def _past_contacts(warehouse: Warehouse, product: Product, day: date) -> People:
    spec = labelled_table(warehouse.layout, product)
    ids = [spec.id] if spec.id else []
    reader = open_reader(warehouse, spec, ids)
    column = reader.table.find(spec.id or spec.target, "its spec")
    cells = reader.table.read([column])[column]
    keys = customer_keys(pa.table([reader.ids(column, cells)], [column])) if ids else pa.arange(1, len(cells) + 1)
    return file_people(warehouse, reader, keys, ids, day)


def _rehearse(findings: CheckFindings, stand_ins: _StandIns, level: Level) -> None:
    context = RuleContext(stand_ins)
    for rule in RULES:
        if rule.find:
            with findings.about(f'the rule "{rule.name}"', level):
                list(rule.find(context))
    for name, share in context.match_rates.items():
        findings.add_match(name, share)
    for file in context.opt_out_files:
        findings.add("ok", file.name, f"{file.name}: {file.matched:,} of its {file.ids:,} opt-outs match a customer.")
    for note in context.notes:
        findings.add("warning", "opt_outs", note)
