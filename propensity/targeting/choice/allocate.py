"""For many products: the verdicts as one matrix of offers, for the allocation to choose from."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from propensity.campaign.allocation import Allocation
from propensity.campaign.offers import OfferMatrices, OfferMatrix
from propensity.campaign.plan import Planner
from propensity.specs.channels import channel_key
from propensity.targeting.candidates.base import Candidates, Part, distinct_channels
from propensity.targeting.cutoff import Judge, Verdicts
from propensity.targeting.pipeline import Screened
from propensity.targeting.rules import IN_AUDIENCE, PERMITTED, RULE_NAMES
from propensity.targeting.tally import Tally

# How far a customer got with a product. Each stage is past all those before it.
STAGES = [*RULE_NAMES, "outside the cutoff", "could be chosen"]
# What stands in the way of a channel, whatever the product.
BARRIERS = ["permitted", *RULE_NAMES]


def offer_matrices(candidates: Candidates) -> OfferMatrices:
    """A campaign uses the channels of propensity.yaml or, if that has none, all that are on offer."""
    channels = distinct_channels(candidates.warehouse.company.channels or sorted(candidates.channels, key=str))
    products = [offering.name for offering in candidates.offerings]
    return OfferMatrices(candidates.scratch, products, channels or [None], candidates.offerings[0].is_uplift, STAGES)


def allocate_offers(screened: Screened, planner: Planner, where: str) -> tuple[Allocation, list[Tally]]:
    candidates, context = screened.candidates, screened.context
    planner.deal_draws(candidates.engine, context.campaign, candidates.people.relation, context.room_under_cap)
    explored, tallies = zip(*candidates.visit(partial(_draw_arms, screened.judge, planner)), strict=True)
    allocation = planner.allocate(candidates.engine, np.sum(explored, axis=0), where)
    return allocation, [sum(by_part, Tally()) for by_part in zip(*tallies, strict=True)]


def _draw_arms(judge: Judge, planner: Planner, part: Part) -> tuple[NDArray[np.int64], list[Tally]]:
    matrices, stops, tallies = planner.matrices, judge.stops.in_part(part), []
    matrix = matrices.blank(len(part.span))
    for product, verdicts in enumerate(judge.verdicts(part, stops)):
        _fill(matrix, product, verdicts, matrices.channels)
        tallies.append(Tally.of(verdicts))
    for at, channel in enumerate(matrices.channels):
        codes = stops.barriers(channel)
        matrix.barriers[:, at] = np.where(codes == PERMITTED, 0, codes + 1)
    return planner.draw(part.number, matrix), tallies


def _rows_for(verdicts: Verdicts, channels: Sequence[str | None]) -> list[int | None]:
    """For each of the campaign's channels, the row of the scores that has it. A model with no channels serves them all."""
    names = verdicts.scores.channel_names
    rows = {channel_key(name): row for row, name in enumerate(names)}
    return [0 if names == [None] else rows.get(channel_key(channel)) for channel in channels]


def _fill(matrix: OfferMatrix, product: int, verdicts: Verdicts, channels: Sequence[str | None]) -> None:
    scores, permitted, furthest = verdicts.scores, verdicts.permitted, verdicts.furthest
    for at, row in enumerate(_rows_for(verdicts, channels)):
        if row is None:
            continue
        matrix.probabilities[:, product, at] = scores.probabilities[row]
        matrix.inside[:, product, at] = verdicts.inside[row]
        matrix.permitted[:, product, at] = permitted[row]
        matrix.model_channels[product, at] = scores.model_channels[row, 0]
        if matrix.uplifts is not None:
            matrix.uplifts[:, product, at] = scores.gains[row]
    matrix.stages[:, product] = furthest + verdicts.selected.any(axis=0)
    matrix.in_audience[:, product] = furthest >= IN_AUDIENCE
