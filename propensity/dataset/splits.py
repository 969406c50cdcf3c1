"""Which rows train, which test and which are held out in time. Nothing here depends on the order of the rows."""

from dataclasses import dataclass

import numpy as np

from propensity.audience.draws import drawn_below
from propensity.engines.base import Engine
from propensity.specs.errors import InputError
from propensity.specs.product import Split
from propensity.warehouse.logs import day_date, day_number

TRAIN, TEST, OOT, UNUSED = range(4)
SPLIT_NAMES = ("train", "test", "oot", "unused")
OOT_SHARE = 0.15
FEWEST_RESPONDERS = 50


@dataclass(frozen=True)
class SplitRows:
    """Labelled rows, each given to a split."""

    relation: str  # the labelled rows, with `split`
    counts: np.ndarray  # by split and label

    @property
    def responders(self) -> int:
        return int(self.counts[:, 1].sum())

    @property
    def others(self) -> int:
        return int(self.counts[:, 0].sum())

    def summary(self) -> dict[str, dict[str, int]]:
        return {
            name: {"rows": int(row.sum()), "positives": int(row[1])}
            for name, row in zip(SPLIT_NAMES, self.counts, strict=True)
        }


def assign_splits(engine: Engine, rows: str, spec: Split, where: str, dated: bool, closes: str = "day") -> SplitRows:
    """`rows` has customer, label and, if `dated`, day. A row whose window reaches the first OOT day is unused.

    `closes` is the column with each window's last day.
    """
    by_customer = f"CASE WHEN {drawn_below('customer', 'test', spec.test_size)} THEN {TEST} ELSE {TRAIN} END"

    def split_by(expression: str) -> SplitRows:
        relation = engine.keep("split", f"SELECT *, {expression} AS split FROM {rows}")
        counts = np.zeros((len(SPLIT_NAMES), 2), np.int64)
        for split, label, count in engine.rows(f"SELECT split, label, COUNT(*) AS n FROM {relation} GROUP BY 1, 2"):
            counts[split, int(label)] = count
        return SplitRows(relation, counts)

    oot_days = _oot_days(engine, rows, spec, where) if dated else []
    if not oot_days:
        return split_by(by_customer)
    held_out = drawn_below("customer", "oot", spec.oot_size)
    on_oot_days = f"day IN ({', '.join(map(str, oot_days))})" if spec.oot_dates else f"day >= {oot_days[0]}"
    too_late = f"{closes} >= {min(oot_days)}" + (f" OR {held_out}" if spec.oot_size < 1 else "")
    split = split_by(
        f"CASE WHEN {on_oot_days} AND {held_out} THEN {OOT} WHEN {too_late} THEN {UNUSED} ELSE {by_customer} END"
    )
    could_build = min(split.responders, split.others) >= FEWEST_RESPONDERS
    if not spec.oot_dates and could_build and split.counts[TRAIN].min() < FEWEST_RESPONDERS / 2:
        engine.drop(split.relation)
        return split_by(by_customer)
    return split


def _oot_days(engine: Engine, rows: str, spec: Split, where: str) -> list[int]:
    """Those that the spec lists, or else the first of the latest days."""
    by_day = engine.fetch(f"SELECT day, COUNT(*) AS n FROM {rows} GROUP BY 1 ORDER BY 1 DESC")
    days, counts = by_day["day"].to_numpy(), by_day["n"].to_numpy()
    for wanted in spec.oot_dates:
        if len(days) and day_number(wanted) not in days:
            nearest = days[np.abs(days - day_number(wanted)).argmin()]
            raise InputError(
                f"{where}: split.oot_dates has {wanted}, but no labelled row has that date. The nearest is "
                f"{day_date(nearest)}, and the latest whose window has closed is {day_date(days[0])}."
            )
    if spec.oot_dates or len(days) < 2:
        return [day_number(day) for day in spec.oot_dates]
    return [int(days[min(np.searchsorted(np.cumsum(counts), OOT_SHARE * counts.sum() - 1e-9), len(days) - 2)])]
