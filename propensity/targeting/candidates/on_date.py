"""The customers of one day, with the features that each model needs, as known at the start of that day."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from propensity.audience.conditions import CUSTOMERS
from propensity.audience.draws import keep_shuffled
from propensity.audience.people import People
from propensity.audience.population import CustomerBase, some_of
from propensity.engines.parts import Parts
from propensity.model.reasons import reasons_in
from propensity.specs.errors import InputError
from propensity.specs.product import Product
from propensity.tables import codes
from propensity.tables.atomic import atomic_folder, restore_folder, write_text
from propensity.tables.table import name_key
from propensity.targeting.candidates.base import Rows, distinct_channels
from propensity.targeting.candidates.batches import Batch, typed_batch
from propensity.targeting.candidates.computed import ComputedColumns, SavedColumn
from propensity.targeting.candidates.customers import CUSTOMER_ROWS, CustomerCandidates, CustomerPart
from propensity.targeting.lineup import Offering
from propensity.targeting.scores import PartScores, predict
from propensity.warehouse.feature_source import Spine
from propensity.warehouse.features import join_features, spread_features
from propensity.warehouse.histories import HistorySource
from propensity.warehouse.logs import day_number
from propensity.warehouse.warehouse import Warehouse

# A table that knew this share of the rows in training, and now knows a fifth as many, has broken.
COVERAGE_TO_WATCH, COVERAGE_LEFT = 0.05, 0.2
ASSEMBLED_DAYS = 3  # how long saved data is kept
CONTENTS = "contents.json"


class ProductColumns(BaseModel):
    """Where one product's features are, by the model's name for each."""

    model_config = ConfigDict(defer_build=True)

    version: int
    file: str  # has a row for each customer who is to be scored
    specific: dict[str, str]  # columns of that file
    shared: dict[str, str]  # columns of the file that has every customer
    computed: dict[str, SavedColumn] = {}


class Contents(BaseModel):
    """What a folder of a day's scoring data holds."""

    model_config = ConfigDict(defer_build=True)

    customers: int
    part_size: int
    products: dict[str, ProductColumns]
    notes: list[str]


class DayPart(CustomerPart):
    """Some of a day's customers, with their features."""

    def __init__(
        self,
        offerings: list[Offering],
        columns: dict[int, ProductColumns],
        typed: Callable[..., Batch],
        *customer_part: Any,
    ) -> None:
        super().__init__(*customer_part)
        self._offerings, self._columns, self._typed = offerings, columns, typed

    def _cells(self, product: int, rows: Rows | None) -> tuple[Rows, pa.Table]:
        """The places of these customers, or of all who are to be scored, and their features as the tables hold them."""
        columns = self._columns[product]
        places, specific = self._files.read(columns.file, self.number)
        if rows is not None:
            row_of_place = np.empty(len(self.span), np.int64)
            row_of_place[places] = np.arange(len(places))
            places, specific = rows, specific.take(row_of_place[rows])
        cells = {name: specific[alias] for name, alias in columns.specific.items()}
        cells |= {name: self._customers[alias].take(places) for name, alias in columns.shared.items()}
        for name, column in columns.computed.items():
            cells[name] = pa.array(column.read(self._files, self.span)[places], from_pandas=True)
        return places, pa.table(cells) if cells else specific

    def batch(self, product: int, rows: Rows | None = None) -> Batch | None:
        """None if nobody here is to be scored for the product. The batch's `rows` are places in this part."""
        if not self._files.spread_files(self._columns[product].file, self.number):
            return None
        places, cells = self._cells(product, rows)
        return replace(self._typed(self._offerings[product].scoring_model.model, cells), rows=places)

    def score(self, product: int) -> PartScores:
        offering, batch = self._offerings[product], self.batch(product)
        if batch is None:
            return PartScores.blank(offering.scoring_model.channels, len(self.span), offering.is_uplift)
        return predict(offering.scoring_model, batch).among(batch.rows, len(self.span))

    def reasons(self, product: int, rows: Rows, model_channels: NDArray[Any]) -> pa.Array:
        batch = self.batch(product, rows) if len(rows) else None
        if batch is None:
            return pa.array([], pa.string())
        return reasons_in(self._offerings[product].scoring_model, batch.features, batch.days, model_channels)

    def kept(self, rows: Rows) -> dict[str, pa.Array]:
        """A list has one product, and may carry that model's features as well as columns of `customers`."""
        columns = self._columns[0]
        features = {name_key(name): name for name in (*columns.specific, *columns.shared, *columns.computed)}
        kept = {}
        for name, alias in self._kept_aliases.items():
            feature = features.get(name_key(name))
            kept[name] = codes.plain(self._cells(0, rows)[1][feature] if feature else self._customers[alias].take(rows))
        return kept


class DayCandidates(CustomerCandidates):
    """Features that products share are put together once, for everyone."""

    are_todays_customers = True

    def __init__(
        self,
        warehouse: Warehouse,
        offerings: list[Offering],
        day: date,
        keep: Sequence[str] = (),
        shuffled: bool = False,
        most: int | None = None,
        saved_in: Path | None = None,
    ) -> None:
        """Positions follow the ids unless `shuffled`. With `saved_in`, the customers are those that `save` put there."""
        self.warehouse, self.offerings, self.day, self._keep = warehouse, offerings, day, keep
        self.id_names, self.notes = warehouse.company.customer_id, []
        self.channels = distinct_channels(
            channel
            for offering in offerings
            for channel in offering.scoring_model.channels
            if offering.is_offered_in(channel)
        )
        self._columns: dict[str, ProductColumns] = {}
        if saved_in:
            self._open_saved(saved_in)
            return
        for offering in self._from_features.values():
            self._check_fresh(offering)
        self._find_customers(shuffled, most)

    @property
    def _from_features(self) -> dict[int, Offering]:
        """The products whose features come from the feature tables, by their place in the lineup."""
        return dict(enumerate(self.offerings))

    @cached_property
    def _files(self) -> Parts:
        return self.scratch

    def _find_customers(self, shuffled: bool, most: int | None) -> None:
        products = [offering.product for offering in self.offerings]
        self._people = customers_on(self.warehouse, products, self.day, shuffled, most)

    def _check_fresh(self, offering: Offering) -> None:
        warehouse = self.warehouse
        sources = warehouse.shared_feature_sources | warehouse.product_feature_sources(offering.name, offering.product)
        sources |= {CUSTOMERS: warehouse.customers} if warehouse.customers else {}
        used = [table for table, _ in offering.scoring_model.origins.values()]
        for table in dict.fromkeys([*used, CUSTOMERS, "product_purchases"]):
            if table in sources and (note := sources[table].require_usable(self.day)) and note not in self.notes:
                self.notes.append(note)

    def prepare(self, not_for: Mapping[int | None, str]) -> None:
        if self._columns:
            return
        engine, shared_sources = self.engine, self.warehouse.shared_feature_sources
        offerings = self._from_features
        origins = [origin for offering in offerings.values() for origin in offering.scoring_model.origins.values()]
        shared_origins = [origin for origin in origins if origin[0] in shared_sources]
        features = {name_key(name) for offering in offerings.values() for name in offering.scoring_model.origins}
        from_customers = [name for name in self._kept_aliases if name_key(name) not in features]
        everyone = f"SELECT * FROM {self.people.spine.relation}"
        self._files.spread(engine, CUSTOMER_ROWS, self._with_kept(everyone, from_customers))
        shared = spread_features(engine, shared_sources, self.people.spine, shared_origins, self._files, CUSTOMER_ROWS)
        self._check_coverage(shared.known_rows)

        computed = self._compute_from_histories()
        for product, offering in offerings.items():
            scored = self.people.relation
            if unwanted := " UNION ALL ".join(not_for[key] for key in (None, product) if key in not_for):
                anti_join = f"SELECT s.* FROM {scored} AS s ANTI JOIN ({unwanted}) AS n ON s.position = n.position"
                scored = engine.view("scored", anti_join)
            wanted = offering.scoring_model.origins
            from_shared = {name: shared.aliases[origin] for name, origin in wanted.items() if origin in shared.aliases}
            specific = {name: wanted[name] for name in wanted if name not in from_shared | computed[product]}
            sources = self.warehouse.product_feature_sources(offering.name, offering.product)
            joined = join_features(engine, sources, Spine(scored, [self.people.day]), specific.values())
            self._columns[offering.name] = columns = ProductColumns(
                version=offering.scoring_model.version,
                file=f"product{product}",
                specific={name: joined.aliases[origin] for name, origin in specific.items()},
                shared=from_shared,
                computed=computed[product],
            )
            selects = ", ".join(["position", *dict.fromkeys(columns.specific.values())])
            self._files.spread(engine, columns.file, f"SELECT {selects} FROM ({joined.query}) AS j")
            joined.release()

    def _compute_from_histories(self) -> dict[int, dict[str, SavedColumn]]:
        """For all products in one pass over each log, since most of the work is the same for each."""
        wanted = ComputedColumns()
        columns: dict[int, dict[str, SavedColumn]] = {}
        for product, offering in self._from_features.items():
            sources = self.warehouse.product_feature_sources(offering.name, offering.product)
            columns[product] = {
                name: wanted.add(source.histories.log, source.feature(column), self._files)
                for name, (table, column) in offering.scoring_model.origins.items()
                if isinstance(source := sources.get(table), HistorySource)
            }
        wanted.save(self.people, self._files)
        return columns

    def _check_coverage(self, known_by_table: dict[str, int]) -> None:
        customers = self._files.rows
        coverages = [offering.scoring_model.model.coverage for offering in self._from_features.values()]
        for table, known in known_by_table.items():
            usual = min((coverage[table] for coverage in coverages if table in coverage), default=0)
            if usual >= COVERAGE_TO_WATCH and known < customers * usual * COVERAGE_LEFT:
                source = self.warehouse.shared_feature_sources[table]
                source.check_ids(self.people.side, [self.people.day])
                self.notes.append(
                    f"{source.label}: knows {known / customers:.0%} of the customers, against {usual:.0%} in training."
                )

    def _part_class(self) -> Callable[..., DayPart]:
        return DayPart

    def _part_opener(self) -> Callable[[int], DayPart]:
        columns = {product: self._columns[offering.name] for product, offering in self._from_features.items()}
        typed = partial(typed_batch, day=self.day, timezone=self.warehouse.company.timezone)
        return partial(
            self._part_class(), self.offerings, columns, typed, self._files, self.id_names, self._kept_aliases
        )

    def batches(self, product: int) -> list[Batch]:
        """The product's features, brought to this process. For a sample only."""
        parts = map(self._part_opener(), self._files.numbers)
        return [batch for part in parts if (batch := part.batch(product))]

    def save(self, folder: Path, not_for: Mapping[int | None, str]) -> None:
        """In place of `prepare`: keep the features, so that another command can score them."""
        with atomic_folder(folder) as draft:
            self._files = replace(self.scratch, folder=draft)
            self.prepare(not_for)
            contents = Contents(
                customers=self._files.rows, part_size=self._files.size, products=self._columns, notes=self.notes
            )
            write_text(draft / CONTENTS, contents.model_dump_json())

    def _open_saved(self, folder: Path) -> None:
        restore_folder(folder)
        if not (folder / CONTENTS).is_file():
            raise InputError(
                f"Nothing has been assembled for these products on {self.day}. Run `propensity assemble` first."
            )
        contents = Contents.model_validate_json((folder / CONTENTS).read_bytes())
        for offering in self.offerings:
            saved = contents.products.get(offering.name)
            if not saved or saved.version != offering.scoring_model.version:
                raise InputError(
                    f'"{offering.name}" has a new champion since its data was assembled. Run `propensity assemble` again.'
                )
        self.are_todays_customers = False  # some may have left since
        self._columns, self.notes = contents.products, contents.notes
        self._files = Parts(folder, contents.customers, contents.part_size)
        self.scratch = replace(self._files, folder=self.engine.folder("candidates"))
        stored = self.engine.parquet("assembled", self._files.spread_files(CUSTOMER_ROWS))
        everyone = self.engine.view("everyone", f"SELECT customer, day, position FROM {stored}")
        self._people = People("the customers", everyone, day_number(self.day), self.id_names)


def customers_on(
    warehouse: Warehouse, products: Sequence[Product], day: date, shuffled: bool = False, most: int | None = None
) -> People:
    """Everyone who is a customer on the day, or `most` of them at random."""
    engine, customers = warehouse.engine, CustomerBase(warehouse)
    # Products can have logs of their own, and so know of different people.
    by_logs = {repr((product.contacts, product.purchases)): product for product in products}
    queries = [customers.on_days(product, [day_number(day)], scoring=True) for product in by_logs.values()]
    query = " UNION ".join(f"SELECT * FROM ({query}) AS p" for query in queries)
    if most:
        query = some_of(query, most)
    if shuffled or engine.is_distributed:  # sorting by id would put everyone on one worker
        everyone = keep_shuffled(engine, "everyone", query)
    else:
        numbered = f"SELECT *, ROW_NUMBER() OVER (ORDER BY customer) - 1 AS position FROM ({query}) AS e"
        everyone = engine.keep("everyone", numbered)
    if not engine.count(everyone):
        raise InputError(f"There were no customers on {day}. Check the date, and `customers:` in propensity.yaml.")
    return People("the customers", everyone, day_number(day), warehouse.company.customer_id)
