"""Whether a product is for a customer on a day: eligible by its rule, and not an owner."""

from propensity.audience.conditions import evaluate_rules
from propensity.audience.sales import keep_sales, owns
from propensity.engines.expressions import Expression
from propensity.specs.product import Product
from propensity.warehouse.feature_source import Spine
from propensity.warehouse.logs import DAY
from propensity.warehouse.warehouse import Warehouse, product_keys

CANDIDATE, NOT_ELIGIBLE, OWNER = range(3)
STANDING = {NOT_ELIGIBLE: "not eligible", OWNER: "owns it already"}


def keep_standing(warehouse: Warehouse, everyone: str, day: int, name: str, product: Product) -> str:
    """`everyone`, with a column that says whether the product is for them."""
    engine, rows, cases = warehouse.engine, everyone, ""
    temporary = []
    if product.eligible:
        rule = Expression(product.eligible, f"{warehouse.layout.where(name)}: eligible")
        feature_sources = warehouse.shared_feature_sources | warehouse.product_feature_sources(name, product)
        temporary.append(rows := evaluate_rules(warehouse, Spine(everyone, [day]), {"ok": rule}, feature_sources))
        cases = f"WHEN NOT s.ok THEN {NOT_ELIGIBLE}"
    owners = "SELECT CAST(NULL AS VARCHAR) AS customer"
    if product.purchases:
        temporary.append(sales := keep_sales(warehouse.log(product.purchases), product_keys(name, product)))
        owners = f"SELECT s.customer FROM {everyone} AS s SEMI JOIN {sales} AS p ON {owns(product, str(day * DAY))}"
    standing = engine.keep(
        "standing",
        f"""SELECT s.customer, s.day, s.position, CASE {cases} WHEN o.customer IS NOT NULL THEN {OWNER} ELSE {CANDIDATE} END AS standing
        FROM {rows} AS s LEFT JOIN ({owners}) AS o ON s.customer = o.customer""",
    )
    engine.drop(*temporary)
    return standing
