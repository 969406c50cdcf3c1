"""Cutoffs for the list that would be sent next: chosen on the latest responders, and set on the latest customers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from propensity.dataset.sample import Holders, Sample
from propensity.dataset.splits import OOT
from propensity.evaluation.cutoffs import CutoffCurve, carried_depths, depth_groups, quantiles
from propensity.evaluation.levels import odds_shift
from propensity.evaluation.metrics import Z_95
from propensity.evaluation.ranking import Floats, Ranking, expit, logit
from propensity.model.features import Bins, encode
from propensity.model.model import Model
from propensity.model.population import Population
from propensity.training.periods import Periods

# Earlier periods are added until there are this many responders. More would shorten a list by a point or two.
ENOUGH_RESPONDERS = 500
# And until there are this many rows to set thresholds on, which places a share within about three points.
ENOUGH_ROWS = 500


@dataclass(frozen=True)
class JudgedRows:
    """The sample, as the model that ships sees it and as models that had not trained on it did."""

    sample: Sample
    bins: Bins
    channels: NDArray[np.int32]
    out_of_fold: Floats  # probabilities

    def fitted(self, model: Model) -> Floats:
        return model.calibration.probabilities(model.ensemble.score(self.bins), self.channels)


def with_population(model: Model, rows: JudgedRows, periods: Periods | None) -> Model:
    """The latest rows of the training data, or all of them if they have no order."""
    latest = np.ones(len(rows.sample), bool) if periods is None else _latest_rows(periods)
    weights = rows.sample.weights[latest]
    gains = model.gains(rows.bins[:, latest])
    if not model.origins and not model.predicts_uplift:
        gains[np.arange(len(gains))[:, None] != rows.channels[latest]] = -np.inf
    count = model.customers if periods is None else round(np.bincount(periods[latest], weights).max())
    population = Population.of(gains, weights, max(count, 1))
    held_out = rows.sample.splits == OOT
    if model.origins and held_out.any() and not model.predicts_uplift:
        typical = model.typical(model.gains(rows.bins[:, held_out]))
        sample = rows.sample.take(held_out)
        shift = _shift_to_real_level(rows.fitted(model)[held_out], sample)
        population = replace(population, held_out=quantiles(expit(logit(typical) + shift), sample.weights))
    return replace(model, population=population)


def with_latest_cutoffs(model: Model, rows: JudgedRows, periods: Periods) -> Model:
    """A responder's depth is counted among the rows of their own period, so a moving rate does not blur it."""
    sample = rows.sample
    latest = _latest_rows(periods)
    fitted = rows.fitted(model)
    pooled = quantiles(fitted[latest], sample.weights[latest])[None]
    in_each = np.array([quantiles(gains, sample.weights[latest]) for gains in model.gains(rows.bins[:, latest])])
    return replace(
        model,
        cutoff_curve=_recent_curve(rows, periods, fitted, np.zeros_like(rows.channels), pooled),
        channel_curve=_recent_curve(rows, periods, fitted, rows.channels, in_each),
    )


def with_holders_cutoffs(model: Model, trial: Model, holders: Holders) -> Model:
    """Depths of held-out owners, with the product hidden, among held-out non-owners.

    The training rows will not do. Their non-owners each have a product hidden, which those on a list have not.
    """
    gains = model.gains(encode(model.features, holders.non_owners.features, None, later=model.channel)[0])
    model = replace(model, population=Population.of(gains, None, holders.non_owners.count))
    if holders.owns.all() or not holders.owns.any():
        return model
    scores = trial.typical(trial.gains(encode(trial.features, holders.tested, None, later=trial.channel)[0]))
    others = np.sort(-scores[~holders.owns])
    depths = np.maximum(np.searchsorted(others, -scores[holders.owns], side="right"), 1) / len(others)
    owners = np.arange(len(depths))
    thresholds = np.array([quantiles(in_slot) for in_slot in gains])
    curve = CutoffCurve.of_responders(depths, np.ones(len(depths)), np.full_like(owners, -1), owners, thresholds)
    return replace(model, cutoff_curve=curve, channel_curve=curve)


def _latest_rows(periods: Periods) -> NDArray[np.bool_]:
    return periods <= np.searchsorted(np.cumsum(np.bincount(periods)), ENOUGH_ROWS)


def _shift_to_real_level(probabilities: Floats, sample: Sample) -> float:
    return odds_shift(probabilities, sample.weights, max(float(sample.weights @ sample.labels), 0.5))


def _recent_curve(
    rows: JudgedRows, periods: Periods, fitted: Floats, groups: NDArray[Any], thresholds: Floats
) -> CutoffCurve:
    """`thresholds` has the quantiles of the latest rows for each of the `groups`."""
    sample = rows.sample
    last_period = np.searchsorted(np.cumsum(np.bincount(periods, sample.labels)), ENOUGH_RESPONDERS)
    recent = sample.labels & (periods <= last_period)
    depths = np.ones(len(sample))
    for period in np.unique(periods[recent]):
        in_period = np.flatnonzero(periods == period)
        then = expit(logit(fitted) + _shift_to_real_level(fitted[in_period], sample.take(in_period)))
        for group, among in depth_groups(groups[in_period]):
            peers = in_period[among]
            found_at = Ranking(rows.out_of_fold[peers], sample.labels[peers], sample.weights[peers]).depths()
            carried = carried_depths(found_at, quantiles(then[peers], sample.weights[peers]), thresholds[group])
            depths[peers[groups[peers] == group]] = carried[groups[peers] == group]
    held_out = recent & (sample.splits == OOT)
    if _lie_deeper(depths[held_out], depths[recent & ~held_out]):
        recent = held_out
    return CutoffCurve.of_responders(
        depths[recent], sample.weights[recent], rows.channels[recent], sample.customers[recent], thresholds
    )


def _lie_deeper(latest: Floats, earlier: Floats) -> bool:
    """Whether the ranking has weakened beyond chance, so that earlier responders would make the list too short."""
    if min(len(latest), len(earlier)) < 2:
        return False
    error = np.concatenate([latest, earlier]).std() * np.sqrt(1 / len(latest) + 1 / len(earlier))
    return bool(latest.mean() - earlier.mean() > Z_95 * error)
