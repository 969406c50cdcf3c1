"""Those whom a command might contact, in the form that rules about contacts work on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from propensity.warehouse.feature_source import Spine
from propensity.warehouse.matching import Side
from propensity.warehouse.relation import Relation
from propensity.warehouse.staging import Needs


@dataclass(frozen=True)
class FileColumns:
    """The columns of the file that is being scored."""

    names: Sequence[str]
    read: Callable[[Needs], Relation]  # the relation has `position` too
    # Like `read`, less outdated rows, where rows of several dates share a position.
    read_latest: Callable[[Needs], Relation] | None = None


@dataclass(frozen=True)
class People:
    """A day's customers, or a file's rows. In a file, one customer may have several rows."""

    name: str  # for messages
    relation: str  # of `position`, `customer` and `day`; rows that lack their id are not in it
    day: int
    ids: Sequence[str]  # the id columns; if there are none, `customer` is the row's number
    file: FileColumns | None = None
    is_for_sending: bool = True  # and not a look at the past, for training

    @property
    def spine(self) -> Spine:
        return Spine(self.relation, [self.day], is_for_sending=self.is_for_sending)

    @property
    def side(self) -> Side:
        return self.name, f"SELECT customer AS id FROM {self.relation}"
