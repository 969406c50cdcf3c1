"""The rules applied: for each score, the first rule that stops it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from propensity.engines.parts import Parts
from propensity.specs.channels import ChannelKey, channel_key
from propensity.targeting.candidates.base import Part
from propensity.targeting.context import RuleContext
from propensity.targeting.lineup import Offering
from propensity.targeting.rules import IN_AUDIENCE, NO_SCORE, PERMITTED, RULE_NAMES, RULES, Stopped
from propensity.targeting.scores import NOT_OFFERED, UNSELECTED, PartScores

Codes = NDArray[np.int8]  # each the place of a rule in the list, or PERMITTED
StoppedByRule = list[tuple[int, Stopped]]  # each with its rule's code


def evaluate(context: RuleContext, audience_only: bool = False) -> StoppedByRule:
    """Work out every rule, or only those that say whom a product is for."""
    rules = RULES[:IN_AUDIENCE] if audience_only else RULES
    return [(code, stopped) for code, rule in enumerate(rules) if rule.find for stopped in rule.find(context)]


def outside_audience(findings: StoppedByRule) -> dict[int | None, str]:
    """By product, a query of the positions that it is not for, which need no score. None stands for every product."""
    queries: dict[int | None, list[str]] = {}
    for code, stopped in findings:
        if code < IN_AUDIENCE:
            queries.setdefault(stopped.product, []).append(f"SELECT position FROM ({stopped.query}) AS q")
    return {product: " UNION ALL ".join(parts) for product, parts in queries.items()}


@dataclass(frozen=True)
class PartStops:
    """The first rule that stops each of a part's candidates."""

    for_product: Codes  # by product and candidate, whatever the channel
    in_channel: Codes  # by channel and candidate, whatever the product
    channels: list[ChannelKey]
    offerings: Sequence[Offering]
    are_empty: bool
    campaign_channels: Sequence[str | None]

    def codes(self, product: int, scores: PartScores) -> Codes:
        """In the shape of the scores."""
        codes = np.full(scores.inside.shape, PERMITTED, np.int8)
        offered = np.array([self.offerings[product].is_offered_in(name) for name in scores.channel_names])
        marked = {NO_SCORE: np.isnan(scores.probabilities)}
        if not offered.all() and scores.channel_names != [None]:
            marked[NOT_OFFERED] = ~offered[scores.channels]
        for name, mask in (*marked.items(), *scores.marked.items()):
            if mask.any():
                code = RULE_NAMES.index(name if name in RULE_NAMES else UNSELECTED)
                np.minimum(codes, code, out=codes, where=mask)
        if not self.are_empty:
            np.minimum(codes, self.for_product[product], out=codes)
            rows = np.array([self._row_of(name) for name in scores.channel_names])[scores.channels]
            in_channel = (
                self.in_channel[rows[:, 0]] if rows.shape[1] == 1 else np.take_along_axis(self.in_channel, rows, 0)
            )
            np.minimum(codes, in_channel, out=codes)
        return codes

    def barriers(self, channel: str | None) -> Codes:
        """Whatever the product."""
        if channel_key(channel) not in self.channels:
            return np.full(self.in_channel.shape[1], RULE_NAMES.index(NOT_OFFERED), np.int8)
        return self.in_channel[self._row_of(channel)]

    def _row_of(self, channel: str | None) -> int:
        """A new channel is stopped by whatever stops one with no name. The last row has what stops every channel."""
        keys = (key for key in (channel_key(channel), channel_key(None)) if key in self.channels)
        return next(map(self.channels.index, keys), len(self.channels))


@dataclass(frozen=True)
class Stops:
    """Where the workers find what the rules came to."""

    offerings: Sequence[Offering]
    channels: list[ChannelKey]
    campaign_channels: Sequence[str | None]  # in each of which a score with no channel is judged
    files: Parts | None = field(default=None)  # None if no rule had anything to do

    @classmethod
    def of(cls, context: RuleContext, findings: StoppedByRule) -> Self:
        candidates = context.candidates
        keys = [channel_key(channel) for channel in candidates.channels]
        stops = cls(candidates.offerings, keys, candidates.channels if context.spec else ())
        if not findings:
            return stops
        selects = [
            f"SELECT position, CAST({code} AS TINYINT) AS code, {stops._row_of(stopped)} AS scope FROM ({stopped.query}) AS q"
            for code, stopped in findings
        ]
        candidates.scratch.spread(context.warehouse.engine, "stops", " UNION ALL ".join(selects))
        return replace(stops, files=candidates.scratch)

    def _row_of(self, stopped: Stopped) -> int:
        """In one array of the products, then the channels, then a row for everything."""
        if stopped.product is not None:
            return stopped.product
        return len(self.offerings) + (len(self.channels) if stopped.channel is None else stopped.channel)

    def in_part(self, part: Part) -> PartStops:
        products = len(self.offerings)
        codes = np.full((products + len(self.channels) + 1, len(part.span)), PERMITTED, np.int8)
        places, rows = self.files.read_span("stops", part.span) if self.files else ((), None)
        if rows:
            np.minimum.at(
                codes.ravel(), rows["scope"].to_numpy() * np.int64(len(part.span)) + places, rows["code"].to_numpy()
            )
            np.minimum(codes[products:-1], codes[-1], out=codes[products:-1])
        return PartStops(
            codes[:products], codes[products:], self.channels, self.offerings, not rows, self.campaign_channels
        )
