"""Working out a day's market from a sample of customers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from propensity.affinity.catalogue.inputs import amounts
from propensity.affinity.catalogue.market import Standing
from propensity.affinity.catalogue.tastes import Tastes
from propensity.affinity.features.cohort import Cohort
from propensity.affinity.features.series import FADING, SEASON, WEEK, Series
from propensity.store.fitted import Arrays

BEST_SELLERS = 500  # that speak for other products
TAUGHT_PRODUCTS = 250  # the best sellers that the model learns from
# A product with fewer buyers than this in a sample is looked at through all its buyers.
FEW_BUYERS = 100
# What so few buyers had in common is largely chance. With this many, half of it is replaced by what most buyers have.
HALF_KNOWN = 40

Items = NDArray[np.int32]


class Survey:
    """A sample's purchases, added up."""

    def __init__(self, sample: Cohort, items: Items) -> None:
        """`items` are all that the sample has bought, ascending."""
        self._sample = sample
        self._items = items
        _, pair_items, pairs = sample.pairs
        self._pair_places = np.searchsorted(items, pair_items)
        self._visits = sample.visits.faded.sum(axis=0)
        self._new_items = FADING.take(pairs.first, axis=0).sum(axis=0)
        self._buyers = np.bincount(self._pair_places)
        self._best_sellers = np.argsort(-self._buyers, kind="stable")[:BEST_SELLERS].astype(np.int32)
        self._owned = self._matrices(sample)
        self._tastes = [Tastes(owned) for owned in self._owned]

    def _matrices(self, cohort: Cohort) -> list[Any]:
        """Customers by best sellers: who has bought each, and how much of late."""
        rows, items, pairs = cohort.pairs
        column_of = np.full(items.max(initial=self._items[-1]) + 1, -1)
        column_of[self._items[self._best_sellers]] = np.arange(len(self._best_sellers))
        kept = column_of[items] >= 0
        cells = rows[kept], column_of[items[kept]]
        shape = len(cohort), len(self._best_sellers)
        return [sparse.csr_array((values[kept], cells), shape) for values in _quantities(pairs)]

    def arrays(self, products: Sequence[Items], buyers_of: Callable[[Items], Cohort], scale: int) -> Arrays:
        """What `Market.of` takes. The log has `scale` times the sample's customers, and `buyers_of` looks among them all."""
        standings = self._of_best_sellers()
        sizes = self._buyers[self._best_sellers[: len(standings)]]
        usual = np.average([standing.taste_weights for standing in standings], axis=0, weights=sizes)
        are_few = [scale > 1 and len(self._sample.purchases_of(items).keys) < FEW_BUYERS for items in products]
        if any(are_few):
            buyers = buyers_of(np.concatenate([items for items, few in zip(products, are_few, strict=True) if few]))
            whole_log = buyers, self._matrices(buyers), scale
        for items, few in zip(products, are_few, strict=True):
            standings.append(self._of_product(items, usual, *(whole_log if few else (self._sample, self._owned, 1))))
        _, _, pairs = self._sample.pairs
        first_buyers = [np.bincount(self._pair_places, FADING[pairs.first, life]) + 0.5 for life in (WEEK, SEASON)]
        by_item = {"popularity": np.log(self._buyers + 0.5), "trend": np.log(first_buyers[0] / first_buyers[1])}
        arrays = {name: np.append(values - values[self._pair_places].mean(), 0) for name, values in by_item.items()}
        arrays |= {name: np.array([getattr(standing, name) for standing in standings]) for name in vars(standings[0])}
        first_day = self._sample.events.days.min(keepdims=True)
        return arrays | {"best_sellers": self._best_sellers, "first_day": first_day}

    def _of_best_sellers(self) -> list[Standing]:
        taught = self._items[self._best_sellers[:TAUGHT_PRODUCTS]]
        own = np.arange(len(taught))[:, None]
        weights = [
            tastes.weights(
                tastes.together[:, : len(taught)], self._mean(owned.sum(axis=0)[: len(taught)], 1), list(own)
            )
            for tastes, owned in zip(self._tastes, self._owned, strict=True)
        ]
        return [
            self._standing(self._sample.purchases_of(item), of_item, 1)
            for item, of_item in zip(taught[:, None], np.concatenate(weights, axis=2), strict=True)
        ]

    def _of_product(
        self, items: Items, usual: NDArray[Any], cohort: Cohort, matrices: list[Any], scale: int
    ) -> Standing:
        """`usual` are the taste weights of the average best seller."""
        series = cohort.purchases_of(items)
        own = np.flatnonzero(np.isin(self._items[self._best_sellers], items))
        weights = []
        for tastes, owned, values in zip(self._tastes, matrices, _quantities(series), strict=True):
            together = owned[series.keys].T @ values.astype(np.float64)
            weights.append(
                tastes.weights(together[:, None], self._mean(values.sum(keepdims=True), scale), [own], scale)
            )
        doubt = 1 / (1 + (len(series.keys) / HALF_KNOWN) ** 2)
        shrunk = (1 - doubt) * np.concatenate(weights, axis=2)[0] + doubt * usual
        return self._standing(series, shrunk.astype(np.float32), scale)

    def _mean(self, totals: NDArray[Any], scale: int) -> NDArray[Any]:
        """For one customer. A few buyers are added, so that a product with hardly any does not seem well understood."""
        return (totals + 3) / (scale * len(self._sample))

    def _standing(self, series: Series, taste_weights: NDArray[np.float32], scale: int) -> Standing:
        buyers = len(series.keys)
        of_visits = (series.faded.sum(axis=0) + 0.5) / (scale * self._visits + 1)
        of_new_items = (FADING.take(series.first, axis=0).sum(axis=0) + 0.5) / (scale * self._new_items + 1)
        ratios = [
            (buyers + 0.5) / (scale * len(self._sample) + 1),
            *of_visits,
            *of_new_items,
            of_new_items[WEEK] / of_new_items[SEASON],  # its trend
            (np.count_nonzero(series.count > 1) + 0.5) / (buyers + 5),
            (series.count.sum() + 1) / (buyers + 1),
        ]
        return Standing(np.log(ratios).astype(np.float32), of_visits, of_new_items, taste_weights)


def _quantities(series: Series) -> list[NDArray[np.float32]]:
    return [np.ones(len(series.keys), np.float32), amounts(series)]
