"""products/NAME.yaml"""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, TypeAdapter, field_validator, model_validator

from propensity.specs.data import Contacts, Purchases
from propensity.specs.errors import suggestion
from propensity.specs.fields import Count, Day, Names, Number, Share, Spec, Text, as_list
from propensity.specs.loading import inline
from propensity.specs.source import Source
from propensity.specs.words import WORDS, Words

NEVER = 100_000  # days
LONGEST_WINDOW = 3650  # days
CONTACT_RESPONSE_DAYS, MONTHLY_RESPONSE_DAYS, LAPSE_DAYS = 14, 30, 60
CALIBRATION_METHODS = ("platt", "beta", "isotonic")

Goal = Literal["buy", "lapse"]
# What a score is: the chance of buying once contacted, the chance of buying with no contact, how much a customer is
# like those who own the product, or the chance of buying nothing.
Meaning = Literal["responds", "buys anyway", "like owners", "lapses"]
Amount = Annotated[Number, Field(gt=0)]
UNKNOWN_GAIN = (
    "gives the chance of lapsing, which is not what a contact gains. State the share of leavers whom a contact keeps, "
    "as in `save_rate: 10%`; or measure it: commit a list, wait for its window, and set `objective: uplift`."
)


class LabelledTable(Source):
    """One row for each past contact, with what was known before it and whether it led to a sale."""

    target: Text
    positive: Text | None = Field(None, description="The target's value for a response, where it is not obvious.")
    id: Text | None = None
    date: Text | None = None
    channel: Text | None = None
    weight: Text | None = Field(None, description="How many customers a row stands for.")
    base_rate: Annotated[Share, Field(gt=0, lt=1)] | None = Field(
        None, description="The true response rate, where non-responders were sampled."
    )
    ordered: bool = Field(False, description="The rows are in time order, oldest first.")
    other_products: Names = Field([], description="Makes it a table of who owns what; `holdings:` sets it.")

    @model_validator(mode="after")
    def _one_role_each(self) -> Self:
        named = [name.lower() for name in (self.target, self.id, self.date, self.channel, self.weight) if name]
        if len(set(named)) < len(named):
            raise ValueError("uses one column twice. Target, id, date, channel and weight each need their own")
        if self.weight and self.base_rate:
            raise ValueError("has `weight:` and `base_rate:`, which both say how it was sampled. Keep one")
        return self


class Cutoff(Spec):
    """How far down the ranking to contact. With no rule, keep 90% of sales."""

    recall: Annotated[Share, Field(gt=0)] | None = None
    confidence: Annotated[Share, Field(ge=0.5, lt=1)] = 0.9
    lift: Annotated[Number, Field(ge=1)] | None = None
    top: Annotated[Count, Field(gt=0)] | None = None
    share: Annotated[Share, Field(gt=0)] | None = None
    profit: bool = False

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if len(self._given()) > 1:
            raise ValueError(f"has {' and '.join(self._given())}. Keep one")
        return self

    def _given(self) -> list[str]:
        return [rule for rule in ("recall", "lift", "top", "share", "profit") if getattr(self, rule)]

    @property
    def rule(self) -> str:
        return next(iter(self._given()), "recall")

    @property
    def counts_rows(self) -> bool:
        """Whether it is a number of customers, and so cannot be known one row at a time."""
        return self.rule in ("top", "share")

    def size(self, candidates: int) -> int:
        return min(self.top or max(int((self.share or 1) * candidates + 0.5), 1), candidates)

    @property
    def promised_recall(self) -> float:
        return self.recall or 0.9


class Treatment(Spec):
    """A table's randomised arms. Each treated arm is a channel."""

    column: Text
    control: Text


class Selection(Spec):
    """Which features to keep."""

    top: Annotated[Count, Field(gt=0)] | None = Field(None, description="Keep this many features, and the channel.")
    keep: Names = Field([], description="Features to keep even if they look unstable.")


class Split(Spec):
    """Which rows are held out."""

    test_size: Annotated[Share, Field(gt=0, le=0.5)] = 0.2
    oot_dates: Annotated[list[Day], BeforeValidator(as_list)] = Field([], description="Left out, the latest dates.")
    oot_size: Annotated[Share, Field(gt=0)] = Field(1, description="The share of customers held out on those dates.")


class SpendMargin(Spec):
    """A profit that differs by customer."""

    share_of_spend: Annotated[Share, Field(gt=0)]


def _never(days: Any) -> Any:
    return NEVER if str(days).lower() == "never" else days


class Product(Spec):
    """What is sold, what to learn it from, and how far down the ranking to contact."""

    title: Text | None = None
    goal: Goal = Field("buy", description="Find who will buy, or which active customers will stop.")
    table: LabelledTable | None = Field(None, description="Left out, the product is built from the logs.")
    codes: Names = Field([], description="What the logs call it, if not by its name; or `all`, for any purchase.")
    like: Names = Field([], description="Products, or codes of the log, that it borrows from while it has few sales.")
    contacts: Contacts | None = None
    purchases: Purchases | None = None
    response_days: Annotated[Count, Field(gt=0, le=LONGEST_WINDOW)] | None = None
    active_days: Annotated[Count, Field(gt=0, le=LONGEST_WINDOW)] = Field(
        90, description="With `goal: lapse`, whoever bought within this many days is active."
    )
    repeat_after_days: Annotated[Annotated[Count, Field(le=NEVER)] | None, BeforeValidator(_never)] = None
    eligible: Text | None = Field(None, description="An SQL condition on customers' columns and features.")
    channels: Names = Field([], description="Those to offer. Left out, all that the data has.")
    exclude: Names = []
    known_in_advance: Names = Field([], description="Columns that look like leaks and are not.")
    expect_change: Names = Field(
        [], description="Columns that may be unlike the training data without stopping a list."
    )
    cutoff: Cutoff = Cutoff.model_construct()
    margin: Amount | SpendMargin | None = Field(None, description="Profit on one sale, or on a customer who stays.")
    save_rate: Annotated[Share, Field(gt=0)] | None = Field(
        None, description="Of those who would lapse, the share whom a contact keeps."
    )
    cost: Annotated[Number, Field(ge=0)] | None = Field(None, description="Of a contact whose channel has no cost.")
    selection: Selection = Selection.model_construct()
    split: Split = Split.model_construct()
    affinity: Names = Field(["auto"], description="auto, none, or the methods whose scores become features.")
    objective: Literal["response", "uplift"] = "response"
    treatment: Treatment | None = None
    calibration: Text = "auto"
    seed: Annotated[Count, Field(lt=2**31)] = 0

    @field_validator("calibration")
    @classmethod
    def _calibration(cls, name: str) -> str:
        known = ("auto", *CALIBRATION_METHODS)
        if name.lower() in known:
            return name.lower()
        if not re.fullmatch(r"\w[\w.]*:\w+", name):
            raise ValueError(f"is neither a known method nor package.module:Class. {suggestion(name, known)}")
        return name

    @field_validator("margin", mode="before")
    @classmethod
    def _margin(cls, given: Any) -> Any:
        """Its shape says which kind was meant, so that an error speaks of that kind alone."""
        if isinstance(given, dict | SpendMargin):
            return SpendMargin.model_validate(given)
        return None if given is None else TypeAdapter(Amount, config={"allow_inf_nan": False}).validate_python(given)

    @field_validator("affinity")
    @classmethod
    def _affinity(cls, names: list[str]) -> list[str]:
        return list(dict.fromkeys(name.lower() for name in names)) or ["none"]

    @model_validator(mode="before")
    @classmethod
    def _implied_settings(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if isinstance(table := given.get("table"), dict) and "treatment" in table:
            given = given | {
                "treatment": table["treatment"],
                "table": {key: table[key] for key in table if key != "treatment"},
            }
        if given.get("objective") == "uplift" and given.get("margin") and not given.get("cutoff"):
            given = given | {"cutoff": {"profit": True}}
        if given.get("goal") == "lapse":  # buying is what keeps a customer on this list, so nobody is an owner
            given = given | {"repeat_after_days": 0}
        return given

    @model_validator(mode="after")
    def _fits_its_goal(self) -> Self:
        if self.goal == "buy":
            if unused := sorted(self.model_fields_set & {"active_days", "save_rate"}):
                raise ValueError(f"`{unused[0]}:` is for `goal: lapse`. Add that, or remove it")
        elif self.table:
            raise ValueError("`goal: lapse` is learnt from `purchases:`, and this one has `table:`. Remove one")
        elif self.contacts:
            raise ValueError("`goal: lapse` is learnt from purchases alone. Remove `contacts:` here")
        elif self.save_rate and self.objective == "uplift":
            raise ValueError("`save_rate:` assumes what `objective: uplift` measures. Keep one")
        return self

    @property
    def words(self) -> Words:
        return WORDS[self.goal]

    @property
    def is_valued_by_spend(self) -> bool:
        return isinstance(self.margin, SpendMargin)

    @property
    def unit_margin(self) -> float | None:
        """The profit on one sale; or on one unit of spend, if it `is_valued_by_spend`."""
        return self.margin.share_of_spend if isinstance(self.margin, SpendMargin) else self.margin

    @property
    def has_unknown_gain(self) -> bool:
        """The chance of lapsing does not say whom a contact keeps."""
        return self.goal == "lapse" and self.objective != "uplift" and not self.save_rate

    @property
    def score_worth(self) -> float | None:
        """The profit from a contact whose score is 1, as for `unit_margin`."""
        if self.unit_margin is None or self.has_unknown_gain:
            return None
        return self.unit_margin * (self.save_rate or 1)

    @model_validator(mode="after")
    def _has_controls(self) -> Self:
        if self.table and self.objective == "uplift" and not self.treatment:
            raise ValueError(
                "`objective: uplift` needs randomised controls, because only customers left out by chance show who "
                "would have bought anyway. Name them, as in `treatment: {column: segment, control: No E-Mail}`"
            )
        if self.treatment and (not self.table or self.table.channel):
            raise ValueError(
                "`treatment:` names a column of `table:`, and its arms are the channels. Add `table:`, with no `channel:`"
            )
        return self

    @property
    def is_any_purchase(self) -> bool:
        return [code.lower() for code in self.codes] == ["all"]

    def log_codes(self, name: str) -> list[str]:
        """What the logs call it. No codes at all stand for any purchase."""
        return [] if self.is_any_purchase else self.codes or [name]

    @property
    def window_days(self) -> int:
        """`response_days`, or its default."""
        if self.goal == "lapse":
            return self.response_days or LAPSE_DAYS
        is_contacted = self.contacts or self.objective == "uplift"
        return self.response_days or (CONTACT_RESPONSE_DAYS if is_contacted else MONTHLY_RESPONSE_DAYS)

    @property
    def from_holdings(self) -> bool:
        return bool(self.table and self.table.other_products)

    @property
    def score_meaning(self) -> Meaning:
        if self.from_holdings:
            return "like owners"
        if self.goal == "lapse":
            return "lapses"
        return "responds" if self.table or self.contacts or self.objective == "uplift" else "buys anyway"

    def leak_remedies(self, columns: list[str]) -> str:
        """The lines to paste, each with what the spec has there already."""
        return (
            "To leave it out, put this line in the product's file and build again:\n"
            f"  exclude: {inline([*self.exclude, *columns])}\n"
            "If it really is known before the contact:\n"
            f"  known_in_advance: {inline([*self.known_in_advance, *columns])}"
        )
