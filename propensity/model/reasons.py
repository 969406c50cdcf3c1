"""Why a customer is on a list, in the analyst's own column names."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from propensity.model.features import Feature, encode, floats
from propensity.model.model import Model
from propensity.tables import codes

REASONS = 3


def reasons_in(model: Model, table: pa.Table, days: Any, channels: NDArray[np.int32]) -> pa.Array:
    """The three features that most raise each row's score, as in `tariff = gold; visits = 12; age = 63`."""
    bins, _ = encode(model.features, table, days, later=model.channel)
    model.set_channels(bins, channels)
    contributions = model.contributions(bins)
    if model.predicts_uplift:
        # An effect on the log odds moves a probability p by about p(1 - p) times as much.
        treated, control = model.probabilities(bins, np.array([channels, model.control_positions[channels]]))
        contributions = (treated * (1 - treated))[:, None] * contributions - (control * (1 - control))[
            :, None
        ] * model.contributions(bins)
    # The channel is our choice, not something about the customer.
    usable = [at for at, feature in enumerate(model.features) if feature.name != model.channel]
    if not usable or not len(table):
        return pa.repeat(pa.scalar("", pa.string()), len(table))
    contributions, rows = contributions[:, usable], np.arange(len(table))
    phrases = []
    for _ in range(min(REASONS, len(usable))):
        strongest = contributions.argmax(axis=1)
        lowers = contributions[rows, strongest] < 0
        contributions[rows, strongest] = -np.inf
        order = np.argsort(strongest.astype(np.int16), kind="stable")
        groups = np.split(order, np.cumsum(np.bincount(strongest))[:-1])
        described = [
            _describe(model.features[at], table[model.features[at].name].take(group), model.dated)
            for at, group in zip(usable, groups, strict=False)
            if len(group)
        ]
        back = np.empty_like(order)
        back[order] = rows
        phrase = pa.concat_arrays(described).take(back)
        if lowers.any():
            phrase = pc.binary_join_element_wise(phrase, pc.if_else(lowers, " (lowers the score)", ""), "")
        phrases.append(phrase)
    return pc.binary_join_element_wise(*phrases, "; ")


def _describe(feature: Feature, cells: codes.Cells, dated: bool) -> pa.Array:
    if feature.kind == "category":
        shown = codes.plain(cells)
    else:
        values = floats(cells).astype(np.float64)
        numbers = pa.array(values, mask=~np.isfinite(values))
        if feature.kind == "flag":
            shown = pc.if_else(pc.greater(numbers, 0), "yes", "no")
        elif feature.kind == "date" and not dated:
            shown = numbers.cast(pa.int32()).cast(pa.date32()).cast(pa.string())
        else:
            # Four significant digits, but never fewer than the whole number has.
            digits = 3 - np.floor(np.log10(np.clip(np.nan_to_num(np.abs(values)), 1e-9, 1e3)))
            shown = pc.divide(pc.round(pc.multiply(numbers, 10**digits)), 10**digits).cast(pa.string())
            if feature.kind == "date":
                shown = pc.binary_join_element_wise(shown, " days ago", "")
    return pc.binary_join_element_wise(f"{feature.name} = ", shown, "").fill_null(f"{feature.name} is unknown")
