"""How a champion has done on rows that came after it.

A targeted list holds only likely customers, who are hard to tell apart, so its AUC and lift look worse than a random
one's. Each figure is therefore set beside what these same rows would show if the probabilities were right.
"""

import numpy as np

from propensity.dataset.sample import Sample
from propensity.evaluation.limits import FEWEST_TO_JUDGE
from propensity.evaluation.metrics import measure
from propensity.evaluation.ranking import Floats, Ranking
from propensity.monitoring.figures import LiveQuality


def live_quality(probabilities: Floats, sample: Sample) -> LiveQuality | None:
    if min(sample.labels.sum(), (~sample.labels).sum()) < FEWEST_TO_JUDGE:
        return None
    weights = sample.weights / sample.exposures
    actual = measure(Ranking(probabilities, sample.labels, weights), np.ones(len(sample)), sample.customers)
    # Each row counts as a sale and as no sale, in the proportions that the model predicts.
    expected = Ranking(
        np.tile(probabilities, 2),
        np.repeat([True, False], len(sample)),
        np.concatenate([weights * probabilities, weights * (1 - probabilities)]),
    )
    population = Ranking(probabilities, sample.labels, sample.weights)
    sales = float(weights @ sample.labels)
    predicted_sales = float(weights @ probabilities)
    standard_error = float(np.sqrt(weights @ (probabilities * (1 - probabilities))))
    return LiveQuality(
        rows=round(weights.sum()),
        responses=round(sales),
        predicted_responses=predicted_sales,
        calibration_ratio=sales / predicted_sales,
        calibration_z=(sales - predicted_sales) / standard_error,
        ece=actual["ece"],
        roc_auc=actual["roc_auc"],
        roc_auc_interval=actual["intervals"]["roc_auc"],
        expected_roc_auc=expected.roc_auc(),
        top_decile_lift=actual["top_decile_lift"],
        expected_top_decile_lift=float(expected.recall_at(0.1)) * 10,
        population_roc_auc=population.roc_auc(),
        population_top_decile_lift=float(population.recall_at(0.1)) * 10,
    )
