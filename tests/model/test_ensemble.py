"""The saved model against the libraries that trained it."""

import catboost
import lightgbm
import numpy as np
import pytest
from scipy import optimize, special
from sklearn.metrics import log_loss

from propensity.model import kernels
from propensity.model.ensemble import Ensemble
from propensity.model.packing import packed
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


FOLDS = np.arange(5000) % 3


@pytest.fixture(scope="module")
def blend(data):
    return fit_blend(data[0], data[1], FOLDS, seed=0)


def by_member(blend, fold, bins):
    """Each member's log odds from one fold's model."""
    return np.array([member.fold_models()[fold].score(bins) for member in blend.members.values()])


def test_the_blend_is_the_best_mix_of_what_its_members_predict(data, blend):
    bins, labels, _ = data
    weights = np.array([blend.weights[name] for name in blend.members])
    assert np.count_nonzero(weights) >= 2
    by_fold = np.array([by_member(blend, fold, bins) for fold in range(3)])
    held_out = by_fold[FOLDS, :, np.arange(5000)]
    np.testing.assert_allclose(blend.out_of_fold, held_out @ weights, atol=1e-4)
    np.testing.assert_allclose(blend.of_folds().score(bins), weights @ by_fold.mean(axis=0), atol=1e-4)

    def loss(shares):
        return log_loss(labels, special.expit(held_out @ shares))

    equal = np.full(len(weights), 1 / len(weights))
    adds_to_one = optimize.LinearConstraint(np.ones(len(weights)), 1, 1)
    best = optimize.minimize(loss, equal, bounds=[(0, 1)] * len(weights), constraints=adds_to_one, tol=1e-10)
    np.testing.assert_allclose(weights, best.x, atol=0.1)


def test_a_weighted_sum_has_its_members_scores_and_shap_values(data, blend):
    bins = data[0]
    models = [member.fold_models()[0] for member in blend.members.values()]
    weights = np.array([0.1, 0.2, 0.3, 0.4])
    summed = Ensemble.weighted_sum(zip(weights, models, strict=True))
    expected = weights @ by_member(blend, 0, bins)
    np.testing.assert_allclose(summed.score(bins), expected, atol=1e-4)
    np.testing.assert_allclose(summed.shap(bins).sum(axis=1) + summed.average, expected, atol=1e-4)


def test_packing_needs_fewer_tables_for_the_same_scores_and_shap_values(data, blend):
    bins, loose = data[0], blend.of_folds()
    tight = packed(loose)
    assert len(tight.cuts) < 0.9 * len(loose.cuts)
    np.testing.assert_allclose(tight.score(bins), loose.score(bins), atol=1e-5)
    np.testing.assert_allclose(tight.shap(bins), loose.shap(bins), atol=1e-4)
    assert tight.average == pytest.approx(loose.average)


def test_a_model_without_trees_can_be_packed(data):
    linear = Ensemble.of(7, 0.5, linear=np.tile(np.arange(256) / 256, (7, 1)))
    np.testing.assert_allclose(packed(linear).score(data[0]), 0.5 + data[0].sum(axis=0) / 256)


def test_a_refit_keeps_the_blends_weights_and_comes_close_to_the_fold_models(data, blend):
    bins, labels, _ = data
    refitted = blend.refit(bins, labels).score(bins)
    linear = blend.members["Linear"].fit_all(bins, labels)
    expected = sum(
        weight * blend.members[name].refit(bins, labels, 1.5, linear).score(bins)
        for name, weight in blend.weights.items()
        if weight
    )
    np.testing.assert_allclose(refitted, expected, atol=1e-4)
    assert np.std(refitted - blend.of_folds().score(bins)) < 0.2 * np.std(refitted)


def test_after_a_change_to_some_columns_only_their_part_needs_scoring_again(data, blend):
    bins = data[0]
    model = Ensemble.weighted_sum((0.25, member.fold_models()[0]) for member in blend.members.values())
    changed = bins.copy()
    changed[1:3] = bins[1:3, ::-1]
    reading, others = model.part(slice(1, 3)), model.part(slice(1, 3), touching=False)
    assert (model.log_odds(others.units(bins) + reading.units(changed)) == model.score(changed)).all()
    assert set(reading.by_bin) == {1, 2}
    assert len(others.values)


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
