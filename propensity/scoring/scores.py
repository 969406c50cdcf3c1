"""The scores table, streamed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from propensity.model.cut_model import CutModel
from propensity.scoring.population import Batch, Population
from propensity.scoring.predict import describe_oddities, predict
from propensity.scoring.shortlist import Outcome, ranked, shortlist
from propensity.specs.errors import InputError

SCORE_COLUMNS = ("product", "channel", "probability", "selected")
# A column that no table can have. For those within a count of rows, it holds the least gain of any of them.
EDGE = "\0edge"


@dataclass
class Tally:
    """Filled in as the scores stream by."""

    product: str
    left_out: dict[str, int] = field(default_factory=dict)
    customers: int = 0
    rows: int = 0
    selected: int = 0
    unseen: dict[str, float] = field(default_factory=dict)  # share of rows with a value that training never saw
    notes: list[str] = field(default_factory=list)

    def note_oddities(self, offer: CutModel, oddities: Counter[tuple[str, str]], rows: int) -> None:
        self.unseen = {name: count / rows for (name, kind), count in oddities.items() if kind == "unseen" and count}
        self.notes += describe_oddities(offer, oddities, rows)


def check_id_names(names: list[str], reserved: tuple[str, ...]) -> None:
    for name in names:
        if name.lower() in reserved:
            raise InputError(f'The column "{name}" has the name of one that is written beside it. Rename it.')


def constant(text: str, rows: int) -> pa.Array:
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [text], safe=False)


def stream_scores(
    offer: CutModel, population: Population, tally: Tally, owned: Outcome | None = None
) -> Iterator[pa.Table]:
    """`owned` marks the owners in a table of who owns what. They are left out, as they are from logs."""
    check_id_names(population.id_names, SCORE_COLUMNS)
    chosen, edge = np.empty(0, np.int64), 1.0
    has_edges = EDGE in population.reader.table.columns
    if (
        offer.counts_rows and not has_edges
    ):  # whether a row is in the top N is known only once every row has been scored
        top = ranked(shortlist(offer, population, owned), population, lambda _, own: own)
        chosen, edge = np.sort(top["row"].to_numpy()), top["gain"].to_numpy().min(initial=1)

    def scored(batch: Batch) -> tuple[pa.Table, int, Counter[tuple[str, str]]]:
        predicted = predict(offer, batch)
        if has_edges:
            selected = predicted.gains >= batch.cells[EDGE].to_numpy()
        elif offer.counts_rows:
            own = chosen[np.searchsorted(chosen, batch.rows[:1]).sum() :][: len(batch.rows)]
            selected = (predicted.gains >= edge) & np.isin(batch.rows, own)
        else:
            selected = predicted.inside
        channels, rows = selected.shape
        ids = batch.ids if channels == 1 else batch.ids.take(np.arange(rows).repeat(channels))
        columns = [
            constant(offer.name, selected.size),
            predicted.channel_column(predicted.channels.T.ravel()),
            predicted.probabilities.T.ravel(),
            selected.T.ravel(),
        ]
        table = pa.table([*ids.columns, *columns], [*ids.column_names, *SCORE_COLUMNS])
        if predicted.uplifts is not None:
            table = table.append_column("uplift", [predicted.uplifts.T.ravel()])
        if owned:
            table = table.filter(~np.asarray(owned.marks(batch)).repeat(channels))
        return table, rows, predicted.oddities

    oddities: Counter[tuple[str, str]] = Counter()
    for table, customers, found in population.map(scored, [owned.column] if owned else [EDGE] * has_edges):
        oddities += found
        tally.customers += customers
        tally.rows += len(table)
        tally.selected += pc.sum(table["selected"]).as_py() or 0
        yield table
    tally.notes += population.notes
    tally.note_oddities(offer, oddities, tally.customers)
