"""Who is inside the cutoff: one row for each customer, best first."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from propensity.audience.consent import BARRIERS
from propensity.audience.draws import customer_keys, draws, row_digests
from propensity.dataset.target import is_response
from propensity.model.cut_model import CutModel
from propensity.scoring.population import Batch, Population
from propensity.scoring.predict import Predictions, describe_oddities, predict
from propensity.tables import codes
from propensity.tables.table import stack

# Given customers and channels: what bars each customer from each channel, and any notes.
Gate = Callable[[pa.ChunkedArray, list[str | None]], tuple[NDArray[np.int8], list[str]]]


@dataclass(frozen=True)
class Outcome:
    """The column that shows who has responded already."""

    column: str
    positive: str | None
    meaning: str

    def marks(self, batch: Batch) -> pa.Array:
        return is_response(batch.cells[self.column], self.positive).fill_null(False)


@dataclass
class Shortlist:
    """`rows` has the columns row, channel, channel_position, probability and gain (what it is ranked by), in the table's order.

    It holds everyone who ties at the edge of the cutoff, so it can be longer than `size`.
    """

    rows: pa.Table
    size: int
    candidates: int
    left_off: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def shortlist(
    offer: CutModel, population: Population, outcome: Outcome | None = None, gate: Gate | None = None
) -> Shortlist:
    def scored(batch: Batch) -> tuple[pa.Table, Predictions]:
        columns = {"row": batch.rows}
        if population.id_columns:
            columns["key"] = customer_keys(batch.ids)
            if population.has_dates:
                columns["day"] = batch.days
        if outcome:
            columns["responded"] = outcome.marks(batch)
        return pa.table(columns), predict(offer, batch)

    tables, predictions = zip(*population.map(scored, extra=[outcome.column] if outcome else []), strict=True)
    rows = stack(list(tables), tables[0].column_names)
    notes = describe_oddities(offer, sum((part.oddities for part in predictions), Counter()), len(rows))
    names = list(dict.fromkeys(name for part in predictions for name in part.used_names()))
    barriers, said = gate(rows["key"], names) if gate and len(rows) else (None, [])
    ends = np.cumsum([len(table) for table in tables])
    best = [
        best_channels(part, None if barriers is None else barriers[end - len(table) : end], names)
        for part, table, end in zip(predictions, tables, ends, strict=True)
    ]
    del predictions
    for name, column in zip(best[0].column_names, stack(best, best[0].column_names).columns, strict=True):
        rows = rows.append_column(name, column)
    notes += said
    left_off: dict[str, int] = {}

    def leave_off(reason: str, unwanted: codes.Cells) -> None:
        nonlocal rows
        if count := pc.sum(unwanted).as_py():
            left_off[reason], rows = count, rows.filter(pc.invert(unwanted))

    if population.id_columns:
        leave_off("no id", rows["key"].is_null())
    if outcome:
        responded = rows["responded"]
        if population.id_columns:
            responded = pc.is_in(rows["key"], value_set=codes.flat(rows["key"].filter(responded)))
        leave_off(outcome.meaning, responded)
    if offer.restricted and population.has_channels:
        leave_off(
            "channel not offered", pc.invert(pc.is_in(rows["channel_position"], value_set=pa.array(offer.positions)))
        )
    if population.id_columns:
        leave_off("further rows of the same customer", pa.array(_repeats(rows)))
    for barrier, reason in BARRIERS.items() if gate else ():
        leave_off(reason, pc.equal(rows["barrier"], barrier))

    candidates = len(rows)
    if offer.counts_rows and candidates:
        size = offer.size(candidates)
        gains = rows["gain"].to_numpy()
        rows = rows.filter(gains >= np.partition(gains, -size)[-size])
    else:
        rows = rows.filter(rows["inside"])
        size = len(rows)
    return Shortlist(
        rows.select(["row", "channel", "channel_position", "probability", "gain"]), size, candidates, left_off, notes
    )


def best_channels(predicted: Predictions, barriers: NDArray[np.int8] | None, names: list[str | None]) -> pa.Table:
    """Each row in its most probable channel: of those permitted, and of those inside the cutoff, if there are any."""
    rows, merit = np.arange(predicted.probabilities.shape[1]), predicted.gains + 2 * predicted.inside
    blocked = np.zeros(merit.shape, np.int8)
    if barriers is not None:
        columns = np.array([names.index(name) if name in names else 0 for name in predicted.names.to_pylist()])
        blocked = barriers[rows, columns[predicted.channels]]
        merit = np.where(blocked, blocked - len(BARRIERS) - 2, merit)  # else the one that got furthest
    best = (merit.argmax(axis=0), rows) if len(merit) > 1 else 0
    return pa.table(
        {
            "channel": predicted.channel_column(predicted.channels[best]),
            "channel_position": predicted.positions[best],
            "probability": predicted.probabilities[best],
            "gain": predicted.gains[best],
            "inside": predicted.inside[best],
            "barrier": blocked[best],
        }
    )


def _repeats(rows: pa.Table) -> NDArray[np.bool_]:
    """True for all but each customer's latest row, and among those the most probable that is permitted."""
    repeats = np.zeros(len(rows), bool)
    keys = codes.flat(rows["key"])
    if len(rows) < 2 or pc.all(pc.less(keys[:-1], keys[1:])).as_py():
        return repeats
    encoded = keys.dictionary_encode()
    if len(encoded.dictionary) < len(rows):
        by = [-rows["channel_position"].to_numpy(), -rows["gain"].to_numpy(), rows["barrier"].to_numpy() > 0]
        by += [-rows["day"].to_numpy()] if "day" in rows.column_names else []
        customers = encoded.indices.to_numpy()
        order = np.lexsort((*by, customers))
        repeats[order[1:]] = np.diff(customers[order]) == 0
    return repeats


def ranked(
    listed: Shortlist,
    population: Population,
    describe: Callable[[Batch, pa.Table], pa.Table],
    extra: Sequence[str] = (),
) -> pa.Table:
    """Read the shortlisted rows again, for what `describe` makes of them; put them in order and cut at the size."""
    positions, gains = listed.rows["row"].to_numpy(), listed.rows["gain"].to_numpy()

    def with_tie_break(batch: Batch) -> tuple[pa.Table, pa.Array]:
        own = listed.rows.slice(np.searchsorted(positions, batch.rows[0]) if len(batch.rows) else 0, len(batch.rows))
        if population.id_columns:
            return describe(batch, own), customer_keys(batch.ids).cast(pa.string())
        shown = {**dict(zip(batch.features.column_names, batch.features.columns, strict=True))}
        shown |= {name: batch.cells[name] for name in extra if name not in shown}
        return describe(batch, own), pa.array(row_digests(pa.table(shown)) if shown else batch.rows).cast(pa.string())

    tables, keys = zip(*population.map(with_tie_break, extra, only=positions), strict=True)
    order = np.argsort(-gains)
    equal = np.diff(gains[order]) == 0
    tied = np.append(equal, False)[: len(order)] | np.append(False, equal)[: len(order)]
    if tied.any():
        rows = order[tied]
        order[tied] = rows[np.lexsort((rows, draws(pa.chunked_array(keys).take(rows), "tie"), -gains[rows]))]
    return stack(list(tables), tables[0].column_names).take(order[: listed.size])
