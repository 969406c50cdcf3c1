"""A product's rows from the logs, once they are labelled and split."""

from dataclasses import dataclass

from propensity.dataset.labels import Labels
from propensity.dataset.splits import SplitRows
from propensity.specs.product import Product
from propensity.warehouse.features import Origin


@dataclass(frozen=True)
class Labelled:
    """One product's labelled rows, split, with the features that they may have."""

    name: str
    product: Product
    labels: Labels
    rows: SplitRows
    days: list[int]
    features: dict[str, Origin]
    excluded: list[str]
    recall_is_verified: bool
    since: int | None
    before: int | None  # nothing from this day on was known
    outcomes_through: int  # the last day whose purchases decided a label
