"""The learners on planted laws, whose right answers are known."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from propensity.evaluation.ranking import expit
from propensity.model.ensemble import Ensemble
from propensity.tables import threads
from propensity.training import linear, members
from propensity.training.blend import fit_blend
from propensity.training.boosters import Rows, catboost_booster, catboost_settings, lightgbm_booster, lightgbm_settings
from propensity.training.head_start import HeadStart


def planted(rows):
    """A slope, a flag, and a rule of two conditions that no linear model can follow."""
    draw = np.random.default_rng(0)
    bins = draw.integers(1, 9, (5, rows)).astype(np.uint8)
    bins[1] = bins[1] > 6
    bins[4] *= draw.random(rows) < 0.8
    truth = expit(-5 + 0.3 * bins[0] + 0.8 * bins[1] + 1.2 * ((bins[2] > 4) == (bins[3] > 4)))
    return bins, draw.random(rows) < truth, truth


def test_the_linear_fit_is_that_of_scikit_learn_on_the_same_terms():
    bins, labels, _ = planted(5_000)
    terms = linear._terms(np.array([np.bincount(column, minlength=256) for column in bins], float))
    design = np.concatenate([by_bin[:, column] for by_bin, column in zip(terms, bins, strict=True)]).T
    theirs = LogisticRegression(alpha=30, solver="newton-cholesky", tol=1e-8).fit(design, labels)
    ours = linear.fit_linear(bins, labels, [30])[0]
    np.testing.assert_allclose(ours.score(bins), theirs.decision_function(design), atol=0.03)
    assert ours.score(bins).mean() == pytest.approx(ours.bias, abs=1e-4)


@pytest.mark.parametrize("share", [0, 0.85])
@pytest.mark.parametrize(
    ("booster", "settings"),
    [
        (catboost_booster, catboost_settings(3, 0.3, 1, 0)),
        (lightgbm_booster, lightgbm_settings(8, 0.3, 1, 0) | {"feature_fraction": 1}),
    ],
    ids=["CatBoost", "LightGBM"],
)
def test_trees_on_a_few_non_responders_give_everyones_true_chances(booster, settings, share):
    bins, labels, truth = planted(60_000)
    line = linear.fit_linear(bins, labels, [30])[0]
    start = HeadStart(share, others_per_responder=2, seed=(0, 0))
    rows = start.rows(Rows(bins, labels), line)
    assert rows.labels.sum() == labels.sum()
    assert (~rows.labels).sum() == pytest.approx(2 * labels.sum(), rel=0.05)
    trees = booster(settings | {"num_trees": 60}, rows, None, 1)
    chances = expit(start.completed(trees.model, line).score(bins))
    for group in (truth < 0.03, (truth >= 0.03) & (truth < 0.1), truth >= 0.1):
        assert chances[group].mean() == pytest.approx(truth[group].mean(), rel=0.12)


def test_both_outcomes_are_left_when_the_linear_model_is_sure_of_every_row():
    labels = np.arange(6) < 3
    sure = Ensemble.of(1, -20, linear=40.0 * (np.arange(256) == 1)[None])
    rows = HeadStart(0.5, 2, (0, 0)).rows(Rows(labels[None].astype(np.uint8), labels), sure)
    assert set(rows.labels) == {False, True}


def test_folds_side_by_side_give_the_same_model_and_print_nothing(monkeypatch, capfd):
    bins, labels, _ = planted(3_000)
    scores = []
    for count in (1, 6):
        for module in (threads, members):
            monkeypatch.setattr(module, "cores", lambda count=count: count)
        blend = fit_blend(bins, labels, np.arange(3_000) % 3, seed=0)
        scores.append(np.append(blend.out_of_fold, blend.refit(bins, labels).score(bins)))
    np.testing.assert_array_equal(*scores)
    assert capfd.readouterr() == ("", "")
