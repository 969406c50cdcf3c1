"""How well a fitted method does on events that it has not seen."""

import numpy as np

from propensity.affinity.base import Method
from propensity.affinity.interactions import Array, Codes, Interactions, Matrix, pair_keys, resized

TOP = 10


def rating_errors(method: Method, test: Interactions) -> dict[str, float]:
    assert test.ratings is not None
    errors = method.score_pairs(test.users, test.items, test.times).astype(np.float64) - test.ratings
    return {"rmse": float(np.sqrt(np.mean(errors**2))), "mae": float(np.abs(errors).mean())}


def new_items(test: Interactions, owned: Matrix) -> tuple[Codes, Matrix]:
    """The users who took something that they did not own, and for each of them a row of what that was."""
    wanted = test.owned()
    wanted = wanted - wanted.multiply(resized(owned, *test.shape))
    users = np.flatnonzero(np.diff(wanted.indptr)).astype(np.int32)
    return users, wanted[users]


def list_quality(lists: Array, wanted: Matrix) -> dict[str, float]:
    """Means over users. `lists` holds each user's top items in order, or -1. A short list is not excused."""
    hits = np.isin(pair_keys(np.arange(len(lists))[:, None], lists), pair_keys(*wanted.nonzero()))
    counts = np.diff(wanted.indptr)
    gains = 1 / np.log2(np.arange(TOP) + 2)
    return {
        f"precision_at_{TOP}": float(hits.sum(axis=1).mean() / TOP),
        f"recall_at_{TOP}": float((hits.sum(axis=1) / counts).mean()),
        f"ndcg_at_{TOP}": float((hits @ gains[: hits.shape[1]] / gains.cumsum()[counts.clip(max=TOP) - 1]).mean()),
    }


def ranking_quality(method: Method, test: Interactions) -> dict[str, float]:
    users, wanted = new_items(test, method.owned)
    return list_quality(method.top(users, TOP)[0], wanted)
