"""The saved model against the libraries that trained it."""

import catboost
import lightgbm
import numpy as np
import pytest

from propensity.evaluation.ranking import logit
from propensity.model import kernels
from propensity.model.ensemble import Ensemble
from propensity.training import members
from propensity.training.blend import fit_blend
from propensity.training.encoding import quantile_edges
from propensity.training.trees import from_catboost, from_lightgbm


@pytest.fixture(scope="module")
def data():
    draw = np.random.default_rng(0)
    bins = draw.integers(0, 60, (7, 5000)).astype(np.uint8)
    bins[6] = bins[6] > 40
    score = (bins[0] > 20) * bins[1] / 20 + np.sin(bins[2] / 8) + bins[6] - 2
    return bins, draw.random(5000) < 1 / (1 + np.exp(-score)), bins.T.astype(np.float32)


@pytest.mark.parametrize("leaves", [2, 7, 40])
def test_lightgbm_scores_and_shap_values_are_reproduced(data, leaves):
    bins, labels, x = data
    settings = {"objective": "binary", "num_leaves": leaves, "max_depth": 8, "verbosity": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(x, labels), 25)
    ours, theirs = from_lightgbm(booster), booster.predict(x, pred_contrib=True)
    np.testing.assert_allclose(ours.score(bins), booster.predict(x, raw_score=True), atol=1e-5)
    np.testing.assert_allclose(ours.shap(bins), theirs[:, :-1], atol=1e-5)
    assert ours.average == pytest.approx(theirs[0, -1], abs=1e-5)


@pytest.mark.parametrize("depth", [1, 4, 8])
def test_catboost_scores_and_shap_values_are_reproduced(data, depth):
    bins, labels, x = data
    model = catboost.CatBoostClassifier(30, 0.2, depth, verbose=0, allow_writing_files=False, thread_count=1)
    ours = from_catboost(model.fit(x, labels))
    theirs = model.get_feature_importance(catboost.Pool(x[:300]), type="ShapValues")
    np.testing.assert_allclose(ours.score(bins), model.predict(x, prediction_type="RawFormulaVal"), atol=1e-5)
    np.testing.assert_allclose(ours.shap(bins[:, :300]), theirs[:, :-1], atol=1e-5)


def test_the_blend_is_lightautomls_and_its_parts_add_up(data):
    bins, labels, x = data
    folds = np.arange(5000) % 3
    blend = fit_blend(bins, labels, folds, seed=0)
    assert {"CatBoost", "LightGBM, small trees", "Linear"} <= set(blend.weights)
    assert sum(blend.weights.values()) == pytest.approx(1)
    first_fold = Ensemble.weighted_sum((blend.weights[name], m.fold_models()[0]) for name, m in blend.members.items())
    np.testing.assert_allclose(first_fold.score(bins)[folds == 0], blend.out_of_fold[folds == 0], atol=1e-4)
    booster = blend.members["LightGBM, small trees"]
    np.testing.assert_allclose(booster.fold_models()[1].score(bins), logit(booster.models[1].predict(x)), atol=1e-5)

    whole = Ensemble.weighted_sum((0.25, member.refit(bins, labels, 1.5)) for member in blend.members.values())
    np.testing.assert_allclose(whole.shap(bins).sum(axis=1) + whole.average, whole.score(bins), atol=1e-4)
    parts = whole.part(slice(1, 3)).units(bins) + whole.part(slice(1, 3), touching=False).units(bins)
    assert (whole.log_odds(parts) == whole.score(bins)).all()


def test_a_member_that_fails_is_not_dropped_in_silence(data, monkeypatch):
    monkeypatch.setattr(members, "fit_linear", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fit_blend(data[0][:, :600], data[1][:600], np.arange(600) % 2, seed=0)


@pytest.mark.parametrize("edges", [0, 1, 7, 63])
def test_binning_agrees_with_numpy(edges):
    draw = np.random.default_rng(edges)
    cuts = np.sort(draw.normal(size=edges)).astype(np.float32)
    values = np.concatenate([draw.normal(size=5000), cuts, [np.nan, np.inf, -np.inf]]).astype(np.float32)
    bins = np.empty(len(values), np.uint8)
    kernels.bin_numbers(values, cuts, bins)
    assert (bins == np.where(np.isfinite(values), 1 + np.searchsorted(cuts, values), 0)).all()


def test_a_mostly_zero_column_keeps_its_detail():
    edges = quantile_edges(np.concatenate([np.zeros(99_000), np.arange(1, 1001)]).astype(np.float32))
    assert edges[0] == 0.5
    assert 60 <= len(edges) < 255
