"""Prices for the shared limits.

Any prices prove an upper bound. Raising those of overused limits and lowering the others brings it near its least in a
few dozen passes, however many limits there are. Dantzig-Wolfe decomposition does the rest: customers are cut into
ranges, each set of prices gives every range one plan, and a linear programme mixes the plans within the limits. Its
duals suggest the next prices. Alone, it would need about as many programmes as there are limits.

Asking every customer is dear when there are many, so the prices are adjusted on a sample.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from propensity.campaign.mixing import PlanMixture, Plans, Request
from propensity.campaign.partitions import AllocationRule, PartitionedProblem, Ranges
from propensity.evaluation.ranking import Floats
from propensity.specs.errors import InputError

GAP = 2e-5
# A mix needs a plan for each limit that binds. With more ranges than limits, a single pass supplies them.
FEWEST_RANGES = 48
MOST_RANGES = 1500
RANGES_PER_LIMIT = 2
PLANS_PER_RANGE = 5
MOST_ADJUSTMENTS = 100
FIRST_STEP = 0.25  # of what a customer brings in
LONGER = 1.5
SHORTER = 0.5
PATIENCE = 5  # adjustments, over which progress is judged
SAMPLED_ROUNDS = 5
MOST_ROUNDS = 400
# The duals swing wildly, so each price stays in a box round the best so far. One that hits its side gets a wider box.
WIDER = 2.0
NARROWER = 0.7
STUCK = 0.8  # the share of the excess over the limits that outlasts a round
SPLIT = 12
TINY = 1e-7
MET = 1e-6  # a minimum that is short by less than this is met
_INFEASIBLE = 2  # as SciPy reports it


@dataclass(frozen=True)
class Priced:
    """The final prices, and the offers that they settle."""

    prices: Floats
    bound: float
    rule: AllocationRule
    undecided: NDArray[np.int64]  # customers whom the mix gives only part of an offer


@dataclass(frozen=True)
class Optimum:
    """What the best plan within some bounds earns, sells and uses, if offers may be split."""

    value: float
    sales: float
    uses: Floats


@dataclass(frozen=True)
class Trial:
    """Every range's plan at one set of prices."""

    prices: Floats
    plans: Plans

    @cached_property
    def uses(self) -> Floats:
        return self.plans.uses.sum(axis=0)

    def proves(self, bounds: Floats) -> float:
        """No allocation within the bounds is worth more than this."""
        return float(self.plans.values.sum() + self.prices @ (bounds - self.uses))


def _cut(start: int, end: int, parts: int) -> Ranges:
    edges = np.unique(np.linspace(start, end, parts + 1).astype(np.int64))
    return np.column_stack([edges[:-1], edges[1:]])


def _contradict(uses: Floats, bounds: Floats) -> bool:
    """Whether no numbers of contacts meet the limits, whoever the customers are. The search is slow to find that out."""
    from scipy.optimize import linprog  # slow to import, and scoring imports this file

    return bool((bounds < 0).any() and linprog(np.zeros(uses.shape[1]), uses, bounds + MET).status == _INFEASIBLE)


class Pricing:
    """The search for the prices of one problem's limits."""

    def __init__(self, partitioned: PartitionedProblem, penalty: float | None = None, gap: float = GAP) -> None:
        self._partitioned = partitioned
        self._gap = gap
        problem = partitioned.sample
        range_count = np.clip(RANGES_PER_LIMIT * len(problem.limits), FEWEST_RANGES, MOST_RANGES)
        self._ranges = _cut(0, partitioned.customers, range_count)
        self._most_plans = PLANS_PER_RANGE * max(range_count, len(problem.limits))
        self._sample = PartitionedProblem.of(problem, len(problem.slots))
        self._sample_ranges = _cut(0, len(problem.slots), range_count)
        self._is_minimum = np.array([limit.is_minimum for limit in problem.limits])
        # Falling short of a minimum costs more than any contact could displace.
        paid = problem.costs[problem.costs > 0]
        spread = paid.max() / paid.min() if len(paid) else 1
        best_revenue = (problem.gains.max(axis=(0, 2), where=problem.open, initial=1) * problem.margins).max()
        self._penalty = penalty or 10 * (1 + min(spread, 1e4)) * (best_revenue + problem.costs.max()) or 1
        self._highest = np.where(self._is_minimum, self._penalty, np.inf)
        # What a contact uses of each limit, and what it brings in, give the prices their scale.
        amounts = np.abs(problem.uses)
        self._units = np.where(amounts.any(axis=1), amounts.sum(axis=1) / (amounts > 0).sum(axis=1).clip(1), 1)
        self._start = self._try_on_sample(np.zeros(len(problem.limits)))
        value = float(self._start.plans.values.sum())
        self._worth = value / len(problem.slots) if value > 0 else problem.costs.max() or 1

    def _try_on_sample(self, prices: Floats) -> Trial:
        request = Request(self._sample_ranges, np.arange(len(self._sample_ranges)), prices)
        return Trial(prices, *Plans.ask(self._sample, [request]))

    def _try(self, *all_prices: Floats) -> list[Plans]:
        numbers = np.arange(len(self._ranges))
        return Plans.ask(self._partitioned, [Request(self._ranges, numbers, prices) for prices in all_prices])

    def _adjust(self, bounds: Floats) -> list[Trial]:
        """The sample's best few trials for these bounds on it, best first. The next call starts from there.

        Each price moves by how far its limit is missed, in steps that grow until it overshoots.
        """
        units = self._units
        signs = np.where(self._is_minimum, -1, 1)
        # A limit of nothing is given room for half a contact, so that its price is what the first would bring.
        targets = np.maximum(signs * bounds, np.where(self._is_minimum, 0, units / 2))
        latest = self._start
        trials = [latest]
        least_bounds: list[float] = []
        steps = FIRST_STEP * self._worth / units
        previous = np.zeros(len(bounds))
        for _ in range(MOST_ADJUSTMENTS):
            misses = signs * np.log((np.abs(latest.uses) + units) / (targets + units)).clip(-1, 1)
            misses[np.where(misses < 0, latest.prices == 0, latest.prices >= self._highest)] = 0
            steps = steps * np.select([misses * previous > 0, misses * previous < 0], [LONGER, SHORTER], 1)
            previous = misses
            moves = steps * misses
            least_bounds.append(trials[0].proves(signs * targets))
            progress = least_bounds[-PATIENCE] - least_bounds[-1] if len(least_bounds) >= PATIENCE else np.inf
            is_steady = (np.abs(moves) < np.sqrt(self._gap) * (latest.prices + self._worth / units)).all()
            is_settled = is_steady and progress <= self._gap * abs(least_bounds[-1])
            if is_settled or not moves.any():
                break
            latest = self._try_on_sample((latest.prices + moves).clip(0, self._highest))
            trials = sorted([latest, *trials], key=lambda trial: trial.proves(signs * targets))[:PLANS_PER_RANGE]
        self._start = trials[0]
        return trials

    def _first_trials(self, bounds: Floats) -> list[Trial]:
        """Best first. The sample's prices are corrected for how unlike everyone it proves to be."""
        if self._partitioned.is_one_part:
            return self._adjust(bounds)
        share = self._sample.customers / self._partitioned.customers
        trials: list[Trial] = []
        sample_bounds = share * bounds
        for _ in range(SAMPLED_ROUNDS):
            sampled = self._adjust(sample_bounds)[0]
            latest = Trial(sampled.prices, *self._try(sampled.prices))
            progress = min((trial.proves(bounds) for trial in trials), default=np.inf) - latest.proves(bounds)
            trials.append(latest)
            if progress <= self._gap * abs(latest.proves(bounds)):
                break
            sample_bounds = share * (bounds - latest.uses) + sampled.uses
        return sorted(trials, key=lambda trial: trial.proves(bounds))

    def _search(self, bounds: Floats) -> tuple[Plans, PlanMixture, Trial]:
        """Plans, their best mix, which passes no maximum, and the trial that proves the least bound."""
        trials = self._first_trials(bounds)
        best = trials[0]
        plans = Plans.join([trial.plans for trial in trials]).distinct()
        widths = np.sqrt(self._gap) * (best.prices + self._worth / self._units)
        draw = np.random.default_rng(0)
        last_excess = np.inf
        for _ in range(MOST_ROUNDS):
            bound = best.proves(bounds)
            lowest = (best.prices - widths).clip(0)
            highest = np.minimum(best.prices + widths, self._highest)
            mix = PlanMixture.of(plans, bounds, best.prices, lowest, highest)
            is_over = (mix.excess > TINY / 100) & (highest < self._highest)
            value = mix.weights @ plans.values - self._penalty * self._shortfall(mix)
            if not is_over.any() and bound - value <= self._gap * abs(bound) + TINY:
                return plans, mix, best
            is_under = (lowest > 0) & (mix.weights @ plans.uses < bounds - TINY)
            # Limits that are hard to meet together need all their prices to rise at once.
            excess = (mix.excess / self._units)[is_over].sum()
            is_stuck = excess > STUCK * last_excess
            last_excess = excess or np.inf
            widths = widths * (WIDER**2 if is_stuck else np.where(is_over | is_under, WIDER, NARROWER))
            widths = widths.clip(self._gap * self._worth / self._units, 100 * self._penalty / self._units)
            # At prices of its own, each range breaks ties its own way, so the mix has many plans to choose from.
            shifts = draw.uniform(-1, 1, (len(self._ranges), len(bounds))) * widths * (best.prices > 0)
            suggested, scattered = self._try(mix.prices, (best.prices + shifts).clip(0))
            best = min(best, Trial(mix.prices, suggested), key=lambda trial: trial.proves(bounds))
            regrets = np.where(mix.weights > 0, -1, plans.regrets(mix.prices)[0])
            kept = plans.take(np.argsort(regrets, kind="stable")[: self._most_plans])
            plans = Plans.join([kept, suggested, scattered]).distinct()
        # A plan in which nobody uses anything that has a maximum leaves some mix within them all.
        least_uses = [np.abs(use[use != 0]).min(initial=1) for use in self._partitioned.sample.uses]
        plans = Plans.join([plans, *self._try(np.where(self._is_minimum, 0, self._penalty / np.array(least_uses)))])
        return plans, self._free_mix(plans, bounds, best.prices), best

    def _free_mix(self, plans: Plans, bounds: Floats, usual: Floats) -> PlanMixture:
        return PlanMixture.of(plans, bounds + TINY, usual, 0 * usual, self._highest)

    def _shortfall(self, mix: PlanMixture) -> float:
        return float(mix.excess[self._is_minimum].sum())

    def _meet(self, bounds: Floats) -> tuple[Plans, PlanMixture, Trial] | None:
        """Like `_search`, if the minimums can be met."""
        if _contradict(self._partitioned.sample.uses, bounds):
            return None
        plans, mix, best = self._search(bounds)
        return (plans, mix, best) if self._shortfall(mix) <= MET else None

    def optimum(self, bounds: Floats) -> Optimum | None:
        """For other bounds than the limits' own, if they can be met. Each call starts from what the one before found."""
        if not (met := self._meet(bounds)):
            return None
        plans, mix, _ = met
        return Optimum(float(mix.weights @ plans.values), float(mix.weights @ plans.sales), mix.weights @ plans.uses)

    def solve(self) -> Priced:
        bounds = self._partitioned.sample.bounds
        if not (met := self._meet(bounds)):
            raise conflict(self._partitioned)
        plans, mix, best = met
        rule, undecided = self._unmix(plans, mix, best.prices)
        prices = best.prices
        # Any price that keeps everyone out suits a limit of nothing. The least of them is what one more is worth.
        if (is_shut := (bounds == 0) & ~self._is_minimum).any():
            ajar = self._free_mix(plans, bounds + is_shut * self._units / 100, prices)
            prices = np.where(is_shut, np.minimum(ajar.prices, prices), prices)
        return Priced(prices, best.proves(bounds), rule, undecided)

    def _unmix(self, plans: Plans, mix: PlanMixture, prices: Floats) -> tuple[AllocationRule, NDArray[np.int64]]:
        """Only as many ranges as there are limits mix several plans. Cut those smaller until each is one customer."""
        sample = self._partitioned.sample
        bounds = sample.bounds
        ranges = self._ranges
        decided: dict[bytes, list[Ranges]] = {}  # by prices
        undecided = []
        while True:
            pieces: list[Ranges] = []
            layers: dict[int, list[Request]] = {}  # each range's first plan, its second, and so on
            weighted = np.flatnonzero(mix.weights > 1e-10)
            makes_offers = (plans.values != 0) | plans.uses.any(axis=1)
            still_mixed = np.zeros(len(bounds))
            for number in np.unique(plans.ranges[weighted[makes_offers[weighted]]]):
                start, end = ranges[number]
                mixed = weighted[plans.ranges[weighted] == number]
                uses = mix.weights[mixed] @ plans.uses[mixed]
                if len(mixed) == 1 or end - start == 1:
                    heaviest = mixed[(mix.weights[mixed] * makes_offers[mixed]).argmax()]
                    decided.setdefault(plans.prices[heaviest].tobytes(), []).append(ranges[number])
                    bounds = bounds - uses
                    undecided += [start] if len(mixed) > 1 else []
                    continue
                smaller = _cut(start, end, SPLIT)
                numbers = len(pieces) + np.arange(len(smaller))
                for layer, plan in enumerate(mixed):
                    repeated = np.tile(plans.prices[plan], (len(smaller), 1))
                    layers.setdefault(layer, []).append(Request(smaller, numbers, repeated))
                pieces += list(smaller)
                still_mixed += uses
            if not pieces:
                break
            requests = [Request(*map(np.concatenate, zip(*layer, strict=True))) for layer in layers.values()]
            plans = Plans.join(Plans.ask(self._partitioned, requests)).distinct()
            ranges = np.array(pieces)
            # Rounding errors must not leave the last mix outside the bounds.
            mix = self._free_mix(plans, np.maximum(bounds, still_mixed), prices)
        # The mix cannot see controls, so where it picks no plan they follow the prices. A tie goes to no offer.
        charges = sample.charges(prices)
        by_prices = [(sample.charges(np.frombuffer(key)), np.array(settled)) for key, settled in decided.items()]
        return AllocationRule(charges + TINY * np.abs(charges), by_prices), np.array(undecided, np.int64)

    def at_odds(self) -> tuple[NDArray[np.bool_], float]:
        """Which limits have a price, and by how much the minimums are missed."""
        bounds = self._partitioned.sample.bounds
        plans, mix, best = self._search(bounds)
        return self._free_mix(plans, bounds, best.prices).prices > 1e-9, self._shortfall(mix)


def conflict(partitioned: PartitionedProblem) -> InputError:
    """With nothing to earn and only shortfall to lose, the limits that have a price are those that conflict."""
    problem = partitioned.sample
    worthless = partitioned.with_terms(margins=0 * problem.margins, costs=0 * problem.costs)
    has_price, shortfall = Pricing(worthless, penalty=1).at_odds()
    involved = [problem.limits[at] for at in np.flatnonzero(has_price)] or problem.limits
    wanted = [limit.name for limit in involved if limit.is_minimum]
    others = [limit.name for limit in involved if not limit.is_minimum]
    obstacle = (
        " and ".join(others) or "the customers who may be contacted, are inside the cutoff and have room for an offer"
    )
    short = f" At best, {np.ceil(shortfall - MET):,.0f} contacts are lacking." if shortfall > MET else ""
    return InputError(
        f"The limits conflict: {' and '.join(wanted)} cannot be met within {obstacle}.{short} Loosen one of them."
    )
