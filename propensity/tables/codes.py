"""Cells that name things: ids, categories, channels, yes and no."""

from collections.abc import Callable, Iterable

import pyarrow as pa
import pyarrow.compute as pc

YES_WORDS = ("yes", "y", "true", "t", "ja", "oui", "si", "sí", "sim", "да", "wahr", "vrai", "verdadero", "истина")
# These mean yes beside N. They are sizes and compass points too, so they do not make a column a flag.
YES_INITIALS = ("s", "j", "o")
YES = (*YES_WORDS, *YES_INITIALS)
NO = ("no", "n", "false", "f", "nein", "non", "não", "нет", "falsch", "faux", "falso", "ложь")
# What databases and programs write for an id that is not there. `NA` and `Null` could be somebody's.
NO_ID = (
    "NULL",
    "null",
    "\\N",
    "(null)",
    "<null>",
    "[NULL]",
    "None",
    "NaN",
    "nan",
    "<NA>",
    "N/A",
    "n/a",
    "#N/A",
    "undefined",
)

type Cells = pa.Array | pa.ChunkedArray


def flat(cells: Cells) -> pa.Array:
    if isinstance(cells, pa.ChunkedArray):
        return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    return cells


def is_text(cells: Cells) -> bool:
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.null())


def plain(cells: Cells) -> pa.Array:
    """Without a dictionary, and with text in the one string type that we use."""
    array = flat(cells)
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    return array.cast(pa.string()) if is_text(array) else array


def distinct(cells: Cells) -> pa.DictionaryArray:
    array = flat(cells)
    if pa.types.is_dictionary(array.type):
        return array
    return (array.cast(pa.float32()) if array.type == pa.float16() else plain(array)).dictionary_encode()


def each_distinct(cells: Cells, convert: Callable[[pa.Array], pa.Array]) -> pa.Array:
    encoded = distinct(cells)
    return convert(plain(encoded.dictionary)).take(encoded.indices)


def null_where(cells: pa.Array, condition: pa.Array) -> pa.Array:
    return pc.if_else(condition, pa.nulls(len(cells), cells.type), cells)


def as_text(cells: Cells) -> pa.Array:
    """Trimmed text, null where empty. `17850.0` is `17850`: that is what a gap does to a column of integers."""
    array = plain(cells)
    if pa.types.is_floating(array.type):
        array = null_where(array, pc.invert(pc.is_finite(array)))
        is_integer = pc.and_(pc.equal(pc.floor(array), array), pc.less(pc.abs(array), 2.0**63))
        integers = null_where(array, pc.invert(is_integer)).cast(pa.int64(), safe=False)
        return pc.coalesce(integers.cast(pa.string()), array.cast(pa.string()))
    if pa.types.is_integer(array.type):
        return array.cast(pa.string())
    if pa.types.is_decimal(array.type):  # Arrow writes a zero with ten decimals as 0E-10
        return pc.replace_substring_regex(array.cast(pa.string()), r"\.0+$|^(0)E-\d+$", r"\1")
    text = pc.utf8_trim_whitespace(array.cast(pa.string()))
    if pc.any(pc.ends_with(text, "0")).as_py() and pc.any(pc.match_substring_regex(text, r"[.,]0")).as_py():
        text = pc.replace_substring_regex(text, r"^(-?(?:0|[1-9]\d*))(?:\.00?|,00?|\.0{4,})$", r"\1")
    return null_where(text, pc.equal(text, ""))


def code_keys(cells: Cells) -> pa.Array:
    """The form in which `SMS`, `sms ` and `Sms` are one value."""

    def keys(values: pa.Array) -> pa.Array:
        text = pc.utf8_lower(pc.utf8_normalize(as_text(values), "NFC"))
        text = pc.replace_substring_regex(text, r"[\s\p{Z}]+", " ")
        return pc.if_else(pc.equal(text, "true"), "yes", pc.if_else(pc.equal(text, "false"), "no", text))

    return each_distinct(cells, keys)


def keys_of(values: Iterable[str]) -> list[str]:
    keys: list[str] = code_keys(pa.array(list(values), pa.string())).to_pylist()
    return keys


def known_ids(ids: pa.Array) -> pa.Array:
    """Null where the text is a word for no id. Otherwise all such rows would be one very busy customer."""
    is_missing = is_among(ids, NO_ID)
    return null_where(ids, is_missing) if pc.any(is_missing).as_py() else ids


def is_among(cells: pa.Array, values: Iterable[str]) -> pa.Array:
    return pc.is_in(cells, value_set=pa.array(list(values), pa.string()))
