"""A log with its customers and items numbered: in parts for the workers, and as samples for fitting."""

from collections.abc import Iterable
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.affinity.features.events import ItemEvents
from propensity.engines.base import Engine
from propensity.engines.ordering import keep_numbered
from propensity.engines.parts import Parts

PART_EVENTS = 1_000_000
UNNAMED_ITEM = ""  # of a purchase with no product, which still counts as a visit
_DRAW = "MD5('affinity:' || customer)"
_COLUMNS = ("users", "items", "days", "ratings")


class CodedLog:
    """Users are numbered in the order of a hash, so the first so many are a random sample."""

    def __init__(self, engine: Engine, events: str) -> None:
        """`events` is a relation of customer, item, day and rating."""
        self.engine = engine
        self._events = events
        self._samples: dict[tuple[int, int], ItemEvents] = {}
        self._sampled_users: dict[int, int] = {}  # by scale

    @cached_property
    def users(self) -> str:
        """A relation of `customer` and `position`."""
        return keep_numbered(self.engine, "users", f"SELECT DISTINCT customer FROM {self._events}", _DRAW)

    @cached_property
    def _code_of(self) -> dict[str, int]:
        items = sorted(item for (item,) in self.engine.rows(f"SELECT DISTINCT item FROM {self._events}"))
        return {item: code for code, item in enumerate(items)}

    def codes(self, keys: Iterable[str]) -> NDArray[np.int32]:
        """Ascending, of those items that the log has."""
        return np.array(sorted({self._code_of[key] for key in keys if key in self._code_of}), np.int32)

    @cached_property
    def history(self) -> str:
        """A relation of the user's `position`, `item`, `day` and `rating`."""
        names = pa.array(list(self._code_of), pa.string())
        numbered = self.engine.table("items", pa.table({"item": names, "code": pa.arange(0, len(names))}))
        return self.engine.keep(
            "history",
            f"""SELECT position, CAST(code AS INTEGER) AS item, day, CAST(MAX(rating) AS FLOAT) AS rating
            FROM {self._events} AS e JOIN {self.users} AS u ON e.customer = u.customer JOIN {numbered} AS i ON e.item = i.item
            GROUP BY 1, 2, 3""",
        )

    @cached_property
    def _calendar(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The days that have events, and the number of events up to and including each."""
        by_day = self.engine.rows(f"SELECT day, COUNT(*) AS n FROM {self.history} GROUP BY day ORDER BY day")
        days, counts = np.array(by_day, np.int64).reshape(-1, 2).T
        return days, np.cumsum(counts)

    @cached_property
    def _user_count(self) -> int:
        return self.engine.count(self.users)

    @cached_property
    def part_size(self) -> int:
        """So many users have about as many events as one worker should hold."""
        return max(PART_EVENTS * self._user_count // int(self._calendar[1].max(initial=1)), 1)

    @cached_property
    def parts(self) -> Parts:
        """Of the users. `part_events` reads their events."""
        parts = Parts(self.engine.folder("histories"), self._user_count, self.part_size)
        parts.spread(self.engine, "history", f"SELECT * FROM {self.history}")
        self.engine.each(partial(_sort_part, parts), parts.numbers)
        return parts

    def sample_scale(self, before: int, most: int | None) -> int:
        """How many users each one in that sample stands for."""
        return 1 << (max(self.events_before(before) - 1, 0) // most).bit_length() if most else 1

    def sample(self, before: int, most: int | None) -> ItemEvents:
        """Of random users who had at most about this many events before the day. It may have later events too.

        The share of users is halved until they are few enough, so no later event changes who they are.
        """
        days, totals = self._calendar
        scale = self.sample_scale(before, most)
        too_many = days[totals > most * scale] if most else days[:0]
        end = int(too_many[0] if len(too_many) else days.max(initial=0) + 1)
        if (scale, end) not in self._samples:
            self._samples[scale, end] = self._fetch(f"{self._is_sampled(scale)} AND day < {end}")
        return self._samples[scale, end]

    def after_sample(self, before: int, most: int, days: int) -> ItemEvents:
        """What the users of that sample did in so many days, from that one on."""
        is_sampled = self._is_sampled(self.sample_scale(before, most))
        return self._fetch(f"{is_sampled} AND day >= {before} AND day < {before + days}")

    def _is_sampled(self, scale: int) -> str:
        if scale == 1:
            return "TRUE"
        if scale not in self._sampled_users:
            last = f"{16**8 // scale - 1:08x}"
            self._sampled_users[scale] = self.engine.count(f"{self.users} WHERE SUBSTR({_DRAW}, 1, 8) <= '{last}'")
        return f"position < {self._sampled_users[scale]}"

    def of_buyers(self, items: NDArray[np.int32], before: int) -> ItemEvents:
        """The events before the day of all who had bought any of these items by then."""
        among = ", ".join(map(str, [-1, *items]))
        buyers = f"SELECT position FROM {self.history} WHERE item IN ({among}) AND day < {before}"
        return self._fetch(f"day < {before} AND position IN ({buyers})")

    def _fetch(self, condition: str) -> ItemEvents:
        rows = self.engine.fetch(f"SELECT * FROM {self.history} WHERE {condition}")
        return ItemEvents.of(rows["position"].to_numpy(), rows)

    def events_before(self, day: int) -> int:
        days, totals = self._calendar
        return int(totals[days < day].max(initial=0))


def _sort_part(parts: Parts, part: int) -> None:
    parts.save(part, vars(ItemEvents.of(*parts.read("history", part))))


def part_events(parts: Parts, part: int) -> ItemEvents:
    """Its users are counted from the part's first."""
    return ItemEvents(*(parts.load(part, name) for name in _COLUMNS))
