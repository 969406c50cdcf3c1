"""A table's cells given their types. A cell that does not fit is an error, never a silent gap."""

from collections.abc import Mapping
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from propensity.specs.errors import InputError, shorten
from propensity.specs.loading import inline
from propensity.specs.source import Kind, Place
from propensity.tables import codes, dates, odd_dates
from propensity.tables.codes import Cells
from propensity.tables.numbers import WrittenNumbers, known_text, plain_numbers
from propensity.tables.table import Table, name_key

# With more distinct numbers than this, a column is a quantity and a few words in it are mistakes.
MOST_NUMBERED_CATEGORIES = 20
STYLE_ROWS = 5_000


class TypedReader:
    """Converts batches of one table. `first_row` is where a batch starts, so that errors can name the line.

    What a column's earlier batches showed, such as a decimal comma, holds for its later ones.
    """

    def __init__(self, table: Table, source: Place | None = None, timezone: str = "UTC") -> None:
        source = source or Place.model_construct()
        self.table = table
        self._source = source
        self._timezone = timezone
        self._declared = {name_key(name): kind for name, kind in source.types.items()}
        self._missing = {name_key(name): values for name, values in source.missing.items()}
        self._decimal: dict[str, str] = {}
        self._date_order: dict[str, str] = {}
        self._usual_date_order: dict[str, str] = {}
        self._is_past: dict[str, bool] = {}

    @property
    def date_orders(self) -> dict[str, str]:
        """For the columns read so far, by `name_key`: whether the day or the month came first, where that mattered."""
        orders = {name_key(name): order for name, order in self._date_order.items()}
        return dict(sorted((self.table.date_orders | orders).items()))

    def assume_date_orders(self, orders: Mapping[str, str]) -> None:
        """Another file's `date_orders`, for the columns whose order this file does not show."""
        self._usual_date_order.update(orders)

    def check_settings(self) -> None:
        for setting in ("types", "missing"):
            for name in getattr(self._source, setting):
                self.table.find(name, f"`{setting}:`")

    def convert(self, kind: Kind, name: str, cells: Cells, first_row: int = 0) -> pa.Array:
        """A feature column: dictionary-encoded text, or float32 with dates as days since 1970."""
        if kind == "category":
            return self.categories(name, cells)
        if kind == "date":
            days = dates.local_days(self.moments(name, cells, first_row))
            return self._real_days(name, days.cast(pa.int32())).cast(pa.float32(), safe=False)
        return self.numbers(name, cells, first_row).cast(pa.float32(), safe=False)

    def kind(self, name: str, cells: Cells) -> Kind | None:
        """Decided on the whole column. None for lists and other values that no model can use."""
        if name_key(name) in self._declared:
            return self._declared[name_key(name)]
        if not codes.is_text(cells):
            return stored_kind(cells.type)
        cells = self._without_missing(name, cells)
        if cells.type == pa.string() and _are_plain_quantities(cells):
            return "number"
        counted = pc.value_counts(cells)
        texts, counts = codes.plain(counted.field("values")), counted.field("counts")
        known = known_text(texts)
        texts, counts = known.drop_null(), counts.filter(known.is_valid())
        if pc.any(pc.match_substring_regex(texts, r"^0\d+$")).as_py():
            return "category"  # only a code has a leading zero
        if plain_numbers(texts) is not None:
            return "number"
        written = WrittenNumbers(texts)
        if pc.all(written.yes_or_no).as_py():
            return "flag"
        if _mostly(written.numeric, counts):
            return "number"
        return "date" if _looks_like_dates(texts) else "category"

    def categories(self, name: str, cells: Cells) -> pa.DictionaryArray:
        encoded = codes.distinct(self._without_missing(name, cells))
        labels = codes.as_text(encoded.dictionary).dictionary_encode()
        return pa.DictionaryArray.from_arrays(labels.indices.take(encoded.indices), labels.dictionary, safe=False)

    def ids(self, name: str, cells: Cells, first_row: int = 0) -> pa.Array:
        """As `texts`, and null where a word such as NULL stands for no id."""
        texts = self.texts(name, cells, first_row)
        return codes.known_ids(texts) if codes.is_text(texts) else texts

    def texts(self, name: str, cells: Cells, first_row: int = 0) -> pa.Array:
        """Ids and codes, exactly as written; integers stay integers."""
        array = codes.plain(self._without_missing(name, cells))
        if pa.types.is_integer(array.type):
            return array
        if pa.types.is_floating(array.type):
            exact = 2.0**24 if array.type == pa.float32() else 2.0**53
            rounded = pc.greater(pc.abs(array), exact)
        else:
            array = codes.as_text(array)
            rounded = pc.match_substring_regex(array, r"^\d(?:[.,]\d+)?[Ee]\+\d\d$")
        advice = "an id that lost digits by being stored as a number. Export the column again as text."
        self._refuse_any(name, array, rounded, first_row, advice)
        return array if codes.is_text(array) else codes.as_text(array)

    def numbers(self, name: str, cells: Cells, first_row: int = 0) -> pa.Array:
        """Floating point. Yes is 1 and no is 0."""
        array = codes.flat(self._without_missing(name, cells))
        if pa.types.is_floating(array.type):
            return array
        if pa.types.is_duration(array.type):
            return pc.divide(array.cast(pa.duration("s"), safe=False).cast(pa.int64()), 86_400.0)
        array = codes.plain(array)
        if stored_kind(array.type) in ("number", "flag"):
            return array.cast(pa.float64(), safe=False)
        array = array.cast(pa.string())
        mark = self._source.decimal or self._decimal.get(name)
        if (mark or self._usual_decimal) == "." and (values := plain_numbers(array)) is not None:
            return values

        encoded = codes.distinct(array)
        written = WrittenNumbers(encoded.dictionary, initials=True)
        if mark := mark or written.shown_mark():
            self._decimal[name] = mark
        elif not self._shown_decimal:
            doubtful = written.ambiguous("," if self._usual_decimal else "[,.]").take(encoded.indices)
            advice = "which could hold a decimal mark or a thousands mark. Say which is the decimal mark: "
            advice += '`decimal: "."` or `decimal: ","` (--decimal).'
            self._refuse_any(name, array, doubtful, first_row, advice)
        values = written.values(mark or self._usual_decimal or ".")
        self._refuse_strays(name, encoded, pc.and_(values.is_null(), written.text.is_valid()), first_row, "number")
        return values.take(encoded.indices)

    def moments(self, name: str, cells: Cells, first_row: int = 0) -> pa.Array:
        """Timestamps in the reader's time zone. A date is its midnight."""
        array = codes.plain(self._without_missing(name, cells))
        if stored_kind(array.type) == "date":
            return dates.in_zone(array, self._timezone)
        encoded = codes.distinct(array)
        texts = known_text(codes.as_text(encoded.dictionary))
        texts = codes.null_where(texts, pc.match_substring_regex(texts, dates.ZERO_DATE))
        written = dates.WrittenDates(texts)
        date_format = self._source.date_format or ""

        def refuse(faulty: pa.Array, advice: str) -> None:
            self._refuse_any(name, array, faulty.take(encoded.indices), first_row, advice)

        order = self._settle_order(name, written)
        if not (order or date_format) and (doubtful := written.first_ambiguous()):
            advice = "which could have the day or the month first. Say which: "
            advice += f'`date_format: "{dates.DAY_FIRST}"` or `date_format: "{dates.MONTH_FIRST}"` (--date-format).'
            refuse(pc.starts_with(texts, doubtful), advice)

        def read(is_past: bool) -> pa.Array:
            values = written.values(order or dates.DAY_FIRST, self._timezone, is_past)
            # The usual formats have been read by now, quickly; any other is followed to the letter.
            if date_format and (not dates.is_usual_format(date_format) or values.null_count > texts.null_count):
                values = pc.coalesce(dates.formatted_dates(texts, date_format, self._timezone, is_past), values)
            if values.null_count > texts.null_count:
                values = pc.coalesce(values, dates.counted_moments(texts, self._timezone))
            return values

        values = read(self._is_past.get(name, False))
        self._refuse_strays(name, encoded, pc.and_(values.is_null(), texts.is_valid()), first_row, "date")
        if name not in self._is_past and ("%y" in date_format or written.has_short_years()):
            earlier = read(True)
            if not earlier.equals(values):
                is_past = odd_dates.lies_in_the_past(name, values)
                if is_past is None:
                    advice = "whose two-digit year could be in this century or the last. Export four-digit years."
                    refuse(pc.equal(values, pc.max(values)), advice)
                if is_past:
                    self._is_past[name] = True
                    values = earlier
        return values.take(encoded.indices)

    def _settle_order(self, name: str, written: dates.WrittenDates) -> str | None:
        """What the user says comes first, then what the column shows, the other columns, and last another file."""
        date_format = self._source.date_format
        order = dates.stated_order(date_format or "") or self._date_order.get(name) or written.shown_order()
        if order:
            self._date_order[name] = order
        elif written.first_ambiguous():
            order = self._shown_date_order
            if not (order or date_format) and (order := self._usual_date_order.get(name_key(name))):
                first = "day" if order == dates.DAY_FIRST else "month"
                self.table.note(f'{self.table.name}: "{name}" was read with the {first} first, as in training.')
            if order:
                self.table.date_orders[name_key(name)] = order
        return order

    def _real_days(self, name: str, days: pa.Array) -> pa.Array:
        """Only a model is spared the placeholders: a rule such as `valid_to > '2025-01-01'` relies on them."""
        is_placeholder = odd_dates.placeholders(name, days)
        if not is_placeholder.any():
            return days
        example = days[int(is_placeholder.argmax()) :][:1].cast(pa.date32()).cast(pa.string())[0].as_py()
        self.table.note(
            f'{self.table.name}: in "{name}", {example} was taken for a placeholder, and counts as unknown.'
        )
        return codes.null_where(days, pa.array(is_placeholder))

    def require_dates(self, name: str, moments: pa.Array, first_row: int = 0, needed: pa.Array | bool = True) -> None:
        undated = pc.index(pc.and_(moments.is_null(), needed), True).as_py()
        if undated >= 0:
            raise InputError(
                f'{self.table.locate(first_row + undated)}: a row has no date in "{name}". Fill it in, or remove the row.'
            )

    def _without_missing(self, name: str, cells: Cells) -> Cells:
        values = self._missing.get(name_key(name))
        if not values:
            return cells
        return codes.null_where(codes.plain(cells), codes.is_among(codes.code_keys(cells), codes.keys_of(values)))

    @cached_property
    def _head(self) -> list[pa.Array]:
        """The distinct text of each column's first rows: one column can settle the style of another."""
        head = next(self.table.batches(self.table.distinct_columns or self.table.columns), pa.table({})).slice(
            0, STYLE_ROWS
        )
        return [pc.unique(codes.plain(column)) for column in head.columns if codes.is_text(column)]

    @cached_property
    def _shown_decimal(self) -> str | None:
        columns = [WrittenNumbers(texts[:200]) for texts in self._head]
        marks = {written.shown_mark() for written in columns if pc.all(written.numeric).as_py()} - {None}
        return marks.pop() if len(marks) == 1 else None

    @property
    def _usual_decimal(self) -> str | None:
        # Semicolons are what spreadsheets write where the comma is the decimal mark, so they prove nothing.
        return self._shown_decimal or (None if self.table.separator == ";" else ".")

    @cached_property
    def _shown_date_order(self) -> str | None:
        orders = {dates.WrittenDates(known_text(texts)).shown_order() for texts in self._head} - {None}
        return orders.pop() if len(orders) == 1 else None

    def _refuse_strays(self, name: str, cells: pa.DictionaryArray, stray: pa.Array, first_row: int, kind: str) -> None:
        if not pc.any(stray).as_py():
            return
        strays = [shorten(value) for value in codes.as_text(cells.dictionary.filter(stray))[:5].to_pylist()]
        advice = (
            f"which is not a {kind}. Correct it, or add one of these lines beside `path:` in the spec:\n"
            f"  missing: {inline({name: strays})}    # it means unknown\n"
            f"  types: {inline({name: 'category'})}    # the column holds labels (build again afterwards)"
        )
        if kind == "date":
            advice += '\n  date_format: "%d.%m.%Y"    # how the dates are written'
        self._refuse_any(name, cells, stray.take(cells.indices), first_row, advice)

    def _refuse_any(self, name: str, cells: pa.Array, faulty: pa.Array, first_row: int, advice: str) -> None:
        if pc.any(faulty).as_py():
            row = pc.index(faulty, True).as_py()
            value = shorten(str(cells[row].as_py()))
            raise InputError(f'{self.table.locate(first_row + row)}: column "{name}" holds "{value}", {advice}')


def stored_kind(stored: pa.DataType) -> Kind | None:
    types = pa.types
    if types.is_boolean(stored):
        return "flag"
    if types.is_integer(stored) or types.is_floating(stored) or types.is_decimal(stored) or types.is_duration(stored):
        return "number"
    if types.is_date(stored) or types.is_timestamp(stored):
        return "date"
    return None if types.is_nested(stored) else "category"


def _are_plain_quantities(texts: Cells) -> bool:
    """The usual case, told without counting values: in a column of amounts, that takes many times its memory."""
    # Arrow is slow to refuse a long column of words.
    if plain_numbers(texts[:STYLE_ROWS]) is None or plain_numbers(texts) is None:
        return False
    digits = texts.filter(pc.and_(pc.starts_with(texts, "0"), pc.ascii_is_decimal(texts)))
    return not pc.any(pc.greater(pc.binary_length(digits), 1)).as_py()


def _mostly(numeric: pa.Array, counts: pa.Array) -> bool:
    """Whether the words in a column are slips (`12 kg` among thousands) rather than labels (`1`, `2`, `5+`)."""
    numbers = pc.sum(numeric).as_py()
    words = len(numeric) - numbers
    share_of_words = 1 - (pc.sum(counts.filter(numeric)).as_py() or 0) / pc.sum(counts).as_py()
    if numbers > MOST_NUMBERED_CATEGORIES:
        return bool(words <= 5 or share_of_words <= 0.02)
    return bool(share_of_words <= 0.001)


def _looks_like_dates(texts: pa.Array) -> bool:
    sample = texts.filter(pc.invert(pc.utf8_is_digit(texts)))[:200]
    written = dates.WrittenDates(sample)
    unread = written.values(written.shown_order() or dates.DAY_FIRST, "UTC").null_count
    return bool(len(sample) > unread * 10 and 2 * len(sample) >= min(len(texts), 200))
