"""Those contacted against the controls. Each product in each channel is a stratum, with controls of its own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from propensity.campaign.figures import ArmComparison, uplift_figures
from propensity.engines.base import Engine
from propensity.evaluation.ranking import Floats
from propensity.evaluation.strata import ArmOutcomes, comparable, stratified_means, stratified_rates
from propensity.store.campaign_record import CampaignRecord


class CampaignArms:
    """The outcomes of a campaign's two arms, from which any group of products and channels can be compared."""

    def __init__(self, engine: Engine, outcomes: str, record: CampaignRecord) -> None:
        """`outcomes` is a relation of offers, with `bought` and `units`."""
        self.strata = [(product, channel) for product in record.products for channel in record.channels]
        self._places = {stratum: at for at, stratum in enumerate(self.strata)}
        self._margins = np.array([record.products[product].margin for product, _ in self.strata])
        self._costs = np.tile(record.costs, len(record.products))
        self._products = np.repeat(np.arange(len(record.products)), len(record.channels))
        self.treated, self._expected = self._read_arm(engine, f"SELECT * FROM {outcomes} WHERE arm = 'contact'")
        self.control, _ = self._read_arm(engine, f"SELECT * FROM {outcomes} WHERE arm = 'control'")
        is_lapse = [record.products[product].is_lapse for product, _ in self.strata]
        self._expected = np.where(is_lapse, self.treated.rows - self._expected, self._expected)
        self._by_spend = np.array([record.products[product].is_valued_by_spend for product, _ in self.strata])
        self._units = [
            self._read_units(engine, f"SELECT * FROM {outcomes} WHERE arm = '{arm}'", counted)
            for arm, counted in {"contact": self.treated, "control": self.control}.items()
            if self._by_spend.any()
        ]

    def _read_arm(self, engine: Engine, offers: str) -> tuple[ArmOutcomes, Floats]:
        """With the sales that were predicted in each stratum."""
        totals = np.zeros((3, len(self.strata)))
        query = f"""SELECT product, channel, COUNT(*) AS offers, COUNT_IF(bought) AS sales, SUM(probability) AS expected
            FROM ({offers}) AS o GROUP BY product, channel"""
        for product, channel, *counts in engine.rows(query):
            totals[:, self._places[product, channel]] = [float(count or 0) for count in counts]
        arm = ArmOutcomes.of_counts(totals[0], totals[1])
        return replace(arm, shared=self._shared_deviations(engine, offers, arm.means)), totals[2]

    def _read_units(self, engine: Engine, offers: str, counted: ArmOutcomes) -> ArmOutcomes:
        """What the margin was earned on, where that is spend for some product."""
        sums = np.zeros((2, len(self.strata)))
        query = f"""SELECT product, channel, SUM(units) AS total, SUM(units * units) AS squares
            FROM ({offers}) AS o GROUP BY product, channel"""
        for product, channel, *amounts in engine.rows(query):
            sums[:, self._places[product, channel]] = amounts
        means = sums[0] / np.maximum(counted.rows, 1)
        pairs = f"""SELECT a.product AS p1, a.channel AS c1, b.product AS p2, b.channel AS c2, COUNT(*) AS pairs,
                SUM(a.units) AS sum1, SUM(b.units) AS sum2, SUM(a.units * b.units) AS crossed
            FROM ({offers}) AS a JOIN ({offers}) AS b ON a.unit = b.unit
            WHERE a.customer <> b.customer OR a.product <> b.product GROUP BY 1, 2, 3, 4"""
        shared = np.zeros((len(means), len(means)))
        for product, channel, other_product, other_channel, count, total, other_total, crossed in engine.rows(pairs):
            one, other = self._places[product, channel], self._places[other_product, other_channel]
            shared[one, other] = crossed - means[one] * other_total - means[other] * (total - count * means[one])
        return ArmOutcomes(counted.rows, counted.responses, means, np.maximum(sums[1] - sums[0] * means, 0), shared)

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
        earnings = self._extra(weights * self._margins, in_units=bool(self._by_spend @ weights))
        profit, least, best = (earned - cost for earned in earnings)
        return figures | ArmComparison(
            incremental_profit=profit, incremental_profit_low=least, incremental_profit_high=best
        )

    def _weights(self, chosen: NDArray[np.bool_]) -> Floats:
        """The offers that each stratum stands for. A channel that drew no control is taken to do as its product does."""
        offers = self.treated.rows * chosen
        compared = offers * comparable(self.treated, self.control)
        scales = np.bincount(self._products, offers) / np.maximum(np.bincount(self._products, compared), 1)
        return compared * scales[self._products]

    def _extra(self, weights: Floats, in_units: bool = False) -> list[float]:
        """The sum of the strata's uplifts, each times its weight; and the ends of its interval."""
        if not weights.sum():
            return [0.0, 0.0, 0.0]
        if in_units:
            difference = stratified_means(self._units[0], self._units[1], weights)
        else:
            difference = stratified_rates(self.treated, self.control, weights)
        return [difference[end] * float(weights.sum()) for end in ("uplift", "uplift_low", "uplift_high")]
