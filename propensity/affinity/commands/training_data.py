"""The training events with the ids behind their codes, and other files coded the same way."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from propensity.affinity.commands.attributes import Attributes
from propensity.affinity.commands.event_file import ROLES, Reading, Rows, coded, read_ids, read_rows
from propensity.affinity.interactions import Codes, Interactions
from propensity.specs.errors import InputError, listing
from propensity.tables.codes import as_text, code_keys, plain

SIDES = ("user", "item")
# An attribute file that matches less than this share of its own ids, and of the events', is keyed by something else.
LEAST_MATCH = 0.02


class TrainingData:
    """The `--train` file as coded events, with each side's ids and attributes."""

    def __init__(self, train: Path, reading: Reading) -> None:
        self.reading = reading
        self.notes: list[str] = []
        self._train = train
        rows = self.read(train, ROLES)
        self.attributes: dict[str, Attributes] = {}
        self.ids: dict[str, pa.Array] = {}
        for side, path in zip(SIDES, (reading.users, reading.items), strict=True):
            ids = rows.ids[side].dictionary
            self._note_lookalikes(side, ids)
            if path:
                self.attributes[side] = self._described(side, path, ids)
                ids = _joined(ids, self.attributes[side].ids.dictionary)
            self.ids[side] = ids.sort()
        features = [self.attributes[side].matrix(self.ids[side]) if side in self.attributes else None for side in SIDES]
        self.events = self._events(train, rows, self.ids, *features)

    def read(self, path: Path, needed: tuple[str, ...], optional: tuple[str, ...] = ()) -> Rows:
        reader = self.reading.open(path)
        rows = read_rows(reader, self.reading, needed, optional)
        self.notes += reader.table.notes
        return rows

    def codes(self, side: str, ids: pa.DictionaryArray, where: object) -> Codes:
        """-1 for an unknown id. Those are counted in the notes."""
        positions = coded(ids, self.ids[side])
        if unknown := np.count_nonzero(positions < 0):
            examples = listing(pc.unique(ids.filter(positions < 0)).dictionary_decode().fill_null("")[:3].to_pylist())
            self.notes.append(
                f"{where}: the {side} in {unknown:,} of {len(positions):,} rows is not in {self._train} ({examples}), "
                "so means or popularity stand in."
            )
        return positions

    def test_events(self, path: Path) -> Interactions:
        """Ids that training lacks get codes beyond its shape, so that they stay apart from each other."""
        rows = self.read(path, (*SIDES, "rating"), ("time",))
        codes = {side: self.codes(side, rows.ids[side], path) for side in SIDES}
        if codes["item"].max() < 0:
            raise self._mismatch("item", path, rows.ids["item"].dictionary, self.ids["item"])
        return self._events(path, rows, {side: _joined(self.ids[side], rows.ids[side].dictionary) for side in SIDES})

    def texts(self, side: str, column: str, flag: str) -> list[str | None]:
        """Each id's first cell in a column of its attribute file, or of the events where there is no such file."""
        reader = self.attributes[side].reader if side in self.attributes else self.reading.open(self._train)
        id_column = reader.table.find(getattr(self.reading, side), flag)
        column = reader.table.find(column, flag)
        cells = reader.table.read(list({id_column, column}))
        rows = pc.index_in(self.ids[side], plain(read_ids(reader, id_column, cells[id_column])))
        return as_text(cells[column].take(rows)).to_pylist()

    def _note_lookalikes(self, side: str, ids: pa.Array) -> None:
        words = ids.filter(pc.invert(pc.utf8_is_digit(ids)))
        keys = code_keys(words)
        counted = pc.value_counts(keys)
        if len(repeated := counted.field("values").filter(pc.greater(counted.field("counts"), 1))):
            examples = listing(words.filter(pc.equal(keys, repeated[0])).to_pylist())
            self.notes.append(
                f"{self._train}: some {side}s differ only in case, spacing or how accents are stored ({examples}). "
                "Ids are never altered, so they count as different."
            )

    def _described(self, side: str, path: Path, ids: pa.Array) -> Attributes:
        attributes = Attributes(self.reading.open(path), getattr(self.reading, side), f"--{side}s")
        described = attributes.ids.dictionary
        matched = pc.sum(pc.is_in(ids, described)).as_py() or 0
        if matched <= LEAST_MATCH * min(len(ids), len(described)):
            raise self._mismatch(side, path, described, ids)
        self.notes += attributes.reader.table.notes
        if matched < len(ids):
            self.notes.append(f"{path}: has no row for {len(ids) - matched:,} of the {len(ids):,} {side}s.")
        return attributes

    def _mismatch(self, side: str, path: Path, theirs: pa.Array, ours: pa.Array) -> InputError:
        return InputError(
            f"{path}: its {side}s ({listing(theirs[:3].to_pylist()) or 'none'}) hardly match those of {self._train} "
            f"({listing(ours[:3].to_pylist())}). Write the ids the same way in both files."
        )

    def _events(self, path: Path, rows: Rows, ids: dict[str, pa.Array], *features: object) -> Interactions:
        users, items = (coded(rows.ids[side], ids[side]) for side in SIDES)
        ratings, weights, times = (rows.numbers.get(role) for role in ("rating", "weight", "time"))
        faults = {"no user": users < 0, "no item": items < 0}
        if ratings is not None:
            faults["no rating"] = np.isnan(ratings)
        if weights is not None:
            faults["a negative weight, as a refund has"] = weights < 0
        counted = [f"{count:,} with {fault}" for fault, rows in faults.items() if (count := np.count_nonzero(rows))]
        usable = ~np.any(list(faults.values()), axis=0)
        if not usable.any():
            raise InputError(f"{path}: no row can be used ({'; '.join(counted)}). Check which columns were named.")
        if counted:
            self.notes.append(f"{path}: rows were left out: {'; '.join(counted)}.")
        shape = len(ids["user"]), len(ids["item"])
        events = Interactions(users.clip(0), items.clip(0), shape, ratings, weights, times, *features)
        return events.take(usable) if counted else events


def _joined(first: pa.Array, second: pa.Array) -> pa.Array:
    return pc.unique(pa.concat_arrays([first, second]))
