"""What the catalogue model is told of a customer, and of a customer with a product. Training and scoring both come here."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from propensity.affinity.catalogue.kernels import sum_tastes
from propensity.affinity.catalogue.market import Market, Standing
from propensity.affinity.catalogue.network import Block
from propensity.affinity.features.cohort import Cohort
from propensity.affinity.features.series import FADING, HALF_LIVES, MONTH, SEASON, Series

Rows = NDArray[np.int64]
# A faded count at the middle half-life is as large as the plain count of this many days.
MONTH_SPAN = HALF_LIVES[MONTH] / np.log(2)
LIFTS = slice(3, None, 4)  # the sums of tastes that are to be means


def amounts(series: Series) -> NDArray[np.float32]:
    """How much of each was bought of late."""
    return np.log1p(series.faded[:, SEASON]).astype(np.float32)


class Habits:
    """A cohort's customers, as one day's market sees them."""

    def __init__(self, cohort: Cohort, market: Market) -> None:
        self._size = len(cohort)
        self._rows, items, pairs = cohort.pairs
        places = market.places(items)
        newness = FADING.take(pairs.first, axis=0).T
        self.have_history = cohort.spread(cohort.visits, np.ones(len(cohort.visits.keys), bool), False)
        self._visits = cohort.spread(cohort.visits, cohort.visits.faded, 0.0).T
        self._visit_count = cohort.spread(cohort.visits, cohort.visits.count, 0)
        new_items = np.array([self._sums(values) for values in newness])
        self._appetite = np.log((new_items[MONTH] + 0.3 * new_items[SEASON] + 0.3) / 2)

        idle, tenure = (cohort.spread(cohort.visits, ages, 0) for ages in (cohort.visits.last, cohort.visits.first))
        gap = (tenure - idle + 15) / np.maximum(self._visit_count - 0.5, 0.5)
        days_seen = (1 - FADING.take(tenure, axis=0)) * HALF_LIVES / np.log(2)
        breadth = np.bincount(self._rows, minlength=self._size)
        lately = newness[MONTH] + 0.1
        counts = [*self._visits, *map(self._sums, pairs.faded.T), *new_items, breadth, self._visit_count, idle, tenure]
        ratios = [gap, (idle + 1) / gap, *((self._visits + 0.2) / (days_seen.T + 5))[MONTH:]]
        leanings = [
            self._sums(market.popularity[places]) / (breadth + 0.5),
            self._sums(market.trend[places] * lately) / (self._sums(lately) + 0.5),
            tenure / np.maximum(cohort.days - market.first_day, 1),
        ]
        self.inputs: Block = np.vstack([np.log1p(counts), np.log(ratios), leanings], dtype=np.float32)

        column_of = np.full(len(market.items) + 1, -1, np.int32)
        column_of[market.best_sellers] = np.arange(len(market.best_sellers))
        kept = column_of[places] >= 0
        starts = np.searchsorted(self._rows[kept], np.arange(self._size + 1))
        self._best_sellers = starts, column_of[places[kept]], amounts(pairs)[kept]
        totals = np.array([np.diff(starts), self._sums(amounts(pairs) * kept)])
        self._to_means = (3 / (totals + 3)).astype(np.float32)

    def _sums(self, by_pair: NDArray[Any]) -> NDArray[Any]:
        return np.bincount(self._rows, by_pair, self._size)

    def _tastes(self, rows: Rows, standing: Standing) -> Block:
        sums: Block = sum_tastes(rows, *self._best_sellers, np.array(standing.taste_weights))
        sums[LIFTS] *= self._to_means.take(rows, axis=1)
        sums /= np.sqrt(np.abs(sums) + 1)  # tames the tails, at a fraction of a logarithm's cost
        return sums

    def if_never_bought(self, rows: Rows, standing: Standing, window: int) -> tuple[Block, NDArray[Any]]:
        """The inputs of these pairs, and a first guess at their log odds."""
        guesses = self._appetite[rows] + np.log(standing.share_of_new_items[MONTH] * window / MONTH_SPAN)
        return self._tastes(rows, standing), guesses

    def if_bought(self, series: Series, standing: Standing, window: int) -> tuple[Block, NDArray[Any]]:
        """Likewise, for the customers of a product's series."""
        rows = series.keys
        visits = self._visits[:, rows]
        share = (series.faded.T + 2 * standing.share_of_visits[:, None]) / (visits + 2)
        gap = (series.first - series.last + 30) / (series.count - 0.5)
        counts = [series.count, series.last, series.first, *(3 * series.faded.T)]
        ratios = [*share, gap, (series.last + 1) / gap, (series.count + 0.5) / (self._visit_count[rows] + 1)]
        inputs = np.vstack([self._tastes(rows, standing), np.log1p(counts), np.log(ratios)], dtype=np.float32)
        return inputs, np.log(share[SEASON] * (visits[MONTH] + 0.3) * window / MONTH_SPAN)
