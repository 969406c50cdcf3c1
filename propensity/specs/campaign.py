"""campaigns/NAME.yaml"""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from propensity.specs.fields import Count, Day, Names, Number, Share, Spec, Text


class Volume(Spec):
    """The fewest and the most contacts for one product."""

    min: Count = 0
    max: Count | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.max is not None and self.min > self.max:
            raise ValueError(f"has a min of {self.min:,}, above its max of {self.max:,}. Change one")
        return self


class Campaign(Spec):
    """One day's offers: which products, and within what limits."""

    date: Day
    products: Names = Field([], description="Left out, all.")
    offers_per_customer: Annotated[Count, Field(gt=0, le=100)] = 1
    budget: Annotated[Number, Field(ge=0)] | None = None
    capacity: dict[Text, Count] = Field({}, description="The most contacts in each channel.")
    volume: dict[Text, Volume] = Field({}, description="The fewest and the most contacts for each product.")
    control: Annotated[Share, Field(lt=1)] = Field(0.1, description="Would be chosen, but are not contacted.")
    explore: Share = Field(0, description="The share of contactable customers who get a random offer.")
    format: Literal["csv", "xlsx", "parquet"] = "csv"
