"""What we work out from a log of purchases, as a feature source: history, affinities and the catalogue model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial
from pathlib import Path

from propensity.affinity.catalogue.market import Offer
from propensity.affinity.catalogue.model import CatalogueModel, half_month
from propensity.affinity.features import history
from propensity.affinity.features.coded_log import UNNAMED_ITEM, CodedLog
from propensity.affinity.features.cohort import Column
from propensity.affinity.features.columns import Stretch, keep_columns
from propensity.affinity.features.events import Keys
from propensity.affinity.features.fits import MonthlyFits
from propensity.affinity.features.percentiles import AUTOMATIC
from propensity.engines import sql
from propensity.specs.errors import InputError
from propensity.specs.product import NEVER, Product
from propensity.warehouse.feature_source import Attachment, FeatureSource, Spine
from propensity.warehouse.logs import Log, day_date, day_number

# How many times the average customer's odds of buying a customer has: for the product, and for those that it is `like`.
LIFT, LIKE_LIFT = "catalogue_lift", "catalogue_like_lift"


def is_from_other_products(column: str) -> bool:
    return column.startswith("affinity_") or column in (LIFT, LIKE_LIFT)


def is_from_histories(column: str) -> bool:
    return is_from_other_products(column) or column in history.OF_ANY_PURCHASE | history.OF_THE_PRODUCT


def affinity_methods(product: Product, where: str) -> list[str]:
    """Those that the product's `affinity:` stands for; an error if one is unknown or has a wrong setting."""
    methods: list[str] = []
    for name in product.affinity:
        if name == "auto":
            methods += AUTOMATIC
        elif name != "none":
            methods.append(name)
    for method in set(methods) - set(AUTOMATIC):
        from propensity.affinity.methods import make_method

        try:
            make_method(method)
        except InputError as error:
            raise InputError(f"{where}: `affinity:` {error}") from None
    return list(dict.fromkeys(methods))


def catalogue_offers(product: Product, keys: Keys, like_keys: Keys) -> dict[str, Offer]:
    """What the product asks of the catalogue model, by the name of the feature."""
    if product.affinity == ["none"] or not keys:
        return {}
    repeat_after = NEVER if product.repeat_after_days is None else product.repeat_after_days
    offers = {LIFT: Offer(keys, product.window_days, repeat_after)}
    # Those who own the like products are not owners of this one.
    return offers | ({LIKE_LIFT: Offer(like_keys, product.window_days, 0)} if like_keys else {})


@dataclass(frozen=True)
class Computed:
    """One feature that is worked out from the histories."""

    identity: object  # equal for features that have the same values, whichever product asks
    on_day: Callable[[int], Column]
    default: str | None = None  # for a customer who is not in the log


class PurchaseHistories:
    """One log's events, and the fits that all its products share. Nothing is read until a feature is asked for."""

    def __init__(
        self,
        purchases: Callable[[], Log],
        ratings: Callable[[], Log | None],
        offers: Callable[[], list[Offer]],
        cache: Path,
    ) -> None:
        """`offers` are those of every product of the workspace, so that one cached fit serves any of them."""
        self._purchases = purchases
        self._ratings = ratings
        self._offers = offers
        self._cache = cache

    @cached_property
    def log(self) -> CodedLog:
        purchases = self._purchases()
        return CodedLog(purchases.engine, _item_events(purchases, self._ratings()))

    @cached_property
    def _fits(self) -> MonthlyFits:
        return MonthlyFits(self.log, [key for offer in self._offers() for key in offer.keys], self._cache)

    @cached_property
    def _catalogue(self) -> CatalogueModel:
        return CatalogueModel(self.log, self._offers(), self._cache)

    def own_features(self, keys: Keys) -> dict[str, Computed]:
        """With no keys, the product is any purchase."""
        groups = {(): history.OF_ANY_PURCHASE} | ({keys: history.OF_THE_PRODUCT} if keys else {})
        features = {}
        for items, group in groups.items():
            for name, feature in group.items():
                default = "0" if history.is_zero_without_purchases(name) else None
                features[name] = Computed((name, items), partial(self._own, feature, items), default)
        return features

    def _own(self, feature: history.Feature, keys: Keys, day: int) -> Column:
        return partial(feature, self.log.codes(keys) if keys else None)

    def lifts(self, offers: Mapping[str, Offer]) -> dict[str, Computed]:
        return {name: Computed(offer, partial(self._lift, offer)) for name, offer in offers.items()}

    def _lift(self, offer: Offer, day: int) -> Column:
        return self._catalogue.lift(offer, day)

    def affinities(self, methods: Sequence[str], keys: Keys) -> dict[str, Computed]:
        return {
            f"affinity_{method.lower()}": Computed((method, keys), partial(self._affinity, method.lower(), keys))
            for method in methods
        }

    def _affinity(self, method: str, keys: Keys, day: int) -> Column:
        month = day_number(day_date(day).replace(day=1))
        return self._fits.percentiles(method, month).only(self.log.codes(keys))


def _item_events(purchases: Log, ratings: Log | None) -> str:
    """A relation of customer, item, day and rating, without refunds."""
    sold = "COALESCE(amount >= 0, TRUE)" if "amount" in purchases.columns else "TRUE"
    unnamed = sql.literal(UNNAMED_ITEM)
    item = f"COALESCE(product, {unnamed})" if "product" in purchases.columns else unnamed
    query = (
        f"SELECT customer, {item} AS item, day, CAST(NULL AS DOUBLE) AS rating FROM {purchases.relation} WHERE {sold}"
    )
    if ratings:
        # The space keeps a rated item apart from a product of the same name.
        query += f""" UNION ALL SELECT customer, ' ' || item, day, rating
            FROM {ratings.relation} WHERE item IS NOT NULL AND rating IS NOT NULL"""
    return purchases.engine.view("item_events", f"SELECT * FROM ({query}) AS e WHERE customer IS NOT NULL")


class HistorySource(FeatureSource):
    """One product's features from one log. They are worked out together, in one pass over its parts."""

    def __init__(self, name: str, histories: PurchaseHistories, features: dict[str, Computed]) -> None:
        self.name = self.label = name
        self.histories = histories
        self._features = features

    def columns(self, day: date) -> list[str]:
        return list(self._features)

    def feature(self, column: str) -> Computed:
        if column not in self._features:
            raise InputError(
                f'The model uses the feature "{column}", which its spec no longer gives. Restore the spec, or build again.'
            )
        return self._features[column]

    def attach(self, spine: Spine, columns: Sequence[str]) -> Attachment:
        features = [self.feature(column) for column in columns]
        days: dict[int, list[int]] = {}
        for day in spine.days:
            days.setdefault(half_month(day), []).append(day)
        stretches = [Stretch(alike, [feature.on_day(start) for feature in features]) for start, alike in days.items()]
        values = keep_columns(self.histories.log, spine.relation, stretches, len(features))
        return Attachment(values, "{t}.id = s.customer AND {t}.day = s.day", [feature.default for feature in features])
