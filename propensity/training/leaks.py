"""Columns that know the answer. A model built on one looks superb and sends a useless list."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.dataset.sample import Dataset, Sample
from propensity.evaluation.ranking import Ranking
from propensity.model.features import Feature, floats, spans
from propensity.model.record import Suspect
from propensity.specs.errors import InputError
from propensity.specs.product import Product
from propensity.tables.table import name_key
from propensity.training.encoding import Encoded

STOP_AUC = 0.98
FLAG_AUC = 0.80
FILLED_RESPONSE = 0.95
FILLED_COVERAGE = 0.2


def check_leaks(dataset: Dataset, encoded: Encoded, product: Product) -> list[Suspect]:
    """Stop at a clear leak, and return the columns that only look like one."""
    cleared = {name_key(name) for name in product.known_in_advance}
    span_of = spans(encoded.features)
    halves = dataset.sample.folds(2)
    suspects = []
    for feature in encoded.features:
        # A habit can predict the next purchase almost perfectly, from earlier days alone.
        if name_key(feature.name) in cleared or dataset.is_computed_from_logs(feature.name):
            continue
        cells = dataset.features[feature.name]
        groups = (
            feature.level_positions(cells) if feature.kind == "category" else encoded.bins[span_of[feature.name]][0]
        )
        auc = _held_out_auc(groups.astype(np.int64), dataset.sample.labels, halves, ordered=feature.kind != "category")
        if finding := _filled_for_responders(feature, cells, dataset.sample):
            suspects.append(Suspect(column=feature.name, auc=auc, finding=finding, stops=True))
        elif auc >= FLAG_AUC:
            finding = f"alone predicts the response with AUC {auc:.2f}"
            suspects.append(Suspect(column=feature.name, auc=auc, finding=finding, stops=auc >= STOP_AUC))
    if leaks := [suspect for suspect in suspects if suspect.stops]:
        names = [leak.column for leak in leaks]
        findings = "; ".join(f'"{leak.column}" {leak.finding}' for leak in leaks)
        raise InputError(
            f"{dataset.where}: a leak: {findings}. That is what a column recorded after the contact looks like, and "
            f"the list would be useless.\n{product.leak_remedies(names)}"
        )
    return suspects


def _held_out_auc(
    groups: NDArray[np.int64], labels: NDArray[np.bool_], halves: NDArray[np.int64], ordered: bool
) -> float:
    """Score each half by its groups' response in the other half; or by the value itself, if that does better."""
    size = groups.max() + 1
    counts = np.bincount((halves * size + groups) * 2 + labels, minlength=4 * size).reshape(2, size, 2)
    rates = (counts[::-1, :, 1] + labels.mean()) / (counts[::-1].sum(axis=2) + 1)

    def auc(scores: NDArray[np.float64]) -> float:
        return Ranking(
            scores.ravel().repeat(2), np.tile([False, True], 2 * size), counts.ravel().astype(float)
        ).roc_auc()

    by_value = auc(np.tile(np.arange(size, dtype=float), 2)) if ordered else 0.5
    return max(auc(rates), by_value, 1 - by_value)


def _filled_for_responders(feature: Feature, cells: pa.ChunkedArray, sample: Sample) -> str | None:
    if feature.kind == "category":
        ways = {"filled": np.asarray(cells.is_valid())}
    else:
        known = np.isfinite(floats(cells))
        ways = {"filled": known, "other than zero": known & (floats(cells) != 0)}
    sales = sample.weights * sample.labels
    rate = sales.sum() / sample.weights.sum()
    for way, filled in ways.items():
        filled_sales = sales @ filled
        coverage = filled_sales / sales.sum()
        if coverage >= FILLED_COVERAGE:
            response = filled_sales / (sample.weights @ filled)
            # Where nearly everyone responds, so do the filled rows of any column.
            if response >= max(FILLED_RESPONSE, 1 - (1 - rate) / 10):
                return f"is {way} for {coverage:.0%} of responders and almost nobody else"
    return None
