"""What became of one product's candidates, added up over the parts."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from propensity.store.layout import Layout
from propensity.targeting.cutoff import Verdicts
from propensity.targeting.likeness import check_likeness
from propensity.targeting.lineup import Offering
from propensity.targeting.rules import PERMITTED, RULE_NAMES
from propensity.targeting.scores import InputCounts


def _no_counts() -> NDArray[np.int64]:
    return np.zeros(PERMITTED + 1, np.int64)


@dataclass(frozen=True)
class Tally:
    """Each candidate is counted at the rule that closed their last open channel."""

    scored: NDArray[np.int64] = field(default_factory=_no_counts)  # candidates with a score, by rule
    unscored: NDArray[np.int64] = field(default_factory=_no_counts)
    scores: int = 0
    inside: int = 0  # scores
    selected: int = 0  # scores
    inputs: InputCounts = field(default_factory=InputCounts)

    @classmethod
    def of(cls, verdicts: Verdicts) -> Self:
        has_score, furthest = ~np.isnan(verdicts.scores.probabilities), verdicts.furthest
        stopped = furthest[furthest != PERMITTED]
        everyone = np.bincount(stopped, minlength=PERMITTED + 1)
        everyone[PERMITTED] = len(furthest) - len(stopped)
        unscored = np.bincount(furthest[~has_score.any(axis=0)], minlength=PERMITTED + 1)
        counts = (np.count_nonzero(mask) for mask in (has_score, verdicts.inside & has_score, verdicts.selected))
        scores, inside, selected = map(int, counts)
        return cls(everyone - unscored, unscored, scores, inside, selected, verdicts.scores.inputs)

    def __add__(self, other: Self) -> Tally:
        return Tally(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    @property
    def permitted(self) -> int:
        return int(self.scored[PERMITTED])

    @property
    def left_off(self) -> dict[str, int]:
        return by_rule(self.scored + self.unscored)

    def why_nobody(self) -> str:
        """For a product of which no score is selected."""
        causes = sorted(self.left_off.items(), key=lambda cause: -cause[1])
        causes += [("outside the cutoff", self.permitted)] if self.permitted else []
        return "; ".join(f"{name}: {count:,}" for name, count in causes)

    def conclude(self, layout: Layout, offering: Offering) -> list[str]:
        """Before anything is delivered: an error if the data is unlike training's, and else notes for the analyst."""
        notes = check_likeness(layout, offering, self.inputs)
        if not self.selected and self.why_nobody():
            notes.append(f"{offering.name}: nobody is selected ({self.why_nobody()}).")
        return notes + self.inputs.notes(offering.name, offering.cut_model.model.features if offering.cut_model else [])


def by_rule(counts: NDArray[np.int64]) -> dict[str, int]:
    return {name: int(count) for name, count in zip(RULE_NAMES, counts, strict=False) if count}
