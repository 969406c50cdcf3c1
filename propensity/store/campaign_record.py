"""A campaign's manifest.json. These models define the stored format: a key that is added later needs a default."""

import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from propensity.specs.campaign import Campaign
from propensity.specs.product import Meaning

FORMAT = 2
MANIFEST = "manifest.json"
ASSIGNMENTS = "ledger/assignments.parquet"
AUDIENCE = "ledger/audience.parquet"
# What the codes in the `arm` column of AUDIENCE mean. ASSIGNMENTS holds the words.
ARMS = ("contact", "explore", "control")
FORMAT_1_BARRIERS = ("permitted", "not reachable", "opted out", "at the frequency cap", "in the lasting holdout")


def _inside_the_folder(file: str) -> str:
    if "\\" in file or ":" in file or {"", ".."} & set(file.split("/")):
        raise ValueError("is not a path inside the campaign's folder")
    return file


FileName = Annotated[str, AfterValidator(_inside_the_folder)]


def now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC).replace(microsecond=0)


class Record(BaseModel):
    """A part of the manifest."""

    # Building validators on first use keeps commands that never meet a campaign quick to start.
    model_config = ConfigDict(defer_build=True)


class ProductTerms(Record):
    """A product as it was offered. Later changes to its spec do not reach a campaign that was sent."""

    codes: list[str] = Field(description="What the logs call it; empty for any purchase.")
    margin: float = Field(description="On one sale, or on one unit of spend.")
    response_days: int
    model: int | None = Field(None, description="The version that scored it; none for a scores file.")
    promised_recall: float | None = None
    score_means: Meaning = "responds"
    is_valued_by_spend: bool = False
    save_rate: float | None = Field(None, description="The share of leavers whom a contact was assumed to keep.")

    @property
    def is_lapse(self) -> bool:
        return self.score_means == "lapses"

    def last_day(self, sent_on: int) -> int:
        """Of its window. To lapse is to buy nothing on `response_days` days, of which the campaign's is the first."""
        return sent_on + self.response_days - self.is_lapse

    def contact_codes(self, name: str) -> list[str]:
        """What a contact log calls its offers. An offer to stay goes by the name that the send files give it."""
        return list(dict.fromkeys([name, *self.codes])) if self.is_lapse or not self.codes else self.codes


class Totals(Record):
    """What some offers are expected to bring."""

    contacts: int
    expected_sales: float
    cost: float
    expected_profit: float
    sales_range: tuple[float, float] | None = Field(None, description="Holds nine times in ten; none if unknown.")
    profit_range: tuple[float, float] | None = None


class ProductOutlook(Totals):
    """One product's share of a plan."""

    expected_recall: float | None
    detectable_uplift: float | None
    by_channel: dict[str, int]
    funnel: dict[str, int] = Field(description="Every customer, counted at what became of them.")


class LimitUse(Record):
    """How much of a budget, a capacity or a volume the plan takes."""

    name: str
    limit: int | float
    used: float
    binds: bool
    worth_of_one_more: float


class Baselines(Record):
    """The expected profit of simpler plans with the same contacts."""

    separate_lists: float
    random: float


class BudgetPoint(Record):
    """What the best plan that spends this much would bring, estimated from a sample of the customers."""

    cost: float
    expected_sales: float
    expected_profit: float


class Outlook(Totals):
    """What a plan is expected to achieve."""

    customers: int
    customers_contacted: int
    controls: int
    explored: int
    detectable_uplift: float | None
    optimised_value: float
    upper_bound: float
    gap: float
    limits: list[LimitUse]
    baselines: Baselines
    budget_curve: list[BudgetPoint] = Field([], description="By rising cost, up to where more stops paying.")
    products: dict[str, ProductOutlook]
    channels: dict[str, Totals]


class Amendment(Record):
    """Something that was done to a campaign after it was written. It names no customer."""

    action: Literal["recheck", "cancel", "erase"]
    at: datetime.datetime = Field(default_factory=now)
    offers: int = Field(0, description="How many offers it took off the send files.")
    controls: int = Field(0, description="How many it took from the controls.")
    by_rule: dict[str, int] = Field({}, description="Both together, by the rule that withdrew them.")

    @property
    def when(self) -> str:
        return f"{self.at:%Y-%m-%d %H:%M} UTC"


class CampaignRecord(Record):
    """One run of a campaign, as a draft or committed."""

    format: int = FORMAT
    campaign: str
    date: datetime.date
    committed: bool
    spec: dict[str, Any] = Field(description="campaigns/NAME.yaml as it was, with every default filled in.")
    objective: Literal["response", "uplift"]
    customer_id: list[str]
    channels: list[str | None]
    costs: list[float] = Field(description="Of one contact in each channel.")
    stages: list[str] = Field(description='Names for the `stageN` codes of AUDIENCE. The last is "could be chosen".')
    barriers: list[str] = Field(
        list(FORMAT_1_BARRIERS), description='Names for the `barrierN` codes of AUDIENCE. The first is "permitted".'
    )
    products: dict[str, ProductTerms]
    inputs: dict[str, str] = Field(description="A digest of each source.")
    scores: dict[str, Any] | None = Field(None, description="The file of scores that it was made from, as a source.")
    list_cutoff: dict[str, Any] | None = Field(None, description="The cutoff, if `list --commit` made it.")
    outlook: Outlook
    notes: list[str]
    lists: list[FileName] = Field([], description="The files to send.")
    files: dict[FileName, str] = Field({}, description="The SHA-256 of each file. The ledger fills it in.")
    origin: str = Field(
        "", description="The SHA-256 of ASSIGNMENTS as first written, which tells a copy from another send."
    )
    sequence: int = Field(0, description="Its place in the order of commits. Drafts and format 1 have none.")
    amendments: list[Amendment] = Field([], description="Oldest first. `outlook` stays the plan as it was committed.")

    def promises_gain(self, name: str) -> bool:
        """Whether a product's scores say what its offers bring."""
        terms = self.products[name]
        if terms.is_lapse:
            return self.objective == "uplift" or terms.save_rate is not None
        return terms.score_means == "responds"

    @property
    def is_all_lapse(self) -> bool:
        return all(terms.is_lapse for terms in self.products.values())

    @property
    def cancellation(self) -> Amendment | None:
        return next((amendment for amendment in self.amendments if amendment.action == "cancel"), None)

    @property
    def standing_contacts(self) -> int:
        """The offers that are left to send."""
        return self.outlook.contacts - sum(amendment.offers for amendment in self.amendments)

    def amended(self, amendment: Amendment) -> CampaignRecord:
        return self.model_copy(update={"amendments": [*self.amendments, amendment]})

    def precedes(self, other: CampaignRecord) -> bool:
        """Whether it was committed first, so that the other was planned around it."""
        return (self.sequence, self.date, self.campaign) < (other.sequence, other.date, other.campaign)

    @property
    def day(self) -> int:
        """The date as logs count it, in days since 1970."""
        return (self.date - datetime.date(1970, 1, 1)).days

    @property
    def control_share(self) -> float:
        return float(self.spec["control"])

    @property
    def explore_share(self) -> float:
        return float(self.spec["explore"])

    def was_made_from(self, spec: Campaign) -> bool:
        """Keys that specs have gained since the record was written count as left out."""
        return Campaign.model_validate(self.spec) == spec
