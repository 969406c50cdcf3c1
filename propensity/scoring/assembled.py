"""A day's scoring data: the features that products share, once, and a narrow table for each product."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from propensity.engines import sql
from propensity.model.cut_model import CutModel
from propensity.scoring.population import Population
from propensity.specs.errors import InputError
from propensity.specs.product import Product
from propensity.tables.atomic import atomic_folder, read_json, restore_folder, write_json
from propensity.tables.typed import TypedReader
from propensity.warehouse.features import Origin
from propensity.warehouse.relation import Relation
from propensity.warehouse.warehouse import Warehouse

MANIFEST = "manifest.json"


def origins_of(offer: CutModel) -> dict[str, Origin]:
    return {name: (table, column) for name, (table, column) in offer.model.origins.items()}


@dataclass(frozen=True)
class OwnRows:
    """A product's candidates: a query of customer, position and the columns that no other product shares."""

    query: str
    own: dict[str, str]  # aliases, by the model's name for the feature
    shared: dict[str, str]
    left_out: dict[str, int]
    standing: str = ""  # a relation of every customer's position and standing
    kept: Sequence[str] = ()  # relations to drop when this product is done


class Assembled(ABC):
    warehouse: Warehouse
    day: date
    notes: list[str]
    shared: str  # a relation with a row for each customer's position

    @abstractmethod
    def own_rows(self, offer: CutModel, product: Product, keep: Sequence[str] = ()) -> OwnRows: ...

    def population(self, offer: CutModel, rows: OwnRows) -> Population:
        engine, company = self.warehouse.engine, self.warehouse.company
        ids = {name: f"id{at}" for at, name in enumerate(company.customer_id)}
        selects = [f"{sql.key_part('s.customer', at, len(ids))} AS id{at}" for at in range(len(ids))]
        selects += [*(f"s.{alias}" for alias in rows.own.values()), *(f"f.{alias}" for alias in rows.shared.values())]
        joined = f"""SELECT s.position, s.customer, {", ".join(selects)}
            FROM ({rows.query}) AS s JOIN {self.shared} AS f ON s.position = f.position"""
        aliases = ids | rows.own | rows.shared
        relation = Relation(engine, "The feature tables", engine.view("scoring", joined), aliases, "position")
        return Population(
            TypedReader(relation, timezone=company.timezone),
            offer.model,
            company.customer_id,
            as_of=self.day,
            may_be_empty=True,
        )

    def save(self, folder: Path, offers: Sequence[tuple[CutModel, Product]]) -> None:
        engine, products = self.warehouse.engine, {}
        with atomic_folder(folder) as draft:
            engine.write(f"SELECT * FROM {self.shared}", draft / "shared")
            for number, (offer, product) in enumerate(offers):
                rows = self.own_rows(offer, product)
                engine.write(rows.query, draft / str(number))
                engine.drop(*rows.kept)
                products[offer.name] = {
                    "folder": str(number),
                    "version": offer.version,
                    "own": rows.own,
                    "shared": rows.shared,
                    "left_out": rows.left_out,
                }
            write_json(draft / MANIFEST, {"products": products, "notes": self.notes})


class Stored(Assembled):
    """What `assemble` saved."""

    def __init__(self, warehouse: Warehouse, day: date, folder: Path) -> None:
        restore_folder(folder)
        if not (folder / MANIFEST).is_file():
            raise InputError(
                f"Nothing has been assembled for these products on {day}. Run `propensity assemble` first."
            )
        self.warehouse, self.day, self._folder = warehouse, day, folder
        manifest = read_json(folder / MANIFEST)
        self._products, self.notes, self.shared = manifest["products"], manifest["notes"], self._open("shared")

    def _open(self, name: str) -> str:
        return self.warehouse.engine.parquet("assembled", sorted((self._folder / name).glob("*.parquet")))

    def own_rows(self, offer: CutModel, product: Product, keep: Sequence[str] = ()) -> OwnRows:
        saved = self._products.get(offer.name)
        if not saved or saved["version"] != offer.version:
            raise InputError(
                f'"{offer.name}" has a new champion since its data was assembled. Run `propensity assemble` again.'
            )
        return OwnRows(f"SELECT * FROM {self._open(saved['folder'])}", saved["own"], saved["shared"], saved["left_out"])
