import numpy as np
import pytest
from scipy import stats
from scipy.stats import binom, binomtest
from sklearn import metrics

from propensity.evaluation.cutoffs import CutoffCurve, responders_needed
from propensity.evaluation.distributions import compare_numbers
from propensity.evaluation.metrics import measure, wilson
from propensity.evaluation.ranking import Ranking


@pytest.mark.parametrize("digits", [1, 12], ids=["ties", "distinct"])
def test_weighted_figures_agree_with_scikit_learn(digits):
    draw = np.random.default_rng(0)
    scores = draw.beta(1, 4, 3000).round(digits)
    labels, weights, selected = draw.random(3000) < scores, draw.uniform(1, 9, 3000), scores >= 0.3
    figures = measure(Ranking(scores, labels, weights), selected * 1.0, np.arange(3000))
    for name, metric, given in [
        ("roc_auc", metrics.roc_auc_score, scores),
        ("pr_auc", metrics.average_precision_score, scores),
        ("brier", metrics.brier_score_loss, scores),
        ("precision", metrics.precision_score, selected),
        ("recall", metrics.recall_score, selected),
        ("f1", metrics.f1_score, selected),
    ]:
        assert figures[name] == pytest.approx(metric(labels, given, sample_weight=weights)), name


def test_calibration_bins_hold_equal_counts_however_small_the_probabilities():
    draw = np.random.default_rng(1)
    scores = draw.lognormal(-7, 0.5, 50_000)
    labels = draw.random(50_000) < 2 * scores
    errors = (scores - labels)[np.argsort(scores)].reshape(10, -1).mean(axis=1)
    assert Ranking(scores, labels).ece() == pytest.approx(np.abs(errors).mean())


def test_intervals_cover_the_truth_when_customers_repeat():
    draw = np.random.default_rng(2)
    true_auc, covered = 0.7602, 0  # two unit normals, one apart
    for _ in range(60):
        labels = np.arange(400) < 80
        scores = 1 / (1 + np.exp(-draw.normal(labels)))
        ranking = Ranking(scores.repeat(4), labels.repeat(4))
        low, high = measure(ranking, np.ones(1600), np.arange(400).repeat(4))["intervals"]["roc_auc"]
        covered += low < true_auc < high
        assert high - low < 0.16
    assert covered >= 53


def test_samples_are_compared_with_ties_halved_and_gaps_left_out():
    figures = compare_numbers(np.array([1, 2, 3, 4, np.nan]), np.array([3, 5]))
    assert (figures["ks"], figures["mann_whitney"]) == (0.5, (2.5 + 4) / 8)
    assert compare_numbers(np.ones(300), np.ones(200)) == {"ks": 0, "ks_p": 1, "mann_whitney": 0.5, "mann_whitney_p": 1}


@pytest.mark.filterwarnings("error")
def test_wilson_agrees_with_scipy():
    assert wilson(3 / 2000, 2000) == pytest.approx(tuple(binomtest(3, 2000).proportion_ci(method="wilson")))


@pytest.mark.parametrize("responders", [10, 22, 100, 5_000, 150_000])
@pytest.mark.parametrize(("recall", "confidence"), [(0.9, 0.9), (0.5, 0.99), (0.8, 0.6)])
def test_the_order_statistic_is_the_binomial_quantile(responders, recall, confidence):
    assert responders_needed(responders, recall, confidence) == binom.ppf(confidence, responders, recall) + 1


def curve_of(scores, labels, channels=None):
    ranking, rows = Ranking(scores, labels), np.arange(len(scores))
    return CutoffCurve.of(ranking, ranking, rows * 0 if channels is None else channels, rows)


def test_a_recall_cutoff_keeps_its_promise_without_waste():
    draw, labels, recalls = np.random.default_rng(3), np.arange(2000) < 100, []
    for _ in range(300):
        # Responders' scores have the distribution function s², so true recall is known.
        curve = curve_of(draw.random(2000) ** np.where(labels, 0.5, 1), labels)
        recalls.append(1 - curve.thresholds_at(curve.depth_for_recall(0.9, 0.9))[0] ** 2)
    assert np.mean(np.array(recalls) >= 0.9) >= 0.9
    assert np.mean(recalls) < 0.95


def test_too_few_responders_to_promise_means_everyone():
    curve = curve_of(np.linspace(0.9, 0.1, 200), np.arange(200) < 15)
    assert curve.thresholds_at(curve.depth_for_recall(0.9, 0.9))[0] == 0


def test_the_promise_covers_the_offered_channels_on_their_own():
    rows = np.arange(10_000)
    labels = (rows < 2000) | ((rows >= 5000) & (rows < 5100))
    curve = curve_of(1 - rows / 10_001, labels, channels=rows // 5000)
    assert curve.depth_for_recall(0.9, 0.9) < 0.2
    assert curve.depth_for_recall(0.9, 0.9, channels=[1]) > 0.5


def test_a_lift_cutoff_is_the_longest_list_that_reaches_it():
    rows = np.arange(1000)
    curve = curve_of(1 - rows / 1001, (rows < 50) | ((rows >= 50) & (rows % 19 == 11)))
    depth = curve.depth_for_lift(3)
    assert depth == pytest.approx(0.183)  # 57 of the 100 responders; the next is at 0.202, where 58 fall short
    assert curve.depth_for_lift(11) == 0


@pytest.mark.parametrize("decimals", [0, 1, 6])
def test_two_samples_are_compared_as_scipy_compares_them(decimals):
    draw = np.random.default_rng(decimals)
    before, after = draw.normal(size=900).round(decimals), draw.normal(0.1, size=400).round(decimals)
    figures = compare_numbers(before, after)
    ranks = stats.mannwhitneyu(after, before, use_continuity=False, method="asymptotic")
    assert figures["ks"] == pytest.approx(stats.ks_2samp(before, after).statistic)
    assert figures["ks_p"] == pytest.approx(stats.kstwobign.sf(figures["ks"] * np.sqrt(900 * 400 / 1300)))
    assert figures["mann_whitney"] == pytest.approx(ranks.statistic / (900 * 400))
    assert figures["mann_whitney_p"] == pytest.approx(ranks.pvalue)
