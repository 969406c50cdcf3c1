"""Files as people save them give the same values as clean ones; ambiguous ones name the setting that settles it."""

import csv
import gzip
import io
import zipfile
from datetime import UTC, date, datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from propensity import InputError
from propensity.specs.source import Source
from propensity.tables import delimited, workbook
from propensity.tables.files import open_files
from propensity.tables.typed import TypedReader


def reader_of(folder, content=None, name="table.csv", timezone="UTC", **settings):
    if content is not None:
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    source = Source(path=name, **settings)
    return TypedReader(open_files(source, folder), source, timezone)


def read(*arguments, **settings):
    reader = reader_of(*arguments, **settings)
    cells, columns = reader.table.read(), {}
    for name in cells.column_names:
        kind = "id" if name.lower() == "id" else reader.kind(name, cells[name])
        convert = {"id": reader.ids, "category": reader.categories, "date": reader.moments}.get(kind, reader.numbers)
        columns[name.lower()] = convert(name, cells[name]).to_pylist()
    return columns


def column(folder, values, **settings):
    text = io.StringIO()
    csv.writer(text).writerows([["n", "x"], *enumerate(values)])
    return read(folder, text.getvalue(), **settings)["x"]


def day(*parts):
    return datetime(*parts, tzinfo=UTC)


CLEAN = (
    "id,city,spend,joined,member\n007,München,1234.5,2025-03-14,yes\n8,Köln,,2025-04-01,no\n9,Köln,-2,2025-04-02,no\n"
)
EXPECTED = {
    "id": ["007", "8", "9"],
    "city": ["München", "Köln", "Köln"],
    "spend": [1234.5, None, -2],
    "joined": [day(2025, 3, 14), day(2025, 4, 1), day(2025, 4, 2)],
    "member": [1, 0, 0],
}
SAVED_AS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("1234.5", "1.234,50"),
    "tabs": CLEAN.replace(",", "\t").replace("1234.5", "1,234.5"),
    "pipes": CLEAN.replace(",", "|"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "windows code page": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Customers, by city\nExported today\n\n" + CLEAN,
    "padded title": "Customers,,,,\n,,,,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n8", "\n\n,,,,\n  \n8") + ",,,,\n\n",
    "stray spaces": CLEAN.replace(",", " , "),
    "upper-case header": CLEAN.replace("id,city,spend", "ID,City,SPEND"),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "a line of sums": CLEAN + "Total,,1232.5,,\n\n",
    "other words for yes": CLEAN.replace("yes", "TRUE").replace("no\n", "N\n"),
    "other words for missing": CLEAN.replace(",,", ",n/a,"),
    "ids as floats": CLEAN.replace("\n8,", "\n8.0,"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_ordinary_files_read_like_clean_ones(tmp_path, form):
    assert read(tmp_path, SAVED_AS[form]) == EXPECTED


def test_gzip_and_cyrillic_code_page(tmp_path):
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "table.csv.gz") == EXPECTED
    assert read(tmp_path, "город;ARPU, руб\nМосква;1,5\n".encode("cp1251")) == {"город": ["Москва"], "arpu, руб": [1.5]}


def test_a_workbook_with_real_dates_and_numbers(tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ["Customers"],
        [],
        list(EXPECTED),
        ["007", "München", 1234.5, date(2025, 3, 14), True],
        [],
        [8, "Köln", "-", datetime(2025, 4, 1), False],
        [9, "Köln", -2, "2025-04-02", "no"],
    ]:
        book.active.append(row)
    book.create_sheet("Empty")
    book.save(tmp_path / "table.xlsx")
    assert read(tmp_path, name="table.xlsx") == EXPECTED

    book["Empty"].append(["a"]), book["Empty"].append([1])
    book.save(tmp_path / "table.xlsx")
    with pytest.raises(InputError, match="--sheet"):
        read(tmp_path, name="table.xlsx")
    assert read(tmp_path, name="table.xlsx", sheet="empty") == {"a": [1]}


def test_partition_folders_become_columns_and_files_may_differ_in_type(tmp_path):
    for month, ids in {"2025-01-01": [1, 2], "2025-02-01": [3.0]}.items():
        (tmp_path / "t" / f"month={month}").mkdir(parents=True)
        pq.write_table(pa.table({"id": ids}), tmp_path / "t" / f"month={month}" / "part.parquet")
    (tmp_path / "t" / "_SUCCESS").touch()
    expected = {"id": ["1", "2", "3"], "month": [day(2025, 1, 1), day(2025, 1, 1), day(2025, 2, 1)]}
    assert read(tmp_path, name="t") == read(tmp_path, name="t/*/*.parquet") == expected


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (["1,234,567", "1,000"], [1234567, 1000]),
        (["1 234,5", "1\u00a0000", "0,125"], [1234.5, 1000, 0.125]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["$1,200.50", "-€3", "(4.5)", "−2", "7-", "+8"], [1200.5, -3, -4.5, -2, -7, 8]),
        (["12.5%", "1e3", "1.234"], [0.125, 1000, 1.234]),
        (["n/a", "?", "-", "#N/A", "NULL", "3"], [None, None, None, None, None, 3]),
        (["1", "2", "5+"], ["1", "2", "5+"]),
        (["01234", "98765"], ["01234", "98765"]),
        (["NA", "EU", "None"], ["NA", "EU", "None"]),
        (["may", "jun", "F", "M"], ["may", "jun", "F", "M"]),
    ],
)
def test_numbers_and_labels(tmp_path, written, values):
    assert column(tmp_path, written) == values


@pytest.mark.parametrize(
    "written",
    [
        "2025/03/14", "14.03.2025", "14.3.25", "14/03/2025", "3/14/2025", "14-03-2025", "14 Mar 2025", "14-Mar-25",
        "March 14, 2025", "Friday, March 14th, 2025", "2025-03-14 00:00:00", "2025-03-14T00:00:00.000Z",
        "3/14/2025 12:00 AM", "2025-03-14T03:00+03:00", "2025-03-13 7:00:00 PM -0500",
    ],
)  # fmt: skip
def test_the_usual_spellings_of_a_date(tmp_path, written):
    assert column(tmp_path, [written, ""]) == [day(2025, 3, 14), None]


def test_compact_dates_serial_numbers_and_time_zones(tmp_path):
    assert column(tmp_path, ["20250314", "45730"], types={"x": "date"}) == [day(2025, 3, 14)] * 2
    assert (
        column(tmp_path, ["2025-07-01 12:00", "2025-07-01T10:00Z"], timezone="Europe/Berlin")
        == [day(2025, 7, 1, 10)] * 2
    )
    assert column(tmp_path, ["2025|073"], types={"x": "date"}, date_format="%Y|%j") == [day(2025, 3, 14)]


def test_ambiguous_values_name_the_column_and_the_setting(tmp_path):
    with pytest.raises(InputError, match=r'line 3: column "x" holds "1,234".*decimal'):
        column(tmp_path, ["12", "1,234"])
    with pytest.raises(InputError, match=r'column "x" holds "1.234".*decimal'):
        read(tmp_path, "n;x\n1;1.234\n")
    with pytest.raises(InputError, match=r'column "x" holds "03/04/2025".*date_format'):
        column(tmp_path, ["03/04/2025"])
    assert column(tmp_path, ["1,234"], decimal=",") == [1.234]
    assert column(tmp_path, ["1,234"], decimal=".") == [1234]
    assert column(tmp_path, ["03/04/2025"], date_format="%m/%d/%Y") == [day(2025, 3, 4)]


def test_one_column_settles_another(tmp_path):
    found = read(tmp_path, "a;b;c;d\n1,5;1.234;25/04/2025;03/04/2025\n")
    assert (found["b"], found["d"]) == ([1234], [day(2025, 4, 3)])


def test_a_stray_word_among_numbers_is_an_error_that_its_own_advice_settles(tmp_path):
    values = [*map(str, range(5000)), "12 kg"]
    with pytest.raises(
        InputError, match=r'(?s)table.csv, line 5002: column "x" holds "12 kg".*missing: \{x: \[12 kg\]\}.*types'
    ):
        column(tmp_path, values)
    assert column(tmp_path, values, missing={"x": ["12 kg"]})[-2:] == [4999, None]
    assert column(tmp_path, values, types={"x": "category"})[-2:] == ["4999", "12 kg"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "line 4: has 3 values"),
        ('a,b\n1,"two\nlines"\n3,4\n5\n', "line 5: has 1 values"),
        ('a,b\n1,x\n2,"open\n3,y\n4,z\n', "line 3: a quote"),
        ("a,A\n1,2\n", "more than one column"),
        ("id,b\n1.23457E+15,2\n", "lost digits"),
        ("a,b\n1," + "x" * 1_000_001, "longer than"),
        (",".join(f"c{n}" for n in range(20_001)), "the limit is 20,000"),
    ],
    ids=range(8),
)
def test_broken_files_say_where(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_a_late_byte_in_another_encoding_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(delimited, "HEAD_BYTES", 1000)
    content = ("a,b\n" + "1,x\n" * 999 + "2,café\n").encode("cp1252")
    with pytest.raises(InputError, match=r"line 1001.*encoding"):
        read(tmp_path, content)
    assert read(tmp_path, content, encoding="cp1252")["b"][-1] == "café"


@pytest.mark.parametrize("name", ["table.parquet", "table.xlsx", "table.csv.gz"])
def test_a_file_that_is_not_what_its_name_says(tmp_path, name):
    with pytest.raises(InputError, match=name):
        read(tmp_path, CLEAN, name)


def test_a_workbook_that_unpacks_too_large_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "table.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", "0" * 2000)
    with pytest.raises(InputError, match="unpacks"):
        read(tmp_path, name="table.xlsx")


WORDS = st.text(st.sampled_from("abzäЖ ,;|\t\"\n'=1"), max_size=8).map(lambda text: f"w{text}w")


@given(
    rows=st.lists(
        st.tuples(WORDS, st.integers(-(10**9), 10**9), st.dates(date(1970, 1, 1), date(2060, 1, 1))),
        min_size=3,
        max_size=12,
    ),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    marks=st.sampled_from([(",", "."), (".", ","), (" ", ","), ("", "."), ("", ",")]),
    date_format=st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%d %b %Y", "%Y/%m/%d"]),
    title=st.sampled_from([[], [["A title"], []]]),
)
def test_any_dialect_reads_back_the_same(
    tmp_path_factory, rows, separator, encoding, line_end, quoting, marks, date_format, title
):
    text = io.StringIO()
    written = [(w, f"{n / 100:,.2f}".translate({44: marks[0], 46: marks[1]}), f"{d:{date_format}}") for w, n, d in rows]
    csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting).writerows(
        [*title, ["w", "n", "d"], *written]
    )
    assert read(tmp_path_factory.mktemp("dialect"), text.getvalue().encode(encoding)) == {
        "w": [word for word, _, _ in rows],
        "n": [cents / 100 for _, cents, _ in rows],
        "d": [day(*when.timetuple()[:3]) for _, _, when in rows],
    }
