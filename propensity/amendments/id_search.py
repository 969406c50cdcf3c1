"""Which customers some ids mean, and which of the user's sources hold them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from propensity.amendments.inventory import Inventory, Naming
from propensity.audience.offers import stored_customer
from propensity.consent.spellings import pair_ids
from propensity.engines.base import Engine
from propensity.engines.sql import KEY_SEPARATOR
from propensity.specs.data import OptOuts
from propensity.specs.errors import InputError, listing
from propensity.specs.source import Place, Source
from propensity.store.campaign_record import AUDIENCE
from propensity.tables.files import file_label
from propensity.tables.formats import TABLE_SUFFIXES
from propensity.tables.table import name_key
from propensity.tables.threads import in_threads
from propensity.warehouse.sources import Sources
from propensity.warehouse.staging import Needs
from propensity.warehouse.warehouse import Warehouse


@dataclass(frozen=True)
class IdHolder:
    """A file or a table with ids in it."""

    label: str
    engine: Engine
    query: str  # of `id`
    parts: int
    is_opt_outs: bool = False

    def exact(self, wanted: str) -> set[str]:
        """Those that it has of the ids in the relation."""
        query = f"SELECT DISTINCT k.id FROM ({self.query}) AS k SEMI JOIN {wanted} AS w ON k.id = w.id"
        return {id for (id,) in self.engine.rows(query)}

    def respelt(self, ids: set[str]) -> list[tuple[str, str]]:
        """Pairs of a wanted id and one here that it may stand for."""
        pairs = pair_ids(self.engine, f"SELECT id FROM {_relation(self.engine, ids)}", self.query, self.parts).pairs
        return self.engine.rows(f"SELECT wanted, known FROM ({pairs}) AS p")


def _relation(engine: Engine, ids: set[str]) -> str:
    return engine.table("wanted", pa.table({"id": pa.array(sorted(ids), pa.string())}))


class IdSearch:
    """Looks through everything in the inventory. Files are read on this machine, whatever the engine."""

    def __init__(self, warehouse: Warehouse, inventory: Inventory) -> None:
        self._warehouse, self._inventory = warehouse, inventory
        self._local = Sources(warehouse.layout, warehouse.local)
        self.notes: list[str] = []
        self._users = [holder for source in inventory.sources for holder in self._holders_in(source)]
        for table in inventory.other_tables:
            with suppress(InputError):  # not every .txt is a table
                self._users += self._open(table, inventory.namings)

    def customers(self, ids: set[str]) -> dict[str, str]:
        """The customer that each id means, if any. Another spelling counts only where no file has the id as it is."""
        unknown, holders = set(ids), []
        for holder in self._every_holder():
            # An opt-out list comes from another system, so it cannot vouch for a spelling.
            if not holder.is_opt_outs:
                holders.append(holder)
                unknown -= holder.exact(_relation(holder.engine, unknown))
            if not unknown:
                break
        meanings = defaultdict[str, set[str]](set)
        for holder in holders if unknown else ():
            for wanted, known in holder.respelt(unknown):
                meanings[wanted].add(known)
        for wanted, known_ids in meanings.items():
            if len(known_ids) > 1:
                shown = [id.replace(KEY_SEPARATOR, ",") for id in (wanted, *sorted(known_ids))]
                raise InputError(f'The id "{shown[0]}" could be {listing(shown[1:])}. Write it as it is stored.')
        if meanings:
            self.notes.append(
                f"{len(meanings):,} of the ids were found in another spelling, such as with leading zeros."
            )
        return {id: id for id in ids - unknown} | {wanted: known.pop() for wanted, known in meanings.items()}

    def sources_with(self, ids: set[str]) -> list[str]:
        wanted = {engine: _relation(engine, ids) for engine in {holder.engine for holder in self._users}}
        # A table may have hundreds of files, and the engine reads each on one core.
        matches = list(in_threads(lambda holder: holder.exact(wanted[holder.engine]), self._users))
        labels = []
        for holder, matched in zip(self._users, matches, strict=True):
            if holder.is_opt_outs and holder.respelt(ids):
                self.notes.append(
                    f"{holder.label} is left as it is. Keep their opt-out, or they may be contacted again."
                )
                labels.append(holder.label)
            elif matched:
                labels.append(holder.label)
        return list(dict.fromkeys(labels))

    def _every_holder(self) -> Iterator[IdHolder]:
        yield from self._users
        engine = self._local.engine
        for campaign in (*self._inventory.committed, *self._inventory.listed):
            if campaign.is_intact(AUDIENCE):
                audience = engine.parquet("audience", [campaign.folder / AUDIENCE])
                query = f"SELECT {stored_customer(campaign)} AS id FROM {audience}"
                yield IdHolder(campaign.where, engine, query, len(campaign.record.customer_id))
        for file, namings in self._inventory.written.items():
            if file.suffix.lower() in TABLE_SUFFIXES:
                with suppress(InputError):  # it is reported when its turn comes to be cleaned
                    yield from self._open(Source.model_construct(path=str(file)), namings)

    def _holders_in(self, place: Place) -> Iterator[IdHolder]:
        """One for each file, so that the user is told which to clean."""
        files = self._inventory.files_of(place)
        if place.path and not files:
            return
        if isinstance(place, OptOuts) and place.by:
            self.notes.append(f"{place.label} names people by {listing(place.by)}, which was not searched or changed.")
        for file in files if len(files) > 1 else [None]:
            try:
                yield from self._open(place, self._inventory.namings_of(place), file)
            except InputError as error:
                self.notes.append(f"{place.label} could not be searched, and may hold them. {error}")

    def _open(self, place: Place, namings: Sequence[Naming], file: Path | None = None) -> list[IdHolder]:
        """Every row counts, whatever `where:` keeps."""
        sources = self._warehouse.sources if place.bd_name else self._local
        source = Source.model_construct(**{key: value for key, value in place if key in Source.model_fields})
        source = source.model_copy(update={"where": None})
        label = file_label(file, sources.layout.root) if file else place.label
        for reading in (source.model_copy(update={"join": [], "columns": {}}), source):
            header = set(map(name_key, sources.header(reading, file)))
            computed = set(map(name_key, source.columns)) - set(map(name_key, reading.columns))
            for naming in namings:
                if set(map(name_key, naming)) <= header - computed:
                    rows = sources.open(reading, Needs(naming), file)
                    query = f"SELECT {rows.key(naming, 'the customer id')} AS id FROM {rows.relation}"
                    return [IdHolder(label, sources.engine, query, len(naming), isinstance(place, OptOuts))]
        return []
