"""Collaborative filtering scores as features.

A method is fitted once a month, on everything that was bought or liked before that month, for all products at once.
So a row's score never knows of the purchase that labels it, and it means the same in training and in scoring.
The automatic methods score any history, so they are fitted on a bounded sample and applied on the workers.
"""

import hashlib
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.affinity.features.percentiles import ARRAYS, Arrays, Percentiles, Seen, fit
from propensity.engines.ordering import keep_numbered
from propensity.engines.parts import Parts
from propensity.store.cache import sweep
from propensity.store.fingerprints import digest
from propensity.tables.atomic import atomic_folder
from propensity.warehouse.feature_source import Attachment, FeatureSource, Spine
from propensity.warehouse.logs import Log, day_date, day_number

AUTOMATIC = ("ease", "svd")
# With fewer things to buy than this, the purchase counts already say all there is.
FEWEST_ITEMS = 3
FITTED_EVENTS = 10_000_000  # at most, for the automatic methods
PART_EVENTS = 2_000_000
_DRAW = "MD5('affinity:' || customer)"


def feature_name(method: str) -> str:
    return f"affinity_{method.lower()}"


class Tastes:
    """Who had bought or liked what, and when."""

    def __init__(self, purchases: Log, ratings: Log | None, wanted: Sequence[str], cache: Path) -> None:
        self._purchases, self._ratings, self._cache = purchases, ratings, cache / "affinity"
        self.engine, self.wanted = purchases.engine, sorted(set(wanted))
        self._samples: dict[int, Seen] = {}
        self._months: dict[tuple[str, int], tuple[Percentiles, list[str]]] = {}

    @cached_property
    def _events(self) -> str:
        sold = " AND COALESCE(amount >= 0, TRUE)" if "amount" in self._purchases.columns else ""
        query = f"""SELECT customer, product AS item, day, CAST(NULL AS DOUBLE) AS rating
            FROM {self._purchases.relation} WHERE product IS NOT NULL{sold}"""
        if self._ratings:
            # The space keeps a rated item apart from a product of the same name.
            query += f""" UNION ALL SELECT customer, ' ' || item, day, rating
                FROM {self._ratings.relation} WHERE item IS NOT NULL AND rating IS NOT NULL"""
        return self.engine.view("tastes", f"SELECT * FROM ({query}) AS e WHERE customer IS NOT NULL")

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
        users, events = self.engine.count(self.users), self.engine.count(self._history)
        parts = Parts(self.engine.folder("tastes"), users, max(PART_EVENTS * users // max(events, 1), 1))
        parts.spread(self.engine, "history", f"SELECT * FROM {self._history}")
        return parts

    @cached_property
    def _sampled_users(self) -> int:
        """The share only ever halves, so that a growing log seldom changes the fits of earlier months."""
        halvings = ((self.engine.count(self._history) - 1) // FITTED_EVENTS).bit_length()
        last = f"{16**8 // 2**halvings - 1:08x}"
        return self.engine.count(f"{self.users} WHERE SUBSTR({_DRAW}, 1, 8) <= '{last}'")

    def _sample(self, users: int) -> Seen:
        if users not in self._samples:
            rows = self.engine.fetch(f"SELECT * FROM {self._history} WHERE position < {users} ORDER BY 1, 2, 3")
            self._samples[users] = _seen(rows["position"].to_numpy().astype(np.int32), rows)
        return self._samples[users]

    def percentiles(self, method: str, month: int, keys: list[str]) -> Percentiles | None:
        """None if nobody had bought any of these items before the month."""
        if (method, month) not in self._months:
            self._months[method, month] = self._fit_month(method, month)
        found, fitted = self._months[method, month]
        own = [fitted.index(key) for key in keys if key in fitted]
        return replace(found, fitted={name: array[own] for name, array in found.fitted.items()}) if own else None

    def _fit_month(self, method: str, month: int) -> tuple[Percentiles, list[str]]:
        folds_in = method.partition(":")[0] in AUTOMATIC
        seen = self._sample(self._sampled_users if folds_in else self.parts.rows)
        known = seen.known(month, liked := seen.mean_rating(month))
        # Numbered afresh, so that people and things that came later cannot change the fit.
        (users, user_codes), (items, item_codes) = _renumbered(seen.users[known]), _renumbered(seen.items[known])
        places = {self._items[item]: code for code, item in enumerate(items)}
        wanted = [item for item in self.wanted if item in places and len(items) >= FEWEST_ITEMS]
        events, codes = [user_codes, item_codes, seen.days[known]], [places[item] for item in wanted]
        contents = [hashlib.sha256(column.data).hexdigest() for column in events]
        fitting = partial(fit, method, events, (len(users), len(items)), np.array(codes), folds_in)
        fitted = (
            self._cached(digest(method, contents, codes, version("propensity")), ARRAYS[folds_in], fitting)
            if wanted
            else {}
        )
        return Percentiles(month, liked, None if folds_in else users, items, fitted), wanted

    def _cached(self, key: str, names: Sequence[str], make: Callable[[], Arrays]) -> Arrays:
        folder = self._cache / key

        def stored() -> Arrays:
            return {name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in names}

        with suppress(OSError, ValueError, EOFError):
            found = stored()
            os.utime(folder)
            return found
        found = make()
        with suppress(OSError):  # a read-only workspace can still be scored
            sweep(self._cache)
            with atomic_folder(folder) as draft:
                for name, array in found.items():
                    np.save(draft / name, array)
            return stored()
        return found


def _seen(users: NDArray[Any], rows: pa.Table) -> Seen:
    return Seen(users, *(rows[name].to_numpy() for name in ("item", "day", "rating")))


def _renumbered(codes: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    present = np.bincount(codes) > 0
    return np.flatnonzero(present).astype(np.int32), (np.cumsum(present, dtype=np.int32) - 1)[codes]


def _score_part(tastes: Parts, asked: Parts, fits: list[list[Percentiles]], months: dict[int, int], part: int) -> None:
    """`fits` has each feature's fit for each month, and `months` each day's month."""
    users, rows = asked.read("rows", part)
    if not len(rows):
        return
    seen, days, found = _seen(*tastes.read("history", part)), rows["day"].to_numpy(), {}
    for at, by_month in enumerate(fits):
        scores = np.full(len(rows), np.nan, np.float32)
        for fitted in by_month:
            if (inside := np.isin(days, [day for day, month in months.items() if month == fitted.month])).any():
                scores[inside] = fitted.of(users[inside], tastes.span(part).start, seen)
        found[f"f{at}"] = pa.array(scores, mask=np.isnan(scores))
    asked.write("scores", part, pa.table({"id": rows["customer"], "day": rows["day"], **found}))


class AffinityScores(FeatureSource):
    name = label = "affinity"

    def __init__(self, tastes: Callable[[], Tastes], methods: Sequence[str], product_keys: list[str]) -> None:
        self._tastes, self._methods, self._keys = tastes, methods, product_keys

    def columns(self, day: date) -> list[str]:
        return [feature_name(method) for method in self._methods]

    def attach(self, spine: Spine, columns: Sequence[str]) -> Attachment:
        tastes = self._tastes()
        engine, months = tastes.engine, {day: day_number(day_date(day).replace(day=1)) for day in spine.days}
        fits = [
            [
                fitted
                for month in sorted(set(months.values()))
                if (fitted := tastes.percentiles(column.removeprefix(feature_name("")), month, self._keys))
            ]
            for column in columns
        ]
        asked = replace(tastes.parts, folder=engine.folder("asked"))
        rows = f"{spine.relation} AS s JOIN {tastes.users} AS u ON s.customer = u.customer"
        asked.spread(engine, "rows", f"SELECT DISTINCT u.position, s.customer, s.day FROM {rows}")
        engine.each(partial(_score_part, tastes.parts, asked, fits, months), asked.numbers)
        if files := asked.written("scores"):
            scores = engine.keep("affinity", f"SELECT * FROM {engine.parquet('scores', files)}")
        else:
            schema = {"id": pa.string(), "day": pa.int32()} | {f"f{at}": pa.float32() for at in range(len(columns))}
            scores = engine.table("affinity", pa.schema(schema).empty_table())
        shutil.rmtree(asked.folder)
        return Attachment(scores, "{t}.id = s.customer AND {t}.day = s.day", [None] * len(columns))
