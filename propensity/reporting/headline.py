"""The list that would be sent now, at its cutoff and at every other depth. The whole report quotes this."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from propensity.dataset.splits import OOT
from propensity.evaluation.cutoffs import carried_depths, depths_within, quantiles
from propensity.evaluation.limits import FEWEST_TO_JUDGE
from propensity.evaluation.metrics import wilson
from propensity.evaluation.ranking import Floats, Ranking
from propensity.model.cut_model import CutModel
from propensity.model.evidence import Evidence, HeldOut
from propensity.model.population import Population
from propensity.reporting.curves import DEPTHS
from propensity.reporting.figures import CutoffFigures, ListFigures
from propensity.specs.company import Company
from propensity.warehouse.logs import day_date


@dataclass(frozen=True)
class Listed:
    """Those of the latest customers who are on a list."""

    share: float
    gains: Floats  # by channel position and customer, with minus infinity where they would not be contacted
    spends: Floats
    is_top: bool = True  # they are those with the highest gains


@dataclass(frozen=True)
class Headline:
    """Shares come from the latest customers under the thresholds in use, and recall from the latest held-out rows."""

    cut_model: CutModel
    evidence: Evidence
    company: Company
    margin: float | None  # on a score of 1; or on each unit of spend with it
    costs: Floats | None  # by channel position; NaN where the channel is not offered

    def cutoff(self) -> CutoffFigures:
        cut_model = self.cut_model
        rule = cut_model.rule
        by_channel = dict(zip(map(str, cut_model.channels), cut_model.thresholds.tolist(), strict=True))
        day = self._population.day
        return CutoffFigures(
            rule=rule.rule,
            asked=rule.promised_recall if rule.rule == "recall" else getattr(rule, rule.rule),
            confidence=rule.confidence if cut_model.promise else None,
            threshold=float(cut_model.own_thresholds[cut_model.positions].min()),
            thresholds=by_channel if cut_model.model.channel else {},
            candidates=self._population.count,
            date=str(day_date(day)) if day else None,
            is_out_of_time=self._is_out_of_time and not self._is_cut_by_value,
            contacts_by_channel=self._contacts_by_channel(),
            **self._at_cutoff.to_dict(),
        )

    def depths(self) -> list[ListFigures]:
        """At each whole percent, as `cutoff: {share: ...}` would list; but the nearest to the cutoff is the cutoff."""
        lists = [self._figures(self._best(share)) for share in DEPTHS.tolist()]
        lists[int(np.abs(DEPTHS - (self._at_cutoff.share or 0)).argmin())] = self._at_cutoff
        return lists

    def inside_out_of_time(self) -> Floats | None:
        """How much of each out-of-time row is inside the cutoff; None if the version cannot tell."""
        if self._out_of_time is None or self._is_cut_by_value:
            return None
        return self._out_of_time.inside(self._held_out_depth(self._at_cutoff.share or 0))

    @cached_property
    def _population(self) -> Population:
        """A version that kept none has its thresholds, which are quantiles of its training rows."""
        cut_model = self.cut_model
        if cut_model.model.population:
            return cut_model.model.population
        curve = cut_model.model.channel_curve if cut_model.rule.profit else cut_model.curve
        thresholds = curve.thresholds[:, 1:]
        slots = len(cut_model.own_thresholds)
        return Population(np.broadcast_to(thresholds, (slots, thresholds.shape[1])), cut_model.model.customers)

    @cached_property
    def _gains(self) -> Floats:
        """Of the customers who have an offered channel, with minus infinity in the other channels."""
        cut_model = self.cut_model
        gains = self._population.gains
        if self._population.has_own_channels and not cut_model.restricted:
            return gains
        used = [not channel or self.company.uses_channel(channel) for channel in cut_model.channels]
        offered = cut_model.positions[used] if any(used) else cut_model.positions
        in_offered = np.where(np.isin(np.arange(len(gains)), offered)[:, None], gains, -np.inf)
        has_channel = np.isfinite(in_offered).any(axis=0)
        return in_offered[:, has_channel] if has_channel.any() else gains

    @cached_property
    def _spends(self) -> Floats:
        """Of the same customers; 1 where the margin is on a sale."""
        spend, customers = self.cut_model.model.spend, self._gains.shape[1]
        if not (spend and self.cut_model.is_valued_by_spend):
            return np.ones(customers)
        is_known = len(self._population.spends) == customers
        return self._population.spends if is_known else np.full(customers, spend.average)

    @property
    def _is_cut_by_value(self) -> bool:
        return self.cut_model.is_valued_by_spend and self.cut_model.rule.profit

    @cached_property
    def _at_cutoff(self) -> ListFigures:
        return self._figures(self._listed)

    @cached_property
    def _listed(self) -> Listed:
        """Those inside the cutoff."""
        cut_model = self.cut_model
        if cut_model.rule.counts_rows:
            assert cut_model.depth is not None
            return self._best(cut_model.depth)
        inside = cut_model.cut_scores(self._gains, self._spends) >= cut_model.own_thresholds[:, None]
        listed = inside.any(axis=0)
        gains = np.where(inside, self._gains, -np.inf)[:, listed]
        return Listed(float(listed.mean()), gains, self._spends[listed], is_top=not self._is_cut_by_value)

    def _best(self, share: float) -> Listed:
        best_first = np.argsort(-self._gains.max(axis=0), kind="stable")
        chosen = best_first[: max(round(share * len(best_first)), 1)]
        return Listed(share, self._gains[:, chosen], self._spends[chosen])

    def _contacts_by_channel(self) -> dict[str, int]:
        """Largest first. They add up to the list's contacts."""
        model, contacts = self.cut_model.model, self._at_cutoff.contacts
        if not model.channel or not contacts:
            return {}
        picks = np.minimum(self._listed.gains.argmax(axis=0), len(model.channels))
        reached = np.round(np.cumsum(np.bincount(picks)) / len(picks) * contacts)
        counts = zip([*model.channels, "another channel"], np.diff(reached, prepend=0), strict=False)
        return {channel: int(count) for channel, count in sorted(counts, key=lambda pair: -pair[1]) if count}

    def _figures(self, listed: Listed) -> ListFigures:
        """Each customer gets their best channel."""
        share, gains = listed.share, listed.gains
        if not share:
            return ListFigures(share=0, contacts=0, recall=0, lift=0)
        cut_model = self.cut_model
        best = gains.max(axis=0)
        is_measured = listed.is_top and not cut_model.model.predicts_uplift
        recall = self._recall(share) if is_measured else self._expected_recall(share, best)
        contacts = share * self._population.count
        figures: dict[str, Any] = {"lowest_score": float(best.min())}
        spent = np.nan if self.costs is None else contacts * float(self.costs[gains.argmax(axis=0)].mean())
        if not np.isnan(spent):
            figures["cost"] = spent
        if cut_model.model.predicts_uplift:
            figures["expected_extra_sales"] = contacts * float(best.mean())
        else:
            if is_measured and not cut_model.model.is_borrowed:
                figures["recall_interval"] = list(wilson(recall, self._responders))
            sales = contacts * float(best.mean())
            if sales_range := cut_model.sales_range(sales, contacts):
                figures |= {"expected_sales": sales, "expected_sales_range": list(sales_range)}
            if sales_range and self.margin is not None and "cost" in figures:
                margin = self.margin * float(best @ listed.spends / best.sum())  # on an average sale
                figures["expected_profit"] = margin * sales - spent
                figures["expected_profit_range"] = [margin * bound - spent for bound in sales_range]
        return ListFigures(share=share, contacts=round(contacts), recall=recall, lift=recall / share, **figures)

    def _expected_recall(self, share: float, gains: Floats) -> float:
        """What the model expects, where no held-out order measures it: nobody's own uplift is ever seen."""
        possible = np.maximum(self._gains.max(axis=0), 1e-12).mean()
        return min(float(share * np.maximum(gains, 1e-12).mean() / possible), 1)

    def _recall(self, share: float) -> float:
        if self._out_of_time and self._is_out_of_time:
            return min(float(self._out_of_time.recall_at(self._held_out_depth(share))), 1)
        return self.cut_model.curve.recall_at(share)

    @cached_property
    def _responders(self) -> int:
        """The customers whom the recall is measured on."""
        rows = self._latest_rows
        return len(np.unique(rows.customers[rows.labels] if self._is_out_of_time else self.cut_model.curve.customers))

    @cached_property
    def _latest_rows(self) -> HeldOut:
        return self.evidence.held_out.take(self.evidence.held_out.splits == OOT)

    @cached_property
    def _out_of_time(self) -> Ranking | None:
        """The latest rows in the order that a list would take them: within their channel, if each has a threshold."""
        model = self.cut_model.model
        rows = self._latest_rows
        if not model.population or model.predicts_uplift or not rows.measurable:
            return None
        if not model.origins:
            return rows.ranking()
        return Ranking(-depths_within(rows.ranking(), rows.channels), rows.labels, rows.weights)

    @property
    def _is_out_of_time(self) -> bool:
        return self._out_of_time is not None and int(self._latest_rows.labels.sum()) >= FEWEST_TO_JUDGE

    def _held_out_depth(self, share: float) -> float:
        """Those who were contacted last are not all who are eligible now, so the same list reaches another depth."""
        if not len(self._population.held_out):
            return share
        return float(carried_depths(share, self._quantiles, self._population.held_out))

    @cached_property
    def _quantiles(self) -> Floats:
        return quantiles(self.cut_model.model.typical(self._population.gains))
