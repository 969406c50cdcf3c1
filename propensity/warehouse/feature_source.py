"""What every kind of feature table has in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date

from propensity.engines import sql
from propensity.engines.base import Engine
from propensity.specs.errors import InputError, LateDataError, listing
from propensity.tables.table import name_key


@dataclass(frozen=True)
class Spine:
    """Rows that want features. `relation` has at least `customer` and `day`."""

    relation: str
    days: Sequence[int]
    once: bool = False  # its features will be read just once and lined up by its `place`, so they need not be stored
    is_for_sending: bool = False  # so a rule may not read a table that is too late to use


@dataclass(frozen=True)
class Attachment:
    """A relation to left-join to the spine, which is `s` in `on`. It has `id`, `day`, and f0, f1... as asked for.

    A feature table's holds only the spine's customers, since its rows are counted as the table's coverage.
    """

    relation: str
    on: str  # with {t} for the relation's alias
    defaults: Sequence[str | None]  # for rows that find nothing: a count is 0, and most things are unknown
    by_place: bool = False  # for a spine with `once`: it has a row for each `place` that it knows, and no defaults


class FeatureSource(ABC):
    """Anything that gives features for a customer as they were known on a day."""

    name: str
    label: str  # for messages

    @abstractmethod
    def columns(self, day: date) -> list[str]:
        """The features that it offered on that day."""

    @abstractmethod
    def attach(self, spine: Spine, columns: Sequence[str]) -> Attachment: ...

    def edition(self, day: int) -> object:
        """Equal for the days that are served from the same partition."""
        return None

    def reading(self, engine: Engine) -> AbstractContextManager[None]:
        return engine.blaming(f"{self.label}: cannot be read", "Check that its files are whole and alike.")

    def first_seen(self, through: date) -> str | None:
        """A query of `customer` and `day`: the first day on which this table showed that they exist."""
        return None

    def check_ids(self, known: tuple[str, str], days: Sequence[int] | None = None) -> float | None:
        """The share of its ids that match those of `known`; an error if almost none do."""
        return None

    def check_keys(self, days: Sequence[int] | None = None) -> None:  # noqa: B027
        """An error if the table has two rows where it may have one."""

    def lateness(self, day: date) -> tuple[bool, str] | None:
        """What is late on that day, and whether so late that its features are all missing."""
        return None

    def require_usable(self, day: date) -> str | None:
        """An error if it is too late to use on that day; a note if it is merely late."""
        is_unusable, message = self.lateness(day) or (False, None)
        if is_unusable:
            raise LateDataError(f"{message} Run this again when the data has arrived.")
        return message


class Key:
    """A table's primary key, which is the customer id or some of its parts."""

    def __init__(self, columns: list[str], customer_id: list[str], where: str) -> None:
        id_parts = [name_key(name) for name in customer_id]
        key_parts = [name_key(name) for name in columns]
        self._parts = len(id_parts)
        if set(key_parts) <= set(id_parts):
            self._positions = sorted(map(id_parts.index, key_parts))
            self.columns = [columns[key_parts.index(id_parts[position])] for position in self._positions]
        elif len(key_parts) == len(id_parts) and not set(key_parts) & set(id_parts):  # the same id under another name
            self._positions = list(range(len(id_parts)))
            self.columns = columns
        else:
            raise InputError(
                f"{where}: `primary_key:` is {listing(columns)}, but can only be the customer id, {listing(customer_id)}, "
                "or a part of it. For several rows to a customer, use `kind: events`, or pick one with `where:`."
            )
        self.is_whole = len(key_parts) == len(id_parts)

    def of(self, customer: str) -> str:
        """SQL for this key, given SQL for the customer."""
        if self.is_whole:
            return customer
        return sql.joined_key([sql.key_part(customer, position, self._parts) for position in self._positions])
