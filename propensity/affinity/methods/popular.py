"""The baseline to beat: the share of users who have each item."""

import numpy as np

from propensity.affinity.base import Method
from propensity.affinity.interactions import Codes, Days, Floats, Interactions


class Popular(Method):
    """Gives every user the same scores."""

    def _fit(self, events: Interactions) -> None:
        """Every method counts popularity, to fall back on, so nothing is left to do."""

    def raw_pairs(self, users: Codes, items: Codes, times: Days | None = None) -> Floats:
        return self.popularity[items]

    def raw_grid(self, users: Codes, items: Codes) -> Floats:
        return np.tile(self.popularity[items], (len(users), 1))
