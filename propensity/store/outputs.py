"""Where a command may write."""

from contextlib import suppress
from pathlib import Path

from propensity.specs.errors import InputError
from propensity.store.layout import Layout
from propensity.tables.export import check_destination


def check_not_an_input(layout: Layout, out: Path, *others: Path | None) -> None:
    """Writing a list over the table that it came from would lose the table."""
    check_destination(out)
    company = layout.company
    sources = [
        company.customers,
        company.contacts,
        company.purchases,
        *company.opt_outs,
        company.ratings,
        *layout.feature_tables.values(),
    ]
    for name in layout.product_names():
        with suppress(InputError):
            sources += [getattr(layout.product(name), key) for key in ("table", "contacts", "purchases")]
    places = [place for source in sources if source for place in (source, *source.join)]
    inputs = [layout.root / place.path for place in places if place.path]
    if any(out.resolve().is_relative_to(path.resolve()) for path in (*inputs, *filter(None, others))):
        raise InputError(f"{out}: is part of a table that is read here, and would be lost. Write to another file.")
