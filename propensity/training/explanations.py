"""What the report shows of how the model works, worked out while the training rows are at hand."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.dataset.sample import Dataset, Sample
from propensity.evaluation.limits import FEWEST_IN_A_GROUP
from propensity.evaluation.metrics import response_intervals
from propensity.evaluation.ranking import Floats
from propensity.model.features import Bins, Feature, floats, spans
from propensity.model.model import Model
from propensity.model.record import Explanation
from propensity.training.encoding import Encoded

SHOWN_FEATURES, DETAILED_FEATURES = 12, 8
DOTS, AVERAGED_ROWS = 300, 4_000
GROUPS = 10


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
            feature, dataset.features[feature.name], encoded.bins[span_of[feature.name]], sample, model
        )
        by_group: dict[str, Any] = {}
        if rank < DETAILED_FEATURES:
            weight = np.bincount(groups, sample.weights)
            actual = np.bincount(groups, sample.weights * sample.labels) / weight
            low, high = response_intervals(actual, weight / weight.sum(), int(sample.labels.sum()))
            by_group |= {"actual": _rounded(actual), "actual_low": _rounded(low), "actual_high": _rounded(high)}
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
    feature: Feature, cells: pa.ChunkedArray, bins: Bins, sample: Sample, model: Model
) -> tuple[NDArray[np.int64], list[str]]:
    """Each row's group, of about ten, and the groups' names. No group is only a handful of customers."""
    weights = sample.weights
    if feature.kind == "category":
        positions = feature.level_positions(cells)
        names = [*(model.channels if feature.name == model.channel else feature.levels), "unknown"]
        common = np.argsort(-np.bincount(positions, weights, len(names))[: len(names)], kind="stable")[:GROUPS]
        place = np.full(len(names) + 1, len(common))
        place[common] = np.arange(len(common))
        parts, part_names = place[positions], [*(names[at] for at in common), "all others"]
        groups = _merged(parts, sample.customers)
        members = [np.unique(parts[groups == group]) for group in range(groups.max() + 1)]
        return groups, [" or ".join(part_names[part] for part in merged) for merged in members]
    shares = np.bincount(bins[0], weights)[1:] / weights.sum()
    by_bin = np.append(
        10 * GROUPS,
        ((np.cumsum(shares) - shares / 2) * GROUPS).astype(int)
        if (shares > 0).sum() > GROUPS
        else np.arange(len(shares)),
    )
    groups, values, names = _merged(by_bin[bins[0]], sample.customers), floats(cells), []
    ends = _shown_ends(values, sample.customers)
    for group in range(groups.max() + 1):
        known = values[(groups == group) & np.isfinite(values)]
        words = ["unknown"] if len(known) < (groups == group).sum() else []
        if len(known):
            # The very ends of a column are single customers' values.
            low, high = np.clip([known.min(), known.max()], *ends)
            words[:0] = [" to ".join(dict.fromkeys(_shown(feature, end, model.dated) for end in (low, high)))]
        names.append(" or ".join(words))
    return groups, [name + " " * names[:at].count(name) for at, name in enumerate(names)]


def _shown_ends(values: NDArray[np.float32], customers: Floats) -> NDArray[np.float32]:
    is_known = np.isfinite(values)
    known = values[is_known][np.unique(customers[is_known], return_index=True)[1]]
    tail = min(FEWEST_IN_A_GROUP, (len(known) + 1) // 2) - 1
    return np.partition(known, [tail, -1 - tail])[[tail, -1 - tail]]


def _merged(parts: NDArray[Any], customers: Floats) -> NDArray[np.int64]:
    """The parts numbered in order, each joined to the next until the group has enough customers."""
    group_of, group, first = np.zeros(parts.max() + 1, np.int64), 0, 0
    for part in np.flatnonzero(np.bincount(parts)).tolist():
        group_of[part] = group
        members = np.sort(customers[(parts >= first) & (parts <= part)])
        if 1 + np.count_nonzero(np.diff(members)) >= FEWEST_IN_A_GROUP:
            group, first = group + 1, part + 1
    return np.minimum(group_of, max(group - 1, 0))[parts]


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
