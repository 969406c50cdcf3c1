"""Why a customer is on a list, in words that can be read aloud."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from propensity.model.cut_model import CutModel
from propensity.model.features import Feature, encode, floats
from propensity.model.naming import Wording
from propensity.tables import codes

REASONS = 3
_POWERS_OF_TEN = 10.0 ** np.arange(14)
MOST = 0.501  # more than half, whatever the rounding of the stored shares


def reasons_in(cut_model: CutModel, table: pa.Table, days: Any, channels: NDArray[np.int32]) -> pa.Array:
    """The three features that most raise each row's score, as in `Bought Parking 6 times in 90 days; age = 63`."""
    model = cut_model.model
    bins, _ = encode(model.features, table, days, later=model.channel)
    model.set_channels(bins, channels)
    contributions = model.contributions(bins)
    if model.predicts_uplift:
        # An effect on the log odds moves a probability p by about p(1 - p) times as much.
        treated, control = model.probabilities(bins, np.array([channels, model.control_positions[channels]]))
        contributions = (treated * (1 - treated))[:, None] * contributions - (control * (1 - control))[
            :, None
        ] * model.contributions(bins)
        contributions *= model.uplift_sign
    # The channel is our choice, not something about the customer.
    usable = [at for at, feature in enumerate(model.ranking_features) if feature.name != model.channel]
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
            _describe(cut_model, model.features[at], table[model.features[at].name].take(group))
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


def _describe(cut_model: CutModel, feature: Feature, cells: codes.Cells) -> pa.Array:
    model = cut_model.model
    return phrases_for(
        feature, cells, cut_model.names.wording(feature.name), model.bin_shares.get(feature.name), model.dated
    )


def phrases_for(
    feature: Feature, cells: codes.Cells, wording: Wording, bin_shares: list[float] | None, dated: bool
) -> pa.Array:
    """Each value in words, beside what is true of most customers where that differs."""
    comparison = ""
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
            scales = _POWERS_OF_TEN[digits.astype(np.intp)]
            rounded = pc.divide(pc.round(pc.multiply(numbers, scales)), scales).dictionary_encode()
            shown = rounded.dictionary.cast(pa.string()).take(rounded.indices)
            if feature.kind == "date":
                shown = pc.binary_join_element_wise(shown, " days ago", "")
            if wording.unit:
                unit = pc.if_else(pc.equal(numbers, 1), wording.unit.removesuffix("s"), wording.unit)
                shown = pc.binary_join_element_wise(shown, unit, " ")
            # A trend's bins are distances from a line, which are nobody's values.
            if wording.is_plain and bin_shares and feature.kind == "number" and not feature.trend:
                comparison = _comparisons(feature, wording, bin_shares).take(np.searchsorted(feature.edges, values))
    phrases = pc.binary_join_element_wise(wording.before, shown, wording.after, comparison, "")
    return phrases.fill_null(wording.when_empty or f"{wording.name}: unknown")


def _comparisons(feature: Feature, wording: Wording, bin_shares: list[float]) -> pa.Array:
    """For a value in each bin, what holds for more than half of the customers and not for that value."""
    empty, *shares = bin_shares
    edges = feature.edges
    usual = [""] * len(shares)
    if empty > MOST and wording.empty_means != "unknown":
        usual = [wording.empty_means] * len(shares)
    elif sum(shares) > MOST:
        # The lowest bins that hold most customers between them, and then the highest.
        last_low = int(np.argmax(np.cumsum(shares) > MOST))
        first_high = len(shares) - 1 - int(np.argmax(np.cumsum(shares[::-1]) > MOST))
        for at in range(last_low + 1, len(shares)):
            usual[at] = _at_most(edges[last_low], feature, wording)
        for at in range(first_high):
            usual[at] = _at_least(edges[first_high - 1], feature, wording)
    return pa.array([f" (most customers: {words})" if words else "" for words in usual])


def _at_most(edge: float, feature: Feature, wording: Wording) -> str:
    if wording.is_whole:
        return f"{math.floor(edge)} or fewer" if edge >= 1 else "0"
    if feature.value_range and 0 < edge < feature.value_range[0] and feature.value_range[2] > 0.5:
        return "0"  # the edge lies between zero and every other value
    return f"{math.floor(edge) if _parts_whole_numbers(edge, feature) else _rounded(edge, math.ceil)} or less"


def _at_least(edge: float, feature: Feature, wording: Wording) -> str:
    if wording.is_whole or _parts_whole_numbers(edge, feature):
        return f"{math.floor(edge) + 1} or more"
    return f"over {_rounded(edge, math.floor)}"


def _parts_whole_numbers(edge: float, feature: Feature) -> bool:
    """Edges lie midway between values, so those of a column of whole numbers are all halves or wholes."""
    return edge % 1 == 0.5 and len(feature.edges) > 2 and all(other % 0.5 == 0 for other in feature.edges)


def _rounded(edge: float, outwards: Callable[[float], int]) -> str:
    """Whole from 10 up, else two digits, and always so that what is said of most customers stays true."""
    decimals = max(1 - math.floor(math.log10(abs(edge) or 1)), 0)
    return f"{outwards(edge * 10**decimals) / 10**decimals:.12g}"
