"""Columns that say who a customer is. They teach a model nothing, and would put people's details into it."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from propensity.specs.source import Kind
from propensity.tables import codes
from propensity.tables.columns import StoredColumns
from propensity.tables.typed import TypedReader

# With fewer values than this, only their form can show that they are people's.
FEWEST_VALUES = 50
# A value is private if no more customers share it than one household has.
HOUSEHOLD = 4
# Where the rows do not say whose they are, one customer may have this many.
MOST_ROWS_EACH = 99
GLANCE_ROWS = 2_000
EXACT_AS_FLOAT32 = 2**24

_CONTACT_DETAILS = (
    r"^[^@\s]+@[^@\s]+\.[^@\s]+$"  # an e-mail address
    r"|^(?:\+\d|\(\+?\d+\))[\d\s()./-]{7,}$"  # a phone number
    r"|^[a-z]{2}\d\d(?: ?[a-z\d]){11,30}$"  # an IBAN
)
_PERSONAL_WORDS = re.compile(
    r"\b(tele|cell|mobile)?(phone|telefon|tel|mobile|cell|fax|msisdn|imei|imsi|e ?mail|iban|passport|ssn|account|acct"
    r"|card|contract|login|username|surname|fullname|lastname|(full|last|family) name|^name"
    r"|(customer|cust|client|user|member|subscriber) ?(id|no|nr|number|name|key|ref))( (id|no|nr|num|number|address|home|work))?$"
)
_CODE_WORDS = re.compile(
    r"^id\b|\b(id|uuid|guid|row|index|number|num|no|nr|key|ref)$|\b(phone|msisdn|imei|imsi) (sum|mean)\b"
)
_QUANTITY_WORDS = re.compile(
    r"\b(income|salary|balance|amount|price|value|revenue|spend|cost|limit|total|count|of|per|bytes|usage|minutes"
    r"|traffic|volume|data|seconds|duration|days|age|score|points|rank|date|time|timestamp|ts|at|on|epoch|last|first"
    r"|created|updated|joined|since|born)s?\b"
)


class IdentifierSearch:
    """Is shown one whole column at a time, and then names those that identify customers."""

    def __init__(self, reader: TypedReader, customers: NDArray[np.int64] | None) -> None:
        """`customers` has a number for each row's, counted from 0 with no gaps, if that is known."""
        self._reader = reader
        self._knows_customers = customers is not None
        has_repeats = customers is not None and customers.max(initial=-1) + 1 < len(customers)
        self._customers = customers if has_repeats else None  # otherwise to count rows is to count customers
        self._certain: set[str] = set()
        self._doubtful: dict[str, NDArray[np.int64]] = {}  # with pairs of rows that share a value

    def look_at(self, name: str, kind: Kind, cells: codes.Cells, feature: pa.Array) -> None:
        """`feature` is the `cells`, typed."""
        if kind == "category":
            values = codes.distinct(feature)
            if _are_contact_details(values.dictionary):
                self._certain.add(name)
            else:
                self._count_holders(name, kind, values)
        elif kind == "number":
            self._look_at_numbers(name, cells, feature)

    def identifiers(self, cells: pa.Table | StoredColumns) -> set[str]:
        """`cells` has all the columns that might be features, as they were read."""
        if not self._doubtful:
            return self._certain
        rows = np.unique(np.concatenate([pairs.ravel() for pairs in self._doubtful.values()]))
        paired = cells.take(rows)
        confirmed = set()
        for name, pairs in self._doubtful.items():
            firsts, seconds = (paired.drop_columns(name).take(side) for side in np.searchsorted(rows, pairs))
            if _agree_as_one_customer(firsts, seconds):
                confirmed.add(name)
        return self._certain | confirmed

    def _look_at_numbers(self, name: str, cells: codes.Cells, rounded: pa.Array) -> None:
        words = _words(name)
        if _QUANTITY_WORDS.search(words) or not _may_be_code(rounded):
            return
        is_blurred = pc.max(rounded).as_py() > EXACT_AS_FLOAT32
        values = codes.distinct(self._reader.numbers(name, cells) if is_blurred else rounded)
        numbers = np.asarray(values.dictionary, float)
        numbers = numbers[(numbers > 0) & (numbers < np.inf)]  # the others stand for unknown
        is_named_so = _PERSONAL_WORDS.search(words) or _CODE_WORDS.search(words)
        # A long id may have been rounded before it came here, so that many look alike.
        if is_named_so and np.median(numbers) > EXACT_AS_FLOAT32:
            self._certain.add(name)
        elif is_named_so or _look_issued(numbers):
            self._count_holders(name, "number", values)

    def _count_holders(self, name: str, kind: Kind, values: pa.DictionaryArray) -> None:
        if len(values.dictionary) < FEWEST_VALUES:
            return
        places = np.asarray(values.indices.fill_null(-1), np.int64)
        holders = _holders(places, self._customers)
        if _few_share(holders, HOUSEHOLD, kind):
            self._certain.add(name)
        elif not self._knows_customers and _few_share(holders, MOST_ROWS_EACH, kind):
            if _PERSONAL_WORDS.search(_words(name)):
                self._certain.add(name)
            elif (pairs := _pairs_of_one_value(places)).size:
                self._doubtful[name] = pairs


def _words(name: str) -> str:
    """`Phone_2` is "phone", and `customerID` is "customer id"."""
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _are_contact_details(texts: pa.Array) -> bool:
    matches = pc.match_substring_regex(texts[:GLANCE_ROWS], _CONTACT_DETAILS, ignore_case=True)
    return bool(2 * matches.true_count > len(matches))


def _may_be_code(cells: pa.Array) -> bool:
    """A quick look, which spares most of a wide table's numbers a full one."""
    values = cells.to_numpy(zero_copy_only=False)
    glance = values[:: max(len(values) // GLANCE_ROWS, 1)]
    return bool(not (glance > np.floor(glance)).any() and ((values >= FEWEST_VALUES) & (values < np.inf)).any())


def _look_issued(numbers: NDArray[np.float64]) -> bool:
    """Whether these distinct numbers were handed out and not measured: one after another, or long and of one length."""
    if len(numbers) < FEWEST_VALUES:
        return False
    low, high = np.quantile(numbers, [0.02, 0.98])
    if len(numbers) >= 2 * FEWEST_VALUES and 0.96 * len(numbers) >= 0.98 * (high - low):
        return True
    is_date = low > 1900_00_00 and high < 2100_00_00
    is_rounded = np.mean(numbers % 10 == 0) > 0.5
    # Phone numbers differ by a digit or two, and few quantities are always above a billion.
    has_one_length = low >= 1e9 or (low >= 1e7 and int(np.log10(low)) == int(np.log10(high)))
    return bool(has_one_length and not is_date and not is_rounded)


def _holders(places: NDArray[np.int64], customers: NDArray[np.int64] | None) -> NDArray[np.int64]:
    """For each value, how many customers have it; rows, if customers are not known."""
    is_filled = places >= 0
    if customers is None:
        return np.bincount(places[is_filled])
    size = places.max() + 1
    pairs = pc.unique(pa.array((customers * size + places)[is_filled]))
    return np.bincount(np.asarray(pairs) % max(size, 1))


def _few_share(holders: NDArray[np.int64], most: int, kind: Kind) -> bool:
    private = holders[holders <= most].sum()
    # Many people share a common name, so half is enough for text. The commonest value may stand for unknown.
    is_half = kind == "category" and private >= 0.5 * holders.sum()
    return bool(private and (is_half or private >= 0.9 * (holders.sum() - holders.max())))


def _pairs_of_one_value(places: NDArray[np.int64]) -> NDArray[np.int64]:
    """Some rows, and below each another row that has its value."""
    commonest = np.bincount(places[places >= 0]).argmax()  # it may stand for unknown
    # Shuffled, because in a file that is sorted by customer, neighbours agree whatever the column.
    order = np.random.default_rng(0).permutation(np.flatnonzero((places >= 0) & (places != commonest)))
    order = order[np.argsort(places[order], kind="stable")]
    is_pair = places[order[1:]] == places[order[:-1]]
    stride = max(int(is_pair.sum()) // GLANCE_ROWS, 1)
    return np.array([order[:-1][is_pair][::stride], order[1:][is_pair][::stride]])


def _agree_as_one_customer(firsts: pa.Table, seconds: pa.Table) -> bool:
    """Whether the pairs of rows agree in a column of many numbers, or in most columns."""
    fixed = []
    for first, second in zip(firsts.columns, seconds.columns, strict=True):
        if pa.types.is_nested(first.type):
            continue
        texts, other_texts = (codes.as_text(cells).fill_null("") for cells in (first, second))
        shares = np.asarray(pc.value_counts(texts).field("counts")) / len(texts)
        by_chance = shares @ shares
        agreement = pc.equal(texts, other_texts).true_count / len(texts)
        is_numeric = 2 * pc.match_substring_regex(texts, r"^[-+]?\d").true_count > len(texts)
        if is_numeric and by_chance < 0.05 and agreement >= 0.6:
            return True
        if by_chance < 0.8:
            fixed.append(agreement >= 0.9)
    return sum(fixed) >= max(len(fixed) / 2, 2)
