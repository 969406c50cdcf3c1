"""Means upon means: global, item and user; each user group's for each item; each item group's for each user."""

import numpy as np
from pydantic import Field

from propensity.affinity.base import Method, Settings
from propensity.affinity.interactions import Array, Codes, Floats, Interactions, Matrix
from propensity.affinity.methods.biases import shrunk_means, user_and_item_means
from propensity.affinity.methods.factors import FactorModel
from propensity.affinity.methods.negatives import ones_and_zeros

# The mean of one group for another counts half at this many events.
GROUP_DAMPING = 20


class MeansSettings(Settings):
    """The settings of `means`."""

    activity_groups: int = Field(4, ge=0, le=100, description="Users, and items, are cut into this many by events.")
    attribute_groups: int = Field(32, ge=0, description="How many of the commonest attributes count as groups.")


class Means(FactorModel):
    """Membership of a group times the group's means is a dot product, so this scores as a factor model."""

    Options = MeansSettings
    predicts_ratings = True
    uses_attributes = True
    item_vectors = Method.item_vectors

    def _fit(self, events: Interactions) -> None:
        user_groups = self._groups(events.users, events.shape[0], events.user_features)
        item_groups = self._groups(events.items, events.shape[1], events.item_features)
        if events.ratings is None:
            events = ones_and_zeros(events, self.owned, self.seed)
        assert events.ratings is not None
        user_bias, item_bias, left = user_and_item_means(events, events.ratings)
        self.centred = None if self.levels is None else events.averages(left)
        by_item = _group_means(user_groups, events.users, item_groups, events.items, left)
        by_user = _group_means(item_groups, events.items, user_groups, events.users, left)
        self._keep(np.hstack([user_groups, by_user]), np.hstack([by_item, item_groups]), user_bias, item_bias)

    def _groups(self, codes: Codes, size: int, attributes: Matrix | None) -> Array:
        """Codes by groups, true for members. The activity groups hold equal shares of the events."""
        counts = np.bincount(codes, minlength=size)
        wanted = self.settings.activity_groups
        activity = np.searchsorted(np.quantile(counts[codes], np.arange(1, wanted) / max(wanted, 1)), counts)
        groups = (activity[:, None] == np.arange(wanted)) & (counts[:, None] > 0)
        if attributes is None:
            return groups
        commonest = np.argsort(-(counts @ (attributes > 0)), kind="stable")[: self.settings.attribute_groups]
        return np.hstack([(attributes[:, commonest] > 0).toarray(), groups])


def _group_means(groups: Array, members: Codes, other_groups: Array, others: Codes, left: Floats) -> Floats:
    """Others by groups: each group's mean of what the groups before it left. `left` is reduced in place.

    A group's mean for an item is drawn towards its means for that item's groups, which is all that a new item has.
    """
    size = len(other_groups)
    design = other_groups.astype(np.float32)
    means = np.zeros((size, groups.shape[1]), np.float32)
    for position, group in enumerate(groups.T):
        rows = np.flatnonzero(group[members])
        if len(rows):
            codes = others[rows]
            counts = np.bincount(codes, minlength=size)
            sums = np.bincount(codes, left[rows], minlength=size)
            overlaps = (design.T * counts) @ design + GROUP_DAMPING * np.eye(design.shape[1])
            expected = design @ np.linalg.solve(overlaps, sums @ design)
            means[:, position] = expected + shrunk_means(codes, left[rows] - expected[codes], size)
            left[rows] -= means[codes, position]
    return means
