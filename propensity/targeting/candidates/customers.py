"""Candidates that the engine holds, with a row for each customer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import pyarrow as pa
import pyarrow.compute as pc

from propensity.audience.people import People
from propensity.campaign.partitions import UnevenParts, part_size
from propensity.engines.base import Engine
from propensity.engines.ordering import keep_numbered
from propensity.engines.parts import Parts
from propensity.engines.sql import KEY_SEPARATOR
from propensity.specs.errors import InputError
from propensity.tables import codes
from propensity.tables.table import lined_up, name_key
from propensity.targeting.candidates.base import Candidates, Part, Rows
from propensity.targeting.candidates.customer_file import CustomerFile

CUSTOMER_ROWS = "customers"  # the name, among the parts' files, of the one with a row for each customer


def id_columns(keys: codes.Cells, names: Sequence[str]) -> dict[str, codes.Cells]:
    if len(names) == 1:
        return {names[0]: keys}
    parts = pc.split_pattern(keys, KEY_SEPARATOR, max_splits=len(names) - 1)
    return {name: pc.list_element(parts, at) for at, name in enumerate(names)}


class CustomerPart(Part):
    """Some customers, read from the files that the engine dealt out."""

    def __init__(self, files: Parts, id_names: Sequence[str], kept_aliases: dict[str, str], number: int) -> None:
        self.number, self.span = number, files.span(number)
        self._files, self._id_names, self._kept_aliases = files, id_names, kept_aliases

    @cached_property
    def _customers(self) -> pa.Table:
        places, customers = self._files.read(CUSTOMER_ROWS, self.number)
        customers = lined_up(customers, places, len(self.span))
        columns = dict(zip(customers.column_names, customers.columns, strict=True))
        return pa.table(columns | self._files.read_beside(CUSTOMER_ROWS, self.number)).combine_chunks()

    @cached_property
    def ids(self) -> pa.Table:
        return pa.table(id_columns(self._customers["customer"], self._id_names))

    def keys(self, rows: Rows) -> pa.Array:
        return codes.plain(self._customers["customer"].take(rows))

    def kept(self, rows: Rows) -> dict[str, pa.Array]:
        return {name: codes.plain(self._customers[alias].take(rows)) for name, alias in self._kept_aliases.items()}


class CustomerCandidates(Candidates):
    """The base of a day's customers, and of those in a file of scores."""

    _people: People
    _keep: Sequence[str]
    customer_file: CustomerFile | None = None  # whose columns the rules may name

    @property
    def engine(self) -> Engine:
        return self.warehouse.engine

    @property
    def is_distributed(self) -> bool:
        return self.engine.is_distributed

    @property
    def people(self) -> People:
        return self._people

    def _set_people(self, people: People) -> None:
        self._people = replace(people, file=self.customer_file.columns_for(people) if self.customer_file else None)

    @cached_property
    def scratch(self) -> Parts:
        cells = len(self.offerings) * max(len(self.channels), 1)
        return Parts(self.engine.folder("candidates"), self.engine.count(self.people.relation), part_size(cells))

    def group(self, households: str) -> None:
        """Number the customers again, so that a household lies together, in one part. Call it before anything else.

        `households` is a query of each `customer` and their `household`.
        """
        engine, parts = self.engine, self.scratch
        query = f"SELECT customer, {self.people.day} AS day, household FROM ({households}) AS h"
        self.households = grouped = keep_numbered(engine, "everyone", query, "MD5('tie:' || household)")
        self._set_people(
            replace(self.people, relation=engine.view("everyone", f"SELECT customer, day, position FROM {grouped}"))
        )
        starts = engine.rows(
            f"""SELECT MIN(g.position) AS first_position FROM {grouped} AS g
            SEMI JOIN (SELECT household FROM {grouped} WHERE position % {parts.size} = 0) AS f ON g.household = f.household
            GROUP BY g.household"""
        )
        self.scratch = UnevenParts(parts.folder, parts.rows, parts.size, sorted(start for (start,) in starts))

    def _part_opener(self) -> Callable[[int], Part]:
        """It is sent to the workers. Candidates that are scored have one."""
        raise NotImplementedError

    def visit[T](self, work: Callable[[Part], T], numbers: Sequence[int] | None = None) -> Iterable[T]:
        wanted = self.scratch.numbers if numbers is None else numbers
        return self.engine.stream(partial(_visit, self._part_opener(), work), wanted)

    @cached_property
    def _kept_aliases(self) -> dict[str, str]:
        ids = {name_key(name) for name in self.id_names}
        names = [name for name in dict.fromkeys(self._keep) if name_key(name) not in ids]
        return {name: f"keep{at}" for at, name in enumerate(names)}

    def _with_kept(self, query: str, names: Sequence[str]) -> str:
        """The query's rows with these columns of `customers`, as they are written there."""
        customers, engine = self.warehouse.customers, self.engine
        if not names:
            return query
        if not customers:
            raise InputError(f'--keep "{names[0]}" needs a `customers:` table in propensity.yaml to take it from.')
        columns = customers.with_texts(names).attach(self.people.spine, names).relation
        if engine.count(columns) > engine.count(f"(SELECT DISTINCT id FROM {columns}) AS ids"):
            customers.check_keys([self.people.day])
        selects = "".join(f", k.f{at} AS {self._kept_aliases[name]}" for at, name in enumerate(names))
        return f"SELECT s.*{selects} FROM ({query}) AS s LEFT JOIN {columns} AS k ON k.id = s.customer"


def _visit[T](open_part: Callable[[int], Part], work: Callable[[Part], T], number: int) -> T:
    return work(open_part(number))
