"""The logs and the customer list of propensity.yaml, and features/NAME.yaml."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from propensity.specs.fields import Count, Cron, Day, Names, Text, as_list
from propensity.specs.source import Source

Delay = Annotated[Count, Field(le=3650)]


class LogSource(Source):
    """A table of things that happened to customers."""

    time: Text
    product: Text | None = Field(None, description="Left out, every row is about the product that names this log.")
    complete_through: Day | None = Field(None, description="Left out, the last whole day in the log.")


class Contacts(LogSource):
    """The log of messages sent."""

    channel: Text | None = None
    campaign: Text | None = Field(None, description="With `purchases.campaign`, campaigns may overlap.")
    until: Text | None = Field(None, description="The last day of this contact's own window.")


class Purchases(LogSource):
    """The log of sales and refunds."""

    amount: Text | None = Field(None, description="A negative amount is a refund.")
    order: Text | None = Field(None, description="With it, frequency counts orders and not lines.")
    campaign: Text | None = Field(None, description="A purchase that names one is credited to its contact only.")


class Ratings(Source):
    """What customers thought of items."""

    item: Text
    rating: Text
    time: Text


class Holdings(Source):
    """A table of who owns what."""

    products: Names = Field(min_length=2, description="Columns of 0 and 1. The other columns are features.")


class OptOuts(Source):
    """People who must not be contacted. A row stops whoever its id, or any one of its `by` columns, names."""

    id: Names = Field([], description="Its own name for the customer id.")
    by: dict[Text, Text] = Field({}, description="Its column: a column of the customers, or a rule on them.")
    channel: Text | None = Field(None, description="Left out, or where a cell is empty, every channel is stopped.")
    channels: dict[Text, Annotated[Names, Field(min_length=1)]] = Field(
        {}, description="The channels that each of its words means; `none` stops nothing."
    )

    @model_validator(mode="after")
    def _words_have_a_column(self) -> Self:
        if self.channels and not self.channel:
            raise ValueError("has `channels:`, and needs `channel:`, the column that holds those words")
        return self


OptOutSources = Annotated[list[OptOuts], BeforeValidator(lambda given: given if isinstance(given, list) else [given])]


class Published(Source):
    """A table whose rows become known some time after their date."""

    partition_col_name: Text | None = None
    partition_col_format: Text | None = Field(None, description="As for strptime; left out, any usual spelling.")
    start_date: Day | None = Field(None, description="Anything dated earlier is ignored.")
    day_delay: Delay = 0
    week_delay: Delay = 0
    month_delay: Delay = 0
    schedule: Cron | None = Field(None, description="A cron line: when it is published, and so how often.")
    drop_duplicates: bool = False


class Customers(Published):
    """Who is a customer, and from when until when."""

    since: Text | None = None
    until: Text | None = None


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


class FeatureTable(Published):
    """What was known about customers, and when."""

    name: Text
    kind: Annotated[Literal["snapshot", "events", "static"], BeforeValidator(_lower)] = "snapshot"
    description: str = ""
    primary_key: Names = Field(min_length=1, description="The customer id, or a part of a composite one.")
    features: Names = Field([], description="Left out, every other column.")
    time: Text | None = None
    windows: Annotated[list[Annotated[Delay, Field(gt=0)]], BeforeValidator(as_list)] = [7, 30, 90]

    @model_validator(mode="after")
    def _dated(self) -> Self:
        if self.kind == "snapshot" and not self.partition_col_name:
            raise ValueError(
                "needs `partition_col_name:`, the column with each snapshot's date. Only if its values never "
                "change, write `kind: static` instead; today's values would show the model the future"
            )
        if self.kind == "events" and not self.time:
            raise ValueError("is of `kind: events`, and needs `time:`, the column with each event's time")
        if self.kind == "static" and self.partition_col_name:
            raise ValueError("is of `kind: static` and has `partition_col_name:`. Remove one")
        return self
