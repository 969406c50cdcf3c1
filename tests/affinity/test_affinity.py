"""The contract that every method keeps, on data whose right answers are planted."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import sparse

from propensity.affinity.base import Method
from propensity.affinity.interactions import Interactions
from propensity.affinity.methods import NAMES, make_method

USERS, ITEMS, TASTES = 240, 36, 3
EVERYONE, EVERYTHING = np.arange(USERS), np.arange(ITEMS)
LIKES = EVERYONE[:, None] % TASTES == EVERYTHING % TASTES
RATERS = ["means", "item-knn", "svd", "nmf", "mf", "svdpp", "fm", "blend"]
# Short chains keep the suite quick. Everything else runs with its defaults.
QUICK = {"fm": "fm:sweeps=60", "blend": "blend:members=svd+item-knn+popular"}
CASES = [(name, False) for name in NAMES] + [(name, True) for name in RATERS]
every_case = pytest.mark.parametrize(("name", "rated"), CASES)


def planted(rated):
    """Users choose, or rate higher, the items of their own taste. The last user and item have no events."""
    draw = np.random.default_rng(0)
    chance = np.full(LIKES.shape, 0.5) if rated else np.where(LIKES, 0.55, 0.04)
    chance[-1], chance[:, -1] = 0, 0
    users, items = np.nonzero(draw.random(LIKES.shape) < chance)
    ratings = (2 + 2 * LIKES[users, items] + draw.normal(0, 0.4, len(users))).round().clip(1, 5) if rated else None
    return Interactions(users, items, LIKES.shape, ratings)


def with_tastes(events):
    users, items = (sparse.csr_array(np.eye(TASTES)[codes % TASTES]) for codes in (EVERYONE, EVERYTHING))
    return replace(events, user_features=users, item_features=items)


def fit(name, rated):
    # Means alone cannot find a taste: they need the groups.
    events = with_tastes(planted(rated)) if name == "means" else planted(rated)
    return make_method(QUICK.get(name, name)).fit(events)


fitted = cache(fit)


def without_events(rated):
    cells = planted(rated).owned().toarray() == 0
    cells[-1], cells[:, -1] = False, False
    return cells


@pytest.mark.parametrize("name", [name for name in NAMES if name != "popular"])
def test_the_best_new_item_is_of_the_users_taste(name):
    items, _ = fitted(name, False).top(EVERYONE[:-1], 1)
    assert LIKES[EVERYONE[:-1], items[:, 0]].mean() > 0.9


@pytest.mark.parametrize("name", RATERS)
def test_unseen_ratings_are_found_and_stay_on_the_scale(name):
    grid = fitted(name, True).score_grid(EVERYONE, EVERYTHING)
    errors = (grid - (2 + 2 * LIKES))[without_events(True)]
    assert np.sqrt(np.mean(errors**2)) < 0.5  # the global mean is off by 0.94
    assert 1 <= grid.min() <= grid.max() <= 5


@every_case
def test_pairs_grid_and_top_agree(name, rated):
    method = fitted(name, rated)
    users, items = np.r_[EVERYONE[::-7], -1], np.r_[EVERYTHING[::-1], -1]
    grid = method.score_grid(users, items)
    assert grid.dtype == np.float32
    pairs = method.score_pairs(np.tile(users, len(items)), np.repeat(items, len(users)))
    np.testing.assert_allclose(pairs.reshape(len(items), -1).T, grid, atol=1e-4, equal_nan=False)
    best, scores = method.top(users, 3)
    np.testing.assert_allclose(method.score_pairs(np.repeat(users, 3), best.ravel()), scores.ravel(), atol=1e-4)
    assert (np.diff(scores) <= 1e-6).all()


@every_case
def test_top_lists_all_that_is_not_owned_and_no_more(name, rated):
    items, scores = fitted(name, rated).top(EVERYONE[:20], ITEMS + 5)
    assert (np.isnan(scores) == (items < 0)).all()
    for row, remaining in zip(items, without_events(rated), strict=False):
        listed = row[: np.count_nonzero(row >= 0)]
        assert sorted(listed[listed != ITEMS - 1]) == list(np.flatnonzero(remaining))


@every_case
@pytest.mark.parametrize("metric", ["cosine", "dot"])
def test_similar_items_share_a_taste(name, rated, metric):
    items, _ = fitted(name, rated).similar(EVERYTHING[:-1], 3, metric)
    assert (items != EVERYTHING[:-1, None]).all()
    assert (items % TASTES == EVERYTHING[:-1, None] % TASTES).mean() > 0.85  # a third would by chance


@every_case
def test_unknown_users_and_items_fall_back(name, rated):
    method, events = fitted(name, rated), planted(rated)
    strangers = method.score_grid([-1, USERS, USERS + 99], EVERYTHING[:-1])
    if rated:
        assert method.score_pairs([-1], [-1])[0] == pytest.approx(events.ratings.mean())
        assert np.abs(strangers - events.ratings.mean()).max() < 0.7
        assert np.abs(method.score_grid(EVERYONE, [-1]) - events.ratings.mean()).mean() < 0.4
    else:
        shares = np.bincount(events.items) / len(np.unique(events.users))
        np.testing.assert_allclose(strangers, np.tile(shares, (3, 1)), rtol=1e-5)
        assert method.top([-1], 1)[0][0, 0] == shares.argmax()
        assert not method.score_grid(EVERYONE, [-1]).any()


@every_case
def test_a_second_fit_and_a_saved_copy_give_the_same_scores(name, rated, tmp_path):
    method = fitted(name, rated)
    method.save(tmp_path / "method.npz")
    for other in (fit(name, rated), Method.load(tmp_path / "method.npz")):
        np.testing.assert_array_equal(other.score_grid(EVERYONE, EVERYTHING), method.score_grid(EVERYONE, EVERYTHING))
        np.testing.assert_array_equal(other.similar([0])[0], method.similar([0])[0])


@every_case
@pytest.mark.parametrize("pairs", [[], [(0, 0)], [(0, 0), (0, 0), (0, 1), (1, 0), (1, 1)]], ids=len)
def test_next_to_no_events_still_give_scores(name, rated, pairs):
    users, items = np.array(pairs, int).reshape(-1, 2).T
    ones = np.ones(len(pairs))
    events = Interactions(users, items, (2, 2), 4 * ones if rated else None, ones, ones)
    method = make_method({"neural": "neural:steps=5"}.get(name, QUICK.get(name, name))).fit(events)
    grid = method.score_grid([0, 1, -1], [0, 1, -1])
    assert (grid == 4).all() if rated and pairs else np.isfinite(grid).all()
    assert method.top([0], 2)[0].tolist() == [[-1, -1]]
    assert method.score_pairs([], []).shape == (0,)
    assert method.score_grid([], [0]).shape == (0, 1)
    assert method.similar([0, -1], 2)[0].shape == (2, 2)


@pytest.mark.parametrize(("name", "rated"), [("means", True), ("fm", True), ("fm", False), ("neural", False)])
def test_attributes_serve_users_and_items_with_no_history(name, rated):
    method = make_method(QUICK.get(name, name)).fit(with_tastes(planted(rated)))
    assert LIKES[-1, method.top([USERS - 1], 5)[0][0]].all()
    newcomer = method.score_grid(EVERYONE, [ITEMS - 1])[:, 0]
    assert np.median(newcomer[LIKES[:, -1]]) > np.quantile(newcomer[~LIKES[:, -1]], 0.9)
