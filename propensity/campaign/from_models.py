"""A campaign's boards, scored by the champions."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.campaign.board import Boards, Scorer
from propensity.engines.base import Engine
from propensity.engines.ordering import keep_best
from propensity.model.cut_model import CutModel
from propensity.model.reasons import reasons_in
from propensity.scoring.on_date import OnDate
from propensity.scoring.population import Batch, Setting
from propensity.scoring.predict import describe_oddities, predict
from propensity.specs.product import Product
from propensity.tables import codes
from propensity.warehouse.warehouse import Warehouse


def campaign_channels(warehouse: Warehouse, offered: list[str | None]) -> dict[str | None, str | None]:
    """By key, the channels to use: those of propensity.yaml, or if it has none, all that are on offer."""
    names: list[str | None] = list(warehouse.company.channels)
    names = names or sorted(set(offered), key=str)
    return dict(zip(codes.keys_of(name or "" for name in names), names, strict=True))


@dataclass(frozen=True)
class Champion:
    offer: CutModel
    places: NDArray[np.int64]  # for each of the campaign's channels, the offer's, or -1
    own: dict[str, str]  # columns, by the model's name for the feature
    shared: dict[str, str]


@dataclass(frozen=True)
class ModelScorer(Scorer):
    boards: Boards
    champions: list[Champion]
    setting: Setting
    notes: list[str]

    def _shared(self, part: int) -> pa.Table:
        rows, shared = self.boards.parts.read("shared", part)
        return shared.take(np.argsort(rows)).combine_chunks()

    def _typed(self, champion: Champion, own: pa.Table, shared: pa.Table, rows: NDArray[Any]) -> Batch:
        columns = {name: own[alias] for name, alias in champion.own.items()}
        columns |= {name: shared[alias].take(rows) for name, alias in champion.shared.items()}
        return self.setting.typed(champion.offer.model, pa.table(columns) if columns else own)

    def fill(self, part: int) -> Counter[Any]:
        board, shared, counts = self.boards.blank(part), self._shared(part), Counter[Any]()
        for product, champion in enumerate(self.champions):
            rows, own = self.boards.parts.read(f"own{product}", part)
            if not len(rows):
                continue
            predicted = predict(champion.offer, self._typed(champion, own, shared, rows))
            counts.update(
                {(product, kind): count for kind, count in (predicted.oddities | Counter(rows=len(rows))).items()}
            )
            channels = np.flatnonzero(champion.places >= 0)
            cells, places = (rows[:, None], product, channels), champion.places[channels]
            board.probabilities[cells], board.inside[cells] = (
                predicted.probabilities[places].T,
                predicted.inside[places].T,
            )
            if board.uplifts is not None:
                board.uplifts[cells] = predicted.gains[places].T
            if champion.offer.counts_rows and len(places):
                best = {
                    "position": self.boards.parts.span(part).start + rows,
                    "gain": predicted.gains[places].max(axis=0),
                }
                self.boards.parts.write(f"gains{product}", part, pa.table(best))
        self.boards.save(part, board)
        return counts

    def conclude(self, engine: Engine, counts: Counter[Any]) -> list[str]:
        parts, notes, edges = self.boards.parts, list(self.notes), {}
        for product, champion in enumerate(self.champions):
            own = Counter({kind: count for (at, kind), count in counts.items() if at == product})
            candidates = own.pop("rows", 0)
            notes += describe_oddities(champion.offer, own, candidates)
            if files := parts.written(f"gains{product}"):
                gains = f"SELECT * FROM {engine.parquet('gains', files)}"
                best = keep_best(engine, gains, champion.offer.size(candidates), "position")
                edges[product] = engine.rows(f"SELECT MIN(gain) AS gain FROM {best}")[0][0]
                parts.spread(engine, f"best{product}", f"SELECT position FROM {best}")
        if edges:
            engine.each(partial(_cut_by_count, self.boards, edges), parts.numbers)
        return notes

    def reasons(self, part: int, customers: NDArray[Any], products: NDArray[Any], channels: NDArray[Any]) -> pa.Array:
        if not len(customers):
            return super().reasons(part, customers, products, channels)
        shared, found = self._shared(part), []
        for product in np.unique(products):
            champion, offers = self.champions[product], products == product
            rows, own = self.boards.parts.read(f"own{product}", part)
            places = np.empty(len(shared), np.int64)
            places[rows] = np.arange(len(rows))
            batch = self._typed(champion, own.take(places[customers[offers]]), shared, customers[offers])
            positions = champion.offer.positions[champion.places[channels[offers]]]
            found.append(reasons_in(champion.offer.model, batch.features, batch.days, positions))
        return pa.concat_arrays(found).take(np.argsort(np.argsort(products, kind="stable")))


def _cut_by_count(boards: Boards, edges: dict[int, float], part: int) -> None:
    # A copy, because Windows cannot replace a file that is mapped.
    gains, inside = boards.load(part).gains, boards.parts.load(part, "inside").copy()
    for product, edge in edges.items():
        best = boards.parts.read(f"best{product}", part)[0]
        inside[:, product] = False
        inside[best, product] = gains[best, product] >= edge
    boards.parts.save(part, {"inside": inside})


def scorer_of_models(
    warehouse: Warehouse, offers: list[tuple[CutModel, Product]], day: date, progress: Callable[[str], None]
) -> ModelScorer:
    progress("assembling features")
    engine, on_date = warehouse.engine, OnDate(warehouse, day, offers, shuffled=True)
    channels = campaign_channels(warehouse, [channel for offer, _ in offers for channel in offer.channels])
    names, uplift = [offer.name for offer, _ in offers], offers[0][0].model.predicts_uplift
    boards, champions, notes = (
        Boards.of(engine, on_date.everyone, names, list(channels.values()), uplift),
        [],
        on_date.notes,
    )
    for number, (offer, product) in enumerate(offers):
        progress(f"{offer.name}: finding whom it is for")
        keys = codes.keys_of(name or "" for name in offer.channels)
        # A model that knows no channels serves them all.
        places = np.array([0 if keys == [None] else keys.index(key) if key in keys else -1 for key in channels])
        if (places < 0).all():
            notes.append(f"{offer.name}: is offered in none of the channels of propensity.yaml.")
        rows = on_date.own_rows(offer, product)
        boards.spread_standing(engine, number, rows.standing)
        boards.parts.spread(
            engine, f"own{number}", f"SELECT {', '.join(['position', *rows.own.values()])} FROM ({rows.query}) AS r"
        )
        engine.drop(*rows.kept)
        champions.append(Champion(offer, places, rows.own, rows.shared))
    shared = dict.fromkeys(alias for champion in champions for alias in champion.shared.values())
    boards.parts.spread(engine, "shared", f"SELECT {', '.join(['position', *shared])} FROM {on_date.shared}")
    engine.drop(on_date.shared)
    return ModelScorer(boards, champions, Setting(day, warehouse.company.timezone), notes)
