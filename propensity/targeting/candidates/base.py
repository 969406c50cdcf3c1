"""What every kind of candidates offers to the later steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.audience.people import People
from propensity.engines.base import Engine
from propensity.engines.parts import Parts
from propensity.specs.channels import channel_key
from propensity.specs.errors import InputError
from propensity.targeting.lineup import Offering
from propensity.targeting.scores import PartScores
from propensity.warehouse.warehouse import Warehouse

Rows = NDArray[np.int64]  # places in one part


class Part(ABC):
    """As many candidates as one worker holds at a time. Products are known by their place in the lineup."""

    number: int
    span: range  # of the candidates' positions

    @property
    @abstractmethod
    def ids(self) -> pa.Table:
        """The id columns, as they are to be written."""

    @abstractmethod
    def keys(self, rows: Rows) -> pa.Array:
        """Text that tells the candidates apart whatever their order. Ties are broken by a hash of it."""

    @abstractmethod
    def score(self, product: int) -> PartScores: ...

    @abstractmethod
    def reasons(self, product: int, rows: Rows, model_channels: NDArray[Any]) -> pa.Array: ...

    @abstractmethod
    def kept(self, rows: Rows) -> dict[str, pa.Array]:
        """The columns that the user asked to carry along."""


@dataclass(frozen=True)
class RepeatedRows:
    """The rows of those customers who have several. Only a file can have any."""

    position: NDArray[np.int64]  # ascending
    customer: NDArray[np.int64]  # a number for each customer
    is_latest: NDArray[np.bool_]  # no row of the same customer has a later date
    has_responded: NDArray[np.bool_]


class Candidates(ABC):
    """Whom a command might contact, in parts. Nothing is read or stored until a step asks for it."""

    warehouse: Warehouse
    offerings: list[Offering]
    day: date  # on which the rules are worked out
    id_names: list[str]
    channels: list[str | None]  # in which anyone may be contacted; None is a channel with no name, or a new one
    notes: list[str]

    are_todays_customers = False  # they came from `customers`, and need not be checked against it
    shows_responses = False  # their file has the outcome's column
    # What a rule on the scored file's columns was, by its subject, when a file of scores was written under it.
    judged_earlier: Mapping[str, str] = {}
    households: str | None = None  # once they are grouped: `people.relation`, with each one's `household`

    @property
    @abstractmethod
    def engine(self) -> Engine:
        """The one whose workers hold the parts."""

    @property
    @abstractmethod
    def people(self) -> People: ...

    @property
    @abstractmethod
    def scratch(self) -> Parts:
        """Room for what later steps keep of each part. From now on the parts can be visited more than once."""

    @abstractmethod
    def visit[T](self, work: Callable[[Part], T], numbers: Sequence[int] | None = None) -> Iterable[T]:
        """The results of `work` on these parts, or all, in order. It may run in another process."""

    @property
    def is_distributed(self) -> bool:
        return False

    def prepare(self, not_for: Mapping[int | None, str]) -> None:  # noqa: B027
        """Called once before any visit. `not_for` has, by product, a query of the positions that need no score."""

    @property
    def repeated_rows(self) -> RepeatedRows | None:
        return None

    def counts_rows(self, product: int) -> bool:
        """Whether the product's cutoff is a number of customers that has yet to be counted."""
        return self.offerings[product].product.cutoff.counts_rows


def distinct_channels(names: Iterable[str | None]) -> list[str | None]:
    """Each channel once, in its first spelling."""
    by_key: dict[str, str | None] = {}
    for name in names:
        by_key.setdefault(channel_key(name), name)
    return list(by_key.values())


def check_column_names(names: Iterable[str], reserved: Sequence[str]) -> None:
    for name in names:
        if name.lower() in reserved:
            raise InputError(f'The column "{name}" has the name of one that is written beside it. Rename it.')
