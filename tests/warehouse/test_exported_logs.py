"""Logs as shops and warehouses export them: overlapping, with words for no id, orders in lines, and stray dates."""

from datetime import date

import pandas as pd
import pytest

from propensity import Workspace
from propensity.audience.log_rhythm import unexplained_silence
from propensity.audience.population import CustomerBase
from propensity.store.layout import Layout
from propensity.warehouse.log_end import without_stray_end
from propensity.warehouse.logs import day_number
from propensity.warehouse.warehouse import Warehouse
from tests.support import write_yaml


def put(path, rows, columns):
    path.parent.mkdir(exist_ok=True)
    table = pd.DataFrame(rows, columns=columns.split())
    table.to_parquet(path) if path.suffix == ".parquet" else table.to_csv(path, index=False)


def purchases(folder, selects="customer", customer_id="id", **keys):
    """The log's rows, its last whole day and the notes."""
    spec = {"path": "log.csv", "time": "at", **keys}
    write_yaml(folder / "propensity.yaml", {"customer_id": customer_id, "purchases": spec})
    with Warehouse(Layout(folder)) as warehouse:
        log = warehouse.log(warehouse.company.purchases)
        rows = warehouse.engine.rows(f"SELECT {selects} FROM {log.relation} ORDER BY ALL")
        return rows, log.last_whole_day, " ".join(warehouse.sources.notes)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_rows_in_two_exports_count_once_and_equal_rows_in_one_count_each(tmp_path, suffix):
    twice, once = ("a", "2025-03-02", "till 1"), ("b", "2025-03-02", "till 1")
    put(tmp_path / "log" / f"1.{suffix}", [("c", "2025-03-01", "till 1"), twice, once], "id at till")
    put(tmp_path / "log" / f"2.{suffix}", [twice, once, twice, ("b", "2025-03-02", "till 2")], "id at till")
    for _ in ("read", "from the cache"):
        rows, _, notes = purchases(tmp_path, path="log")
        assert rows == [("a",), ("a",), ("b",), ("b",), ("c",)]
        assert "2 rows that came again" in notes


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_pieces_of_one_export_do_not_overlap(tmp_path, suffix):
    for piece in range(2):
        put(tmp_path / "log" / f"part-0000{piece}.{suffix}", [("a", "2025-03-02")], "id at")
    assert len(purchases(tmp_path, path="log")[0]) == 2


@pytest.mark.parametrize("customer_id", ["id", ["shop", "id"]])
def test_words_for_no_id_name_no_customer(tmp_path, customer_id):
    put(tmp_path / "log.parquet", [("x", id, "2025-03-02") for id in ("NULL", "\\N", "NA", "7")], "shop id at")
    assert purchases(tmp_path, "COUNT(customer)", customer_id, path="log.parquet")[0] == [(2,)]


def test_an_orders_first_line_speaks_for_the_others_but_a_lines_own_column_does_not(tmp_path):
    lines = []
    for order, status in enumerate(["paid", "void", "paid"]):
        lines += [(order, f"c{order}", "2025-03-02", status, "mug", 30, "yes" if order == 0 else None)]
        lines += [(order, None, None, None, "tea", None, "yes" if order == 2 else None)]
    put(tmp_path / "log.csv", lines, "no id at status item total returned")
    keys = {"order": "no", "product": "item", "amount": "total", "where": "status = 'paid' AND returned IS NULL"}
    assert purchases(tmp_path, "customer, product, amount", **keys)[0] == [("c0", "tea", None), ("c2", "mug", 30)]


def test_rows_that_where_drops_are_counted_by_dataset_and_check(tmp_path):
    status = ["sent"] * 400 + ["bounced"] * 23 + [None] * 11
    put(tmp_path / "past.csv", [(n, n % 7, word, n % 2) for n, word in enumerate(status)], "id visits status bought")
    with (tmp_path / "past.csv").open("a") as file:
        file.write("\nEnd of report\n")
    write_yaml(tmp_path / "propensity.yaml", {"customer_id": "id"})
    table = {"path": "past.csv", "target": "bought", "where": "status = 'sent'"}
    write_yaml(tmp_path / "products" / "tea.yaml", {"table": table})
    workspace = Workspace(tmp_path)
    first = workspace.dataset("tea", out=tmp_path / "rows.csv").notes
    cached = [finding.message for finding in workspace.check().findings]
    for notes in map(" ".join, (first, cached)):
        assert "34 of 434 rows. It is false for 23 and unknown for 11" in notes
        assert "End of report" in notes


def test_an_empty_time_written_as_1970_is_no_leaving_date(tmp_path):
    left = {"a": "1970-01-01 00:00:00 UTC", "b": "0001-01-01", "c": "2024-06-01", "d": "2023-01-01"}
    put(tmp_path / "people.csv", [(id, "2024-01-01", day) for id, day in left.items()], "id joined left")
    customers = {"path": "people.csv", "since": "joined", "until": "left"}
    write_yaml(tmp_path / "propensity.yaml", {"customer_id": "id", "customers": customers, "timezone": "America/Lima"})
    with Warehouse(Layout(tmp_path)) as warehouse:
        listed = CustomerBase(warehouse).on_days(None, [day_number(date(2025, 1, 1))], scoring=True)
        assert sorted(id for id, _ in warehouse.engine.rows(listed)) == ["a", "b"]
        assert 'in 1 rows "left" is before the joining date' in warehouse.sources.notes[-1]


DAILY = dict.fromkeys(range(200), 50)


@pytest.mark.parametrize("strays", [{360: 1}, {205: 1, 230: 2, 3_000_000: 1}, dict.fromkeys(range(200, 260), 1)])
def test_stray_rows_neither_move_a_logs_end_nor_hide_that_it_is_late(strays):
    assert without_stray_end(DAILY | strays) == DAILY
    assert unexplained_silence(DAILY | strays, 250, None, []).last_day == 199


@pytest.mark.parametrize(
    "rows_by_day",
    [
        {0: 9, 1: 4, 90: 1},
        dict.fromkeys(range(0, 3000, 9), 1) | {3040: 1},
        dict.fromkeys(range(0, 3000, 30), 500),
        DAILY | {200: 1, 201: 1},
        DAILY | dict.fromkeys(range(230, 233), 50),
    ],
    ids=["small", "sparse", "monthly", "a quiet weekend", "after a pause"],
)
def test_other_logs_keep_their_true_end(rows_by_day):
    assert without_stray_end(rows_by_day) == rows_by_day


def test_the_last_whole_day_is_where_the_volume_ends(tmp_path):
    days = [*pd.date_range("2025-03-01", "2025-03-20").strftime("%Y-%m-%d")] * 10
    put(tmp_path / "log.csv", list(enumerate([*days, "2025-12-06"])), "id at")
    assert purchases(tmp_path)[1] == day_number(date(2025, 3, 20))
