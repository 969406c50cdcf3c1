"""The cutoff, among those whom the rules let through.

A threshold is known for each row alone. `top` and `share` are counted here, once, without bringing the rows together:
the parts report how many gains fall in each narrow step, and only the step that holds the edge is looked at closely.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.audience.draws import draws
from propensity.engines.parts import Parts
from propensity.evaluation.ranking import Floats
from propensity.targeting.candidates.base import Candidates, Part, RepeatedRows
from propensity.targeting.rules import PERMITTED, RULE_NAMES, UNLIKE_TRAINING
from propensity.targeting.scores import FURTHER_ROWS, PartScores
from propensity.targeting.stops import Codes, PartStops, Stops

STEPS = 2**14  # of a gain, between 0 and 1
Positions = NDArray[np.int64]  # ascending
NOBODY: Positions = np.empty(0, np.int64)


@dataclass(frozen=True)
class Verdicts:
    """One product's scores for one part, with what the rules and the cutoff made of each."""

    scores: PartScores
    codes: Codes
    inside: NDArray[np.bool_]

    @property
    def permitted(self) -> NDArray[np.bool_]:
        return self.codes == PERMITTED

    @property
    def selected(self) -> NDArray[np.bool_]:
        return self.inside & self.permitted

    @property
    def furthest(self) -> Codes:
        """For each candidate, the rule that closed their last open channel, or PERMITTED."""
        return self.codes.max(axis=0)


@dataclass(frozen=True)
class Edge:
    """Where a counted cutoff falls."""

    gain: float
    lost_the_draw: Positions = field(default_factory=lambda: NOBODY)  # of those who tie at that gain


@dataclass(frozen=True)
class Judge:
    """Gives any part's verdicts. It is sent to the workers."""

    stops: Stops
    saved: Parts | None = None  # has the scores of the products in `edges`, which had to be seen twice
    edges: dict[int, Edge | None] = field(default_factory=dict)
    further_rows: Positions = field(default_factory=lambda: NOBODY)
    unlike_training: frozenset[int] = frozenset()  # products; it shows only once all their rows have been seen

    def verdicts(self, part: Part, stops: PartStops | None = None) -> Iterator[Verdicts]:
        """For each product in turn."""
        stops = stops or self.stops.in_part(part)
        for product in range(len(self.stops.offerings)):
            if self.saved and product in self.edges:
                verdicts = self._cut(part, self.saved.unstash(f"scores{product}", part.number), self.edges[product])
            else:
                verdicts = _uncut(part, stops, product)
            if product in self.unlike_training:
                np.minimum(verdicts.codes, RULE_NAMES.index(UNLIKE_TRAINING), out=verdicts.codes)
            yield verdicts

    def _cut(self, part: Part, verdicts: Verdicts, edge: Edge | None) -> Verdicts:
        further = _places_in(part, self.further_rows)
        verdicts.codes[:, further] = np.minimum(verdicts.codes[:, further], RULE_NAMES.index(FURTHER_ROWS))
        if edge is None:
            return verdicts
        inside = verdicts.scores.gains >= edge.gain
        inside[:, _places_in(part, edge.lost_the_draw)] = False
        return replace(verdicts, inside=inside)


def _uncut(part: Part, stops: PartStops, product: int) -> Verdicts:
    scores = part.score(product)
    if scores.channel_names == [None] and stops.campaign_channels:
        scores = scores.in_each(stops.campaign_channels)
    return Verdicts(scores, stops.codes(product, scores), scores.inside)


def _places_in(part: Part, positions: Positions) -> NDArray[np.int64]:
    start, end = np.searchsorted(positions, [part.span.start, part.span.stop])
    return positions[start:end] - part.span.start


def settle_cutoffs(candidates: Candidates, stops: Stops, one_row_each: bool) -> Judge:
    """With `one_row_each`, and wherever customers are counted, only each customer's best row is let through."""
    products = range(len(candidates.offerings))
    counted = [product for product in products if candidates.counts_rows(product)]
    repeated = candidates.repeated_rows if counted or one_row_each else None
    if not counted and not repeated:
        return Judge(stops)
    seen_twice, saved = list(products) if repeated else counted, candidates.scratch
    list(candidates.visit(partial(_save_scores, stops, saved, seen_twice)))
    further_rows = _further_rows(candidates, repeated) if repeated else NOBODY
    edges = {
        product: _edge(candidates, product, partial(_best_gains, saved, product, further_rows))
        if product in counted
        else None
        for product in seen_twice
    }
    return Judge(stops, saved, edges, further_rows)


def _save_scores(stops: Stops, saved: Parts, products: list[int], part: Part) -> None:
    part_stops = stops.in_part(part)
    for product in products:
        verdicts = _uncut(part, part_stops, product)
        saved.stash(f"scores{product}", part.number, verdicts)
        best = np.where(verdicts.permitted, verdicts.scores.gains, -np.inf).max(axis=0)
        saved.save(part.number, {f"best{product}_": best})


def _best_gains(saved: Parts, product: int, further_rows: Positions, part: Part) -> Floats:
    """Each candidate's, in a permitted channel; minus infinity for those who have none."""
    gains = saved.load(part.number, f"best{product}_")
    gains[_places_in(part, further_rows)] = -np.inf
    return gains


def _further_rows(candidates: Candidates, repeated: RepeatedRows) -> Positions:
    """All but one row of each customer: of their latest, the one that gains most."""
    best_gains = partial(_best_gains, candidates.scratch, 0, NOBODY)
    gains = np.concatenate(list(candidates.visit(lambda part: best_gains(part)[_places_in(part, repeated.position)])))
    order = np.lexsort((-gains, ~repeated.is_latest, repeated.customer))
    is_further = np.diff(repeated.customer[order]) == 0
    return np.sort(repeated.position[order[1:][is_further]])


def _steps(gains: Floats) -> NDArray[np.int64]:
    """From 0 for a gain of 1, down to those who have none."""
    return (STEPS - np.floor(np.maximum(gains, -1 - 1 / STEPS) * STEPS)).astype(np.int64)


def _count_steps(best_gains: partial[Floats], part: Part) -> NDArray[np.int64]:
    return np.bincount(_steps(best_gains(part)), minlength=2 * STEPS + 2)[:-1]


def _in_step(best_gains: partial[Floats], step: int, part: Part) -> tuple[Floats, NDArray[np.int64]]:
    """The distinct gains in the step, and how many candidates have each."""
    gains = best_gains(part)
    return np.unique(gains[_steps(gains) == step], return_counts=True)


def _tied_at(best_gains: partial[Floats], gain: float, part: Part) -> pa.Table:
    places = np.flatnonzero(best_gains(part) == gain)
    return pa.table({"position": part.span.start + places, "key": part.keys(places)})


def _edge(candidates: Candidates, product: int, best_gains: partial[Floats]) -> Edge:
    by_step = sum(candidates.visit(partial(_count_steps, best_gains)), np.zeros(2 * STEPS + 1, np.int64))
    size = candidates.offerings[product].product.cutoff.size(int(by_step.sum()))
    if not size:
        return Edge(np.inf)
    step = int(np.searchsorted(np.cumsum(by_step), size))
    room = size - int(by_step[:step].sum())

    by_part = list(candidates.visit(partial(_in_step, best_gains, step)))
    gains, counts = (np.concatenate(arrays) for arrays in zip(*by_part, strict=True))
    order = np.argsort(-gains)
    gain = float(gains[order[np.searchsorted(np.cumsum(counts[order]), room)]])
    room -= int(counts[gains > gain].sum())
    if room == counts[gains == gain].sum():
        return Edge(gain)

    parts_with_ties = [number for number, (part_gains, _) in enumerate(by_part) if gain in part_gains]
    tied = pa.concat_tables(candidates.visit(partial(_tied_at, best_gains, gain), parts_with_ties))
    by_draw = np.argsort(draws(tied["key"], "tie"), kind="stable")
    return Edge(gain, np.sort(tied["position"].to_numpy()[by_draw[room:]]))
