"""For one product: each selected customer, in their best channel."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from propensity.targeting.candidates.base import Rows
from propensity.targeting.cutoff import Verdicts


@dataclass(frozen=True)
class Picks:
    """A part's customers who are on a list, and for each the row of the scores that has their channel."""

    places: Rows
    channel_rows: NDArray[np.int64]


def best_channels(verdicts: Verdicts) -> Picks:
    selected = verdicts.selected
    places = np.flatnonzero(selected.any(axis=0))
    gains = np.where(selected[:, places], verdicts.scores.gains[:, places], -np.inf)
    return Picks(places, gains.argmax(axis=0))
