"""Sampled pairs of a customer and a best seller on one past day, with whether a purchase followed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from propensity.affinity.catalogue.inputs import Habits
from propensity.affinity.catalogue.market import Market
from propensity.affinity.catalogue.network import Examples
from propensity.affinity.features.cohort import Cohort

BUYERS_A_DAY = 8_000  # at most, of each kind
OTHERS_PER_BUYER = 3


def draw_examples(cohort: Cohort, afterwards: Cohort, market: Market, products: int, window: int) -> list[Examples]:
    """Those who had never bought the product, and those who had. `afterwards` has the same rows' purchases in the window."""
    habits = Habits(cohort, market)
    draw = np.random.default_rng(market.day)
    items = market.items[market.best_sellers[:products], None]
    histories = [cohort.purchases_of(item) for item in items]
    buyers = [afterwards.purchases_of(item).keys for item in items]
    again = np.array(
        [len(np.intersect1d(series.keys, rows, True)) for series, rows in zip(histories, buyers, strict=True)]
    )
    quotas = _quotas(np.array(list(map(len, buyers))) - again), _quotas(again)
    kinds: list[list[Examples]] = [[], []]
    for product, (series, standing) in enumerate(zip(histories, market.standings, strict=False)):
        has_bought, buys = np.zeros((2, len(cohort)), bool)
        has_bought[series.keys] = buys[buyers[product]] = True
        for is_repeat, candidates in enumerate((np.flatnonzero(~has_bought), series.keys)):
            chosen, shift = _choose(buys[candidates], quotas[is_repeat][product], draw)
            rows = candidates[chosen]
            if is_repeat:
                pairs, guesses = habits.if_bought(series.take(chosen), standing, window)
            else:
                pairs, guesses = habits.if_never_bought(rows, standing, window)
            of_product = np.broadcast_to(standing.inputs, (len(rows), len(standing.inputs)))
            inputs = np.hstack([habits.inputs[:, rows].T, of_product, pairs.T])
            groups = np.zeros(len(rows), np.int64)
            kinds[is_repeat].append(Examples(inputs, (guesses + shift).astype(np.float32), buys[rows], groups))
    return [Examples.joined(parts) for parts in kinds]


def _quotas(buyers: NDArray[Any]) -> NDArray[Any]:
    """How many of each product's buyers to take. By the square root, so that the very best sellers do not teach alone."""
    shares = np.sqrt(buyers + 1)
    return np.asarray(shares / shares.sum() * min(BUYERS_A_DAY, 2 * buyers.sum() + 1))


def _choose(buys: NDArray[np.bool_], quota: float, draw: np.random.Generator) -> tuple[NDArray[np.intp], float]:
    """Places among the candidates, and what choosing them adds to the log odds."""
    buyers = int(np.count_nonzero(buys))
    of_buyers = min(quota / max(buyers, 1), 1)
    of_others = min(OTHERS_PER_BUYER * quota / max(len(buys) - buyers, 1), 1)
    chosen = np.flatnonzero(draw.random(len(buys), np.float32) < np.where(buys, of_buyers, of_others))
    return chosen, float(np.log(of_buyers / of_others))
