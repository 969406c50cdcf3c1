"""Contacts are counted once each, controls stay controls, and a rule never trusts a broken log."""

from contextlib import contextmanager
from datetime import date

import pandas as pd
import pyarrow as pa
import pytest

from propensity import InputError, Workspace
from propensity.audience.history import check_log, open_controls, recent_contacts
from propensity.audience.people import People
from propensity.specs.errors import LateDataError
from propensity.store.layout import Layout
from propensity.warehouse.logs import day_number
from propensity.warehouse.warehouse import Warehouse
from tests.support import edit_yaml, in_new_process, save, write_yaml

TODAY = "2026-07-01"
LOG = {"path": "log.csv", "time": "at", "product": "what", "channel": "via"}
IDS = [str(number) for number in range(1, 401)]


def number_of(day):
    return day_number(date.fromisoformat(day))


def firm(folder, rows=None, **settings):
    """Rows of the contact log are (id, at, what, via)."""
    if rows is not None:
        save(pd.DataFrame(rows, columns=["id", "at", "what", "via"]), folder / "log.csv")
        settings = {"contacts": LOG, **settings}
    write_yaml(folder / "propensity.yaml", {"customer_id": "id", **settings})
    for name in ("tv", "web"):
        write_yaml(folder / "products" / f"{name}.yaml", {"margin": 10, "response_days": 14})


def commit(folder, name, day, ids, products=("tv",), control=0):
    scores = pd.DataFrame([(id, product) for id in ids for product in products], columns=["id", "product"])
    save(scores.assign(channel="E-Mail", probability=0.1), folder / "scores.csv")
    write_yaml(folder / "campaigns" / f"{name}.yaml", {"date": day, "control": control, "offers_per_customer": 2})
    Workspace(folder).campaign(name, scores=folder / "scores.csv", commit=True)


def sends(first, last, every="D", ids=IDS):
    """Each id once, spread over the days."""
    days = pd.date_range(first, last, freq=every).strftime("%Y-%m-%d")
    return [(ids[at % len(ids)], days[at % len(days)], "tv", "sms") for at in range(max(len(ids), len(days)))]


@contextmanager
def opened(folder, ids=IDS):
    with Warehouse(Layout(folder)) as warehouse:
        rows = pa.table({"position": range(len(ids)), "customer": ids, "day": [number_of(TODAY)] * len(ids)})
        yield warehouse, People("now.csv", warehouse.engine.table("people", rows), number_of(TODAY), ["id"])


def counts(folder, ids=IDS, **options):
    with opened(folder, ids) as (warehouse, people):
        return dict(warehouse.engine.rows(recent_contacts(warehouse, people, 30, **options)))


def test_every_logged_contact_counts_once_however_many_products_read_it(tmp_path):
    rows = [("1", "2026-06-25", "tv", "sms")] * 2 + [("2", "2026-06-25", None, None), ("2", "2026-06-01", "web", "sms")]
    firm(tmp_path, [*rows, ("3", "2026-05-31", "tv", "sms"), (None, "2026-06-25", "tv", "sms")])
    assert counts(tmp_path) == {"1": 2, "2": 2}

    save({"id": ["1"], "at": "2026-06-25"}, tmp_path / "calls.csv")
    write_yaml(tmp_path / "products" / "calls.yaml", {"contacts": {"path": "calls.csv", "time": "at"}})
    edit_yaml(tmp_path / "products" / "tv.yaml", contacts={"where": "via = 'sms'"})
    edit_yaml(tmp_path / "products" / "web.yaml", contacts={"path": "./log.csv", "time": "at", "where": "what = 'web'"})
    assert counts(tmp_path) == {"1": 3, "2": 2}


def test_two_filters_of_one_log_count_their_own_rows_and_shared_rows_once(tmp_path):
    rows = [
        ("1", "2026-06-25", what, via) for what, via in [("tv", "sms"), ("web", "call"), ("tv", "call"), ("x", "y")]
    ]
    firm(tmp_path, rows, contacts=None)
    for name, where in {"tv": "what = 'tv'", "web": "via = 'call'"}.items():
        edit_yaml(tmp_path / "products" / f"{name}.yaml", contacts={"path": "log.csv", "time": "at", "where": where})
    assert counts(tmp_path) == {"1": 3}


def test_an_offer_is_the_same_contact_as_at_most_one_logged_row_and_the_reverse(tmp_path):
    ids = IDS[:8]
    firm(tmp_path)
    assert counts(tmp_path) == {}
    commit(tmp_path, "both", "2026-06-20", ids, ["tv", "web"])
    commit(tmp_path, "again", "2026-06-22", ids)
    assert counts(tmp_path) == dict.fromkeys(ids, 3)
    assert counts(tmp_path, except_for="again") == dict.fromkeys(ids, 2)
    assert counts(tmp_path, except_for="both") == {}  # the later one was planned around it

    logged = {
        "1": [("23", "TV", "email"), ("23", "tv", "e_mail"), ("21", "web", "EMAIL")],  # all three offers
        "2": [("23", "tv", "email")],  # one of two offers
        "3": [("23", "web", "email")] * 3,  # one offer, and two more contacts
        "4": [("23", None, None)],  # any one offer
        "5": [("23", None, None)] * 4,
        "6": [
            ("23", "tv", "sms"),
            ("19", "tv", "email"),
            ("30", "tv", "email"),
        ],  # another channel; too early; too late
        "7": [("22", None, None), ("23", "tv", "email"), ("24", "tv", "email")],
    }
    firm(tmp_path, [(id, f"2026-06-{day}", what, via) for id, rows in logged.items() for day, what, via in rows])
    assert counts(tmp_path) == {"1": 3, "2": 3, "3": 5, "4": 3, "5": 4, "6": 6, "7": 3, "8": 3}


def test_controls_are_held_for_their_product_until_its_window_closes(tmp_path):
    firm(tmp_path)
    commit(tmp_path, "july", TODAY, IDS, control=0.2)
    held = set(pd.read_csv(tmp_path / "lists" / "july" / "control" / "held_out.csv", dtype=str).id)
    write_yaml(tmp_path / "products" / "bundle.yaml", {"codes": ["phone", "TV"]})
    edit_yaml(tmp_path / "products" / "tv.yaml", codes=["television"], response_days=1)
    with Warehouse(Layout(tmp_path)) as warehouse:

        def controls(name, day, **options):
            query = open_controls(warehouse, number_of(day), name, warehouse.layout.product_terms(name), **options)
            return query and sorted(id for (id,) in warehouse.engine.rows(query))

        assert controls("tv", "2026-06-20") == controls("tv", "2026-07-15") == controls("bundle", TODAY) == sorted(held)
        assert (
            controls("tv", "2026-07-16") is controls("web", TODAY) is controls("tv", TODAY, except_for="july") is None
        )
    assert held


NO_CONTROLS = """
import sys, pathlib
from propensity.audience.history import open_controls
from propensity.store.layout import Layout
from propensity.warehouse.warehouse import Warehouse
layout = Layout(pathlib.Path(sys.argv[1]))
print(open_controls(Warehouse(layout), 0, "tv", layout.product_terms("tv")), "duckdb" in sys.modules)
"""


def test_with_no_controls_no_engine_starts(tmp_path):
    firm(tmp_path)
    assert in_new_process("-c", NO_CONTROLS, tmp_path).stdout.split() == ["None", "False"]


DAILY = sends("2026-01-01", "2026-06-30")
NEWCOMERS = [str(number) for number in range(5000, 5040)]


def renamed(rows, spell, since=""):
    return [(spell(id) if at >= since else id, at, *rest) for id, at, *rest in rows]


@pytest.mark.parametrize(
    ("rows", "ids", "error", "message"),
    [
        ([], IDS, InputError, r"has no rows.*complete_through: 2026-07-01"),
        (renamed(DAILY, lambda id: None), IDS, InputError, "no row has a customer id"),
        (renamed(DAILY, "C-{}".format), IDS, InputError, 'ids like "C-1".*the other has "1"'),
        (renamed(DAILY, lambda id: str(int(id) + 9000)), IDS, InputError, "do not match"),
        (renamed(DAILY, "C-{}".format, since="2026-06-01"), IDS, InputError, 'ids like "C-'),
        (DAILY, [id.zfill(6) for id in IDS[:5]], InputError, "do not match"),
        (DAILY, [id.zfill(3) for id in IDS], InputError, 'the other has "001"'),
        (DAILY, [f"reader{id}@example.com" for id in IDS[:30]], InputError, "do not match"),
        (sends("2026-01-01", "2026-05-31"), IDS, LateDataError, "ends on 2026-05-31, 31 days before"),
        (sends("2025-01-01", "2026-03-01", "MS"), IDS, LateDataError, "at most 31 apart"),
        (
            [("1", "2025-07-01", "tv", "sms"), *sends("2026-01-01", "2026-04-30"), ("1", "2062-01-01", "tv", "sms")],
            IDS,
            LateDataError,
            "ends on 2026-04-30",
        ),
    ],
    ids=[
        "empty",
        "no ids",
        "prefix",
        "other numbers",
        "new system",
        "zeros",
        "some zeros",
        "addresses",
        "daily",
        "monthly",
        "strays",
    ],
)
def test_a_broken_contact_log_stops_the_cap(tmp_path, rows, ids, error, message):
    firm(tmp_path, rows)
    with pytest.raises(InputError, match=rf"^log\.csv: .*{message}") as raised:
        counts(tmp_path, ids)
    assert raised.type is error
    assert "frequency cap" in str(raised.value)


@pytest.mark.parametrize(
    ("rows", "ids", "complete_through"),
    [
        (sends("2025-01-01", "2026-05-01", "MS"), IDS, None),
        (sends("2026-01-01", "2026-06-15"), IDS, None),
        (sends("2026-02-01", "2026-02-02"), IDS, None),
        ([("9999", "2026-06-01", "tv", "sms")], IDS, None),
        ([*sends("2026-01-01", "2026-03-01"), *sends("2026-09-01", "2026-10-01")], IDS, None),
        (DAILY, NEWCOMERS, None),
        (sends("2026-01-01", "2026-03-31"), IDS, "2026-06-30"),
        ([], IDS, "2026-06-30"),
    ],
    ids=[
        "monthly",
        "planned ahead",
        "tiny",
        "one stranger",
        "looking back",
        "newcomers",
        "a real pause",
        "nothing sent",
    ],
)
def test_ordinary_logs_pass(tmp_path, rows, ids, complete_through):
    firm(tmp_path, rows, contacts=LOG | {"complete_through": complete_through})
    in_window = [id for id, at, *_ in rows if "2026-06-01" <= at <= TODAY]
    assert counts(tmp_path, ids) == pd.Series(in_window).value_counts().to_dict()


def test_the_customer_list_tells_newcomers_from_a_log_of_strangers(tmp_path):
    many = [str(number) for number in range(5000, 6000)]
    firm(tmp_path, DAILY, customers={"path": "customers.csv"})
    save({"id": IDS + many}, tmp_path / "customers.csv")
    assert counts(tmp_path, many)
    save({"id": many}, tmp_path / "customers.csv")
    with pytest.raises(InputError, match="do not match"):
        counts(tmp_path, NEWCOMERS)


def test_a_products_own_log_may_be_over_but_not_cut_off(tmp_path):
    firm(tmp_path, DAILY)
    expected = counts(tmp_path)
    edit_yaml(tmp_path / "products" / "web.yaml", contacts={"path": "calls.csv", "time": "at"})

    def called_until(last):
        save(pd.DataFrame(sends("2026-01-01", last), columns=["id", "at", "what", "via"]), tmp_path / "calls.csv")

    called_until("2026-02-15")
    assert counts(tmp_path) == expected
    called_until("2026-05-15")
    with pytest.raises(LateDataError, match=r"^calls\.csv"):
        counts(tmp_path)


def test_our_own_campaigns_cover_a_gap_if_they_keep_the_rhythm(tmp_path):
    rows = sends("2025-01-01", "2026-02-01", "MS")
    for name, day in {"june": "2026-06-01", "april": "2026-04-01"}.items():
        firm(tmp_path, rows)
        with pytest.raises(LateDataError):
            counts(tmp_path)
        commit(tmp_path, name, day, ["1"])
    assert counts(tmp_path) == {"1": 1}


def test_a_new_products_part_of_the_purchase_log_may_be_empty_but_not_the_log(tmp_path):
    firm(tmp_path, DAILY, contacts=None, purchases={"path": "log.csv", "time": "at"})
    edit_yaml(tmp_path / "products" / "web.yaml", purchases={"where": "what = 'web'"})

    def share():
        with opened(tmp_path, IDS[:100]) as (warehouse, people):
            return check_log(warehouse, warehouse.layout.product_terms("web").purchases, people, "the owner rule", None)

    assert share() == 0.25
    (tmp_path / "log.csv").write_text("id,at,what\n")
    with pytest.raises(InputError, match=r"has no rows, so the owner rule.*`purchases:`"):
        share()
