"""Logistic matrix factorisation (Johnson, 2014), with the gaps sampled.

The version in `implicit` 0.7 has reported faults in how it draws the gaps, so the loop is our own.
"""

import numpy as np
from pydantic import Field
from scipy import special

from propensity.affinity.base import Settings, unit_vectors
from propensity.affinity.interactions import Codes, Floats, Interactions
from propensity.affinity.kernels import blocks
from propensity.affinity.methods.factors import FactorModel
from propensity.affinity.methods.svd import item_directions
from propensity.tables.compiling import vectorised

START_SIZE = 0.5


class LmfSettings(Settings):
    """The settings of `lmf`."""

    factors: int = Field(32, ge=1, le=1000)
    regularisation: float = Field(0.02, ge=0, le=1)
    learning_rate: float = Field(0.05, gt=0, le=0.5)
    gaps: int = Field(8, ge=1, le=1000, description="How many random items are set against each event.")
    sweeps: int | None = Field(None, ge=1, description="40, or fewer for millions of events.")


class LogisticFactors(FactorModel):
    """Factors that tell events from sampled gaps, by logistic regression."""

    Options = LmfSettings

    def _fit(self, events: Interactions) -> None:
        settings = self.settings
        draw = np.random.default_rng(self.seed)
        catalogue = self.catalogue()
        # From a random start, short histories need far more sweeps than a million users can be given.
        rank = self._narrowed(settings.factors)
        basis = item_directions(self.owned, rank, self.seed)[:, :rank] * self.known_items[:, None]
        user_factors, item_factors = (
            np.ascontiguousarray(START_SIZE * unit_vectors(start)) for start in (self.owned @ basis, basis)
        )
        # Each item starts at the odds that its popularity alone would give it.
        odds = np.maximum(self.popularity, 1e-9) / self.popularity[catalogue].mean() / settings.gaps
        model = user_factors, item_factors, np.zeros(len(user_factors), np.float32), np.log(odds)
        users, items = self.owned.nonzero()
        sweeps = settings.sweeps or int(np.clip(4e7 / len(users), 5, 40))
        for sweep in range(sweeps):
            order = draw.permutation(len(users))
            rate = settings.learning_rate * (1 - sweep / sweeps)
            for block in blocks(len(order), settings.gaps):
                rows = order[block]
                shown = catalogue[draw.integers(len(catalogue), size=(len(rows), 1 + settings.gaps))]
                shown[:, 0] = items[rows]
                _descend(users[rows], shown, model, np.float32(rate), np.float32(settings.regularisation))
        self._keep(*model)

    def _link(self, raw: Floats) -> Floats:
        return special.expit(raw)


@vectorised
def _descend(
    users: Codes, shown: Codes, model: tuple[Floats, Floats, Floats, Floats], rate: np.float32, penalty: np.float32
) -> None:
    """A step for each user's row of items, of which the first is an event and the rest are drawn at random."""
    user_factors, item_factors, user_bias, item_bias = model
    for row in range(len(users)):
        user = users[row]
        for position in range(shown.shape[1]):
            item = shown[row, position]
            score = user_bias[user] + item_bias[item]
            for k in range(user_factors.shape[1]):
                score += user_factors[user, k] * item_factors[item, k]
            step = rate * (np.float32(position == 0) - np.float32(1) / (np.float32(1) + np.exp(-score)))
            user_bias[user] += step
            item_bias[item] += step
            for k in range(user_factors.shape[1]):
                mine = user_factors[user, k]
                theirs = item_factors[item, k]
                user_factors[user, k] += step * theirs - rate * penalty * mine
                item_factors[item, k] += step * mine - rate * penalty * theirs
