"""Whether each feature looks the same in train, test and out of time, and what to do if not."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from propensity.dataset.sample import Dataset
from propensity.dataset.splits import OOT, SPLIT_NAMES, TEST, TRAIN
from propensity.evaluation.distributions import compare_numbers, psi
from propensity.store.record import StoredRecord
from propensity.tables import codes
from propensity.tables.table import name_key
from propensity.warehouse.histories import LIFT, LIKE_LIFT

MOST_ROWS = 10_000
FEWEST_ROWS = 200
# A feature is dropped past any of these.
FILL_LOST = 0.5  # of the rows that had a value, if that is a fifth of all rows or more
KS, MANN_WHITNEY = 0.5, 0.2  # both at once
PSI, NEW_LEVELS = 1.0, 0.5  # both at once
# From this distance, a steady trend is taken out, if that halves it.
TREND_KS = 0.3


class SplitStability(StoredRecord):
    """A feature in one set of rows, against earlier ones. A test that does not apply is absent."""

    filled: float  # the share of rows with a value
    ks: float | None = None  # for numbers: Kolmogorov-Smirnov's distance
    ks_p: float | None = None  # its p-value
    mann_whitney: float | None = None  # the chance that a later value is the larger
    mann_whitney_p: float | None = None  # its p-value
    psi: float | None = None  # for categories: the population stability index
    new_levels: float | None = None  # the share of values that the earlier rows never had


class FeatureStability(StoredRecord):
    """A feature in each split. One with too few rows is absent."""

    train: SplitStability
    test: SplitStability | None = None
    oot: SplitStability | None = None
    action: str | None = None  # why it was dropped or detrended; absent if it was neither


@dataclass
class Stability:
    """The tests of every feature, and what they led to."""

    tests: dict[str, FeatureStability] = field(default_factory=dict)
    dropped: dict[str, str] = field(default_factory=dict)  # and why
    trends: dict[str, list[float]] = field(default_factory=dict)  # as `detrended` takes them


def detrended(values: NDArray[Any], days: Any, trend: list[float]) -> NDArray[np.float32]:
    """`trend` is a line for the feature's mean and one for its spread, each a slope and an intercept over days."""
    slope, level, spread_slope, spread, least_spread = trend
    return ((values - (slope * days + level)) / np.maximum(spread_slope * days + spread, least_spread)).astype(
        np.float32
    )


def check_stability(dataset: Dataset, keep: list[str], is_reported: bool = True) -> Stability:
    """Only datasets from logs lose or detrend features, and they go by the whole audience, then and now.

    Between the splits, a change in whom we chose to contact would make the best feature look broken.
    """
    sample = dataset.sample
    stability = Stability()
    spared = {name_key(name) for name in keep}
    # Non-responders only: they are a fair sample, and no outcome of the held-out rows then steers the model.
    rows = {
        split: np.flatnonzero((sample.splits == split) & ~sample.labels)[:MOST_ROWS] for split in (TRAIN, TEST, OOT)
    }
    compared = [split for split in (TEST, OOT) if min(len(rows[split]), len(rows[TRAIN])) >= FEWEST_ROWS]
    for name, kind in dataset.kinds.items():
        values = _values(dataset.features[name], kind)
        before = values[rows[TRAIN]]
        tests: dict[str, Any] = {"train": SplitStability(filled=float(np.isfinite(before).mean()))}
        for split in compared if is_reported else []:  # these decide nothing
            tests[SPLIT_NAMES[split]] = _compare(before, values[rows[split]], kind == "category")
        # A lift is measured against its own day's average already.
        if dataset.audience and OOT in compared and name != dataset.channel and name not in (LIFT, LIKE_LIFT):
            trend, fault = _over_time(_values(dataset.audience.features[name], kind), dataset.audience.days, kind)
            if trend:
                stability.trends[name] = trend
                tests["action"] = "it grows with the calendar, so it is measured against its trend"
            # We work out the history features ourselves, and they swing with the campaigns' rhythm without being broken.
            if fault and name_key(name) not in spared and not dataset.is_computed_from_logs(name):
                stability.dropped[name] = tests["action"] = f"unstable: {fault}"
        stability.tests[name] = FeatureStability(**tests)
    return stability


def _over_time(values: NDArray[Any], days: NDArray[Any], kind: str) -> tuple[list[float] | None, str | None]:
    """The audience's latest day against its earlier ones: the trend to take out, and the fault that remains."""
    latest = days == days.max()
    if min(latest.sum(), (~latest).sum()) < FEWEST_ROWS:
        return None, None
    filled_before = float(np.isfinite(values[~latest]).mean())
    change = _compare(values[~latest], values[latest], kind == "category")
    if change.ks and change.ks >= TREND_KS and (trend := _fit_trend(values[~latest], days[~latest])):
        levelled = compare_numbers(*(detrended(values[part], days[part], trend) for part in (~latest, latest)))
        if levelled["ks"] <= change.ks / 2:
            return trend, _fault(filled_before, change.model_copy(update=levelled))
    # A break is a jump from the last training day; slow growth is not one.
    jump = _compare(values[days == days[~latest].max()], values[latest], kind == "category")
    return None, _fault(filled_before, jump)


def _values(cells: codes.Cells, kind: str) -> NDArray[Any]:
    """With NaN for unknown, and a number for each level of a category."""
    numbers = (
        codes.code_keys(cells).dictionary_encode().indices.cast("float64") if kind == "category" else codes.flat(cells)
    )
    return numbers.to_numpy(zero_copy_only=False)


def _compare(before: NDArray[Any], after: NDArray[Any], categorical: bool) -> SplitStability:
    filled = float(np.isfinite(after).mean())
    if not categorical:
        return SplitStability(filled=filled, **compare_numbers(before, after))
    before, after = (levels[np.isfinite(levels)].astype(int) for levels in (before, after))
    if not len(before) or not len(after):
        return SplitStability(filled=filled)
    earlier, later = (np.bincount(levels, minlength=max(before.max(), after.max()) + 1) for levels in (before, after))
    return SplitStability(
        filled=filled, psi=psi(earlier, later), new_levels=float(later[earlier == 0].sum() / len(after))
    )


def _fit_trend(values: NDArray[Any], days: NDArray[Any]) -> list[float] | None:
    known = np.isfinite(values)
    values, days = values[known].astype(float), days[known].astype(float)
    if len(np.unique(days)) < 2:
        return None
    mean = np.polyfit(days, values, 1)
    deviations = np.abs(values - np.polyval(mean, days))
    # A column that is the calendar and nothing else has no signal left once the trend is gone.
    if deviations.mean() <= 1e-4 * values.std():
        return None
    return [*mean.tolist(), *np.polyfit(days, deviations, 1).tolist(), float(deviations.mean() / 10)]


def _fault(filled_before: float, latest: SplitStability) -> str | None:
    if filled_before - latest.filled >= max(FILL_LOST * filled_before, 0.2):
        return f"filled in {filled_before:.0%} of earlier customers but {latest.filled:.0%} of the latest"
    if (latest.ks or 0) >= KS and abs((latest.mann_whitney or 0) - 0.5) >= MANN_WHITNEY:
        return f"its latest values have shifted (KS {latest.ks:.2f}, Mann-Whitney {latest.mann_whitney:.2f})"
    if (latest.psi or 0) >= PSI and (latest.new_levels or 0) >= NEW_LEVELS:
        return f"{latest.new_levels:.0%} of the latest rows have new values (PSI {latest.psi:.1f})"
    return None
