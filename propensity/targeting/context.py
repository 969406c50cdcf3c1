"""What the rules of one run work with, and what they have to say."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import pyarrow as pa

from propensity.audience.history import check_contact_logs, recent_contacts
from propensity.audience.people import People
from propensity.engines import sql
from propensity.engines.expressions import Expression
from propensity.specs.campaign import Campaign
from propensity.specs.errors import InputError
from propensity.tables.table import name_key
from propensity.targeting.candidates.base import Candidates
from propensity.targeting.details import Details, address_key, address_rule, column_or_rule

if TYPE_CHECKING:
    from propensity.consent.opt_outs import FileMatch


class RuleContext:
    """The candidates as rules see them. A rule with nothing to do must not ask for `people`, which may read a file."""

    def __init__(self, candidates: Candidates, campaign: str = "", spec: Campaign | None = None) -> None:
        self.candidates, self.warehouse = candidates, candidates.warehouse
        self.campaign = campaign  # the one being planned, whose own record does not count against it
        self.spec = spec  # that campaign's, which brings rules of its own
        self.notes: list[str] = []
        self.match_rates: dict[str, float] = {}  # by source, for `check`
        self.opt_out_files: list[FileMatch] = []
        self.judged_on_file: dict[str, str] = {}  # for the receipt of a file of scores

    @property
    def people(self) -> People:
        return self.candidates.people

    def identified(self, needed_by: str) -> People:
        if not self.people.ids:
            raise InputError(
                f"{self.people.name}: {needed_by} needs each customer's id. Add `id:` under the product's `table:`."
            )
        return self.people

    def must_judge(self, subject: str, state: str, columns: Sequence[str]) -> bool:
        """False if this very rule was worked out when the scores were written, on columns that only their table had."""
        if subject in self.candidates.judged_earlier:
            if self.candidates.judged_earlier[subject] == state:
                return False
            raise InputError(
                f"{self.people.name}: {subject} changed after these scores were written, and needs a column of the "
                "table that was scored. Score that table again."
            )
        if columns and self.people.file:
            customers = self.warehouse.customers
            only_in_file = {*map(name_key, self.people.file.names)}
            only_in_file -= {*map(name_key, customers.columns(self.candidates.day) if customers else ())}
            if only_in_file & {*map(name_key, columns)}:
                self.judged_on_file[subject] = state
        return True

    @cached_property
    def repeated_rows(self) -> str | None:
        """A relation of the rows of customers who have several; None if nobody has."""
        rows = self.candidates.repeated_rows
        return self.warehouse.engine.table("repeated", pa.table(vars(rows))) if rows else None

    def with_other_rows(self, stopped: str, latest_only: bool = False) -> str:
        """What one row says of a customer holds for all their rows. With `latest_only`, an outdated row says nothing."""
        if not self.repeated_rows:
            return stopped
        telling = f"SELECT * FROM {self.repeated_rows}{' WHERE is_latest' * latest_only}"
        customers = f"SELECT r.customer FROM ({telling}) AS r SEMI JOIN ({stopped}) AS s ON r.position = s.position"
        others = (
            f"SELECT r.position FROM {self.repeated_rows} AS r SEMI JOIN ({customers}) AS c ON r.customer = c.customer"
        )
        return f"SELECT position FROM ({stopped}) AS s UNION ALL {others}"

    @cached_property
    def room_under_cap(self) -> str | None:
        """A relation of `position` and how many more contacts the cap allows, for those who have had any."""
        if not (cap := self.warehouse.company.frequency_cap):
            return None
        people = self.identified("`frequency_cap:`")
        self.match_rates |= check_contact_logs(self.warehouse, people, cap.days)
        recent = recent_contacts(self.warehouse, people, cap.days, self.campaign)
        query = f"""SELECT p.position, {cap.contacts} - r.contacts AS room
            FROM {people.relation} AS p JOIN ({recent}) AS r ON p.customer = r.customer"""
        return self.warehouse.engine.keep("room", query)

    @property
    def where(self) -> str:
        """The campaign's file, for messages."""
        return f"campaigns/{self.campaign}.yaml"

    @cached_property
    def details(self) -> Details:
        assert self.spec is not None
        return Details.look_up(self.candidates, self.spec, self.where)

    def households(self) -> str | None:
        """A query of each `customer` and their `household`, if there is `one_per`. With no value, they are their own."""
        if not (self.spec and self.spec.one_per):
            return None
        value = self.details.value(column_or_rule(self.spec.one_per, f"{self.where}: one_per"))
        household = f"COALESCE('household:' || LOWER({sql.value_text('value', pa.string())}), 'customer:' || customer)"
        return f"SELECT customer, {household} AS household FROM (SELECT customer, {value} AS value FROM {self.details.relation}) AS v"

    @cached_property
    def address_rules(self) -> dict[int, Expression]:
        """By a channel's place among the candidates', where its messages go, if the campaign's files say."""
        if not self.spec:
            return {}
        rules = (address_rule(self.spec, channel, self.people.ids, self.where) for channel in self.candidates.channels)
        return {at: rule for at, rule in enumerate(rules) if rule}

    @cached_property
    def addresses(self) -> str:
        """A relation of `position`, `unit` (the household, or else the customer), and `addressN` for each of those rules."""
        engine, households = self.warehouse.engine, self.candidates.households
        values = "".join(f", {self.details.value(rule)} AS value{at}" for at, rule in self.address_rules.items())
        keys = "".join(f", {address_key(f'value{at}')} AS address{at}" for at in self.address_rules)
        query = f"""SELECT p.position, p.{"household" if households else "position"} AS unit{keys}
            FROM {households or self.people.relation} AS p
            LEFT JOIN (SELECT customer{values} FROM {self.details.relation}) AS d ON p.customer = d.customer"""
        with engine.blaming(f"{self.where}: an address cannot be worked out", "Correct it."):
            return engine.keep("addresses", query)
