"""A product with too few responders for a model of its own borrows from the catalogue, or is refused with the reason."""

from propensity.affinity.features.fits import FEWEST_ITEMS
from propensity.audience.sales import COMMON_REPEATS
from propensity.dataset.labelled import Labelled
from propensity.dataset.sample import Borrowing
from propensity.dataset.splits import FEWEST_RESPONDERS
from propensity.specs.errors import InputError, listing, suggestion
from propensity.warehouse.histories import LIFT
from propensity.warehouse.logs import Log, day_date
from propensity.warehouse.warehouse import Warehouse, product_keys

# A level is borrowed from this many of the latest days.
RECENT_DAYS = 90
FEWEST_FOR_OWN_SPEND = 5


def borrowing_for(warehouse: Warehouse, labelled: Labelled) -> Borrowing | None:
    """None if the product has enough responders. An error if it has not, and cannot borrow either."""
    product, rows = labelled.product, labelled.rows
    where = warehouse.layout.where(labelled.name)
    if product.repeat_after_days is None and labelled.labels.repeat_share >= COMMON_REPEATS:
        raise InputError(
            f"{where}: {labelled.labels.repeat_share:.0%} of its buyers bought it more than once. Say when a buyer "
            "may be offered it again: `repeat_after_days: 0` for at once, a number of days, or `never`."
        )
    _check_like(warehouse, labelled)
    responders = warehouse.engine.count(f"(SELECT DISTINCT customer FROM {rows.relation} WHERE label) AS c")
    wrong_code = _wrong_code(warehouse, labelled)
    if responders < FEWEST_RESPONDERS and _may_borrow(warehouse, labelled) and (product.like or not wrong_code):
        return _borrow(warehouse, labelled, responders)
    if min(rows.responders, rows.others) < FEWEST_RESPONDERS:
        raise _too_few(warehouse, labelled, wrong_code)
    return None


def _may_borrow(warehouse: Warehouse, labelled: Labelled) -> bool:
    """The catalogue knows who buys, and neither who lapses nor whom a contact moves."""
    product = labelled.product
    if (
        not product.purchases
        or LIFT not in labelled.features
        or (product.goal, product.objective) != ("buy", "response")
    ):
        return False
    return len(warehouse.log(product.purchases).spellings("product")) >= FEWEST_ITEMS


def _check_like(warehouse: Warehouse, labelled: Labelled) -> None:
    product, where = labelled.product, warehouse.layout.where(labelled.name)
    if not product.like:
        return
    if not _may_borrow(warehouse, labelled):
        raise InputError(
            f"{where}: `like:` borrows from the catalogue model, which this product does without. It needs "
            f"a purchase log of {FEWEST_ITEMS} products or more, the default `goal:` and `objective:`, and an `affinity:` other than none."
        )
    assert product.purchases is not None
    sold = warehouse.log(product.purchases).spellings("product")
    for name in product.like:
        if not sold.keys() & set(warehouse.keys_called(name)):
            known = [*warehouse.layout.product_names(), *(text for text, _ in sold.values())]
            raise InputError(f'{where}: `like:` has "{name}", which nobody has bought. {suggestion(name, known)}')


def _wrong_code(warehouse: Warehouse, labelled: Labelled) -> str | None:
    """Advice, if a log never names the product."""
    product = labelled.product
    keys = product_keys(labelled.name, product)
    if labelled.rows.responders or not keys:
        return None
    for role in ("purchases", "contacts"):
        spec = getattr(product, role)
        spellings = warehouse.log(spec).spellings("product") if spec and spec.product else None
        if spellings is not None and not spellings.keys() & set(keys):
            otherwise = ", or `contacts: none` if it was never promoted" if role == "contacts" else ""
            if _may_borrow(warehouse, labelled):
                otherwise += ". If it is new, name products that it resembles under `like:`"
            return (
                f"{role}.product never has the code {listing(product.codes or [labelled.name])} "
                f"(found: {listing(text for text, _ in spellings.values())}). Set `codes:`{otherwise}."
            )
    return None


def _too_few(warehouse: Warehouse, labelled: Labelled, advice: str | None = None) -> InputError:
    product, rows, where = labelled.product, labelled.rows, warehouse.layout.where(labelled.name)
    what, counts = next(iter(labelled.labels.reconciliation.items()))
    outcome = "a lapse" if product.goal == "lapse" else "a purchase"
    some = f"{rows.responders:,} of {rows.responders + rows.others:,} {what}"
    needs = f"a model needs {FEWEST_RESPONDERS} that did and {FEWEST_RESPONDERS} that did not."
    if labelled.before is not None:
        return InputError(
            f"{where}: before {day_date(labelled.before)}, {some} were known to have led to {outcome}; {needs} "
            "Choose a later day, or add more history."
        )
    if not advice:
        change = "Change response_days or active_days" if product.goal == "lapse" else "Lengthen response_days"
        advice = f"{change}, or add more history."
        left_out = [
            f"{heading}, {count:,}"
            for heading, count in counts.items()
            if count and not heading.startswith(("a row", "another"))
        ]
        advice += f" Left out: {'; '.join(left_out)}." if left_out else ""
    only = "only " * (rows.responders < FEWEST_RESPONDERS)
    return InputError(f"{where}: {only}{some} led to {outcome} within {product.window_days} days; {needs} {advice}")


def _borrow(warehouse: Warehouse, labelled: Labelled, responders: int) -> Borrowing:
    product, engine, through = labelled.product, warehouse.engine, labelled.labels.through
    assert product.purchases is not None
    purchases = warehouse.log(product.purchases)
    keys, like_keys = product_keys(labelled.name, product), warehouse.like_keys(product)
    own_sales = _sales(purchases, keys, through)
    buyers, first_sale = engine.rows(f"SELECT COUNT(DISTINCT customer) AS n, MIN(day) AS day FROM {own_sales}")[0]
    if not buyers and not like_keys:
        raise _too_few(warehouse, labelled)
    recent = f"{_sales(purchases, like_keys or keys, through)} WHERE day > {through - RECENT_DAYS}"
    windows = f"SELECT SUM(amount) AS spend FROM {recent} GROUP BY customer, product, ({through} - day) // {product.window_days}"
    sold, spend = engine.rows(f"SELECT COUNT(*) AS n, AVG(spend) AS spend FROM ({windows}) AS w")[0]
    if buyers >= FEWEST_FOR_OWN_SPEND or spend is None:
        by_window = f"SELECT SUM(amount) AS spend FROM {own_sales} GROUP BY customer, ({through} - day) // {product.window_days}"
        spend = engine.rows(f"SELECT AVG(spend) AS spend FROM ({by_window}) AS w")[0][0]
    first_day = purchases.first_day if like_keys else first_sale
    recent_windows = max(min(through + 1 - first_day, RECENT_DAYS) / product.window_days, 1)
    return Borrowing(
        like=product.like,
        buyers=buyers,
        responders=responders,
        # Rows from before it was on sale are no evidence that nobody wants it. A contact shows that it was.
        first_day=0 if product.contacts else first_sale or through + 1,
        sales_per_window=(sold + 0.5) / recent_windows / max(len(product.like), 1),
        response_rate=_response_rate(warehouse, labelled, like_keys) if product.contacts else None,
        spend=spend,
    )


def _sales(purchases: Log, keys: list[str], through: int) -> str:
    """A relation of customer, product, day and amount."""
    amount = "amount" if "amount" in purchases.columns else "CAST(NULL AS DOUBLE)"
    return f"""(SELECT customer, product, day, {amount} AS amount FROM {purchases.relation}
        WHERE {purchases.about(keys)} AND day <= {through} AND COALESCE({amount} >= 0, TRUE)) AS sales"""


def _response_rate(warehouse: Warehouse, labelled: Labelled, like_keys: list[str]) -> float | None:
    """Of the latest contacts about the like products, or else about any; None if there were none."""
    product, engine, through = labelled.product, warehouse.engine, labelled.labels.through
    assert product.contacts is not None
    assert product.purchases is not None
    contacts, purchases = warehouse.log(product.contacts), warehouse.log(product.purchases)
    if "product" not in contacts.columns:
        return None
    for keys in (like_keys, []):
        closed = f"{contacts.relation} WHERE {contacts.about(keys)} AND day + {product.window_days} <= {through}"
        if last_day := engine.rows(f"SELECT MAX(day) AS day FROM {closed}")[0][0]:
            latest = f"(SELECT customer, product, day FROM {closed} AND day > {last_day - RECENT_DAYS}) AS s"
            follows = f"sales.day >= s.day AND sales.day <= s.day + {product.window_days}"
            bought = f"sales.customer = s.customer AND sales.product = s.product AND {follows}"
            responses = engine.count(f"{latest} SEMI JOIN {_sales(purchases, keys, through)} ON {bought}")
            return (responses + 0.5) / (engine.count(latest) + 1)
    return None
