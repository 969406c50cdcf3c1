"""Whom opt-outs stop. Each test plants the right answer, and asks for it without any command or model."""

import hashlib
from datetime import date

import pandas as pd
import pyarrow as pa
import pytest
import yaml

from propensity import InputError
from propensity.audience.draws import customer_keys
from propensity.audience.people import FileColumns, People
from propensity.consent.opt_outs import FileMatch, match_opt_outs
from propensity.specs.source import Source
from propensity.store.layout import Layout
from propensity.warehouse.logs import day_number
from propensity.warehouse.warehouse import Warehouse
from tests.support import save, write_yaml

SOURCE = {"path": "out.csv"}
CUSTOMERS = {"path": "customers.csv"}


@pytest.fixture
def match(tmp_path):
    """Gives the rows that are stopped in each channel, and the whole result. Files are given by their names."""

    def run(audience, files, opt_outs=SOURCE, channels=("email",), ids=("id",), may_be_empty=False, **company):
        for name, table in files.items():
            save(table, tmp_path / name)
        write_yaml(tmp_path / "propensity.yaml", {"customer_id": list(ids) or "id", "opt_outs": opt_outs, **company})
        is_file = isinstance(audience, dict)
        table = pa.table(audience if is_file else {ids[0]: audience})
        positions = pa.arange(0, len(table))
        keys = (customer_keys(table.select(ids)) if ids else positions).cast(pa.string())
        day = day_number(date(2025, 7, 1))
        with Warehouse(Layout(tmp_path)) as warehouse:
            rows = pa.table({"position": positions, "customer": keys, "day": pa.array([day] * len(table), pa.int32())})
            file = None
            if is_file:
                save(audience, tmp_path / "now.csv")
                file = FileColumns(list(audience), lambda needs: warehouse.sources.open(Source(path="now.csv"), needs))
            people = People("now.csv", warehouse.engine.table("people", rows), day, ids, file)
            result = match_opt_outs(warehouse, people, warehouse.company.opt_outs, channels, may_be_empty=may_be_empty)
            stopped = [sorted(position for (position,) in warehouse.engine.rows(query)) for query in result.stopped]
        return stopped[0] if len(channels) == 1 else stopped, result

    return run


def said(result):
    return "\n".join(result.notes)


def md5(text):
    return hashlib.md5(text.encode()).hexdigest()


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


SAME = [
    ("1000", "001000"),
    ("ab-12", "AB-12"),
    ("'0042", "42"),
    ("+49 170 1234567", "0170/1234567"),
    ("0049 171 1234567", "+49 (0)171 123-45-67"),
    ("491721234567", "01721234567"),
    ("'+12025550100", "(202) 555-0100"),
    ("+39 06 12345678", "0612345678"),
    ("8 (916) 123-45-67", "+79161234567"),
    ("0035e00000001abAAA", "0035e00000001ab"),
    ("0035E00000002ABAAA", "0035e00000002ab"),
    (md5("ann@example.com").upper(), "Ann@example.com"),
    (sha256("bob@example.com"), "bob@example.com"),
    (sha256("+4915112345678"), "+49 151 12345678"),
]
DIFFERENT = [
    ("CRM-2000", "2000"),
    ("492001", "2001"),
    ("+492002", "2002"),
    ("20-03", "2003"),
    ("11000001", "1000001"),
    ("10000000007", "7"),
    ("+44 173 1234567", "+49 173 1234567"),
    ("+91 2025550199", "+1 202 555 0199"),
    ("007@example.com", "7@example.com"),
    ("123456789012345123", "123456789012345"),
    ("0035e00000003abAAA", "0035e00000003abAAB"),
]


@pytest.mark.parametrize("side", [0, 1])
def test_usual_spellings_match_either_way_round_and_others_do_not(match, side):
    pairs = SAME + DIFFERENT
    stopped, result = match([pair[side] for pair in pairs], {"out.csv": {"id": [pair[1 - side] for pair in pairs]}})
    assert stopped == list(range(len(SAME)))
    assert result.files == [FileMatch("out.csv", len(pairs), len(SAME))]
    assert f"{len(SAME)} ids match only in another spelling" in said(result)
    assert f"{len(DIFFERENT)} of {len(pairs)} ids match nobody" in said(result)


def test_an_exact_match_stops_only_itself(match):
    audience = ["7", "007", "ab", "AB", "0035e00000001ab", "0035e00000001AB", "08", "008"]
    assert match(audience, {"out.csv": {"id": ["7", "AB", "0035e00000001abAAA", "8"]}})[0] == [0, 3, 4, 6, 7]


def test_an_address_is_exact_whatever_its_case(match):
    stopped, result = match(["ann@x.org", "ANN@x.org", "bob@x.org"], {"out.csv": {"id": [" Ann@X.org"]}})
    assert (stopped, result.notes) == ([0, 1], [])


@pytest.mark.parametrize(("customers", "stopped"), [(["7", "8"], [0]), (["7", "007"], [])])
def test_another_spelling_is_someone_else_only_if_the_company_has_both(match, customers, stopped):
    files = {"out.csv": {"id": ["7"]}, "customers.csv": {"id": customers}}
    assert match(["007", "008"], files, customers=CUSTOMERS)[0] == stopped


def test_ids_that_gained_zeros_between_snapshots_are_one_customer(match):
    files = {"out.csv": {"id": ["7"]}, "customers.csv": {"id": ["7", "007"], "on": ["2025-05-01", "2025-06-01"]}}
    assert match(["007"], files, customers=CUSTOMERS | {"partition_col_name": "on"})[0] == [0]


@pytest.mark.parametrize("known_from", ["customers", "purchases", "table"])
def test_a_small_audience_in_which_nobody_opted_out_runs(match, tmp_path, known_from):
    files = {"out.csv": {"id": ["01", "99"]}, "known.csv": {"id": [1, 2], "at": "2025-01-01", "y": 0}}
    company = {"customers": {"path": "known.csv"}, "purchases": {"path": "known.csv", "time": "at"}}
    if known_from == "table":
        write_yaml(tmp_path / "products/tv.yaml", {"table": {"path": "known.csv", "target": "y", "id": "id"}})
    company = {name: spec for name, spec in company.items() if name == known_from}
    stopped, result = match(["5", "6"], files, **company)
    assert (stopped, result.files) == ([], [FileMatch("out.csv", 2, 1)])
    with pytest.raises(InputError, match=r"opt_outs: out.csv: matches nobody.*CRM-1"):
        match(["CRM-1", "CRM-2"], files, **company)


def test_each_file_is_judged_and_typed_alone(match):
    files = {
        "out/a.csv": {"id": ["001"]},
        "out/b.parquet": {"id": [20000000000.0, None]},
        "out/c.parquet": {"ID": [3], "more": ["x"]},
        "out/quiet.csv": {"id": []},
    }
    audience = ["1", "20000000000", "3", "4"]
    stopped, result = match(audience, files, {"path": "out"})
    assert stopped == [0, 1, 2]
    assert [(file.ids, file.matched) for file in result.files] == [(1, 1), (1, 1), (1, 1), (0, 0)]
    assert "out/quiet.csv" in said(result)
    assert "out/b.parquet: 1 rows have no id" in said(result)
    with pytest.raises(InputError, match=r"opt_outs: out/legal.csv: matches nobody"):
        match(audience, {"out/legal.csv": {"id": ["CRM-4"]}}, {"path": "out/*"})


def test_a_folder_may_name_the_channel(match):
    files = {"out/via=sms/a.csv": {"id": [1]}, "out/via=email/a.parquet": {"id": [2]}}
    assert match(["1", "2"], files, {"path": "out", "channel": "via"}, ["sms", "email"])[0] == [[0], [1]]


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        ({"id": []}, {}, "is empty"),
        ({"id": [1], "status": ["in"]}, {"where": "status = 'out'"}, "no row passes"),
        ({"id": [None], "status": ["out"]}, {}, "matches nobody"),
        ({"number": [1]}, {}, 'no column "id"'),
        ({"id": [1], "n": [1]}, {"id": ["id", "n"]}, "a column for each part"),
        ({"id": [1], "n": [1]}, {"where": "n = 'out'"}, "cannot be"),
        ({"mail": ["a@x.org"]}, {"by": {"mail": "emial"}}, "emial"),
    ],
)
def test_a_source_that_cannot_work_stops_the_run(match, table, settings, message):
    with pytest.raises(InputError, match=f"opt_outs: out.csv.*{message}"):
        match(["1"], {"out.csv": table}, SOURCE | settings)


def test_a_source_may_be_allowed_to_be_empty(match, tmp_path):
    assert match(["1"], {"out.csv": {"id": []}}, may_be_empty=True)[0] == []
    (tmp_path / "out.csv").write_bytes(b"")
    assert match(["1"], {}, may_be_empty=True)[0] == []
    with pytest.raises(InputError, match="is empty"):
        match(["1"], {})


def test_no_sources_stop_nobody(match):
    assert match(["1"], {}, [])[0] == []


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_blank_consent_is_not_consent(match, suffix):
    files = {
        f"out/a.{suffix}": {"id": [0, 1, 2, 3], "consent": ["Subscribed", "no more", " ", None]},
        f"out/b.{suffix}": {"id": [4], "consent": [None]},
        f"out/c.{suffix}": {"id": [], "consent": []},
    }
    source = {"path": "out", "where": "consent <> 'subscribed'"}
    stopped, result = match(list("012345"), files, source)
    assert stopped == [1, 2, 3, 4]
    [note] = [note for note in result.notes if "unknown for 3 rows" in note]
    assert match(list("012345"), {}, source | yaml.safe_load(note.splitlines()[-1]))[0] == [1]
    assert match(list("012345"), {}, source | {"where": "consent <> ''"})[0] == [0, 1]


def test_channel_words(match):
    cells = ["", "ALL", "E-Mail", "sms; call", "sms, pigeon", "newsletter", "catalogue", "push", "letter", "texts"]
    files = {
        "out.csv": {"id": range(len(cells)), "via": cells},
        "log.csv": {"id": [0], "at": "2025-01-01", "channel": "Letter"},
    }
    source = SOURCE | {"channel": "via", "channels": {"Newsletter": "email", "catalogue": "none", "texts": "smss"}}
    company = {"contacts": {"path": "log.csv", "time": "at", "channel": "channel"}}
    audience, offered = [str(number) for number in range(len(cells))], ["email", "sms", "call", "push", None]
    (email, sms, _, _, unnamed), result = match(audience, files, source, offered, **company)
    assert (email, sms, unnamed) == ([0, 1, 2, 4, 5, 9], [0, 1, 3, 4, 9], [0, 1, 2, 3, 4, 5, 7, 8, 9])
    line = yaml.safe_load(said(result).splitlines()[-1].replace("CHANNEL", "sms"))
    (email, *_), result = match(audience, {}, source | line, offered, **company)
    assert (email, result.notes) == ([0, 1, 2, 5], [])


PEOPLE = {
    "id": ["1", "2", "3", "4", "5", "6"],
    "email": ["Home@x.org", "home@x.org", "Cy@x.org", None, "ed@x.org", "flo@x.org"],
    "phone": [None, None, None, "+491701234567", "0170 1234567", "+491709999999"],
}


@pytest.mark.parametrize("held_by", ["file", "customers", "customers with zeros", "file with no ids"])
def test_sources_keyed_by_address_phone_and_hash(match, held_by):
    files = {
        "mail.csv": {"Email Address": ["HOME@x.org"]},
        "sms.parquet": {"To": ["+491701234567"]},
        "hashed.csv": {"hash": [sha256("cy@x.org").upper()]},
        "customers.csv": PEOPLE,
    }
    sources = [
        {"path": "mail.csv", "by": {"Email Address": "email"}},
        {"path": "sms.parquet", "by": {"To": "phone"}},
        {"path": "hashed.csv", "by": {"hash": "sha256(email)"}},
    ]
    if held_by.startswith("file"):
        stopped, _ = match(PEOPLE, files, sources, ids=("id",) if held_by == "file" else ())
    else:
        audience = [id.zfill(3 if "zeros" in held_by else 1) for id in PEOPLE["id"]]
        stopped, _ = match(audience, files, sources, customers=CUSTOMERS)
    assert stopped == [0, 1, 2, 3, 4]


def test_either_of_two_addresses_or_columns_stops_a_customer(match):
    files = {"out.csv": {"mail": ["new@x.org", "ed@x.org", None], "tel": [None, None, "01709999999"]}}
    audience = {"id": ["1", "2", "5", "6"], "email": ["new@x.org", "home@x.org", "other@x.org", None]}
    source = SOURCE | {"by": {"mail": "email", "tel": "phone"}}
    stopped, result = match(audience, files | {"customers.csv": PEOPLE}, source, customers=CUSTOMERS)
    assert (stopped, result.files) == ([0, 2, 3], [FileMatch("out.csv", 3, 3)])


def test_a_rule_may_use_the_id_itself(match):
    source = SOURCE | {"by": {"hash": "md5(lower(email))"}}
    assert match(["a@x.org", "B@x.org"], {"out.csv": {"hash": [md5("b@x.org")]}}, source, ids=("email",))[0] == [1]


def test_a_rule_may_use_a_feature_table(match, tmp_path):
    write_yaml(tmp_path / "features/p.yaml", {"name": "p", "path": "p.csv", "kind": "static", "primary_key": "id"})
    files = {"out.csv": {"mail": ["ed@x.org"]}, "p.csv": PEOPLE}
    assert match(["1", "5"], files, SOURCE | {"by": {"mail": "email"}})[0] == [1]


def test_addresses_that_cannot_be_looked_up_stop_the_run(match):
    files = {"out.csv": {"mail": ["ed@x.org"]}, "customers.csv": PEOPLE}
    source = SOURCE | {"by": {"mail": "email"}}
    with pytest.raises(InputError, match=r"opt_outs: out.csv.*nobody in now.csv is in `customers`"):
        match(["CRM-5"], files, source, customers=CUSTOMERS)
    assert match(["4"], files, source, customers=CUSTOMERS)[0] == []  # known, and has no address


@pytest.mark.parametrize("settings", [{}, {"by": {"id": "email"}}])
def test_people_with_no_id_need_one(match, settings):
    files = {"out.csv": {"id": ["1"]}, "customers.csv": PEOPLE}
    with pytest.raises(InputError, match=r"opt_outs: out.csv.*`id:` under the product's `table:`"):
        match({"age": [30, 40]}, files, SOURCE | settings, ids=(), customers=CUSTOMERS)


@pytest.mark.parametrize(
    ("column", "values", "stopped"),
    [("email", ["HOME@X.ORG", "gone@x.org"], [0, 1]), ("phone", ["0049 170 1234567", "+15550000000"], [3, 4])],
)
def test_a_join_may_find_several_customers_and_counts_what_it_loses(match, column, values, stopped):
    source = SOURCE | {"join": {"path": "people.csv", "using": column}}
    positions, result = match(PEOPLE["id"], {"out.csv": {column: values}, "people.csv": PEOPLE}, source)
    assert positions == stopped
    assert "1 rows find no customer through `join:`" in said(result)


def test_composite_ids(match):
    audience = {"shop": ["N", "N", "S", "S"], "number": ["1", "2", "1", "+491701234567"]}
    files = {"out.csv": pd.DataFrame([("n", "001"), ("S", "0170 1234567")], columns=["SHOP_CODE", "NO"])}
    ids = ("shop", "number")
    assert match(audience, files, SOURCE | {"id": ["SHOP_CODE", "NO"]}, ids=ids)[0] == [0, 3]
    assert match(audience, files, SOURCE | {"by": {"NO": "number"}}, ids=ids)[0] == [0, 2, 3]
