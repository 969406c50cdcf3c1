"""Collaborative filtering scores as a feature source."""

from collections.abc import Callable, Sequence
from datetime import date

from propensity.affinity.features.percentiles import AUTOMATIC
from propensity.affinity.features.scores import Keys, ProductAffinities
from propensity.specs.errors import InputError
from propensity.specs.product import Product
from propensity.warehouse.feature_source import Attachment, FeatureSource, Spine
from propensity.warehouse.logs import Log, day_date, day_number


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


def item_events(purchases: Log, ratings: Log | None) -> str:
    """A relation of customer, item, day and rating, without refunds."""
    sold = " AND COALESCE(amount >= 0, TRUE)" if "amount" in purchases.columns else ""
    query = f"""SELECT customer, product AS item, day, CAST(NULL AS DOUBLE) AS rating
        FROM {purchases.relation} WHERE product IS NOT NULL{sold}"""
    if ratings:
        # The space keeps a rated item apart from a product of the same name.
        query += f""" UNION ALL SELECT customer, ' ' || item, day, rating
            FROM {ratings.relation} WHERE item IS NOT NULL AND rating IS NOT NULL"""
    return purchases.engine.view("item_events", f"SELECT * FROM ({query}) AS e WHERE customer IS NOT NULL")


class AffinityScores(FeatureSource):
    """For each method, how well one product suits each customer, as a percentile."""

    name = label = "affinity"

    def __init__(self, affinities: Callable[[], ProductAffinities], methods: Sequence[str], keys: Keys) -> None:
        self._affinities = affinities
        self._methods = methods
        self._keys = keys

    def columns(self, day: date) -> list[str]:
        return [f"affinity_{method.lower()}" for method in self._methods]

    def attach(self, spine: Spine, columns: Sequence[str]) -> Attachment:
        months = {day: day_number(day_date(day).replace(day=1)) for day in spine.days}
        methods = [column.removeprefix("affinity_") for column in columns]
        scores = self._affinities().relation(spine.relation, months, methods, self._keys)
        return Attachment(scores, "{t}.id = s.customer AND {t}.day = s.day", [None] * len(columns))
