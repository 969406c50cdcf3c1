"""What a plan is expected to achieve, and how it compares with simpler ones."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from propensity.campaign.allocation import Allocation
from propensity.campaign.budget_curve import budget_curve
from propensity.campaign.plan import CONTACT, CONTROL, EXPLORE, Planner
from propensity.campaign.problem import Limit
from propensity.campaign.sums import Sums, sent
from propensity.evaluation.metrics import Z_95
from propensity.evaluation.ranking import Floats
from propensity.store.campaign_record import Baselines, LimitUse, Outlook, ProductOutlook, Totals

Z_POWER = 0.8416212335729143  # 80%
# Gives the range around one product's expected sales from so many contacts, where its model knows one.
SalesRange = Callable[[float, float], tuple[float, float] | None]


def outlook(planner: Planner, allocation: Allocation, sums: Sums, sales_ranges: Sequence[SalesRange | None]) -> Outlook:
    contacts = sent(sums.offers)
    channels = [str(name or "") for name in planner.matrices.channels]

    def totals(cells: Any) -> Totals:
        is_included = np.zeros(contacts.shape, bool)
        is_included[cells] = True
        cost = float((contacts * planner.costs)[cells].sum())
        sales = sent(sums.gains).sum(axis=1, where=is_included)
        ranges = _ranges(sales_ranges, sales, contacts.sum(axis=1, where=is_included))
        revenues = (sent(sums.values) + contacts * planner.costs).sum(axis=1, where=is_included)
        margins = np.divide(revenues, sales, out=np.zeros(len(sales)), where=sales != 0)  # on an average sale
        return Totals(
            contacts=int(contacts[cells].sum()),
            expected_sales=float(sent(sums.gains)[cells].sum()),
            cost=cost,
            expected_profit=float(sent(sums.values)[cells].sum()),
            # Products' levels tend to move together, so their ranges are added.
            sales_range=None if ranges is None else ranges.sum(axis=0).tolist(),
            profit_range=None if ranges is None else (margins @ ranges - cost).tolist(),
        )

    products = {}
    for at, name in enumerate(planner.matrices.products):
        by_arm = sums.offers[:, at].sum(axis=1)
        *stopped, not_chosen = sums.stopped[at].tolist()
        fates = {"not chosen": not_chosen, "sent": int(sent(by_arm)), "held as a control": int(by_arm[CONTROL])}
        possible = sums.possible[at]
        products[name] = ProductOutlook(
            **dict(totals(at)),
            expected_recall=float(sent(sums.probabilities)[at].sum() / possible) if possible else None,
            detectable_uplift=_detectable(by_arm, sums.offers[:, at], sums.probabilities[:, at]),
            by_channel=dict(zip(channels, contacts[at].tolist(), strict=True)),
            funnel=dict(zip(planner.matrices.stages[:-1], stopped, strict=True)) | fates,
        )
    value = float(sums.values[CONTACT].sum())
    bound = max(allocation.bound, value)
    return Outlook(
        **dict(totals(...)),
        customers=planner.matrices.parts.rows,
        customers_contacted=int(sent(sums.customers)),
        controls=int(sums.customers[CONTROL]),
        explored=int(sums.customers[EXPLORE]),
        detectable_uplift=_detectable(sums.customers, sums.offers, sums.probabilities),
        optimised_value=value,
        upper_bound=bound,
        gap=(bound - value) / abs(bound) if bound else 0.0,
        limits=[_limit(*priced, contacts, value) for priced in zip(planner.limits, allocation.prices, strict=True)],
        baselines=Baselines(separate_lists=float(sums.separate_lists), random=float(sums.random)),
        budget_curve=budget_curve(planner, sums),
        products=products,
        channels={name: totals(np.s_[:, at]) for at, name in enumerate(channels)},
    )


def _ranges(sales_ranges: Sequence[SalesRange | None], sales: Floats, contacts: NDArray[np.int64]) -> Floats | None:
    """By product, the low and the high. None if a product with sales has none."""
    products = zip(sales_ranges, sales, contacts, strict=True)
    ranges = []
    for around, expected, count in products:
        if not expected:
            ranges.append((0.0, 0.0))
        elif around and (bounds := around(expected, count)):
            ranges.append(bounds)
        else:
            return None
    return np.array(ranges, float)


def _detectable(customers: NDArray[np.int64], offers: NDArray[np.int64], probabilities: Floats) -> float | None:
    """The smallest rise in the response rate that this control group would show four times in five."""
    treated, controls = customers[CONTACT], customers[CONTROL]
    if not treated or not controls:
        return None
    rate = probabilities[[CONTACT, CONTROL]].sum() / offers[[CONTACT, CONTROL]].sum()
    return float((Z_95 + Z_POWER) * np.sqrt(rate * (1 - rate) * (1 / treated + 1 / controls)))


def _limit(limit: Limit, price: float, contacts: NDArray[np.int64], value: float) -> LimitUse:
    used = float((limit.use * contacts).sum())
    binds = limit.bound - used < np.abs(limit.use).max() * (1 - 1e-9)
    worth = float(price if binds or price * abs(limit.bound) > 1e-3 * abs(value) else 0)
    return LimitUse(
        name=limit.name,
        limit=abs(limit.bound),
        used=abs(used),
        binds=bool(binds or worth),
        worth_of_one_more=0.0 - worth if limit.is_minimum else worth,  # raising a minimum costs money
    )
