"""Whether the scored data is like the training data. Income in cents gives a list that looks just like a right one."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import sqrt

import numpy as np

from propensity.model import files
from propensity.model.features import Feature
from propensity.model.model import Model
from propensity.model.ranges import far_outside
from propensity.specs.errors import InputError, listing
from propensity.specs.loading import inline
from propensity.store.layout import Layout
from propensity.store.models import Versions
from propensity.tables.table import name_key
from propensity.targeting.lineup import Offering
from propensity.targeting.scores import InputCounts
from propensity.warehouse.histories import is_from_histories

# Columns that together have less of the model's importance than this move few customers on or off a list.
IMPORTANT_SHARE = 0.05
# A column that was filled in fewer of the training rows is empty in many a real segment.
USUALLY_FILLED = 0.2


class UnlikeTrainingError(InputError):
    """An important column is mostly outside its training range, or mostly gone."""


@dataclass(frozen=True)
class Difference:
    """How one column differs from training."""

    column: str
    description: str


def check_likeness(layout: Layout, offering: Offering, inputs: InputCounts) -> list[str]:
    """An error if the product's list cannot be trusted; else notes on the differences that the user has accepted."""
    if offering.cut_model is None:
        return []
    differences = list(_differences(offering.cut_model.model, inputs))
    expected = {name_key(name) for name in offering.product.expect_change}
    unexpected = [difference for difference in differences if name_key(difference.column) not in expected]
    if unexpected and _are_important(layout, offering, unexpected):
        columns = [*offering.product.expect_change, *(difference.column for difference in unexpected)]
        raise UnlikeTrainingError(
            f"{offering.name}: this data is unlike what the model learnt from, so nobody is selected.\n"
            + "".join(f'  "{difference.column}" {difference.description}.\n' for difference in unexpected)
            + "Check the export and its units, or build again on data like this. If the change is real, and you want the "
            f"list all the same, add this line to {layout.where(offering.name)}:\n  expect_change: {inline(columns)}"
        )
    return [
        f'{offering.name}: "{difference.column}" {difference.description}. `expect_change` accepts that.'
        for difference in differences
        if difference not in unexpected
    ]


def _are_important(layout: Layout, offering: Offering, differences: list[Difference]) -> bool:
    folder = Versions(layout, offering.name).path(offering.scoring_model.version)
    if not folder.is_dir():  # a served model has no record of its importances, so every column counts
        return True
    shares = files.load_record(folder).importance_shares
    return sum(shares[difference.column] for difference in differences) >= IMPORTANT_SHARE


def _is_mostly(count: float, rows: float) -> bool:
    """Over half, and by more than chance would give a handful of rows."""
    return count > rows / 2 + sqrt(rows)


def _differences(model: Model, inputs: InputCounts) -> Iterator[Difference]:
    for feature in model.features:
        if feature.name == model.channel or feature.mix:
            continue
        # Counts and recency that we work out swing with the campaigns' rhythm. Sums and means have the user's unit.
        _, column = model.origins.get(feature.name, ("", ""))
        if is_from_histories(column) or column.endswith("_days_since_last") or "_count_" in column:
            continue
        description = None if "_mean_" in column else _gone(feature, inputs)
        if description := description or _new_categories(feature, inputs) or _outside(feature, inputs, model.dated):
            yield Difference(feature.name, description)


def _gone(feature: Feature, inputs: InputCounts) -> str | None:
    was_filled, empty = 1 - feature.empty_share, inputs.empty[feature.name]
    expected = was_filled * inputs.rows
    lost = expected - (inputs.rows - empty)
    # Where it was often empty, a real segment can lack it more often still.
    if was_filled >= USUALLY_FILLED and _is_mostly(lost, expected) and (was_filled > 0.9 or lost > 0.75 * expected):
        return f"is empty in {empty / inputs.rows:.0%} of the rows, against {feature.empty_share:.0%} in training"
    return None


def _new_categories(feature: Feature, inputs: InputCounts) -> str | None:
    new, filled = inputs.new_categories[feature.name], inputs.rows - inputs.empty[feature.name]
    rare = feature.rare_share / max(1 - feature.empty_share, 1e-9) * filled
    if feature.kind == "category" and _is_mostly(new - rare, filled - rare):
        return f"has a value that training never saw in {new / inputs.rows:.0%} of the rows; it had {listing(feature.levels, 5)}"
    return None


def _outside(feature: Feature, inputs: InputCounts, dated: bool) -> str | None:
    if feature.name not in inputs.samples:
        return None
    values, is_outside = far_outside(inputs.samples[feature.name], feature.known_range, feature.kind == "date")
    if not _is_mostly(int(is_outside.sum()), len(values)):
        return None

    def shown(value: float) -> str:
        if feature.kind == "date":
            return f"{value:,.0f} days ago" if dated else str(np.datetime64(int(value), "D"))
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"

    now, then = np.quantile(values, [0.01, 0.99]), feature.known_range
    return f"runs from {shown(now[0])} to {shown(now[1])} here, and ran from {shown(then[0])} to {shown(then[1])} in training"
