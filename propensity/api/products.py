"""`products add`: product files from the codes in the purchase log."""

from pathlib import Path

from propensity.api.results import ProductsAdded
from propensity.scaffold.products import draft_products
from propensity.specs.errors import InputError
from propensity.store.layout import Layout
from propensity.tables.atomic import write_text


def add_products(root: Path, wanted: tuple[str, ...], top: int | None) -> ProductsAdded:
    if bool(wanted) == bool(top):
        raise InputError("Name the products' codes, or ask for the best sellers with --top N; one or the other.")
    drafts, notes = draft_products(Layout(root), wanted, top)
    for path, text in drafts.items():
        write_text(path, text)
    return ProductsAdded(list(drafts), notes)
