"""Numbers as people write them."""

import pyarrow as pa
import pyarrow.compute as pc

from propensity.tables.codes import NO, YES, YES_WORDS, is_among, null_where

UNKNOWN = ("", "n/a", "n.a.", "na", "nan", "nat", "<na>", "null", "none", "\\n", "?", "-", "--", "–", "—", ".")
SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?")


def _pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+|[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    return rf"^[+-]?(?:(?:(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?|inf|infinity)$"


PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
CURRENCY = r"[$€£¥₽₹]"


def known_text(texts: pa.Array) -> pa.Array:
    """Trimmed and in lower case; null where the cell is one of the usual ways to say unknown."""
    lowered = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
    return null_where(lowered, is_among(lowered, UNKNOWN + SPREADSHEET_ERRORS))


class WrittenNumbers:
    """Distinct text values, stripped of currency signs and the like, and the decimal marks that each allows."""

    def __init__(self, texts: pa.Array, initials: bool = False) -> None:
        """With `initials`, a column of S and N is one of yes and no."""
        text = known_text(texts)
        self._percent = pc.ends_with(text, "%")
        for pattern, replacement in [
            (r"\p{Z}", " "),
            ("’", "'"),
            ("−", "-"),
            (rf" ?{CURRENCY} ?| ?%$", ""),
            (r"^\(([\d.,' ]+)\)$", r"-\1"),
            (r"^([\d.,' ]*\d)-$", r"-\1"),
        ]:
            text = pc.replace_substring_regex(text, pattern, replacement)
        self.yes_or_no = is_among(text, YES_WORDS + NO)
        yes = YES if initials and pc.all(is_among(text.drop_null(), YES + NO)).as_py() else YES_WORDS
        self.text = pc.if_else(is_among(text, yes), "1", pc.if_else(self.yes_or_no, "0", text))
        self.fits = {mark: pc.match_substring_regex(self.text, pattern) for mark, pattern in PATTERNS.items()}
        self.numeric = pc.or_(*self.fits.values())

    def shown_mark(self) -> str | None:
        """The decimal mark, if some values can be read in only one way."""
        point, comma = (pc.sum(self.fits[mark]).as_py() or 0 for mark in ".,")
        return None if point == comma else "." if point > comma else ","

    def ambiguous(self, marks: str) -> pa.Array:
        """True for values such as `1,234` that hold one of the marks (a regular expression)."""
        return pc.and_(pc.and_(*self.fits.values()), pc.match_substring_regex(self.text, marks))

    def values(self, decimal: str) -> pa.Array:
        """Null where the text is not a number."""
        text = null_where(self.text, pc.invert(self.fits[decimal]))
        text = pc.replace_substring_regex(text, r"^\+|[, ']" if decimal == "." else r"^\+|[. ']", "")
        values = pc.replace_substring(text, ",", ".").cast(pa.float64())
        return pc.if_else(self._percent, pc.divide(values, 100), values)


def plain_numbers(texts: pa.Array) -> pa.Array | None:
    """The quick way, for a column that a program wrote; None if it is anything else."""
    try:
        return null_where(texts, pc.equal(texts, "")).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
