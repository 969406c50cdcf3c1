"""What is particular to each method, checked against a direct calculation where there is one."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from propensity import InputError
from propensity.affinity.base import Method
from propensity.affinity.interactions import Interactions
from propensity.affinity.kernels import best_columns
from propensity.affinity.methods import item_weights, make_method, regression
from propensity.affinity.methods.similarity import nearest
from propensity.affinity.quality import list_quality
from propensity.affinity.splits import folds, latest
from tests.affinity.test_affinity import EVERYONE, EVERYTHING, ITEMS, LIKES, USERS, planted, without_events
from tests.support import in_new_process


def grid_of(name, events):
    return make_method(name).fit(events).score_grid(EVERYONE, EVERYTHING)


def taste_found(method):
    return LIKES[EVERYONE[:-1], method.top(EVERYONE[:-1], 1)[0][:, 0]].mean()


@pytest.mark.parametrize("similarity", ["cosine", "pearson", "euclidean"])
def test_similarities_match_their_definitions(similarity):
    events = planted(True)
    ratings = events.totals(events.ratings)
    x, y = ratings.toarray()[:, [0, 3]].T
    both = (x > 0) & (y > 0)
    expected = {
        "cosine": x @ y / np.linalg.norm(x) / np.linalg.norm(y),
        "pearson": np.corrcoef(x[both], y[both])[0, 1],
        "euclidean": 1 / (1 + np.sqrt(np.mean((x - y)[both] ** 2))),
    }[similarity]
    everything = nearest(ratings, similarity, ITEMS, 10, gaps_are_zero=False).toarray()
    assert everything[0, 3] == pytest.approx(expected * both.sum() / (both.sum() + 10), rel=1e-5)
    kept = nearest(ratings, similarity, 4, 10, gaps_are_zero=False)
    assert sorted(kept[[0]].data) == sorted(everything[0])[-4:]


@pytest.mark.parametrize("similarity", ["cosine", "centred-cosine", "pearson", "euclidean"])
@pytest.mark.parametrize("rated", [False, True])
def test_every_similarity_finds_the_tastes(similarity, rated):
    assert taste_found(make_method(f"item-knn:similarity={similarity},neighbours=8").fit(planted(rated))) > 0.85


def test_ease_is_each_item_regressed_on_the_others():
    owned = planted(False).owned().toarray()
    others = owned[:, 1:]
    slopes = np.linalg.solve(others.T @ others + 20 * np.eye(ITEMS - 1), others.T @ owned[:, 0])
    grid = grid_of("ease:regularisation=20", planted(False))
    np.testing.assert_allclose(grid[:-1, 0], (others @ slopes)[:-1], atol=1e-5)


@pytest.mark.parametrize("name", ["ease", "item-knn"])
def test_a_large_catalogue_is_scored_like_a_small_one(name, monkeypatch):
    method = make_method(name).fit(planted(True))
    small = method.score_grid(EVERYONE, EVERYTHING)
    monkeypatch.setattr(item_weights, "BLOCK_CELLS", 0)
    for items in (EVERYTHING[::-1], EVERYTHING[3:8]):
        np.testing.assert_allclose(method.score_grid(EVERYONE, items), small[:, items], atol=1e-5)


def test_ease_serves_items_outside_its_head():
    exact, parted = (grid_of(name, planted(False)) for name in ("ease", "ease:head=24"))
    assert np.corrcoef(exact[without_events(False)], parted[without_events(False)])[0, 1] > 0.9


@pytest.mark.parametrize("evidence", ["count", "amount", "recency"])
def test_als_trusts_the_stronger_evidence(evidence):
    """One more user has two items of each of two tastes, and the evidence favours one taste or the other."""
    base = planted(False)
    for favoured in (0, 1):
        items = np.array([0, 3, 1, 4])
        items = np.repeat(items, np.where(items % 3 == favoured, 30, 1)) if evidence == "count" else items
        weak = np.r_[np.zeros(len(base), bool), items % 3 != favoured]
        events = Interactions(
            np.r_[base.users, [USERS - 1] * len(items)],
            np.r_[base.items, items],
            base.shape,
            weights=np.where(weak, 1, 100) if evidence == "amount" else None,
            times=np.where(weak, 0, 3000) if evidence == "recency" else None,
        )
        assert (make_method("als").fit(events).top([USERS - 1], 3)[0] % 3 == favoured).all()


@pytest.mark.parametrize("solver", ["mcmc", "als"])
def test_fm_learns_what_a_day_does(solver, tmp_path):
    events = planted(True)
    days = np.random.default_rng(1).integers(20_000, 20_006, len(events))
    events = replace(events, times=days + 0.5, ratings=events.ratings + (days == 20_003))
    make_method("fm", solver=solver, sweeps=40).fit(events).save(tmp_path / "fm.npz")
    method = Method.load(tmp_path / "fm.npz")

    def on(day):
        return method.score_pairs(events.users, events.items, np.full(len(events), day))

    assert (on(20_003.9) - on(20_001)).mean() == pytest.approx(1, abs=0.15)
    np.testing.assert_array_equal(on(30_000), method.score_pairs(events.users, events.items))
    np.testing.assert_array_equal(on(np.nan), on(30_000))


def test_svdpp_learns_from_which_items_were_rated():
    """Each user rates what they like alike, and one item of any taste: only their choices show their taste."""
    base, draw = planted(False), np.random.default_rng(2)
    chosen = LIKES[base.users, base.items] & (base.items >= 3)
    users, items = np.r_[base.users[chosen], EVERYONE[:180]], np.r_[base.items[chosen], draw.integers(3, size=180)]
    ratings = np.where(items < 3, 1 + 4 * LIKES[users, items], 3) + draw.normal(0, 0.1, len(users))
    events = Interactions(users, items, base.shape, ratings)
    errors = {name: np.abs(grid_of(name, events) - (1 + 4 * LIKES))[180:-1, :3].mean() for name in ("mf", "svdpp")}
    assert errors["svdpp"] < errors["mf"] / 2


def test_sharing_events_among_threads_changes_nothing(monkeypatch):
    alone = grid_of("mf:sweeps=8", planted(True))
    monkeypatch.setattr(regression, "EVENTS_PER_THREAD", 1000)
    np.testing.assert_allclose(grid_of("mf:sweeps=8", planted(True)), alone, atol=1e-3)


def test_nmf_has_no_negative_factor():
    method = make_method("nmf").fit(planted(True))
    assert method.user_factors.min() >= 0
    assert method.item_factors.min() >= 0


def test_neural_learns_from_a_sample_of_the_catalogue():
    assert taste_found(make_method("neural:candidates=12").fit(planted(False))) > 0.9


def test_a_saved_neural_takes_new_users_and_items_without_forgetting(tmp_path):
    make_method("neural").fit(planted(False)).save(tmp_path / "neural.npz")
    # Forty new users have items of the first taste, and all but one of them have a new item too.
    users, items = np.repeat(USERS + np.arange(40), 4), np.tile([0, 3, 6, ITEMS], 40)
    method = Method.load(tmp_path / "neural.npz").update(Interactions(users[:-1], items[:-1], (USERS + 40, ITEMS + 1)))
    assert method.top([USERS + 39], 1)[0][0, 0] == ITEMS
    scores = np.where(without_events(False), method.score_grid(EVERYONE, EVERYTHING), 0)
    assert LIKES[EVERYONE, scores.argmax(axis=1)][:-1].mean() > 0.9


@pytest.mark.parametrize(("rated", "weak"), [(True, "means"), (False, "popular")])
def test_blend_weighs_the_member_that_knows(rated, weak):
    method = make_method("blend", members=f"{weak}+svd").fit(planted(rated))
    assert taste_found(method) > 0.9
    if rated:  # implicit scores are on different scales, so their weights do not compare
        assert method.weights["svd"] > 2 * method.weights.get(weak, 0)
    grids = (method.score_grid(EVERYONE, EVERYTHING), grid_of("svd", planted(rated)))
    assert np.corrcoef(*(grid[without_events(rated)] for grid in grids))[0, 1] > 0.9


def test_a_cascade_corrects_its_first_method_and_can_round():
    grid = grid_of("blend:members=means>mf,round=yes", planted(True))
    assert set(np.unique(grid)) <= {1, 2, 3, 4, 5}
    assert (grid == 2 + 2 * LIKES)[without_events(True)].mean() > 0.95
    with pytest.raises(InputError, match="needs ratings"):
        grid_of("blend:members=ease>mf", planted(True))


@pytest.mark.parametrize("rated", [False, True])
def test_the_default_blend_finds_the_tastes(rated):
    assert taste_found(make_method("blend").fit(planted(rated))) > 0.9


@pytest.mark.parametrize("count", [1, 2, 7, 40, 99])
def test_best_columns_equal_a_stable_sort(count):
    scores = np.random.default_rng(0).choice([-np.inf, -1, 0, 0, 1, 2, 3.5], (50, 40)).astype(np.float32)
    np.testing.assert_array_equal(best_columns(scores, count)[0], np.argsort(-scores, kind="stable")[:, :count])


def test_list_quality_by_hand():
    wanted = sparse.csr_array(np.array([[0, 1, 0, 1], [0, 0, 0, 1]]))
    figures = list_quality(np.array([[0, 1, 2], [2, -1, -1]]), wanted)
    second = 1 / np.log2(3)
    assert figures == pytest.approx(
        {"precision_at_10": 0.05, "recall_at_10": 0.25, "ndcg_at_10": second / (1 + second) / 2}
    )


def test_splits_keep_repeats_and_moments_together():
    events = planted(False)
    twice = folds(events.take(np.tile(np.arange(len(events)), 2)), 5, seed=0).reshape(2, -1)
    assert (twice[0] == twice[1]).all()
    assert np.ptp(np.bincount(twice[0], minlength=5)) <= 1
    assert latest(np.array([1, 2, 3, 3, np.nan]), 0.2).tolist() == [False, False, True, True, False]


def test_codes_outside_the_shape_and_damaged_files_are_refused(tmp_path):
    with pytest.raises(ValueError, match="do not fit"):
        Interactions(np.array([2]), np.array([0]), (2, 2))
    np.savez(tmp_path / "pickled.npz", contents=np.array([{}], object))
    with pytest.raises(InputError, match="not a whole saved method"):
        Method.load(tmp_path / "pickled.npz")


def test_a_method_imports_only_its_own_libraries():
    code = "import sys; from propensity.affinity.methods import make_method as m; m('ease'); m('neural'); "
    assert in_new_process("-c", code + "print({'torch', 'implicit', 'sklearn'} & set(sys.modules))").stdout == "set()\n"
