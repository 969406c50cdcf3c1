"""Implicit feedback recast as ratings, for the methods that can only regress."""

from dataclasses import replace

import numpy as np

from propensity.affinity.interactions import Interactions, Matrix, pair_keys

GAPS_PER_EVENT = 4


def ones_and_zeros(events: Interactions, owned: Matrix, seed: int) -> Interactions:
    """1 for each pair with an event, and 0 for a sample of the same users' pairs without one."""
    users, items = owned.nonzero()
    catalogue = np.flatnonzero(np.bincount(items))
    drawn = catalogue[np.random.default_rng(seed).integers(len(catalogue), size=len(users) * GAPS_PER_EVENT)]
    # The last bit sorts a real pair before the same pair drawn as a gap, and only the first of equals is kept.
    keys = np.concatenate([pair_keys(users, 2 * items), pair_keys(np.repeat(users, GAPS_PER_EVENT), 2 * drawn + 1)])
    keys.sort()
    keys = keys[np.diff(keys >> 1, prepend=-1) > 0]
    users = keys >> 32
    items = (keys & 0xFFFFFFFF) >> 1
    ratings = 1 - (keys & 1)
    return replace(events, users=users, items=items, ratings=ratings, weights=None, times=None)
