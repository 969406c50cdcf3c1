"""Whom a product is not for on a day: by its rule, as owners, or as inactive. Training and lists both come here."""

from propensity.audience.conditions import evaluate_rules
from propensity.audience.people import People
from propensity.audience.sales import keep_sales, makes_active, owns
from propensity.engines.expressions import Expression
from propensity.specs.product import Product
from propensity.warehouse.logs import DAY
from propensity.warehouse.warehouse import Warehouse, product_keys


def eligible_rule(warehouse: Warehouse, name: str, product: Product) -> Expression | None:
    return Expression(product.eligible, f"{warehouse.layout.where(name)}: eligible") if product.eligible else None


def keep_ineligible(warehouse: Warehouse, people: People, name: str, product: Product) -> str | None:
    """A relation of their `position` and `customer`; None if the product has no rule."""
    if not (rule := eligible_rule(warehouse, name, product)):
        return None
    sources = warehouse.shared_feature_sources | warehouse.product_feature_sources(name, product)
    judged = evaluate_rules(warehouse, people.spine, {"ok": rule}, sources, people.file)
    ineligible = warehouse.engine.keep("ineligible", f"SELECT position, customer FROM {judged} WHERE NOT ok")
    warehouse.engine.drop(judged)
    return ineligible


def keep_owners(warehouse: Warehouse, people: People, name: str, product: Product) -> str | None:
    """A relation of their `position` and `customer`; None if buying it never makes an owner."""
    if not can_be_owned(product):
        return None
    return _keep_by_sales(warehouse, people, name, product, "SEMI", owns(product, str(people.day * DAY)))


def keep_inactive(warehouse: Warehouse, people: People, name: str, product: Product) -> str | None:
    """A relation of their `position` and `customer`; None unless the product is for active customers only."""
    if product.goal != "lapse" or product.purchases is None:
        return None
    return _keep_by_sales(warehouse, people, name, product, "ANTI", makes_active(product, str(people.day * DAY)))


def _keep_by_sales(warehouse: Warehouse, people: People, name: str, product: Product, join: str, condition: str) -> str:
    """Those who have a sale that meets the condition; or, with an ANTI join, those who have none."""
    assert product.purchases is not None
    sales = keep_sales(warehouse.log(product.purchases), product_keys(name, product))
    query = f"SELECT s.position, s.customer FROM {people.relation} AS s {join} JOIN {sales} AS p ON {condition}"
    left_out = warehouse.engine.keep("left_out", query)
    warehouse.engine.drop(sales)
    return left_out


def can_be_owned(product: Product) -> bool:
    return product.purchases is not None and product.repeat_after_days != 0
