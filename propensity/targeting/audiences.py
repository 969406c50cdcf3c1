"""Whom a command is to score, and with which models."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from propensity.dataset.sources import labelled_table, open_reader
from propensity.model.champions import load_cut_model
from propensity.model.cut_model import CutModel
from propensity.scoring.assembled import Assembled, Stored
from propensity.scoring.on_date import OnDate
from propensity.scoring.population import Population
from propensity.specs.errors import InputError
from propensity.specs.product import Product
from propensity.specs.source import Dialect, Source
from propensity.store.layout import Layout
from propensity.store.models import Versions
from propensity.tables.table import Table, name_key
from propensity.targeting.source import CandidateSource
from propensity.warehouse.warehouse import Warehouse


def table_population(
    warehouse: Warehouse, offer: CutModel, product: Product, who: CandidateSource, keep: Sequence[str] = ()
) -> Population:
    ids, date_column, inherited = warehouse.company.customer_id, "date", {}
    if product.table:
        spec = labelled_table(warehouse.layout, product)
        ids, date_column = [spec.id] if spec.id else [], str(spec.date or "")
        if who.table is None:  # a table of who owns what is its own audience
            return Population(open_reader(warehouse, spec, [*ids, *keep]), offer.model, ids)
        # How the training file was saved says nothing about another file, unless it is a copy of the same export.
        is_same = who.table.name == Path(spec.label).name
        inherited = {key: getattr(spec, key) for key in ("missing", *(Dialect.model_fields if is_same else ()))}
    source = Source.model_construct(path=str(who.table), **inherited | who.dialect.model_dump(exclude_unset=True))
    reader = open_reader(warehouse, source, [])
    if product.table and (product.table.join or product.table.columns):
        source = _with_derived_columns(warehouse, source, product.table, reader.table)
        reader = open_reader(warehouse, source, [*ids, *keep])
    return Population(reader, offer.model, ids, date_column, who.day)


def _with_derived_columns(warehouse: Warehouse, source: Source, trained_on: Source, table: Table) -> Source:
    """The training table's joins and computed columns, as far as this file has what they need."""
    from propensity.engines.expressions import Expression

    def has(names: Iterable[str]) -> bool:
        return {*map(name_key, names)} <= {*map(name_key, warehouse.sources.header(source))}

    for join in trained_on.join:
        if has(join.using):
            source = source.model_copy(update={"join": [*source.join, join]})
    for name, text in trained_on.columns.items():
        if has(Expression(text, table.name).columns):
            source = source.model_copy(update={"columns": source.columns | {name: text}})
    return source


def load_offers(
    layout: Layout, wanted: tuple[str, ...], who: CandidateSource
) -> tuple[list[tuple[CutModel, Product]], list[str]]:
    """Unless products are named, those that cannot be scored this way are skipped, by name."""
    offers, skipped = [], list[str]()
    products = {name: layout.product(name) for name in layout.product_names(wanted)}
    for name, product in products.items():
        try:
            if product.table and not who.table and not product.from_holdings:
                raise InputError(f'"{name}" was built from a table, so name the customers to score with --table FILE.')
            if not who.table and not who.day and not product.table:
                raise InputError(f'"{name}" was built from logs, so name the day with --date YYYY-MM-DD.')
            if who.table and not wanted and not product.table and any(other.table for other in products.values()):
                raise InputError(f'"{name}" was built from logs, so it is scored with --date.')
            Versions(layout, name).require_champion()
        except InputError as error:
            if wanted or len(skipped) + 1 == len(products):
                raise
            skipped.append(f"Skipped: {error}")
        else:
            offers.append((load_cut_model(layout, name, product), product))
    return offers, skipped


class Audiences:
    """Each product's population: a table's rows, or the customers on a day."""

    def __init__(
        self,
        warehouse: Warehouse,
        offers: list[tuple[CutModel, Product]],
        who: CandidateSource,
        progress: Callable[[str], None],
        stored: Path | None = None,
        shuffled: bool = False,
    ) -> None:
        self._warehouse, self._offers, self._who = warehouse, offers, who
        self.on_date: Assembled | None = None
        if who.day and (dated := [(offer, product) for offer, product in offers if not (who.table or product.table)]):
            progress("assembling features")
            self.on_date = (
                Stored(warehouse, who.day, stored) if stored else OnDate(warehouse, who.day, dated, shuffled=shuffled)
            )

    @property
    def notes(self) -> list[str]:
        return self.on_date.notes if self.on_date else []

    def id_names(self) -> list[str]:
        names = [
            table_population(self._warehouse, offer, product, self._who).id_names
            if product.table
            else self._warehouse.company.customer_id
            for offer, product in self._offers
        ]
        if len({tuple(map(name_key, own)) for own in names}) > 1:
            raise InputError("These products have different id columns, so they cannot share a file. Score each alone.")
        return names[0]

    @contextmanager
    def of(
        self, offer: CutModel, product: Product, keep: Sequence[str] = ()
    ) -> Iterator[tuple[Population, dict[str, int]]]:
        """The population, and how many customers are not in it, by reason."""
        if self.on_date is None or product.table:
            yield table_population(self._warehouse, offer, product, self._who, keep), {}
            return
        candidates = self.on_date.own_rows(offer, product, keep)
        yield self.on_date.population(offer, candidates), candidates.left_out
        self._warehouse.engine.drop(*candidates.kept)
