"""What the report shows of how the model works, worked out while the training rows are at hand."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.dataset.sample import Dataset
from propensity.dataset.splits import TEST, TRAIN
from propensity.evaluation.ranking import Floats, Ranking
from propensity.model.features import Bins, Feature, floats, spans
from propensity.model.model import Model
from propensity.model.record import Explanation, SimpleRule
from propensity.training.encoding import Encoded

SHOWN_FEATURES, DETAILED_FEATURES = 12, 8
DOTS, AVERAGED_ROWS = 300, 4_000
GROUPS = 10
_RECENCY = re.compile(r"(?i)recency|days.?(since|ago)|since.?last|last.?(purchase|order|visit)")


def _rounded(values: Any) -> list[float | None]:
    return [float(f"{value:.4g}") if np.isfinite(value) else None for value in values]


def explain(
    model: Model, encoded: Encoded, dataset: Dataset, channels: NDArray[np.int32], out_of_fold: Floats
) -> tuple[dict[str, float], list[Explanation]]:
    """Each feature's SHAP importance, and how the most important ones work.

    `out_of_fold` holds each row's probability from a model that did not train on it.
    """
    sample = dataset.sample
    # Drawn by weight, so that these rows look like the customers and not like the sample.
    rows = np.random.default_rng(0).choice(
        len(sample), min(AVERAGED_ROWS, len(sample)), p=sample.weights / sample.weights.sum()
    )
    bins = np.ascontiguousarray(encoded.bins[:, rows])
    shap = model.contributions(bins)
    span_of = spans(model.features)
    importance = np.abs(shap).mean(axis=0)
    explanations = []
    for rank, at in enumerate(np.argsort(-importance, kind="stable")[:SHOWN_FEATURES]):
        feature = model.features[at]
        groups, names = _groups(
            feature, dataset.features[feature.name], encoded.bins[span_of[feature.name]], sample.weights, model
        )
        by_group = {}
        if rank < DETAILED_FEATURES:
            weight = np.bincount(groups, sample.weights)
            by_group["actual"] = _rounded(np.bincount(groups, sample.weights * sample.labels) / weight)
            by_group["predicted"] = _rounded(np.bincount(groups, sample.weights * out_of_fold) / weight)
            by_group["dependence"] = _rounded(
                _partial_dependence(
                    model, feature, encoded.bins, channels, rows[:1000], np.flatnonzero(groups == group)
                )
                for group in range(len(names))
            )
        explanations.append(
            Explanation(
                name=feature.name,
                groups=names,
                shap=_rounded(shap[:DOTS, at]),
                group_of_dot=groups[rows[:DOTS]].tolist(),
                ordered=feature.kind != "category",
                **by_group,
            )
        )
    return {feature.name: float(mean) for feature, mean in zip(model.features, importance, strict=True)}, explanations


def _groups(
    feature: Feature, cells: pa.ChunkedArray, bins: Bins, weights: Floats, model: Model
) -> tuple[NDArray[np.int64], list[str]]:
    """Each row's group, of about ten, and the groups' names."""
    if feature.kind == "category":
        positions = feature.level_positions(cells)
        names = [*(model.channels if feature.name == model.channel else feature.levels), "unknown"]
        common = np.argsort(-np.bincount(positions, weights), kind="stable")[: min(GROUPS, len(np.unique(positions)))]
        place = np.full(len(names), len(common))
        place[common] = np.arange(len(common))
        names = [names[at] for at in common]
        if (place[positions] == len(common)).any():
            names.append("all others")
        return place[positions], names
    shares = np.bincount(bins[0], weights)[1:] / weights.sum()
    by_bin = np.append(
        10 * GROUPS,
        ((np.cumsum(shares) - shares / 2) * GROUPS).astype(int)
        if (shares > 0).sum() > GROUPS
        else np.arange(len(shares)),
    )
    present, groups = np.unique(by_bin[bins[0]], return_inverse=True)
    values = floats(cells)
    names = []
    for at, group in enumerate(present):
        low, high = (_shown(feature, end(values[groups == at]), model.dated) for end in (np.min, np.max))
        names.append("unknown" if group == by_bin[0] else low if low == high else f"{low} to {high}")
    return groups, [name + " " * names[:at].count(name) for at, name in enumerate(names)]


def _shown(feature: Feature, value: float, dated: bool) -> str:
    if feature.kind == "flag":
        return "yes" if value > 0 else "no"
    if feature.kind == "date" and not dated and np.isfinite(value):
        return str(np.datetime64(int(value), "D"))
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def _partial_dependence(
    model: Model,
    feature: Feature,
    bins: Bins,
    channels: NDArray[np.int32],
    rows: NDArray[np.int64],
    donors: NDArray[np.int64],
) -> float:
    """The mean probability if `rows` had the donors' values of one feature."""
    donors = np.resize(donors, len(rows))
    span = spans(model.features)[feature.name]
    changed = np.ascontiguousarray(bins[:, rows])
    changed[span] = bins[span][:, donors]
    changed_channels = channels[donors if feature.name == model.channel else rows]
    return float(model.probabilities(changed, changed_channels[None]).mean())


def simple_rule(dataset: Dataset, candidates: list[str]) -> SimpleRule | None:
    """The rule to beat: order by the best recency column, or failing one by the best number. Judged on the test rows."""
    sample = dataset.sample
    numbers = [name for name in candidates if dataset.kinds[name] != "category"]
    recency = [
        name
        for name in dataset.kinds
        if dataset.kinds[name] == "date" or (dataset.kinds[name] == "number" and _RECENCY.search(name))
    ]
    train = np.flatnonzero(sample.splits == TRAIN)[:20_000]
    test = sample.splits == TEST
    if not (recency or numbers) or min(len(np.unique(sample.labels[rows])) for rows in (train, test)) < 2:
        return None

    def auc(name: str, rows: Any) -> float:
        values = np.nan_to_num(floats(dataset.features[name])[rows].astype(float), nan=1e300)  # never is longest ago
        return Ranking(values, sample.labels[rows], sample.weights[rows]).roc_auc()

    on_train = {name: auc(name, train) for name in recency or numbers}
    best = max(on_train, key=lambda name: abs(on_train[name] - 0.5))
    on_test = auc(best, test) if on_train[best] >= 0.5 else 1 - auc(best, test)
    return SimpleRule(column=best, is_recency=bool(recency), roc_auc=on_test)
