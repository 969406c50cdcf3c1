"""propensity.yaml"""

from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from pydantic import Field, field_validator

from propensity.specs.channels import channel_key
from propensity.specs.data import Contacts, Customers, Holdings, OptOutSources, Purchases, Ratings
from propensity.specs.deployment import Deployment, Mlflow, Spark
from propensity.specs.errors import suggestion
from propensity.specs.fields import Count, Names, Number, Share, Spec, Text


class Channel(Spec):
    """A way to reach customers."""

    cost: Annotated[Number, Field(ge=0)] | None = Field(None, description="Of one contact.")
    reachable: Text | None = Field(None, description="An SQL condition on customers' columns and features.")


class FrequencyCap(Spec):
    """The most contacts that one customer may have within so many days."""

    contacts: Annotated[Count, Field(gt=0)]
    days: Annotated[Count, Field(gt=0, le=3650)]


class Company(Spec):
    """What all products share."""

    customer_id: Names = Field([], description="The id column, or several for a composite key.")
    timezone: Text = Field("UTC", description="Of every time that carries no offset.")
    currency: Text | None = Field(None, description="Of margins, costs and budgets, such as EUR or £. Only shown.")
    labels: dict[Text, Text] = Field({}, description="What reports and reasons call a feature, by its column name.")
    engine: Literal["duckdb", "spark"] = "duckdb"
    customers: Customers | None = None
    contacts: Contacts | None = None
    purchases: Purchases | None = None
    ratings: Ratings | None = None
    holdings: Holdings | None = None
    channels: dict[Text, Channel | None] = {}
    opt_outs: OptOutSources = []
    frequency_cap: FrequencyCap | None = None
    holdout: Annotated[Share, Field(lt=1)] = Field(0, description="A share of customers who are never contacted.")
    spark: Spark = Spark.model_construct()
    deploy: Deployment = Deployment.model_construct()
    tracking: bool = Field(True, description="Record each build in MLflow.")
    mlflow: Mlflow = Mlflow.model_construct()
    product_defaults: dict[str, Any] = Field({}, description="Settings for every product that leaves them out.")

    def channel(self, name: str | None) -> Channel | None:
        key = channel_key(name)
        return next((spec for declared, spec in self.channels.items() if channel_key(declared) == key), None)

    def uses_channel(self, name: str | None) -> bool:
        """A company that lists no channels uses them all."""
        return not self.channels or channel_key(name) in map(channel_key, self.channels)

    @property
    def has_rules_by_channel(self) -> bool:
        """Whether someone may be contacted in one channel and not in another."""
        is_reach_limited = any(channel and channel.reachable for channel in self.channels.values())
        return is_reach_limited or any(source.channel for source in self.opt_outs)

    @property
    def has_contact_rules(self) -> bool:
        return bool(self.has_rules_by_channel or self.opt_outs or self.frequency_cap or self.holdout or self.customers)

    @field_validator("timezone")
    @classmethod
    def _timezone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except ZoneInfoNotFoundError, ValueError, OSError:
            raise ValueError(f"is not a time zone. {suggestion(name, sorted(available_timezones()))}") from None
        return name
