"""The customers of a campaign's table: each once, whatever their rows, and for every product."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from propensity.audience.draws import customer_keys
from propensity.dataset.from_table import contact_days
from propensity.specs.channels import channel_key
from propensity.specs.source import Source
from propensity.tables import codes
from propensity.targeting.candidates.base import Rows, distinct_channels
from propensity.targeting.candidates.batches import Batch, BatchReader
from propensity.targeting.candidates.customer_file import CustomerFile
from propensity.targeting.candidates.in_file import FileCandidates, FilePart, table_batches
from propensity.targeting.candidates.on_date import DayCandidates, DayPart
from propensity.targeting.candidates.source import CandidateSource
from propensity.targeting.lineup import Offering
from propensity.targeting.scores import NOT_OFFERED, PartScores
from propensity.warehouse.warehouse import Warehouse


@dataclass(frozen=True)
class TypedRows:
    """What the table's rows, typed for one product, have in common. Their features are f0, f1 and so on."""

    features: list[str]
    day: int | None  # from which their dates are seen, unless each has its own


class TablePart(DayPart):
    """Some customers, with their rows of the table."""

    def __init__(self, typed_rows: dict[int, TypedRows], channels: list[str | None], *day_part: Any) -> None:
        super().__init__(*day_part)
        self._typed_rows, self._channels = typed_rows, channels

    def _rows(self, product: int) -> tuple[Rows, pa.Table, FilePart]:
        """Each row's customer, the rows as they are stored, and the same ready to be scored."""
        typed, (places, rows) = self._typed_rows[product], self._files.read(f"table{product}", self.number)
        features = rows.select([f"f{at}" for at in range(len(typed.features))])
        days = rows["seen_from"].to_numpy() if "seen_from" in rows.column_names else typed.day
        features = features.rename_columns(typed.features) if typed.features else features
        batch = Batch(np.arange(len(rows)), rows.select(["position"]), features, days, rows.select([]))
        responded = rows["responded"].to_numpy() if "responded" in rows.column_names else None
        return places, rows, FilePart(self._offerings[product], self.number, batch, True, responded)

    def score(self, product: int) -> PartScores:
        """In each channel a customer has the score of one row: of their latest, the one that gains most."""
        if product not in self._typed_rows:
            return super().score(product)
        places, rows, file_part = self._rows(product)
        by_row, customers = file_part.score(0), len(self.span)
        names = distinct_channels(by_row.channel_names)
        keys = [channel_key(name) for name in names]
        channel_of = np.array([keys.index(channel_key(name)) for name in by_row.channel_names])

        wanted = _latest(rows, places, customers)
        score_rows, chosen = np.repeat(np.arange(len(by_row.inside)), len(wanted)), np.tile(wanted, len(by_row.inside))
        if len(rows) > customers:  # the last value to be written wins
            order = np.lexsort((-rows["number"].to_numpy()[chosen], by_row.gains[score_rows, chosen]))
            score_rows, chosen = score_rows[order], chosen[order]
        at_chosen = partial(by_row.at, channel_rows=score_rows, places=chosen)
        cells = channel_of[at_chosen(by_row.channels)], places[chosen]

        scores = replace(PartScores.blank(names, customers, by_row.uplifts is not None), inputs=by_row.inputs)
        if by_row.spends is not None:
            spends = np.full(customers, np.nan)
            spends[places[chosen]] = by_row.spends[chosen]
            scores = replace(scores, spends=spends)
        scores.probabilities[cells] = at_chosen(by_row.probabilities)
        scores.inside[cells] = at_chosen(by_row.inside)
        if scores.uplifts is not None:
            scores.uplifts[cells] = at_chosen(by_row.gains)
        for rule, is_marked in by_row.marked.items():
            scores.marked[rule] = np.bincount(places[is_marked], minlength=customers) > 0
        if names != [None]:
            scores.marked[NOT_OFFERED] = np.array([[key not in map(channel_key, self._channels)] for key in keys])

        # For the reasons, which are asked for by the rows of these scores.
        origins = np.zeros((2, *scores.inside.shape), np.int32)
        origins[0][cells] = chosen
        origins[1][cells] = at_chosen(by_row.model_channels)
        self._files.save(self.number, {f"origins{product}_": origins})
        return scores

    def reasons(self, product: int, rows: Rows, model_channels: NDArray[Any]) -> pa.Array:
        if product not in self._typed_rows:
            return super().reasons(product, rows, model_channels)
        file_rows, in_model = self._files.load(self.number, f"origins{product}_")[:, model_channels, rows]
        return self._rows(product)[2].reasons(0, file_rows, in_model)


def _latest(rows: pa.Table, places: Rows, customers: int) -> Rows:
    if len(rows) == customers or "dated" not in rows.column_names:
        return np.arange(len(rows))
    days = np.nan_to_num(rows["dated"].to_numpy(), nan=-np.inf)
    latest = np.full(customers, -np.inf)
    np.maximum.at(latest, places, days)
    return np.flatnonzero(days == latest[places])


class TableCandidates(DayCandidates):
    """Products built from a table are scored on its columns, and those built from logs on the day's features."""

    are_todays_customers = False

    def __init__(
        self, warehouse: Warehouse, offerings: list[Offering], table: Source, source: CandidateSource, day: date
    ) -> None:
        """A file that the command names has the features of every product, as it has for a list."""
        self._readers = {
            product: table_batches(warehouse, offering, table, source.day)
            for product, offering in enumerate(offerings)
            if offering.product.table or source.table
        }
        self.customer_file = CustomerFile.of_table(warehouse, table, [offering.product for offering in offerings])
        super().__init__(warehouse, offerings, day, shuffled=True)
        self.id_names = list(self.customer_file.ids)
        own_channels = [
            channel
            for product, batches in self._readers.items()
            if batches.has_channels
            for channel in [*warehouse.company.channels, *[None] * batches.model.knows_blank_channel]
            if offerings[product].is_offered_in(channel)
        ]
        self.channels = distinct_channels([*self.channels, *own_channels])
        self._typed_rows: dict[int, TypedRows] = {}

    @property
    def _from_features(self) -> dict[int, Offering]:
        return {product: offering for product, offering in enumerate(self.offerings) if product not in self._readers}

    def _find_customers(self, shuffled: bool, most: int | None) -> None:
        assert self.customer_file is not None
        people, nameless = self.customer_file.people(self.day)
        self._set_people(people)
        if nameless:
            self.notes.append(f"{nameless:,} rows of {people.name} have no id, and were left out.")

    def prepare(self, not_for: Mapping[int | None, str]) -> None:
        super().prepare(not_for)
        assert self.customer_file is not None
        engine = self.engine
        for product, batches in self._readers.items():
            folder, date_column = engine.folder("table"), batches.reader.table.lookup(self.customer_file.date_column)
            file = FileCandidates(
                self.warehouse, self.offerings[product], batches, self.day, [*filter(None, [date_column])]
            )
            *_, self._typed_rows[product] = file.read(partial(_write_rows, batches, date_column, folder))
            rows = engine.parquet("table", sorted(folder.iterdir()))
            selects = "".join(f", t.{name}" for name in engine.schema(rows).names[1:])
            query = f"SELECT e.position{selects} FROM {rows} AS t JOIN {self.people.relation} AS e ON t.customer = e.customer"
            self._files.spread(engine, f"table{product}", query)
            self.notes += file.notes

    def _part_class(self) -> Callable[..., DayPart]:
        return partial(TablePart, self._typed_rows, self.channels)


def _write_rows(batches: BatchReader, date_column: str | None, folder: Path, part: FilePart) -> TypedRows:
    batch = part.batch
    columns = {"customer": customer_keys(batch.ids).cast(pa.string()), "number": batch.rows}
    columns |= {f"f{at}": codes.plain(cells) for at, cells in enumerate(batch.features.columns)}
    if part.responded is not None:
        columns["responded"] = part.responded
    if date_column:
        columns["dated"] = contact_days(batches.reader, date_column, batch.cells[date_column], part.span.start, False)
    if has_own_days := bool(np.ndim(batch.days)):
        columns["seen_from"] = batch.days
    pq.write_table(pa.table(columns), folder / f"{part.number}.parquet", write_statistics=False)
    return TypedRows(batch.features.column_names, None if has_own_days else batch.days)
