"""Choosing each feature's bins from the training rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from propensity.dataset.sample import Dataset
from propensity.evaluation.limits import FEWEST_IN_A_GROUP
from propensity.model.features import Bins, Feature, spans
from propensity.model.ranges import training_range
from propensity.tables import codes
from propensity.tables.threads import in_threads

BINS = 64
# Up to this many levels each get a yes/no column; a longer category is ranked by its levels' response.
MOST_FLAGGED_LEVELS = 16
FLAGS_OF_A_LONG_CATEGORY = 4


@dataclass(frozen=True)
class Encoded:
    """Features with their bins chosen, and some rows in those bins."""

    features: list[Feature]
    bins: Bins

    def only(self, names: Iterable[str]) -> Encoded:
        wanted = set(names)
        span_of = spans(self.features)
        kept = [feature for feature in self.features if feature.name in wanted]
        return Encoded(kept, np.concatenate([self.bins[span_of[feature.name]] for feature in kept]))


def fit_encoding(dataset: Dataset, folds: NDArray[Any], trends: dict[str, list[float]]) -> Encoded:
    """The features, and these rows' bins. No row's bins depend on the labels of its own fold."""
    customers = np.unique(dataset.sample.customers, return_inverse=True)[1]

    def fit(name: str) -> tuple[Feature, Bins]:
        cells = dataset.features[name]
        kind = dataset.kinds[name]
        if kind == "category":
            levels = _common_levels(cells, customers, 1 if name == dataset.channel else FEWEST_IN_A_GROUP)
            return _category(Feature(name, "category", levels=levels), cells, dataset.sample.labels, folds)
        return _number(
            Feature(name, kind, trend=trends.get(name, []), mix=dataset.mixes.get(name, {})), cells, dataset.days
        )

    fitted = list(in_threads(fit, dataset.kinds))
    return Encoded([feature for feature, _ in fitted], np.concatenate([bins for _, bins in fitted]))


def quantile_edges(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Edges of bins with about equal counts. A value that fills most rows takes one bin, not most of them."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    last_in_bin = np.arange(len(distinct) - 1)
    if len(distinct) > BINS:
        heaviest = np.sort(counts)[::-1][:BINS]
        bin_size = ((counts.sum() - np.cumsum(heaviest) + heaviest) / np.arange(BINS, 0, -1)).min()
        filled = np.cumsum(np.minimum(counts, bin_size)) / bin_size
        heavy = np.flatnonzero(counts >= bin_size)
        even = np.searchsorted(filled, np.arange(1, BINS) - 1e-6)
        ends = np.unique(np.concatenate([even, heavy, heavy - 1]))
        last_in_bin = ends[(ends >= 0) & (ends < len(distinct) - 1)]
    lower, upper = distinct[last_in_bin], distinct[last_in_bin + 1]
    middle = (lower / 2 + upper / 2).astype(np.float32)
    return np.where(middle < upper, middle, lower)


def _number(feature: Feature, cells: codes.Cells, days: Any) -> tuple[Feature, Bins]:
    values = feature.levelled(cells, days)
    feature = replace(feature, edges=quantile_edges(values).tolist(), value_range=training_range(values))
    bins = np.empty((1, len(cells)), np.uint8)
    feature.encode(cells, bins, days)
    return replace(feature, empty_share=float(np.mean(bins == 0))), bins


def _common_levels(cells: codes.Cells, customers: NDArray[np.int64], fewest: int) -> list[str]:
    """Those that so many customers share. The others are learnt as one, along with any that come later."""
    keys = codes.code_keys(cells).dictionary_encode()
    levels = np.asarray(keys.indices.fill_null(-1), np.int64)
    if customers.max(initial=0) + 1 < len(customers):
        levels = np.unique(levels * len(customers) + customers) // len(customers)
    is_common = np.bincount(levels[levels >= 0], minlength=len(keys.dictionary)) >= fewest
    return keys.dictionary.filter(is_common).sort().to_pylist()


def _category(
    feature: Feature, cells: codes.Cells, labels: NDArray[np.bool_], folds: NDArray[Any]
) -> tuple[Feature, Bins]:
    positions = feature.level_positions(cells)
    size = len(feature.levels) + 2
    counts = np.bincount(positions, minlength=size)
    commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    is_long = len(commonest) > MOST_FLAGGED_LEVELS
    # Of two levels, one flag says it all.
    flagged = commonest[:FLAGS_OF_A_LONG_CATEGORY] if is_long else commonest[-1:] if len(commonest) < 3 else commonest
    lookup = (np.arange(size) == flagged[:, None]).astype(np.uint8)
    bins = lookup[:, positions]
    if is_long:
        effects = _level_effects(positions, labels, size)
        edges = quantile_edges(effects[positions])
        out_of_fold_effects = np.empty(len(positions), np.float32)
        for fold in np.unique(folds):
            in_fold = folds == fold
            out_of_fold_effects[in_fold] = _level_effects(positions[~in_fold], labels[~in_fold], size)[
                positions[in_fold]
            ]
        lookup = np.vstack([lookup, 1 + np.searchsorted(edges, effects)])
        bins = np.vstack([bins, 1 + np.searchsorted(edges, out_of_fold_effects)])
    empty_share, rare_share = (counts[-2:] / len(cells)).tolist()
    feature = replace(feature, level_bins=lookup.tolist(), empty_share=empty_share, rare_share=rare_share)
    return feature, bins.astype(np.uint8)


def _level_effects(positions: NDArray[np.int32], labels: NDArray[np.bool_], size: int) -> NDArray[np.float32]:
    """Each level's response against the average, shrunk by how much of the spread is chance (empirical Bayes)."""
    rate = labels.mean()
    expected = np.bincount(positions, minlength=size) * rate
    surplus = np.bincount(positions, labels, minlength=size) - expected
    spread = (surplus**2 - expected * (1 - rate)).sum() / max((expected**2).sum(), 1e-9)
    prior_responders = np.clip((1 - rate) / max(spread, 1e-9), 1, 100)
    return (surplus / (expected + prior_responders)).astype(np.float32)
