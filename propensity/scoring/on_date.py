"""The customers of one day, with the features that each model needs, as known at the start of that day."""

from collections.abc import Iterable, Sequence
from datetime import date

from propensity.audience.conditions import CUSTOMERS
from propensity.audience.draws import keep_shuffled
from propensity.audience.population import Customers, some_of
from propensity.audience.standing import CANDIDATE, STANDING, keep_standing
from propensity.model.cut_model import CutModel
from propensity.scoring.assembled import Assembled, OwnRows, origins_of
from propensity.specs.errors import InputError, LateDataError
from propensity.specs.product import Product
from propensity.warehouse.feature_source import FeatureSource, Spine
from propensity.warehouse.features import Origin, join_features
from propensity.warehouse.logs import day_number
from propensity.warehouse.warehouse import Warehouse

# A table that knew this share of the rows in training, and now knows a fifth as many, has broken.
COVERAGE_TO_WATCH, COVERAGE_LEFT = 0.05, 0.2


def lateness(feature_sources: dict[str, FeatureSource], origins: Iterable[Origin], day: date) -> list[tuple[bool, str]]:
    used = dict.fromkeys(table for table, _ in origins)
    return list(
        dict.fromkeys(
            late for table in used if table in feature_sources and (late := feature_sources[table].lateness(day))
        )
    )


class OnDate(Assembled):
    """Features that products share are put together once, for everyone."""

    def __init__(
        self,
        warehouse: Warehouse,
        day: date,
        offers: Sequence[tuple[CutModel, Product]],
        most: int | None = None,
        shuffled: bool = False,
    ) -> None:
        """Positions follow the ids unless `shuffled`, as they always are on a cluster."""
        self.warehouse, self._engine, self.day = warehouse, warehouse.engine, day
        self._days, self.notes = [day_number(day)], list[str]()
        feature_sources = warehouse.shared_feature_sources
        for offer, product in offers:
            self._check_fresh(offer, product)
        customers = Customers(warehouse)
        # Products can have logs of their own, and so know of different people.
        with_own_logs = {repr((product.contacts, product.purchases)): product for _, product in offers}
        everyone = " UNION ".join(
            f"SELECT * FROM ({customers.on_days(p, self._days, scoring=True)}) AS p" for p in with_own_logs.values()
        )
        everyone = some_of(everyone, most) if most else everyone
        if shuffled or self._engine.is_distributed:
            self.everyone = keep_shuffled(self._engine, "everyone", everyone)
        else:
            numbered = f"SELECT *, ROW_NUMBER() OVER (ORDER BY customer) - 1 AS position FROM ({everyone}) AS e"
            self.everyone = self._engine.keep("everyone", numbered)
        self.size = self._engine.count(self.everyone)
        if not self.size:
            raise InputError(f"There were no customers on {day}. Check the date, and `customers:` in propensity.yaml.")
        origins = [
            origin for offer, _ in offers for origin in origins_of(offer).values() if origin[0] in feature_sources
        ]
        joined = join_features(self._engine, feature_sources, Spine(self.everyone, self._days), origins)
        self._check_coverage(offers, joined.found)
        self.shared, self._aliases = (
            self._engine.keep("assembled", f"{joined.query} ORDER BY position"),
            joined.aliases,
        )
        joined.release()

    def _check_fresh(self, offer: CutModel, product: Product) -> None:
        warehouse = self.warehouse
        feature_sources = warehouse.shared_feature_sources | warehouse.product_feature_sources(offer.name, product)
        feature_sources |= {CUSTOMERS: warehouse.customers} if warehouse.customers else {}
        needed = [*origins_of(offer).values(), (CUSTOMERS, ""), ("product_purchases", "")]
        for is_unusable, message in lateness(feature_sources, needed, self.day):
            if is_unusable:
                raise LateDataError(f"{message} Run this again when the data has arrived.")
            if message not in self.notes:
                self.notes.append(message)

    def _check_coverage(self, offers: Sequence[tuple[CutModel, Product]], found: dict[str, int]) -> None:
        for table, count in found.items():
            usual = min(
                (offer.model.coverage[table] for offer, _ in offers if table in offer.model.coverage), default=0
            )
            if usual >= COVERAGE_TO_WATCH and count < self.size * usual * COVERAGE_LEFT:
                feature_source = self.warehouse.shared_feature_sources[table]
                feature_source.check_ids(("the customers", f"SELECT customer AS id FROM {self.everyone}"), self._days)
                self.notes.append(
                    f"{feature_source.label}: knows {count / self.size:.0%} of the customers, against {usual:.0%} in training."
                )

    def own_rows(self, offer: CutModel, product: Product, keep: Sequence[str] = ()) -> OwnRows:
        """Those who are eligible and do not own it. `keep` names columns of `customers` to carry along."""
        engine, warehouse = self._engine, self.warehouse
        standing = keep_standing(warehouse, self.everyone, self._days[0], offer.name, product)
        counts = dict(engine.rows(f"SELECT standing, COUNT(*) AS n FROM {standing} GROUP BY 1"))
        spine = Spine(engine.view("candidates", f"SELECT * FROM {standing} WHERE standing = {CANDIDATE}"), self._days)
        origins = origins_of(offer)
        shared = {name: self._aliases[origin] for name, origin in origins.items() if origin in self._aliases}
        own = {name: origin for name, origin in origins.items() if name not in shared}
        joined = join_features(engine, warehouse.product_feature_sources(offer.name, product), spine, own.values())
        query, aliases, kept = (
            joined.query,
            {name: joined.aliases[origin] for name, origin in own.items()},
            [standing, *joined.parts],
        )
        if carried := [
            name for name in keep if name.lower() not in map(str.lower, [*origins, *warehouse.company.customer_id])
        ]:
            if not warehouse.customers:
                raise InputError(
                    f'--keep "{carried[0]}" needs a `customers:` table in propensity.yaml to take it from.'
                )
            kept.append(extra := warehouse.customers.with_texts(carried).attach(spine, carried).relation)
            if engine.count(extra) > engine.count(f"(SELECT DISTINCT id FROM {extra}) AS ids"):
                warehouse.customers.check_keys(self._days)
            selects = "".join(f", k.f{at} AS keep{at}" for at in range(len(carried)))
            query = f"SELECT s.*{selects} FROM ({query}) AS s LEFT JOIN {extra} AS k ON k.id = s.customer"
            aliases |= {name: f"keep{at}" for at, name in enumerate(carried)}
        return OwnRows(
            query,
            aliases,
            shared,
            {why: counts[code] for code, why in STANDING.items() if code in counts},
            standing,
            kept,
        )
