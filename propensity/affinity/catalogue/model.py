"""The catalogue model as it would have been on each day.

The market is surveyed twice a month, and the networks are fitted once a month on the earlier surveys whose windows had
closed by then. So no row's score knows of anything from its own day on, and later data changes none.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from propensity.affinity.catalogue.examples import draw_examples
from propensity.affinity.catalogue.inputs import Habits
from propensity.affinity.catalogue.market import Market, Offer, Standing
from propensity.affinity.catalogue.network import Examples, Network, fit_network
from propensity.affinity.features.coded_log import CodedLog
from propensity.affinity.features.cohort import Cohort, Column
from propensity.affinity.features.events import ItemEvents
from propensity.affinity.features.fits import FEWEST_ITEMS
from propensity.evaluation.ranking import expit, logit
from propensity.store.fitted import Arrays, cached_arrays

SURVEYED_EVENTS = 1_000_000  # at most
TYPICAL_CUSTOMERS = 4_000  # whose mean is the average customer
# Products share the model whose window is nearest to theirs.
WINDOWS = (7, 14, 30)
MID_MONTH = 15
SURVEYS_LEARNT_FROM = 12  # the latest
SHORTEST_HISTORY = 14  # in days, before a survey that is learnt from
FEWEST_PURCHASES = 100  # to fit a network on; with fewer, the first guess stands
KINDS = ("first", "repeat")
_EPOCH = date(1970, 1, 1).toordinal()


def _day_of_month(day: int) -> int:
    return date.fromordinal(_EPOCH + day).day


def half_month(day: int) -> int:
    """The latest day of a survey, up to this one."""
    of_month = _day_of_month(day)
    return day - of_month + (MID_MONTH if of_month >= MID_MONTH else 1)


@dataclass(frozen=True)
class Lift:
    """A column: how many times the average customer's odds of buying one product each customer has."""

    market: Market  # without its standings, which the workers do not need
    standing: Standing
    items: NDArray[np.int32]
    window: int
    first: Network | None  # for those who have never bought it
    repeat: Network | None
    average: float = 0.0  # log odds

    def __call__(self, cohort: Cohort) -> NDArray[Any]:
        return np.exp(self.log_odds(cohort) - self.average)

    def log_odds(self, cohort: Cohort) -> NDArray[Any]:
        """NaN for whoever has bought nothing at all."""
        habits = cohort.shared(("habits", self.market.day), partial(Habits, cohort, self.market))
        pairs, log_odds = habits.if_never_bought(np.arange(len(cohort)), self.standing, self.window)
        if self.first:
            key = "first layer", self.market.day, self.window
            customers = cohort.shared(key, partial(self.first.for_customers, habits.inputs))
            log_odds += self.first.corrections(customers, self.standing.inputs, pairs)
        series = cohort.purchases_of(self.items)
        pairs, log_odds[series.keys] = habits.if_bought(series, self.standing, self.window)
        if self.repeat:
            customers = self.repeat.for_customers(habits.inputs.take(series.keys, axis=1))
            log_odds[series.keys] += self.repeat.corrections(customers, self.standing.inputs, pairs)
        return np.where(habits.have_history, log_odds, np.nan)


def _unknown(cohort: Cohort) -> NDArray[Any]:
    return np.full(len(cohort), np.nan)


@dataclass(frozen=True)
class SurveyDay:
    """What is kept of one day's survey."""

    market: Market
    typical: Cohort  # a few random customers
    digests: list[str]  # of the purchases that it saw


class CatalogueModel:
    """One log's surveys and networks, shared by all its products and cached on disk."""

    def __init__(self, log: CodedLog, offers: Sequence[Offer], cache: Path) -> None:
        self._log = log
        self._products = sorted({offer.keys for offer in offers})
        self._cache = cache / "catalogue"
        self._surveys: dict[int, SurveyDay | None] = {}
        self._examples: dict[tuple[int, int], list[Examples]] = {}
        self._networks: dict[tuple[int, int], list[Network | None]] = {}
        self._lifts: dict[tuple[Offer, int], Column] = {}

    def lift(self, offer: Offer, day: int) -> Column:
        key = offer, half_month(day)
        if key not in self._lifts:
            self._lifts[key] = self._lift(*key)
        return self._lifts[key]

    def _lift(self, offer: Offer, day: int) -> Column:
        survey = self._survey(day)
        if survey is None:
            return _unknown
        window = min(WINDOWS, key=lambda days: abs(np.log(days / offer.window)))
        standing = survey.market.standings[self._products.index(offer.keys) - len(self._products)]
        first, repeat = self._networks_of(day - _day_of_month(day) + 1, window)
        lift = Lift(replace(survey.market, standings=[]), standing, self._log.codes(offer.keys), window, first, repeat)
        # Against the average, a score means the same from month to month, however the product's sales move.
        series = survey.typical.purchases_of(lift.items)
        are_asked = survey.typical.spread(series, series.last >= offer.repeat_after, True)
        log_odds = lift.log_odds(survey.typical)[are_asked if are_asked.any() else ~are_asked]
        return replace(lift, average=float(logit(expit(log_odds).mean(keepdims=True))[0]))

    def _purchases_before(self, day: int) -> tuple[ItemEvents, NDArray[np.int32], NDArray[np.int32]]:
        """Those of the sample, renumbered; and the log's codes for their users and items."""
        sample = self._log.sample(day, SURVEYED_EVENTS)
        return sample.take((sample.days < day) & sample.are_purchases).renumbered()

    def _survey(self, day: int) -> SurveyDay | None:
        """None while too few things have been sold to learn one from another."""
        if day not in self._surveys:
            purchases, users, items = self._purchases_before(day)
            self._surveys[day] = None
            if len(items) >= FEWEST_ITEMS:
                cohort = _cohort(replace(purchases, items=items[purchases.items]), len(users), day)
                digests = [*purchases.digests(), str(self._log.events_before(day))]
                asked = [
                    (keys, np.flatnonzero(np.isin(items, self._log.codes(keys))).tolist()) for keys in self._products
                ]
                arrays = cached_arrays(self._cache, [day, digests, asked], partial(self._surveyed, cohort, items, day))
                few = min(len(users), TYPICAL_CUSTOMERS)
                typical = _cohort(cohort.events.take(cohort.events.users < few), few, day)
                self._surveys[day] = SurveyDay(Market.of(day, items, arrays), typical, digests)
        return self._surveys[day]

    def _surveyed(self, cohort: Cohort, items: NDArray[np.int32], day: int) -> Arrays:
        from propensity.affinity.catalogue.survey import Survey  # scoring from the cache needs no solver

        def buyers_of(items: NDArray[np.int32]) -> Cohort:
            events = self._log.of_buyers(items, day)
            renumbered, users, _ = events.renumbered()
            return _cohort(replace(events, users=renumbered.users), len(users), day)

        products = [self._log.codes(keys) for keys in self._products]
        # With one thread, the sums come in the same order on every machine.
        with threadpool_limits(1):
            return Survey(cohort, items).arrays(products, buyers_of, self._log.sample_scale(day, SURVEYED_EVENTS))

    def _networks_of(self, month: int, window: int) -> list[Network | None]:
        if (month, window) not in self._networks:
            arrays: Arrays = {}
            if survey := self._survey(month):
                fitting = partial(self._fit, survey.market.first_day, month, window)
                arrays = cached_arrays(self._cache, [month, window, survey.digests], fitting)
            self._networks[month, window] = [
                Network(*(np.array(arrays[f"{kind}_{name}"]) for name in Network.__dataclass_fields__))
                if f"{kind}_output" in arrays
                else None
                for kind in KINDS
            ]
        return self._networks[month, window]

    def _fit(self, first_day: int, month: int, window: int) -> Arrays:
        days = sorted({half_month(day) for day in range(first_day, month - window + 1)})
        days = [day for day in days[-SURVEYS_LEARNT_FROM:] if day >= first_day + SHORTEST_HISTORY]
        # Months are fitted in order, so examples from before these days are not wanted again.
        self._examples = {key: drawn for key, drawn in self._examples.items() if key[0] >= min(days, default=0)}
        by_day = [drawn for day in days if (drawn := self._examples_of(day, window))]
        arrays: Arrays = {}
        for kind, parts in zip(KINDS, zip(*by_day, strict=True), strict=False):
            examples = Examples.joined(list(parts))
            if np.count_nonzero(examples.bought) >= FEWEST_PURCHASES:
                with threadpool_limits(1):
                    arrays |= {f"{kind}_{name}": array for name, array in vars(fit_network(examples)).items()}
        return arrays

    def _examples_of(self, day: int, window: int) -> list[Examples]:
        survey = self._survey(day)
        if survey is None:
            return []
        if (day, window) not in self._examples:
            purchases, users, items = self._purchases_before(day)
            cohort = _cohort(replace(purchases, items=items[purchases.items]), len(users), day)
            later = self._log.after_sample(day, SURVEYED_EVENTS, window)
            later = later.take(later.are_purchases & np.isin(later.users, users))
            afterwards = _cohort(replace(later, users=np.searchsorted(users, later.users)), len(users), day + window)
            taught = len(survey.market.standings) - len(self._products)
            self._examples[day, window] = draw_examples(cohort, afterwards, survey.market, taught, window)
        return self._examples[day, window]


def _cohort(events: ItemEvents, users: int, day: int) -> Cohort:
    return Cohort(events, np.full(users, day), np.arange(users))
