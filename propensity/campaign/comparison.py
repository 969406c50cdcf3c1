"""Those contacted against the controls. Each product in each channel is a stratum, with controls of its own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from propensity.campaign.figures import ArmComparison, uplift_figures
from propensity.engines.base import Engine
from propensity.evaluation.ranking import Floats
from propensity.evaluation.strata import ArmOutcomes, comparable, stratified_rates
from propensity.store.campaign_record import CampaignRecord


class CampaignArms:
    """The outcomes of a campaign's two arms, from which any group of products and channels can be compared."""

    def __init__(self, engine: Engine, outcomes: str, record: CampaignRecord) -> None:
        """`outcomes` is a relation of offers, with `bought`."""
        self.strata = [(product, channel) for product in record.products for channel in record.channels]
        self._places = {stratum: at for at, stratum in enumerate(self.strata)}
        self._margins = np.array([record.products[product].margin for product, _ in self.strata])
        self._costs = np.tile(record.costs, len(record.products))
        self._products = np.repeat(np.arange(len(record.products)), len(record.channels))
        self.treated, self._expected = self._read_arm(engine, f"SELECT * FROM {outcomes} WHERE arm = 'contact'")
        self.control, _ = self._read_arm(engine, f"SELECT * FROM {outcomes} WHERE arm = 'control'")

    def _read_arm(self, engine: Engine, offers: str) -> tuple[ArmOutcomes, Floats]:
        """With the sales that were predicted in each stratum."""
        totals = np.zeros((3, len(self.strata)))
        query = f"""SELECT product, channel, COUNT(*) AS offers, COUNT_IF(bought) AS sales, SUM(probability) AS expected
            FROM ({offers}) AS o GROUP BY product, channel"""
        for product, channel, *counts in engine.rows(query):
            totals[:, self._places[product, channel]] = [float(count or 0) for count in counts]
        arm = ArmOutcomes.of_counts(totals[0], totals[1])
        return replace(arm, shared=self._shared_deviations(engine, offers, arm.means)), totals[2]

    def _shared_deviations(self, engine: Engine, offers: str, rates: Floats) -> Floats:
        """Whoever buys one offer is likelier to buy another, so their offers say less than as many strangers' would."""
        query = f"""SELECT a.product AS p1, a.channel AS c1, a.bought AS b1, b.product AS p2, b.channel AS c2,
                b.bought AS b2, COUNT(*) AS pairs
            FROM ({offers}) AS a JOIN ({offers}) AS b ON a.unit = b.unit
            WHERE a.customer <> b.customer OR a.product <> b.product GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 1, 2, 3, 4, 5, 6"""
        shared = np.zeros((len(rates), len(rates)))
        for product, channel, bought, other_product, other_channel, other_bought, pairs in engine.rows(query):
            one, other = self._places[product, channel], self._places[other_product, other_channel]
            shared[one, other] += pairs * (bought - rates[one]) * (other_bought - rates[other])
        return shared

    def channels(self, products: Sequence[str]) -> list[str]:
        """Those with a name, in which these products were offered."""
        offers = self.treated.rows + self.control.rows
        used = {
            channel
            for product, channel in self.strata
            if product in products and offers[self._places[product, channel]]
        }
        return sorted(filter(None, used))

    def compare(self, products: Sequence[str], only_channel: str | None = None) -> ArmComparison:
        chosen = np.array([product in products and only_channel in (None, channel) for product, channel in self.strata])
        offers, controls = int(self.treated.rows @ chosen), int(self.control.rows @ chosen)
        sales, control_sales = int(self.treated.responses @ chosen), int(self.control.responses @ chosen)
        figures = ArmComparison(
            rows=offers,
            responses=sales,
            rate=sales / offers if offers else None,
            predicted_rate=float(self._expected @ chosen) / offers if offers else None,
            control_rows=controls,
            control_responses=control_sales,
            control_rate=control_sales / controls if controls else None,
            cost=float((self.treated.rows * self._costs) @ chosen),
            uplift=None,
        )
        weights = self._weights(chosen)
        if not weights.any():
            return figures
        figures["control_rate"] = float(np.average(self.control.means, weights=weights))
        difference = stratified_rates(self.treated, self.control, weights)
        figures |= uplift_figures(difference)
        extra_sales, fewest, most = self._extra(weights)
        figures |= ArmComparison(
            incremental_sales=extra_sales, incremental_sales_low=fewest, incremental_sales_high=most
        )
        if not self._margins.any():  # a single list can be committed without one
            return figures
        is_measured = chosen & np.isin(self._products, self._products[weights > 0])
        cost = float((self.treated.rows * self._costs) @ is_measured)
        profit, least, best = (earned - cost for earned in self._extra(weights * self._margins))
        return figures | ArmComparison(
            incremental_profit=profit, incremental_profit_low=least, incremental_profit_high=best
        )

    def _weights(self, chosen: NDArray[np.bool_]) -> Floats:
        """The offers that each stratum stands for. A channel that drew no control is taken to do as its product does."""
        offers = self.treated.rows * chosen
        compared = offers * comparable(self.treated, self.control)
        scales = np.bincount(self._products, offers) / np.maximum(np.bincount(self._products, compared), 1)
        return compared * scales[self._products]

    def _extra(self, weights: Floats) -> list[float]:
        """The sum of the strata's uplifts, each times its weight; and the ends of its interval."""
        if not weights.sum():
            return [0.0, 0.0, 0.0]
        difference = stratified_rates(self.treated, self.control, weights)
        return [difference[end] * float(weights.sum()) for end in ("uplift", "uplift_low", "uplift_high")]
