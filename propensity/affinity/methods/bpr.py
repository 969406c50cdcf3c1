"""Bayesian personalised ranking (Rendle and others, 2009), fitted by `implicit`."""

import numpy as np
from implicit.cpu.bpr import BayesianPersonalizedRanking
from pydantic import Field
from scipy import sparse, special

from propensity.affinity.base import Settings
from propensity.affinity.interactions import Floats, Interactions
from propensity.affinity.methods.factors import FactorModel


class BprSettings(Settings):
    """The settings of `bpr`."""

    factors: int = Field(32, ge=1, le=1000)
    regularisation: float = Field(0.05, ge=0, le=1)
    learning_rate: float = Field(0.05, gt=0, le=0.5)
    sweeps: int | None = Field(None, ge=1, description="100, or fewer for many millions of events.")


class Bpr(FactorModel):
    """Factors that rank what a user has above what they do not."""

    Options = BprSettings

    def _fit(self, events: Interactions) -> None:
        model = BayesianPersonalizedRanking(
            factors=self._narrowed(self.settings.factors),
            regularization=self.settings.regularisation,
            learning_rate=self.settings.learning_rate,
            iterations=self.settings.sweeps or int(np.clip(2e8 / self.owned.nnz, 15, 100)),
            num_threads=1,  # its threads race, and would give another model each time
            random_state=self.seed,
        )
        model.fit(sparse.csr_matrix(self.owned), show_progress=False)
        # The library draws the items to rank against by popularity, which cancels popularity out of its scores.
        popularity = np.log(np.maximum(self.popularity, 1e-9))
        # Its last column is the item's bias.
        self._keep(model.user_factors[:, :-1], model.item_factors[:, :-1], 0, model.item_factors[:, -1] + popularity)

    def _link(self, raw: Floats) -> Floats:
        return special.expit(raw)
