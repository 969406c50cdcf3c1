"""Reports, archives and odd dates, as other systems export them."""

import gzip
import json
import weakref
import zipfile
from datetime import date, timedelta

import openpyxl
import pyarrow as pa
import pytest

from propensity import InputError
from propensity.dataset.target import read_labels
from propensity.tables import delimited
from tests.tables.test_reading import CLEAN, EXPECTED, column, day, read, reader_of

PEOPLE = [["id", "city", "visits", "plan"], *([f"K{number}", "Bonn", number, "plus"] for number in range(30))]
PEOPLE_IDS = [row[0] for row in PEOPLE[1:]]


def as_csv(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def save_book(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)


def model_days(folder, name, written):
    """A date column as a model is given it."""
    reader = reader_of(folder, as_csv([["n", name], *enumerate(written)]))
    days = reader.convert("date", name, reader.table.read()[name]).to_pylist()
    return [None if days is None else str(date(1970, 1, 1) + timedelta(days)) for days in days]


@pytest.mark.parametrize(
    ("date_format", "written"),
    [
        ("%y%m%d", "250301"),
        ("%y/%m/%d", "25/03/01"),
        ("%d%m%y", "10325"),
        ("%m%d%Y", "3012025"),
        ("%Y-%d-%m", "2025-01-03"),
    ],
)
def test_a_stated_format_comes_before_any_other_reading(tmp_path, date_format, written):
    assert column(tmp_path, [written], types={"x": "date"}, date_format=date_format) == [day(2025, 3, 1)]


def test_six_digits_are_no_month_of_a_far_century(tmp_path):
    with pytest.raises(InputError, match="date_format"):
        column(tmp_path, ["250301"], types={"x": "date"})


def test_two_digit_years_get_the_century_that_the_column_shows(tmp_path):
    assert model_days(tmp_path, "dob", ["14/03/62", "14/03/01"]) == ["1962-03-14", "2001-03-14"]
    assert model_days(tmp_path, "since", ["14-Mar-66", "14-Mar-85"]) == ["1966-03-14", "1985-03-14"]
    assert model_days(tmp_path, "loan_end", ["14-Mar-66", "14-Mar-24"]) == ["2066-03-14", "2024-03-14"]
    with pytest.raises(InputError, match=r'"14-Mar-66".*century'):
        model_days(tmp_path, "x", ["14-Mar-24", "14-Mar-66"])


@pytest.mark.parametrize("never", ["0001-01-01", "1753-01-01", "1899-12-30", "1970-01-01", "9999-12-31", "0000-00-00"])
def test_a_placeholder_date_is_unknown_to_a_model(tmp_path, never):
    assert model_days(tmp_path, "called", ["2024-05-06", never, ""]) == ["2024-05-06", None, None]


def test_people_were_born_on_the_first_day_of_1970_but_not_crowds(tmp_path):
    born = ["1968-02-03", "1970-01-01"]
    assert model_days(tmp_path, "x", born) == born
    assert model_days(tmp_path, "x", born + born[1:] * 20) == born[:1] + [None] * 21


@pytest.mark.parametrize(
    "written", ["1741946400", "1741946400000", "1741946400000000000", "1741946400.0", "45730.4583333"]
)
def test_unix_times_are_instants_and_a_spreadsheets_days_are_local(tmp_path, written):
    assert column(tmp_path, [written], types={"x": "date"}, timezone="Europe/Berlin") == [day(2025, 3, 14, 10)]


def test_a_date_and_hour_is_not_taken_for_a_unix_time(tmp_path):
    with pytest.raises(InputError, match="date_format"):
        column(tmp_path, ["2025031410"], types={"x": "date"})


@pytest.mark.parametrize(("written", "month"), [(["03/04/2025"], 3), (["03/04/2025", "25/04/2025"], 4)])
def test_another_files_date_order_holds_unless_this_one_shows_its_own(tmp_path, written, month):
    trained = reader_of(tmp_path, "Joined\n12/25/2024\n", "past.csv")
    trained.moments("Joined", trained.table.read()["Joined"])
    reader = reader_of(tmp_path, "\n".join(["joined", *written]))
    reader.assume_date_orders(trained.date_orders)
    assert reader.moments("joined", reader.table.read()["joined"])[0].as_py().month == month


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "footer",
    [
        [[], ["Open accounts"], ["Copyright 2025 Acme", " Inc."], ["Confidential"]],
        [["(30 rows)"]],
        [["Total", "", 435, ""], [], ["Printed by ann@example.com", "", "", ""]],
        [["", "", "", ""], ["Confidential", "", "", ""]],
    ],
)
def test_a_footer_is_left_out_and_reported(tmp_path, suffix, footer):
    save_book(tmp_path / "table.xlsx", Report=PEOPLE + footer)
    (tmp_path / "table.csv").write_text(as_csv(PEOPLE + footer))
    table = reader_of(tmp_path, name=f"table.{suffix}").table
    assert table.read()["id"].to_pylist() == PEOPLE_IDS
    assert "left out" in table.notes[0]


def test_a_footer_across_two_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)
    monkeypatch.setattr(delimited, "BLOCKS_IN_BATCH", 1)
    assert read(tmp_path, as_csv([*PEOPLE, *[["Not for use outside", "", "", ""]] * 6]))["id"] == PEOPLE_IDS


@pytest.mark.parametrize(
    "content",
    [
        "id,via\na@x.org,sms\nb@x.org,sms\n\nc@x.org,\n",
        "id,a,b\nK1,1,2\nK2,1,2\n\nK3,,\n",
        "id\nAnn\nBo\n\nCy Twombly\n",
    ],
)
def test_a_last_customer_with_only_an_id_is_no_footer(tmp_path, content):
    assert len(read(tmp_path, content)["id"]) == 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("short_lines", [1, 50])
def test_arrow_holds_nothing_of_pythons_once_a_file_is_refused(tmp_path, monkeypatch, encoding, short_lines):
    """Its threads would abort the process, were they to let go while Python exits."""
    lent, lend = [], delimited._lend
    monkeypatch.setattr(delimited, "_lend", lambda value, loans: lent.append(weakref.ref(value)) or lend(value, loans))
    with pytest.raises(InputError, match="has 2 values") as refusal:
        read(tmp_path, as_csv([*PEOPLE * 2, *[["K99", 3]] * short_lines, *PEOPLE]).encode(encoding))
    assert refusal.traceback  # which is still held when a command exits
    assert lent
    assert [reference() for reference in lent] == [None] * len(lent)


def test_the_apostrophe_that_guards_a_number_goes(tmp_path):
    written = ["'+44 20 7946 0958", "'02079460958", "'t Hooft", "'90"]
    assert column(tmp_path, written) == ["+44 20 7946 0958", "02079460958", "'t Hooft", "'90"]


def test_words_for_no_id_are_no_id(tmp_path):
    assert read(tmp_path, "id,x\nNULL,1\n\\N,1\nNA,1\nNull,1\n")["id"] == [None, None, "NA", "Null"]


def test_s_and_n_are_yes_and_no_only_where_a_flag_is_expected(tmp_path):
    reader = reader_of(tmp_path, "x\nN\nS\n")
    cells = reader.table.read()["x"]
    assert read_labels(reader, "x", cells, None).to_pylist() == [False, True]
    assert reader.convert("flag", "x", cells).to_pylist() == [0, 1]
    assert reader.kind("x", cells) == "category"
    with pytest.raises(InputError, match='"S"'):
        reader.numbers("x", pa.array(["12", "S"]))


def test_json_lines(tmp_path):
    records = [
        {"id": "007", "city": "München", "spend": 1234.5, "joined": "2025-03-14", "member": True},
        {"id": 8, "city": "Köln", "joined": "2025-04-01", "member": False},
        {"member": False, "id": 9, "city": "Köln", "spend": -2, "joined": "2025-04-02"},
    ]
    lines = "\n".join(map(json.dumps, records)).encode()
    assert read(tmp_path, lines, "t.jsonl") == read(tmp_path, gzip.compress(lines), "t.ndjson.gz") == EXPECTED
    with pytest.raises(InputError, match="line 3"):
        read(tmp_path, lines[:-5], "t.jsonl")


def test_a_zip_of_csv_files_is_one_table(tmp_path):
    header, first, *rest = CLEAN.splitlines(keepends=True)
    with zipfile.ZipFile(tmp_path / "t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("out/1.csv", header + first)
        archive.writestr("out/2.csv", "".join([header, *rest]).replace(",", ";").encode("utf-16"))
        archive.writestr("__MACOSX/out/._1.csv", b"\0\5")
    assert read(tmp_path, name="t.zip") == EXPECTED
    with zipfile.ZipFile(tmp_path / "t.zip", "a") as archive:
        archive.writestr("lists.csv", "list,size\nnews,3\n")
    with pytest.raises(InputError, match="columns differ"):
        read(tmp_path, name="t.zip")


def test_a_repeated_name_is_refused_only_if_its_columns_differ_and_are_read(tmp_path):
    table = reader_of(tmp_path, "id,Phone,ID,phone\n1,555,1,777\n").table
    assert table.read(["id"]).to_pydict() == {"id": ["1"]}
    with pytest.raises(InputError, match='more than one column named "Phone"'):
        table.read(["Phone"])


def test_the_sheet_that_has_the_columns_is_read(tmp_path):
    save_book(tmp_path / "t.xlsx", Summary=[["city", "people"], ["Bonn", 30]], Export=PEOPLE)
    assert reader_of(tmp_path, name="t.xlsx").table.read(["city", "id"])["id"].to_pylist() == PEOPLE_IDS
    for columns in (["city"], ["id", "people"]):
        with pytest.raises(InputError, match="--sheet"):
            reader_of(tmp_path, name="t.xlsx").table.read(columns)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.txt", "id   city    visits\n1    Bonn    3\n2    Ulm     4\n", "aligned with spaces"),
        ("t.xls", "\ufeff<html><table><tr><td>id</td></tr></table></html>", "web page"),
        ("t.csv", "<!DOCTYPE html>\n<title>Sign in</title>\n", "web page"),
        ("t.csv", "ann@example.com\nbo@example.com\n", "no header"),
        ("t.zip", CLEAN, "cannot be unpacked"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content, name)


def test_a_space_after_the_separator_is_no_part_of_a_cell(tmp_path):
    assert reader_of(tmp_path, "id, name\n1, Ann\n").table.read()["name"].to_pylist() == ["Ann"]


def test_a_list_of_one_column_may_have_a_title(tmp_path):
    assert read(tmp_path, "People who left\nAs of 1 July\n\nid\nann@x.org\nbo@x.org\n") == {
        "id": ["ann@x.org", "bo@x.org"]
    }
