"""Group means that are trusted only as far as their evidence goes."""

import numpy as np

from propensity.affinity.interactions import Array, Floats, Interactions

ROUNDS = 4
_TINY = 1e-12


def shrunk_means(codes: Array, values: Array, size: int) -> Floats:
    """The mean value of each code, drawn towards 0 by as much as the noise in the data calls for (empirical Bayes)."""
    counts = np.bincount(codes, minlength=size)
    sums = np.bincount(codes, values, minlength=size)
    squares = float(np.einsum("i,i->", values, values, dtype=np.float64))
    damping = 5.0
    for _ in range(12):
        means = sums / (counts + damping)
        freedom = (counts / (counts + damping)).sum()
        noise = (squares - 2 * means @ sums + counts @ means**2) / max(len(codes) - freedom, 1)
        damping = float(np.clip(noise * freedom / (means @ means + _TINY), 0.1, 1e6))
    return (sums / (counts + damping)).astype(np.float32)


def user_and_item_means(events: Interactions, ratings: Floats) -> tuple[Floats, Floats, Floats]:
    """Each user's bias, each item's bias with the global mean in it, and what is left of each rating."""
    mean = np.float32(ratings.mean(dtype=np.float64))
    centred = ratings - mean
    user_bias = np.zeros(events.shape[0], np.float32)
    for _ in range(ROUNDS):
        item_bias = shrunk_means(events.items, centred - user_bias[events.users], events.shape[1])
        left = centred - item_bias[events.items]
        user_bias = shrunk_means(events.users, left, events.shape[0])
    return user_bias, item_bias + mean, left - user_bias[events.users]
