"""The figures of a readout, under the keys that its JSON has, and the conclusions drawn from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypedDict

from propensity.evaluation.experiments import FEWEST_RESPONSES, holm

SIGNIFICANCE = 0.05
# Arms whose sizes are less likely than this did not come from the planned draw.
MISMATCH = 0.001
TOO_FEW = "too few to tell"
WORKED = "it worked"
NOT_SENT = "not seen to be sent"


class ArmComparison(TypedDict, total=False):
    """A group against its controls. Where either is empty, `uplift` is none and what follows from it is left out.

    A response is a purchase under either goal, so for a lapse the rates are of staying, and more is always better.
    """

    rows: int
    responses: int
    rate: float | None
    predicted_rate: float | None
    control_rows: int
    control_responses: int
    control_rate: float | None
    cost: float
    uplift: float | None
    uplift_low: float | None
    uplift_high: float | None
    p_value: float
    p_adjusted: float
    incremental_sales: float
    incremental_sales_low: float
    incremental_sales_high: float
    incremental_profit: float
    incremental_profit_low: float
    incremental_profit_high: float
    save_rate: float  # for one lapse product: of those who would have lapsed, the share that was kept
    conclusion: str


class Recall(TypedDict, total=False):
    """The share of sales inside the cutoff, and on the list, as the explore offers show it."""

    explored_sales: int
    achieved_recall: float | None
    achieved_recall_low: float
    achieved_recall_high: float
    list_recall: float | None


class ProductFigures(ArmComparison, Recall, total=False):
    """One product's results."""

    promised_recall: float | None
    channels: dict[str, ArmComparison]


class OpenWindow(TypedDict):
    """Why a product cannot be read out yet."""

    window_closes: str
    purchases_complete_through: str


@dataclass
class CampaignFigures:
    """A campaign's results. `overall` and `channels` wait until every product's window has closed."""

    ready: bool
    waiting: dict[str, OpenWindow]
    warnings: list[str]
    come_back_on: str | None = None
    products: dict[str, ProductFigures] = field(default_factory=dict)
    channels: dict[str, ArmComparison] = field(default_factory=dict)
    overall: ArmComparison | None = None


def uplift_figures(difference: dict[str, float]) -> ArmComparison:
    return ArmComparison(
        uplift=difference["uplift"],
        uplift_low=difference["uplift_low"],
        uplift_high=difference["uplift_high"],
        p_value=difference["p_value"],
    )


def conclude(group: Sequence[ArmComparison]) -> None:
    """Judge comparisons that are looked at together, allowing for how many they are."""
    tested = [figures for figures in group if "p_value" in figures]
    for figures, adjusted in zip(tested, holm([figures["p_value"] for figures in tested]), strict=True):
        figures["p_adjusted"] = adjusted
    for figures in group:
        figures["conclusion"] = _conclusion(figures)


def _conclusion(figures: ArmComparison) -> str:
    uplift = figures["uplift"]
    if uplift is None or figures["responses"] + figures["control_responses"] < FEWEST_RESPONSES:
        return TOO_FEW
    if figures["p_adjusted"] >= SIGNIFICANCE:
        return "no clear effect"
    return WORKED if uplift > 0 else "it did harm"
