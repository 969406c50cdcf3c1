"""What a product's model is built from, and whether a version was built from the same."""

from propensity.model import files
from propensity.model.record import EvidenceRecord, Inputs
from propensity.specs.product import Product
from propensity.specs.source import Source
from propensity.store.fingerprints import digest, source_digest
from propensity.store.layout import Layout
from propensity.store.models import Versions

# These take effect at once, on the model that there is.
NEEDS_NO_TRAINING = {"title", "channels", "cutoff", "margin", "save_rate", "cost", "expect_change"}


class InputDigests:
    """Works out products' inputs, reading a source that they share only once."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._contents: dict[str, str] = {}  # by the source's description

    def of(self, product: Product, as_of: int | None = None) -> Inputs:
        company = self._layout.company
        sources = self._sources(product)
        descriptions = [_describe(source) if source else "" for source in sources]
        contents = [self._content(source) for source in sources if source]
        # For a product from a table, `eligible` is about the file that is scored.
        unused = {*NEEDS_NO_TRAINING, "table", "contacts", "purchases", *(["eligible"] if product.table else [])}
        settings = product.model_dump(exclude=unused, exclude_defaults=True)
        if product.is_valued_by_spend:  # whatever the share
            settings["margin"] = "share_of_spend"
        inputs = Inputs(
            spec=digest(settings, descriptions, company.customer_id, company.timezone),
            data=digest(contents, product.purchases and product.purchases.complete_through),
        )
        return inputs if as_of is None else inputs.model_copy(update={"as_of": as_of})

    def _sources(self, product: Product) -> list[Source | None]:
        if product.table:
            return [product.table]
        company = self._layout.company
        return [
            product.contacts,
            product.purchases,
            company.customers,
            company.contacts,
            company.purchases,
            company.ratings,
            *self._layout.feature_tables.values(),
        ]

    def _content(self, source: Source) -> str:
        description = _describe(source)
        if description not in self._contents:
            self._contents[description] = source_digest(self._layout, source)
        return self._contents[description]


def _describe(source: Source) -> str:
    return source.model_dump_json(exclude_defaults=True, exclude={"url", "description", "complete_through"})


def settled_builds(versions: Versions, as_of: int | None = None) -> dict[int, EvidenceRecord]:
    """Builds not worth repeating: the champion's, then the newest as of this day if that lost or was rolled back."""
    champion = versions.champion()
    if champion is None or not files.is_whole(versions.path(champion)):
        return {}
    records = {champion: files.load_record(versions.path(champion))}
    for number in reversed(versions.numbers()):
        if not files.is_whole(versions.path(number)):
            break
        record = files.load_record(versions.path(number))
        if record.inputs.as_of != as_of:
            continue
        # One that won but was never recorded as champion comes from a build that was killed, and is built again.
        if not record.promoted or number <= versions.champion_record().newest:
            records[number] = record
        break
    return records
