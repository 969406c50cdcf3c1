"""A cutoff rule, worked out for one model."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.evaluation.cutoffs import CutoffCurve
from propensity.evaluation.ranking import Floats
from propensity.model.model import Model
from propensity.model.naming import FeatureNames
from propensity.specs.channels import channel_key
from propensity.specs.company import Company
from propensity.specs.errors import InputError, listing
from propensity.specs.product import UNKNOWN_GAIN, Cutoff, Meaning, Product


@dataclass(frozen=True)
class CutModel:
    """A product as it is offered today: its model, channels and cutoff. None of this needs retraining."""

    name: str
    version: int
    model: Model
    rule: Cutoff
    channels: list[str | None]  # those to offer; [None] for a product with no channels
    positions: NDArray[np.int32]  # of those channels, in the model
    restricted: bool  # the spec lists the channels
    meaning: Meaning
    curve: CutoffCurve
    depth: float | None  # the share of the latest customers that each threshold lets in; None for profit
    thresholds: Floats  # for each offered channel, when customers are scored in all of them
    own_thresholds: Floats  # for each channel position, when rows come with a channel
    names: FeatureNames
    is_valued_by_spend: bool = False

    def cut_scores(self, gains: Floats, spends: Floats | None) -> Floats:
        """What the thresholds are for. Whether a contact pays depends on the customer's spend too."""
        return gains * spends if spends is not None and self.rule.profit else gains

    @property
    def origins(self) -> dict[str, tuple[str, str]]:
        """For a model built from logs, each feature's table and its name there."""
        return {name: (table, column) for name, (table, column) in self.model.origins.items()}

    @property
    def promise(self) -> float | None:
        """A borrowed cutoff aims at its recall, and promises none."""
        return self.rule.promised_recall if self.rule.rule == "recall" and not self.model.is_borrowed else None

    @property
    def buys_anyway(self) -> bool:
        """It learnt from no contacts, so its sales are not what a campaign earns."""
        return self.meaning == "buys anyway"

    @property
    def predicts_sales(self) -> bool:
        """A table of who owns what has no time in it, so its scores add up to no number of sales."""
        return self.meaning != "like owners"

    def sales_range(self, expected: float, contacts: float) -> tuple[float, float] | None:
        """The 90% range around a sum of its probabilities; None unless it `predicts_sales`."""
        return self.model.movement.sales_range(expected, contacts) if self.predicts_sales else None


def make_cut_model(
    name: str, version: int, model: Model, product: Product, company: Company, curve: CutoffCurve | None = None
) -> CutModel:
    """`curve` stands in for the model's own, to try the rule on another model's scores."""
    if model.predicts_uplift != (product.objective == "uplift"):
        raise InputError(f'"{name}" has another `objective:` than its model. Run `propensity build {name}` first.')
    if model.goal != product.goal:
        raise InputError(f'"{name}" has another `goal:` than its model. Run `propensity build {name}` first.')
    if product.is_valued_by_spend and not model.spend:
        raise InputError(
            f'"{name}" has `share_of_spend`, and version {version} has not learnt what customers spend. Run '
            f"`propensity build {name}` first."
        )
    rule, where, slots = product.cutoff, f"products/{name}.yaml", len(model.calibration.curves)
    treated = [model.channels[at] for at in model.treated_positions]
    # A model that knows no channels serves each of the company's. A table needs no channel where no rule tells them apart.
    unnamed = product.table and not company.has_rules_by_channel
    channels: list[str | None] = [*(product.channels or treated or ([] if unnamed else company.channels))] or [None]
    spelt_in_model = {channel_key(name): name for name in model.channels}
    spellings = [name if name in model.channels else spelt_in_model.get(channel_key(name), name) for name in channels]
    positions = model.channel_positions(pa.array(spellings, pa.string()))
    if (
        model.channel
        and product.channels
        and (unknown := (positions > len(model.channels)) | (positions == model.control_positions[positions])).any()
    ):
        raise InputError(
            f'{where}: `channels:` has "{channels[unknown.argmax()]}", in which nobody was contacted, so the model '
            f"cannot score it. Choose from {listing(treated)}."
        )
    if model.channel:
        positions, first = np.unique(positions, return_index=True)
        channels = [channels[at] for at in first]
    usual = curve or (model.channel_curve if model.origins else model.cutoff_curve)
    cut_model = partial(
        CutModel,
        name,
        version,
        model,
        rule,
        channels,
        positions,
        bool(product.channels),
        product.score_meaning,
        usual,
        names=FeatureNames.of(name, product, company),
        is_valued_by_spend=product.is_valued_by_spend,
    )
    if rule.profit:
        if product.has_unknown_gain:
            raise InputError(f"{where}: has a profit cutoff, but its model {UNKNOWN_GAIN}")
        if product.score_worth is None:
            raise InputError(f"{where}: a profit cutoff needs the profit on one sale. Add a line such as `margin: 12`.")
        # A channel that the company does not use needs no cost.
        free = 0 if model.predicts_uplift else None
        costs = [
            contact_cost(
                channel, product, company, where, free if not channel or company.uses_channel(channel) else np.inf
            )
            for channel in channels
        ]
        thresholds = np.array(costs) / product.score_worth
        by_position = np.full(slots, thresholds.max())  # a channel that is not offered gets the strictest
        np.minimum.at(by_position, positions, thresholds)
        return cut_model(None, thresholds, by_position)
    offered = positions.tolist() if product.channels else None
    depth = _depth(rule, usual, model.candidates, offered)
    by_channel = curve or model.channel_curve
    if depth == 0 and not curve:
        raise InputError(
            f"{where}: no list reaches a lift of {rule.lift:g}; the best is {np.floor(usual.best_lift() * 10) / 10}. "
            "Ask for a lower lift, or choose by recall, share or top."
        )
    everywhere = np.broadcast_to(by_channel.thresholds_at(_depth(rule, by_channel, model.candidates, offered)), slots)
    return cut_model(depth, everywhere[positions], np.broadcast_to(usual.thresholds_at(depth), slots))


def _depth(rule: Cutoff, curve: CutoffCurve, customers: int, channels: list[int] | None) -> float:
    if rule.lift:
        return curve.depth_for_lift(rule.lift)
    if rule.top:
        return min(rule.top / customers, 1)
    return rule.share or curve.depth_for_recall(rule.promised_recall, rule.confidence, channels)


def contact_cost(
    channel: str | None, product: Product, company: Company, where: str, default: float | None = None
) -> float:
    spec = company.channel(channel)
    cost = spec.cost if spec and spec.cost is not None else product.cost
    if cost is None and default is not None:
        return default
    if cost is None:
        in_channel = f", or `channels: {{{channel}: {{cost: 0.04}}}}` to propensity.yaml" if channel else ""
        raise InputError(f"{where}: profit needs the cost of one contact. Add `cost: 0.04` here{in_channel}.")
    return cost
