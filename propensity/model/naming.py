"""What people call a feature. Reports and reasons both ask here."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from propensity.specs.company import Company
from propensity.specs.product import Product
from propensity.tables.table import name_key
from propensity.warehouse.histories import LIFT, LIKE_LIFT

# The names that warehouse/events.py and warehouse/histories.py make, after "table." if another column has the same.
_SUMMARY = re.compile(
    r"(?:[^.]+\.)?(?P<subject>.+?)_(?:days_since_last|(?P<measure>count|sum|mean)_(?P<days>\d+)d)",
)
# By method, as a user's own column may well be called "affinity_card".
_AFFINITY = re.compile(
    r"(?:affinity\.)?affinity_(?P<method>means|item-knn|svd|nmf|mf|svdpp|fm|als|bpr|lmf|ease|neural|popular|blend|.+:.+)"
)
_HISTORY = re.compile(
    r"(?:[^.]+\.)?history_(?:(?P<scope>visits|product)_)?"
    r"(?P<measure>usual_gap|overdue|share_of_visits|tenure|breadth|faded)(?:_(?P<days>\d+)d)?"
)
_USUAL_METHODS = {"ease": "items", "svd": "taste"}


@dataclass(frozen=True)
class Wording:
    """A feature's name, and the words around one customer's value of it."""

    name: str
    before: str
    after: str = ""
    unit: str = ""  # follows the value; a plural
    when_empty: str = ""  # the whole phrase for a customer with no value
    empty_means: str = "unknown"  # or "never", or "none"
    is_whole: bool = False  # its values are counts
    is_plain: bool = True  # false for a user's column that has no label, which reasons quote as it is

    @classmethod
    def named(cls, name: str) -> Self:
        return cls(name, f"{name}: ", when_empty=f"{name}: unknown")


@dataclass(frozen=True)
class FeatureNames:
    """The words for one product's features: the company's labels, else our own, else the column's name."""

    title: str  # of the product
    labels: Mapping[str, str]  # by the key of a column's name
    currency: str | None = None

    @classmethod
    def of(cls, name: str, product: Product, company: Company) -> Self:
        labels = {name_key(column): label for column, label in company.labels.items()}
        return cls(product.title or name, labels, company.currency)

    def wording(self, column: str) -> Wording:
        without_table = column.split(".", 1)[-1]
        if label := self.labels.get(name_key(column)) or self.labels.get(name_key(without_table)):
            return Wording.named(label)
        if affinity := _AFFINITY.fullmatch(column):
            method = _USUAL_METHODS.get(affinity["method"], affinity["method"])
            return Wording.named(f"Likeness to buyers of {self.title}, by {method}")
        if without_table == LIFT:
            return _lift(f"Catalogue score for {self.title}", f"Odds of buying {self.title}: ")
        if without_table == LIKE_LIFT:
            return _lift("Catalogue score for its like products", f"Odds of buying products like {self.title}: ")
        if history := _HISTORY.fullmatch(column):
            return _history(self.title if history["scope"] == "product" else None, history["measure"], history["days"])
        if summary := _SUMMARY.fullmatch(column):
            return self._summary(summary["subject"], summary["measure"], summary["days"])
        return Wording(_spaced(column), f"{column} = ", when_empty=f"{column} is unknown", is_plain=False)

    def distinct(self, columns: Iterable[str]) -> dict[str, str]:
        """Each column's name, for showing side by side. Those that would share one have their column after it."""
        names = {column: self.wording(column).name for column in columns}
        uses = Counter(names.values())
        return {column: name if uses[name] == 1 else f"{name} ({column})" for column, name in names.items()}

    def _summary(self, subject: str, measure: str | None, days: str | None) -> Wording:
        """Of a log: the days since its last event if there is no `measure`."""
        scope, _, log = subject.partition("_")
        what = {"product": self.title, "all": "anything"}.get(scope)
        window = f" in {days} days"
        if what and log == "purchases" and measure is None:
            return _recency(f"Days since last buying {what}", f"Last bought {what} ", f"Never bought {what}")
        if what and log == "contacts" and measure is None:
            name = f"Days since last being offered {what}"
            return _recency(name, f"Last offered {what} ", f"Never offered {what}")
        if what and log == "purchases" and measure == "count":
            name = f"Purchases of {what}{window}"
            return Wording(name, f"Bought {what if scope == 'product' else 'from us'} ", window, "times", is_whole=True)
        if what and log == "contacts" and measure == "count":
            name = f"Offers of {what}{window}"
            return Wording(
                name, f"Offered {what} " if scope == "product" else "Contacted ", window, "times", is_whole=True
            )
        if subject == "all_responses" and measure is None:
            return _recency("Days since last taking an offer", "Last took an offer ", "Never took an offer")
        if subject == "all_responses" and measure == "count":
            return Wording(f"Offers taken{window}", "Took an offer ", window, "times", is_whole=True)
        if what and log == "purchases_spend":
            on_what = f" on {what}" if scope == "product" else ""
            money = f" {self.currency}" if self.currency else ""
            if measure == "sum":
                return Wording(f"Spend{on_what}{window}", "Spent ", f"{money}{on_what}{window}")
            name = f"Average spend{on_what}{window}"
            nothing = f"Spent nothing{on_what}{window}"
            return Wording(name, "Spent ", f"{money} a time{on_what}{window}", when_empty=nothing, empty_means="none")
        events = _spaced(subject)
        if measure is None:
            return _recency(f"{events}: days since the last", f"{events}: last ", f"{events}: never")
        if measure == "count":
            return Wording(f"{events}{window}", f"{events}: ", window, is_whole=True)
        name = f"{events}, {'total' if measure == 'sum' else 'average'}{window}"
        return Wording(name, f"{name}: ", when_empty=f"{name}: none", empty_means="none")


def _lift(name: str, before: str) -> Wording:
    nothing = "Has bought nothing yet"
    return Wording(name, before, " times the average, by what they buy", when_empty=nothing, is_plain=False)


def _history(title: str | None, measure: str, half_life: str | None) -> Wording:
    """Of one product's purchases, or of any if there is no title."""
    what, purchases = (title, f"purchases of {title}") if title else ("from us", "visits")
    if measure == "tenure":
        return _recency("Days since the first purchase", "First bought from us ", "Never bought anything")
    if measure == "breadth":
        return Wording("Different products bought", "Has bought ", "", "products", is_whole=True)
    if measure == "faded":
        return Wording.named(f"Recent {purchases}, fading over {half_life} days")
    if measure == "share_of_visits":
        return Wording.named(f"Share of visits that include {title}")
    no_habit = f"Has not bought {what} twice"
    if measure == "usual_gap":
        return Wording(f"Usual days between {purchases}", f"Buys {what} every ", "", "days", no_habit)
    name = f"Usual gaps since buying {what}"
    return Wording(name, f"Last bought {what} ", " usual gaps ago", when_empty=no_habit)


def _recency(name: str, before: str, never: str) -> Wording:
    return Wording(name, before, " ago", "days", never, "never", is_whole=True)


def _spaced(column: str) -> str:
    words = re.sub(r"[_.]+", " ", column).strip() or column
    return words[0].upper() + words[1:]
