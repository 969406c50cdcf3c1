"""Lists of equal size, and what each would have achieved. A list is each row's part in it, from 0 to 1."""

from dataclasses import dataclass

import numpy as np

from propensity.backtest.results import RuleResult
from propensity.dataset.sample import Sample
from propensity.evaluation.ranking import Floats, Ranking


def top_of(ranking: Ranking, share: float) -> Floats:
    """Rows that tie at the edge share the room that is left, as a draw among them would on average."""
    above = ranking.shares[ranking.steps]
    return np.clip((share - above) / np.maximum(ranking.depths() - above, 1e-15), 0, 1)


@dataclass(frozen=True)
class Tally:
    """Counts what a list keeps of one period."""

    sample: Sample
    earnings: Floats | None  # from contacting each row; None where that is not known
    costs: Floats  # of contacting each row; NaN where that is not known

    def rows(self, listed: Floats) -> float:
        return float(self.sample.weights @ listed)

    def sales(self, listed: Floats) -> float:
        return self.rows(listed * self.sample.labels)

    def share(self, listed: Floats) -> float:
        return self.rows(listed) / self.rows(self.everyone)

    def recall(self, listed: Floats) -> float:
        return self.sales(listed) / self.sales(self.everyone)

    def profit(self, listed: Floats) -> float | None:
        if self.earnings is None or np.isnan(self.costs).any():
            return None
        return self.rows(listed * (self.earnings - self.costs))

    @property
    def everyone(self) -> Floats:
        return np.ones(len(self.sample))

    def ranking(self, scores: Floats) -> Ranking:
        return Ranking(scores, self.sample.labels, self.sample.weights)

    def rule_result(self, scores: Floats, by_model: Floats) -> RuleResult:
        ranking = self.ranking(scores)
        by_rule = top_of(ranking, self.share(by_model))
        gap = self.recall(by_model) - self.recall(by_rule)
        deviations = (self.sample.weights * (by_model - by_rule - gap))[self.sample.labels]
        return RuleResult(
            recall=self.recall(by_rule),
            sales=self.sales(by_rule),
            profit=self.profit(by_rule),
            share_for_same_sales=_share_for(ranking, self.recall(by_model)),
            gap_error=float(np.linalg.norm(deviations)) / ranking.responders,
        )


def _share_for(ranking: Ranking, recall: float) -> float:
    """The shortest list that keeps so much."""
    reached = int(np.clip(np.searchsorted(ranking.recalls, recall - 1e-12), 1, len(ranking.recalls) - 1))
    step = slice(reached - 1, reached + 1)
    return float(np.interp(recall, ranking.recalls[step], ranking.shares[step])) if recall else 0.0
