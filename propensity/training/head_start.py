"""What the linear model gives the trees: a score to go on from, and the non-responders that are worth their time."""

from dataclasses import dataclass, replace

import numpy as np

from propensity.model.ensemble import Ensemble
from propensity.training.boosters import Rows

# However unlikely the linear model finds a kind of customer, the trees see enough of them to disagree.
LEAST_CHANCE = 0.05
# The final model is fitted once, and is the one that is used.
MORE_FOR_FINAL = 2


@dataclass(frozen=True)
class HeadStart:
    """How one member's trees use the linear model."""

    share: float  # of its log odds, which the trees then need not learn
    others_per_responder: float
    seed: tuple[int, int]

    def rows(self, rows: Rows, linear: Ensemble, is_final: bool = False) -> Rows:
        """Every responder, and at each level of the linear score a few non-responders for each.

        The offset undoes the draw exactly: keeping one non-responder in ten multiplies a row's odds by ten.
        """
        scores = linear.score(rows.bins)
        wanted = self.others_per_responder * (MORE_FOR_FINAL if is_final else 1)
        chances = np.clip(wanted * np.exp(np.minimum(scores, 0)), LEAST_CHANCE, 1)
        is_kept = rows.labels | (np.random.default_rng(self.seed).random(len(scores)) < chances)
        # A linear model that tells the outcomes apart perfectly may leave no non-responder at all.
        is_kept[np.argmin(rows.labels)] = True
        offsets = linear.bias + self.share * (scores - linear.bias) - np.log(chances)
        return replace(rows, offsets=offsets).take(np.flatnonzero(is_kept))

    def completed(self, trees: Ensemble, linear: Ensemble) -> Ensemble:
        """The trees that were fitted to `rows`, with what they went on from."""
        return replace(trees, bias=np.array(trees.bias + linear.bias), linear=np.float32(self.share) * linear.linear)
