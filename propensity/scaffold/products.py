"""Product files for the codes in the purchase log."""

import re
from collections.abc import Container
from pathlib import Path

from propensity.audience.sales import COMMON_REPEATS, keep_sales, repeat_share
from propensity.scaffold.workspace import product_file
from propensity.specs.company import Company
from propensity.specs.errors import InputError, suggestion
from propensity.specs.loading import inline
from propensity.store.fingerprints import digest
from propensity.store.layout import COMPANY_FILE, Layout, check_name
from propensity.tables import codes
from propensity.warehouse.warehouse import Warehouse

LONGEST_NAME = 80


def draft_products(layout: Layout, wanted: tuple[str, ...], top: int | None) -> tuple[dict[Path, str], list[str]]:
    """The text of a file for each `wanted` code or each of the `top` best sellers, and notes on those that have one."""
    company = layout.company
    if not (company.purchases and company.purchases.product and company.customer_id):
        raise InputError(f"{COMPANY_FILE}: needs `customer_id:`, and `purchases:` with its `product:` column.")
    existing = layout.spec_files("products")
    product_of_code: dict[str, str] = {}
    for name in existing:
        product = layout.product(name)
        if product.goal == "buy":
            product_of_code |= dict.fromkeys(codes.keys_of(product.log_codes(name)), name)
    taken_names = set(map(str.lower, existing))
    drafts = {}
    notes = []
    with Warehouse(layout) as warehouse:
        log = warehouse.log(company.purchases)
        spellings = {key: text for key, (text, _) in log.spellings("product").items()}
        promoted = _promoted_codes(warehouse, company)
        for code, key in zip(wanted, codes.keys_of(wanted), strict=True):
            if key not in spellings:
                raise InputError(f'{log.name}: has no product "{code}". {suggestion(code, spellings.values())}')
        for key in dict.fromkeys(codes.keys_of(wanted)) or _best_sellers(warehouse, log.relation, top):
            if key in product_of_code:
                notes.append(f'"{spellings[key]}" is there already, as {layout.where(product_of_code[key])}.')
                continue
            name = _file_name(key, taken_names)
            taken_names.add(name)
            repeats = repeat_share(log, keep_sales(log, [key]))
            never_promoted = promoted is not None and key not in promoted
            drafts[product_file(layout.root, name)] = _spec_text(company, spellings[key], repeats, never_promoted)
    return drafts, notes


def _promoted_codes(warehouse: Warehouse, company: Company) -> Container[str] | None:
    """None if the contact log does not say which product it offered."""
    if company.contacts and company.contacts.product:
        return warehouse.log(company.contacts).spellings("product")
    return None


def _best_sellers(warehouse: Warehouse, purchases: str, top: int | None) -> list[str]:
    rows = warehouse.engine.rows(
        f"SELECT product FROM {purchases} WHERE product IS NOT NULL "
        f"GROUP BY 1 ORDER BY COUNT(DISTINCT customer) DESC, 1 LIMIT {top}"
    )
    return [key for (key,) in rows]


def _spec_text(company: Company, code: str, repeats: float, never_promoted: bool) -> str:
    lines = [f"title: {inline(code)}", f"codes: {inline([code])}"]
    if repeats >= COMMON_REPEATS and "repeat_after_days" not in company.product_defaults:
        lines.append(
            f"repeat_after_days: 0   # {repeats:.0%} of its buyers bought again; else a number of days, or never"
        )
    if never_promoted and "contacts" not in company.product_defaults:
        lines.append('contacts: none   # it was never promoted, so its score means "buys anyway"')
    return "".join(f"{line}\n" for line in lines)


def _file_name(key: str, taken: set[str]) -> str:
    name = re.sub(r"[^\w-]+", "_", key).strip("_-")[:LONGEST_NAME]
    try:
        if check_name(name, "product") not in taken:
            return name
    except InputError:
        pass
    return f"{name or 'product'}_{digest(key)[:6]}"
