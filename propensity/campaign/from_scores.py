"""A campaign's boards, from a file of scores made earlier or elsewhere."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa

from propensity.audience.draws import keep_shuffled
from propensity.audience.population import Customers
from propensity.audience.standing import NOT_ELIGIBLE, keep_standing
from propensity.campaign.board import Boards, Scorer
from propensity.campaign.from_models import campaign_channels
from propensity.engines.base import Engine
from propensity.specs.errors import InputError, listing
from propensity.specs.product import Product
from propensity.specs.source import Source
from propensity.tables import codes
from propensity.tables.memory import MemoryTable
from propensity.tables.table import name_key
from propensity.tables.typed import TypedReader
from propensity.warehouse.logs import day_number
from propensity.warehouse.matching import check_match
from propensity.warehouse.staging import Needs
from propensity.warehouse.warehouse import Warehouse, product_keys

_KNOWN = ("product", "channel", "probability", "selected", "uplift", "rank", "reasons")


@dataclass(frozen=True)
class FileScorer(Scorer):
    boards: Boards
    name: str
    source: Source
    notes: list[str]

    def fill(self, part: int) -> Counter[Any]:
        board, (customers, rows) = self.boards.blank(part), self.boards.parts.read("scores", part)
        board.standing[self.boards.parts.read("gone", part)[0]] = NOT_ELIGIBLE
        if len(rows):
            reader = TypedReader(MemoryTable(self.name, rows), self.source)
            values = {
                name: reader.numbers(name, rows[name]).to_numpy(zero_copy_only=False) for name in rows.column_names[2:]
            }
            faulty = ~((values["probability"] >= 0) & (values["probability"] <= 1))
            if board.uplifts is not None:
                faulty |= ~(np.abs(values["uplift"]) <= 1)
            if faulty.any():
                return Counter(
                    {(rows["position"][faulty.argmax()].as_py(), f"{values['probability'][faulty][0]:g}"): 1}
                )
            cells = customers * board.inside[0].size + rows["cell"].to_numpy()
            board.probabilities.ravel()[cells] = values["probability"]
            board.inside.ravel()[cells] = values["selected"] > 0 if "selected" in values else True
            if board.uplifts is not None:
                board.uplifts.ravel()[cells] = values["uplift"]
        self.boards.save(part, board)
        return Counter(repeats=len(rows) - int(np.count_nonzero(~np.isnan(board.probabilities))))

    def conclude(self, engine: Engine, counts: Counter[Any]) -> list[str]:
        repeats = counts.pop("repeats", 0)
        for position, probability in counts:
            [(customer,)] = engine.rows(f"SELECT customer FROM {self.boards.everyone} WHERE position = {position}")
            raise InputError(
                f'{self.name}: the customer "{customer}" has the probability {probability}. '
                "Each must be from 0 to 1, and each uplift from -1 to 1."
            )
        if repeats:
            raise InputError(
                f"{self.name}: {repeats:,} rows repeat another's customer, product and channel. Keep one score for each."
            )
        return self.notes


class ScoresFile:
    def __init__(self, warehouse: Warehouse, source: Source) -> None:
        self._warehouse, self._source = warehouse, source
        header = warehouse.sources.header(source)
        self._has = {name_key(name) for name in header}
        self.ids = warehouse.company.customer_id or [name for name in header if name_key(name) not in _KNOWN][:2]
        if len(self.ids) != max(len(warehouse.company.customer_id), 1):
            raise InputError(f"{source.label}: say which column is the id, with `customer_id:` in propensity.yaml.")
        self._numbers = ["probability", *(name for name in ("selected", "uplift") if name in self._has)]
        self._relation = warehouse.sources.open(source, Needs([*self.ids, "product", "channel"], others=self._numbers))
        self._product, self._channel = (
            f"COALESCE(CAST(r.{self._relation.resolve(name, 'a campaign')[0]} AS VARCHAR), '')"
            for name in ("product", "channel")
        )
        self._spellings = cells = warehouse.engine.fetch(
            f"SELECT DISTINCT {self._product} AS product, {self._channel} AS channel FROM {self._relation.relation} AS r"
        )
        self.products = set(codes.code_keys(cells["product"]).to_pylist())
        self._channels = codes.as_text(cells["channel"]).to_pylist()
        if not len(cells):
            raise InputError(f"{source.label}: has a header and no rows. Export it again.")

    def scorer(self, products: dict[str, Product], day: date, uplift: bool) -> FileScorer:
        warehouse, engine, relation = self._warehouse, self._warehouse.engine, self._relation
        key, today = relation.key(self.ids, "the customer id"), day_number(day)
        # The raw ids are made distinct first, because there is one for every product and channel.
        raw = ", ".join(relation.resolve(name, "the customer id")[0] for name in self.ids)
        spelt = engine.keep(
            "spelt", f"SELECT {raw}, {key} AS customer FROM (SELECT DISTINCT {raw} FROM {relation.relation}) AS r"
        )
        named = f"SELECT DISTINCT customer FROM {spelt} WHERE customer IS NOT NULL"
        everyone = keep_shuffled(engine, "everyone", f"SELECT customer, {today} AS day FROM ({named}) AS n")
        if not engine.count(everyone):
            raise InputError(f"{relation.name}: no row has an id. Export it again.")
        channels = campaign_channels(warehouse, self._channels)
        boards, notes = Boards.of(engine, everyone, list(products), list(channels.values()), uplift), []
        if uplift:
            relation.find("uplift", "a campaign of uplift products")
        if unused := sorted({name for name in self._channels if name and codes.keys_of([name])[0] not in channels}):
            notes.append(f"Scores for {listing(unused)} were not used: propensity.yaml has no such channel.")
        if engine.count(f"{spelt} WHERE customer IS NULL"):
            notes.append(
                f"{engine.count(f'{relation.relation} WHERE {key} IS NULL'):,} rows of {relation.name} have no id, and were left out."
            )

        numbers = "".join(f", r.{relation.resolve(name, 'a campaign')[0]} AS {name}" for name in self._numbers)
        positions = engine.keep(
            "positions", f"SELECT {raw}, position FROM {spelt} AS s JOIN {everyone} AS e ON s.customer = e.customer"
        )
        boards.parts.spread(
            engine,
            "scores",
            f"""SELECT position, c.cell{numbers} FROM {relation.relation} AS r JOIN {positions} USING ({raw})
            JOIN {self._cells(products, list(channels))} AS c ON c.product = {self._product} AND c.channel = {self._channel}""",
        )
        self._apply_rules(boards, products, today)
        return FileScorer(boards, relation.name, self._source, notes)

    def _cells(self, products: dict[str, Product], channels: list[str | None]) -> str:
        """A relation of the cells that each spelling of a product and a channel stands for."""
        by_code = {
            key: (at, codes.keys_of(product.channels) if product.channels and channels != [None] else channels)
            for at, (name, product) in enumerate(products.items())
            for key in (*product_keys(name, product), *codes.keys_of([name]))
        }
        rows, cells = [], []
        keys = (codes.code_keys(column).to_pylist() for column in self._spellings.columns)
        for row, (code, channel) in enumerate(zip(*keys, strict=True)):
            product, offered = by_code.get(code, (0, []))
            for at, own in enumerate(channels):
                if own in offered and channel in (own, None):  # a score with no channel holds for every channel
                    rows.append(row)
                    cells.append(product * len(channels) + at)
        spelt = self._spellings.take(pa.array(rows, pa.int64()))
        return self._warehouse.engine.table("cells", spelt.append_column("cell", pa.array(cells, pa.int32())))

    def _apply_rules(self, boards: Boards, products: dict[str, Product], today: int) -> None:
        """Where the workspace has them: scores may be days old, and people buy and leave meanwhile."""
        warehouse, engine, everyone = self._warehouse, self._warehouse.engine, boards.everyone
        own = self._relation.name, f"SELECT customer AS id FROM {everyone}"
        for at, (name, product) in enumerate(products.items()):
            if product.eligible or product.purchases:
                boards.spread_standing(engine, at, standing := keep_standing(warehouse, everyone, today, name, product))
                engine.drop(standing)
        for other in warehouse.known_ids(warehouse.company.purchases)[:1]:
            check_match(engine, own, other)
        if warehouse.customers:
            there = Customers(warehouse).among(everyone, [today])
            gone = f"SELECT e.position FROM {everyone} AS e ANTI JOIN ({there}) AS t ON e.position = t.position"
            boards.parts.spread(engine, "gone", gone)
