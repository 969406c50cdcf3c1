"""For many products: the verdicts as one matrix of offers, for the allocation to choose from."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from propensity.campaign.allocation import Allocation
from propensity.campaign.offers import OfferMatrices, OfferMatrix
from propensity.campaign.plan import Planner
from propensity.specs.channels import channel_key
from propensity.targeting.candidates.base import Candidates, Part
from propensity.targeting.choice.addresses import close_lost_channels, deal_losers, deal_sharers, write_claims
from propensity.targeting.cutoff import Judge, Verdicts
from propensity.targeting.pipeline import Screened
from propensity.targeting.rules import IN_AUDIENCE, PERMITTED, RULE_NAMES
from propensity.targeting.tally import Tally

# How far a customer got with a product. Each stage is past all those before it.
STAGES = [*RULE_NAMES, "outside the cutoff", "could be chosen"]
# What stands in the way of a channel, whatever the product.
BARRIERS = ["permitted", *RULE_NAMES]


def offer_matrices(candidates: Candidates, channels: list[str | None]) -> OfferMatrices:
    offerings = candidates.offerings
    return OfferMatrices(
        candidates.scratch,
        [offering.name for offering in offerings],
        channels,
        STAGES,
        with_uplifts=[at for at, offering in enumerate(offerings) if offering.is_uplift or offering.product.save_rate],
        with_spends=[at for at, offering in enumerate(offerings) if offering.product.is_valued_by_spend],
    )


def allocate_offers(screened: Screened, planner: Planner, where: str) -> tuple[Allocation, list[Tally]]:
    candidates, context, parts = screened.candidates, screened.context, planner.matrices.parts
    engine, everyone = candidates.engine, candidates.households or candidates.people.relation
    planner.deal_draws(engine, context.campaign, everyone, context.room_under_cap)
    if deal_sharers(context, parts, planner.matrices.channels):
        # Sharers may be in different parts, so the arms wait until every part has been scored.
        tallies = list(candidates.visit(partial(_claim_addresses, screened.judge, planner)))
        deal_losers(engine, parts)
        explored = engine.each(partial(_draw_arms_after_claims, planner), parts.numbers)
    else:
        results = list(candidates.visit(partial(_draw_arms, screened.judge, planner)))
        explored = [counts for counts, _ in results]
        tallies = [part_tallies for _, part_tallies in results]
    allocation = planner.allocate(engine, np.sum(explored, axis=0), where)
    return allocation, [sum(by_part, Tally()) for by_part in zip(*tallies, strict=True)]


def _draw_arms(judge: Judge, planner: Planner, part: Part) -> tuple[NDArray[np.int64], list[Tally]]:
    matrix, tallies = _matrix(judge, planner.matrices, part)
    explored = planner.draw(part.number, matrix)
    planner.matrices.save(part.number, matrix)
    return explored, tallies


def _claim_addresses(judge: Judge, planner: Planner, part: Part) -> list[Tally]:
    matrix, tallies = _matrix(judge, planner.matrices, part)
    write_claims(planner, part.number, matrix)
    planner.matrices.save(part.number, matrix)
    return tallies


def _draw_arms_after_claims(planner: Planner, part: int) -> NDArray[np.int64]:
    matrix = planner.matrices.load(part)
    close_lost_channels(planner.matrices.parts, part, matrix)
    explored = planner.draw(part, matrix)
    planner.matrices.save(part, matrix, only=("permitted", "stages", "barriers"))
    return explored


def _matrix(judge: Judge, matrices: OfferMatrices, part: Part) -> tuple[OfferMatrix, list[Tally]]:
    stops, tallies = judge.stops.in_part(part), []
    matrix = matrices.blank(len(part.span))
    for product, verdicts in enumerate(judge.verdicts(part, stops)):
        _fill(matrix, product, verdicts, matrices.channels, judge.stops.offerings[product].product.save_rate)
        tallies.append(Tally.of(verdicts))
    for at, channel in enumerate(matrices.channels):
        codes = stops.barriers(channel)
        matrix.barriers[:, at] = np.where(codes == PERMITTED, 0, codes + 1)
    return matrix, tallies


def _fill(
    matrix: OfferMatrix, product: int, verdicts: Verdicts, channels: Sequence[str | None], save_rate: float | None
) -> None:
    scores, permitted, furthest = verdicts.scores, verdicts.permitted, verdicts.furthest
    rows = {channel_key(name): row for row, name in enumerate(scores.channel_names)}
    for at, channel in enumerate(channels):
        if (row := rows.get(channel_key(channel))) is None:
            continue
        matrix.probabilities[:, product, at] = scores.probabilities[row]
        matrix.inside[:, product, at] = verdicts.inside[row]
        matrix.permitted[:, product, at] = permitted[row]
        matrix.model_channels[product, at] = scores.model_channels[row, 0]
        if matrix.uplifts is not None:
            matrix.uplifts[:, product, at] = scores.gains[row] * (save_rate or 1)
    if matrix.spends is not None and scores.spends is not None:
        matrix.spends[:, product] = scores.spends
    matrix.stages[:, product] = furthest + verdicts.selected.any(axis=0)
    matrix.in_audience[:, product] = furthest >= IN_AUDIENCE
