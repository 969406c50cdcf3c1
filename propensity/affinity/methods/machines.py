"""The methods that fit `regression`. They differ in their inputs, and in little else."""

from typing import ClassVar, Literal

import numpy as np
import pydantic
from scipy import sparse

from propensity.affinity.base import Settings
from propensity.affinity.interactions import Array, Codes, Days, Floats, Interactions, Matrix, pair_keys, unit_rows
from propensity.affinity.kernels import dense_dots
from propensity.affinity.methods.factors import FactorModel
from propensity.affinity.methods.negatives import ones_and_zeros
from propensity.affinity.methods.regression import BIAS, Field, Regression

# Up to this many events, `fm` samples and ALS takes its time.
MANY_EVENTS = 2_000_000
DRAWS = 300
SWEEPS = 60
FEWEST_SWEEPS = 20
BURN_IN = 0.1
# Factors turn as the chain wanders, so only neighbouring draws can be averaged. The averages are kept side by side.
MOST_AVERAGES = 30
KEPT_CELLS = 50_000_000
DAYS_PER_PERIOD = 30


class MachineSettings(Settings):
    """The settings of `mf`, `nmf`, `svdpp` and `fm`."""

    factors: int = pydantic.Field(12, ge=1, le=1000)
    solver: Literal["als", "mcmc"] | None = None
    sweeps: int | None = pydantic.Field(None, ge=1)


class BiasedFactors(FactorModel):
    """`mf`: a bias and factors for each user and item, and no other input."""

    Options = MachineSettings
    predicts_ratings = True
    floor: ClassVar[float] = -np.inf
    samples_by_default: ClassVar[bool] = False

    def item_vectors(self) -> Floats:
        """Measured from the unknown item: what all items share would make every pair look alike."""
        return self.item_factors - self.item_factors[-1]

    def _fields(self, events: Interactions) -> list[Field]:
        """The user, the item, and then any others."""
        return [Field(events.users, events.shape[0]), Field(events.items, events.shape[1])]

    def _keep_others(self, biases: list[Floats], factors: list[Floats]) -> None:
        """For a method with more than the first two fields."""

    def _fit(self, events: Interactions) -> None:
        if events.ratings is None:
            events = ones_and_zeros(events, self.owned, self.seed)
        assert events.ratings is not None
        settings = self.settings
        is_small = len(events) <= MANY_EVENTS
        sample = settings.solver == "mcmc" if settings.solver else self.samples_by_default and is_small
        sweeps = settings.sweeps or (DRAWS if sample else SWEEPS if is_small else FEWEST_SWEEPS)
        mean = float(events.ratings.mean(dtype=np.float64))
        scale = float(events.ratings.std(dtype=np.float64))
        fields = self._fields(events)
        targets = (events.ratings - mean) / (scale or 1)
        model = Regression(fields, targets, settings.factors, self.seed, self.floor)
        averages = _sampled(model, fields, sweeps) if sample else _settled(model, fields, sweeps)
        biases = [scale * runs[:, BIAS].mean(axis=0) for runs in averages]
        factors = [(scale / len(runs)) ** 0.5 * np.concatenate(runs[:, BIAS + 1 :]).T for runs in averages]
        self._keep(factors[0], factors[1], biases[0], biases[1] + mean)
        self._keep_others(biases[2:], factors[2:])


class NonNegativeFactors(BiasedFactors):
    """Fitted as distances from a typical value, since factors that are all positive move together and settle slowly."""

    floor = -0.8

    def _fit(self, events: Interactions) -> None:
        super()._fit(events)
        # Lift the factors to start at 0, and take what that adds to each product out of the biases.
        users, items = self.user_factors, self.item_factors
        user_lift, item_lift = -users.min(axis=0), -items.min(axis=0)
        user_bias = self.user_bias - (users + user_lift) @ item_lift
        self._keep(users + user_lift, items + item_lift, user_bias, self.item_bias - items @ user_lift)


class SvdPlusPlus(BiasedFactors):
    """Koren, 2008: which items a user chose to rate says something, whatever the ratings were."""

    def _fields(self, events: Interactions) -> list[Field]:
        user, item = super()._fields(events)
        user.features = [unit_rows(self.owned)]
        return [user, item]


class FactorisationMachine(SvdPlusPlus):
    """SVD++ on both sides, with attributes, the day, and a bias for each user on each day."""

    uses_attributes = True
    samples_by_default = True

    def _fields(self, events: Interactions) -> list[Field]:
        user, item = super()._fields(events)
        if self.levels is not None:  # without ratings, who has an item is the very thing to predict
            item.features = [unit_rows(self.owned.T.tocsr())]
        for field, attributes in ((user, events.user_features), (item, events.item_features)):
            if attributes is not None:
                field.features = [*field.features, unit_rows(attributes)]
        self.days: Array | None = None
        if events.times is None or np.isnan(events.times).all():
            return [user, item]
        self.days = np.unique(np.floor(events.times[~np.isnan(events.times)]))
        days = _position(self.days, np.floor(events.times))
        self.visits = np.unique(pair_keys(events.users, days)[days < len(self.days)])
        visits = Field(_position(self.visits, pair_keys(events.users, days)), len(self.visits) + 1, interacts=False)
        return [user, item, Field(days, len(self.days) + 1, [_periods(self.days)]), visits]

    def _keep_others(self, biases: list[Floats], factors: list[Floats]) -> None:
        if self.days is None:
            return
        # A usual day goes into the user's and the item's bias, so that a score with no time needs nothing more.
        day_bias, visit_bias = biases
        days = factors[0]
        self.user_bias += self.user_factors @ days[-1] + day_bias[-1] + visit_bias[-1]
        self.item_bias += self.item_factors @ days[-1]
        self.day_factors = np.ascontiguousarray(days - days[-1])
        self.day_bias = day_bias - day_bias[-1]
        self.visit_bias = visit_bias - visit_bias[-1]

    def raw_pairs(self, users: Codes, items: Codes, times: Days | None = None) -> Floats:
        scores = super().raw_pairs(users, items)
        if times is not None and self.days is not None:
            days = _position(self.days, np.floor(times))
            scores += self.day_bias[days] + self.visit_bias[_position(self.visits, pair_keys(users, days))]
            scores += dense_dots(self.user_factors, self.day_factors, users, days)
            scores += dense_dots(self.item_factors, self.day_factors, items, days)
        return scores


def _sampled(model: Regression, fields: list[Field], sweeps: int) -> list[Floats]:
    """For each field, the average of each run of draws: runs by dimensions by codes."""
    discarded = int(sweeps * BURN_IN)
    for _ in range(discarded):
        model.sweep(sample=True)
    room = KEPT_CELLS // sum(field.means.size for field in fields)
    runs = np.array_split(np.arange(discarded, sweeps), max(1, min(MOST_AVERAGES, room, sweeps - discarded)))
    averages = [np.zeros((len(runs), *field.means.shape), np.float32) for field in fields]
    for position, run in enumerate(runs):
        for _ in run:
            model.sweep(sample=True)
            for field, average in zip(fields, averages, strict=True):
                average[position] += field.means / len(run)
    return averages


def _settled(model: Regression, fields: list[Field], sweeps: int) -> list[Floats]:
    """ALS, started from draws: from noise it would give up on weak factors before they had taken shape."""
    for sweep in range(sweeps):
        model.sweep(sample=sweep < sweeps // 2)
    return [field.means[None] for field in fields]


def _position(known: Array, wanted: Array) -> Codes:
    """Where each wanted value is among the sorted known ones; one past their end if it is not."""
    places = np.searchsorted(known, wanted).clip(max=len(known) - 1)
    return np.where(known[places] == wanted, places, len(known)).astype(np.int32)


def _periods(days: Array) -> Matrix:
    """Days by periods, so that neighbouring days learn from each other. The unknown day is in none."""
    _, periods = np.unique(days // DAYS_PER_PERIOD, return_inverse=True)
    cells = np.arange(len(days), dtype=np.int32), periods.astype(np.int32)
    return sparse.csr_array((np.ones(len(days), np.float32), cells), shape=(len(days) + 1, periods.max() + 1))
