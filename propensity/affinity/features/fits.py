"""Who had bought or liked what, and the methods fitted on it.

A method is fitted once a month, on everything that was bought or liked before that month, for all products at once.
So a row's score never knows of the purchase that labels it, and it means the same in training and in scoring.
The automatic methods score any history, so they are fitted on a bounded sample and applied on the workers.
"""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.affinity.features.events import ItemEvents
from propensity.affinity.features.percentiles import Arrays, Percentiles, array_names, fit, folds_in
from propensity.engines.base import Engine
from propensity.engines.ordering import keep_numbered
from propensity.engines.parts import Parts
from propensity.store.cache import sweep
from propensity.store.fingerprints import digest
from propensity.tables.atomic import atomic_folder

# With fewer things to buy than this, the purchase counts already say all there is.
FEWEST_ITEMS = 3
FITTED_EVENTS = 10_000_000  # at most, for the automatic methods
PART_EVENTS = 2_000_000
_DRAW = "MD5('affinity:' || customer)"


class MonthlyFits:
    """One log's numbered users and items, and each method's fit for each month, cached on disk."""

    def __init__(self, engine: Engine, events: str, wanted: Sequence[str], cache: Path) -> None:
        """`events` is a relation of customer, item, day and rating. `wanted` has every item that may be scored."""
        self.engine = engine
        self._events = events
        self._wanted = sorted(set(wanted))
        self._cache = cache / "affinity"
        self._samples: dict[int, ItemEvents] = {}
        self._fits: dict[tuple[str, int], Percentiles] = {}

    @cached_property
    def users(self) -> str:
        return keep_numbered(self.engine, "users", f"SELECT DISTINCT customer FROM {self._events}", _DRAW)

    @cached_property
    def _items(self) -> list[str]:
        return sorted(item for (item,) in self.engine.rows(f"SELECT DISTINCT item FROM {self._events}"))

    @cached_property
    def _history(self) -> str:
        names = pa.array(self._items, pa.string())
        numbered = self.engine.table("items", pa.table({"item": names, "code": pa.arange(0, len(names))}))
        return self.engine.keep(
            "history",
            f"""SELECT position, CAST(code AS INTEGER) AS item, day, CAST(MAX(rating) AS FLOAT) AS rating
            FROM {self._events} AS e JOIN {self.users} AS u ON e.customer = u.customer JOIN {numbered} AS i ON e.item = i.item
            GROUP BY 1, 2, 3""",
        )

    @cached_property
    def parts(self) -> Parts:
        """Of the users, with their history."""
        users = self.engine.count(self.users)
        events = self.engine.count(self._history)
        parts = Parts(self.engine.folder("histories"), users, max(PART_EVENTS * users // max(events, 1), 1))
        parts.spread(self.engine, "history", f"SELECT * FROM {self._history}")
        return parts

    @cached_property
    def _sampled_users(self) -> int:
        """The share only ever halves, so that a growing log seldom changes the fits of earlier months."""
        halvings = ((self.engine.count(self._history) - 1) // FITTED_EVENTS).bit_length()
        last = f"{16**8 // 2**halvings - 1:08x}"
        return self.engine.count(f"{self.users} WHERE SUBSTR({_DRAW}, 1, 8) <= '{last}'")

    def _sample(self, users: int) -> ItemEvents:
        if users not in self._samples:
            rows = self.engine.fetch(f"SELECT * FROM {self._history} WHERE position < {users} ORDER BY 1, 2, 3")
            self._samples[users] = ItemEvents.of(rows["position"].to_numpy().astype(np.int32), rows)
        return self._samples[users]

    def percentiles(self, method: str, month: int) -> Percentiles:
        if (method, month) not in self._fits:
            self._fits[method, month] = self._fit_month(method, month)
        return self._fits[method, month]

    def _fit_month(self, method: str, month: int) -> Percentiles:
        sample = self._sample(self._sampled_users if folds_in(method) else self.parts.rows)
        least_rating = sample.mean_rating(month)
        liked = sample.liked_before(month, least_rating)
        # Numbered afresh, so that people and things that came later cannot change the fit.
        users, user_codes = _renumbered(sample.users[liked])
        items, item_codes = _renumbered(sample.items[liked])
        code_of = {self._items[item]: code for code, item in enumerate(items)}
        keys = [key for key in self._wanted if key in code_of and len(items) >= FEWEST_ITEMS]
        arrays: Arrays = {}
        if keys:
            events = [user_codes, item_codes, sample.days[liked]]
            codes = [code_of[key] for key in keys]
            contents = [hashlib.sha256(column.data).hexdigest() for column in events]
            fitting = partial(fit, method, events, (len(users), len(items)), np.array(codes))
            arrays = self._cached(digest(method, contents, codes, version("propensity")), array_names(method), fitting)
        return Percentiles(least_rating, None if folds_in(method) else users, items, keys, arrays)

    def _cached(self, key: str, names: Sequence[str], make: Callable[[], Arrays]) -> Arrays:
        folder = self._cache / key

        def stored() -> Arrays:
            return {name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in names}

        with suppress(OSError, ValueError, EOFError):
            arrays = stored()
            os.utime(folder)
            return arrays
        arrays = make()
        with suppress(OSError):  # a read-only workspace can still be scored
            sweep(self._cache)
            with atomic_folder(folder) as draft:
                for name, array in arrays.items():
                    np.save(draft / name, array)
            return stored()
        return arrays


def _renumbered(codes: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    present = np.bincount(codes) > 0
    return np.flatnonzero(present).astype(np.int32), (np.cumsum(present, dtype=np.int32) - 1)[codes]
