"""Columns that say who a customer is. They teach a model nothing, and would put people's details into it."""

import re
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from propensity.specs.source import Kind
from propensity.tables import codes
from propensity.tables.threads import in_threads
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


def identifying_columns(
    reader: TypedReader, cells: pa.Table, features: pa.Table, kinds: dict[str, Kind], customers: NDArray[Any] | None
) -> list[str]:
    """Among `kinds`. `features` are the `cells`, typed; `customers` has a number for each row's, if that is known."""
    numbered = None if customers is None else np.asarray(pa.array(customers).dictionary_encode().indices, np.int64)

    def are_private(name: str, values: pa.DictionaryArray) -> bool:
        if len(values.dictionary) < FEWEST_VALUES:
            return False
        places = np.asarray(values.indices.fill_null(-1), np.int64)
        holders = _holders(places, numbered)
        if _few_share(holders, HOUSEHOLD, kinds[name]):
            return True
        if numbered is not None or not _few_share(holders, MOST_ROWS_EACH, kinds[name]):
            return False
        return bool(_PERSONAL_WORDS.search(_words(name))) or _fixes_other_columns(places, cells.drop_columns(name))

    def is_identifying_text(name: str) -> bool:
        values = codes.distinct(features[name])
        return _are_contact_details(values.dictionary) or are_private(name, values)

    def is_identifying_number(name: str) -> bool:
        words = _words(name)
        rounded = codes.flat(features[name])
        if _QUANTITY_WORDS.search(words) or not _may_be_code(rounded):
            return False
        is_blurred = pc.max(rounded).as_py() > EXACT_AS_FLOAT32
        values = codes.distinct(reader.numbers(name, cells[name]) if is_blurred else rounded)
        numbers = np.asarray(values.dictionary, float)
        numbers = numbers[(numbers > 0) & (numbers < np.inf)]  # the others stand for unknown
        if _PERSONAL_WORDS.search(words) or _CODE_WORDS.search(words):
            # A long id may have been rounded before it came here, so that many look alike.
            return bool(np.median(numbers) > EXACT_AS_FLOAT32) or are_private(name, values)
        return _look_issued(numbers) and are_private(name, values)

    def identifies(name: str) -> bool:
        if kinds[name] == "category":
            return is_identifying_text(name)
        return kinds[name] == "number" and is_identifying_number(name)

    return list(compress(kinds, in_threads(identifies, kinds)))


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


def _fixes_other_columns(places: NDArray[np.int64], others: pa.Table) -> bool:
    """Whether rows with one value agree as one customer's do: in a column of many numbers, or in most columns."""
    commonest = np.bincount(places[places >= 0]).argmax()  # it may stand for unknown
    # Shuffled, because in a file that is sorted by customer, neighbours agree whatever the column.
    order = np.random.default_rng(0).permutation(np.flatnonzero((places >= 0) & (places != commonest)))
    order = order[np.argsort(places[order], kind="stable")]
    is_pair = places[order[1:]] == places[order[:-1]]
    if not is_pair.any():
        return False
    stride = max(int(is_pair.sum()) // GLANCE_ROWS, 1)
    firsts, seconds = (others.take(rows[is_pair][::stride]) for rows in (order[:-1], order[1:]))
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
