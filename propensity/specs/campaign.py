"""campaigns/NAME.yaml"""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, field_validator, model_validator

from propensity.specs.data import OptOutSources
from propensity.specs.fields import Count, Day, Names, Number, Share, Spec, Text
from propensity.specs.source import Dialect, Source

# A password in a database's address, unless it is a ${VARIABLE}.
_WRITTEN_PASSWORD = re.compile(r"(://[^/@:]*:(?=[^/]*@)|[?&]password=)(?!\$\{)")


class Volume(Spec):
    """The fewest and the most contacts for one product."""

    min: Count = 0
    max: Count | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.max is not None and self.min > self.max:
            raise ValueError(f"has a min of {self.min:,}, above its max of {self.max:,}. Change one")
        return self


class Export(Spec):
    """One channel's file, exactly as its sender imports it."""

    columns: dict[Text, Text] = Field(min_length=1, description="Each heading, in order: a column, or a rule on them.")
    address: Text | None = Field(None, description="Where the message goes. Left out, the e-mail or phone column.")
    separator: Annotated[str, StringConstraints(strip_whitespace=False)] = ","
    max_mb: Annotated[Number, Field(gt=0)] | None = Field(None, description="A larger file is split.")

    @field_validator("separator")
    @classmethod
    def _separator(cls, given: str) -> str:
        return str(Dialect(separator=given).separator)


def _as_source(given: Any) -> Any:
    return {"path": given} if isinstance(given, str) else given


class Campaign(Spec):
    """One day's offers: which products, and within what limits."""

    date: Day
    products: Names = Field([], description="Left out, all.")
    table: Annotated[Source, BeforeValidator(_as_source)] | None = Field(None, description="Whom to score.")
    audience: Text | None = Field(None, description="An SQL condition, for this campaign only.")
    suppress: OptOutSources = Field([], description="Whom to leave out of this campaign. A source may be empty.")
    one_per: Text | None = Field(None, description="One customer for each value, such as a household's id.")
    offers_per_customer: Annotated[Count, Field(gt=0, le=100)] = 1
    budget: Annotated[Number, Field(ge=0)] | None = None
    capacity: dict[Text, Count] = Field({}, description="The most contacts in each channel.")
    volume: dict[Text, Volume] = Field({}, description="The fewest and the most contacts for each product.")
    control: Annotated[Share, Field(lt=1)] = Field(0.1, description="Would be chosen, but are not contacted.")
    explore: Share = Field(0, description="The share of contactable customers who get a random offer.")
    format: Literal["csv", "xlsx", "parquet"] = "csv"
    keep: Names = Field([], description="Columns of `customers` or of `table`, added to the files to send.")
    export: dict[Text, Export] = Field({}, description="By channel.")

    @model_validator(mode="after")
    def _has_no_passwords(self) -> Self:
        sources = filter(None, [self.table, *self.suppress])
        places = [place for source in sources for place in (source, *source.join)]
        if any(_WRITTEN_PASSWORD.search(place.url or "") for place in places):
            raise ValueError(
                "has a password in a `url:`, and a campaign's file is copied into its record. Write ${DB_PASSWORD} "
                "in its place, and set that variable"
            )
        return self
