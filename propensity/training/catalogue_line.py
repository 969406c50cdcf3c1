"""The catalogue model's score as a term of an ensemble, and as one more member of a product's blend."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from propensity.dataset.sample import Dataset
from propensity.evaluation.ranking import Floats
from propensity.model.ensemble import Ensemble
from propensity.model.features import Bins, Feature, spans
from propensity.specs.product import Product
from propensity.training.calibrators import fit_correction
from propensity.training.encoding import Encoded
from propensity.training.periods import periods_of
from propensity.warehouse.histories import LIFT

# A customer who has bought nothing is taken for one who is this far below the average, in log odds.
NO_HISTORY = -1.0
# The catalogue's weight before any row is seen. It has learnt who buys, which is not quite who answers a contact.
USUAL_WEIGHT = {"buys anyway": 0.6, "responds": 0.3}
WEIGHT_PULL = 25.0  # a prior standard deviation of 0.2
LEAST_WEIGHT, MOST_WEIGHT = 0.1, 0.9
# The weight is judged on the latest periods, in which the catalogue had about as much history as it will have next.
PERIOD_WEIGHTS = np.array([1, 0.7, 0.5, 0.35])
# Folds share their periods, so they flatter a blend that has learnt what held in one month only, such as a launch. If all
# the responders are from one period, the odds of the catalogue's weight rise by this factor; if from two, by a quarter of it.
ONE_PERIOD_DOUBT = 10


def log_lifts(feature: Feature) -> Floats:
    """The logarithm of the lift in each of the feature's 256 bins."""
    edges = np.log(np.maximum(feature.edges or [1.0], 1e-9))
    # The outer bins are open, and their customers lie further out than the next bin is wide.
    reach = np.diff(edges)[[0, -1]] if len(edges) > 1 else np.zeros(2)
    middles = np.concatenate([[NO_HISTORY, edges[0] - reach[0]], (edges[:-1] + edges[1:]) / 2, [edges[-1] + reach[1]]])
    return np.pad(middles, (0, 256 - len(middles)), mode="edge")


def line(features: Sequence[Feature], by_bin: dict[str, Floats], bins: Bins, bias: float = 0.0) -> Ensemble:
    """An ensemble that adds these features' values by bin. Each term averages zero over `bins`, as SHAP values need."""
    linear = np.zeros((len(bins), 256))
    for name, values in by_bin.items():
        column = spans(features)[name].start
        mean = values[bins[column]].mean()
        linear[column] = values - mean
        bias += mean
    return Ensemble.of(len(bins), bias, linear=linear)


@dataclass(frozen=True)
class Leaning:
    """How far a product's blend is moved towards the catalogue's own score.

    Trees that are given the score as a feature learn it again from one product's few responders, and lose much of it.
    """

    weight: float = 0.0
    level: float = 0.0  # what takes the logarithm of a lift to the blend's log odds

    def scores(self, blended: Floats, encoded: Encoded) -> Floats:
        if not self.weight:
            return blended
        return (1 - self.weight) * blended + self.weight * (catalogue_scores(encoded) + self.level)

    def ensemble(self, blended: Ensemble, encoded: Encoded) -> Ensemble:
        if not self.weight:
            return blended
        (feature,) = encoded.only([LIFT]).features
        own = line(encoded.features, {LIFT: log_lifts(feature)}, encoded.bins, self.level)
        return Ensemble.weighted_sum([(1 - self.weight, blended), (self.weight, own)])

    def importance(self, shares: dict[str, float]) -> dict[str, float]:
        """From each feature's share of the blend."""
        return {name: (1 - self.weight) * share + self.weight * (name == LIFT) for name, share in shares.items()}


def catalogue_scores(encoded: Encoded) -> Floats:
    lift = encoded.only([LIFT])
    return log_lifts(lift.features[0])[lift.bins[0]]


def fit_leaning(
    blended: Floats, encoded: Encoded, dataset: Dataset, product: Product, importance: dict[str, float]
) -> Leaning:
    """`blended` are the blend's out-of-fold scores, and `importance` has each feature's share of it.

    Each period has a level of its own, since a list is chosen within one.
    """
    sample, periods = dataset.sample, periods_of(dataset)
    usual = USUAL_WEIGHT.get(product.score_meaning) if product.objective == "response" else None
    if periods is None or usual is None or LIFT not in spans(encoded.features) or LIFT not in dataset.origins:
        return Leaning()
    catalogue = catalogue_scores(encoded)
    level = float(np.mean(blended - catalogue))
    latest = periods < len(PERIOD_WEIGHTS)
    difference = (catalogue + level - blended)[latest]
    start = blended[latest] + usual * difference
    terms = np.vstack([difference, start, periods[latest] == np.arange(len(PERIOD_WEIGHTS))[:, None]])
    weights = sample.calibration_weights[latest] * PERIOD_WEIGHTS[periods[latest]]
    pulls = np.array([WEIGHT_PULL, 4, *[0.1] * len(PERIOD_WEIGHTS)])
    more, stretch, *_ = fit_correction(terms, start, sample.labels[latest], weights, pulls)
    weight = float(np.clip(usual + more / max(1 + stretch, 0.5), 0, MOST_WEIGHT))
    if weight < LEAST_WEIGHT:
        return Leaning()
    by_period = np.bincount(periods, sample.labels)
    of_history = sum(share for name, share in importance.items() if dataset.is_computed_from_logs(name))
    odds = (
        weight
        / (1 - weight)
        * (1 + ONE_PERIOD_DOUBT * of_history * (by_period @ by_period / by_period.sum() ** 2) ** 2)
    )
    return Leaning(round(min(float(odds / (1 + odds)), MOST_WEIGHT), 2), level)
