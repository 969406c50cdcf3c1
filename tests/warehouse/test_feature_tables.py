from datetime import date

import pandas as pd
import pytest

from propensity import InputError
from propensity.specs.data import Published
from propensity.store.layout import Layout
from propensity.warehouse.features import runs_of_days
from propensity.warehouse.logs import day_number
from propensity.warehouse.publication import Calendar, known_before, usable_from
from propensity.warehouse.warehouse import Warehouse
from tests.support import command, dataset_of, edit_yaml, log_workspace, save, write_yaml

END = [("z", "2026-12-31", 1)]
DATED = {"partition_col_name": "day"}


def values_on(folder, days, spec, rows, column="x", **options):
    contacts = [(who, day, "sms") for who, day in days]
    table, result = dataset_of(log_workspace(folder, contacts, END, {"response_days": 1}, t=(spec, rows), **options))
    return [None if pd.isna(value) else value for value in table[column]], result


def published(**settings):
    return Published(path="t", partition_col_name="day", **settings)


@pytest.mark.parametrize(
    ("settings", "usable"),
    [
        ({}, date(2025, 1, 31)),
        ({"month_delay": 1, "week_delay": 1, "day_delay": 2}, date(2025, 3, 9)),
        ({"day_delay": 11, "schedule": "0 0 11 * *"}, date(2025, 2, 11)),
        ({"day_delay": 12, "schedule": "30 23 11 * *"}, date(2025, 3, 11)),
    ],
)
def test_when_a_partition_becomes_usable(settings, usable):
    assert usable_from(published(**settings), date(2025, 1, 31)) == usable


def test_events_wait_for_their_delays_too():
    assert known_before(published(), date(2025, 3, 5)) == date(2025, 3, 5)
    assert known_before(published(day_delay=2), date(2025, 3, 5)) == date(2025, 3, 3)
    assert known_before(published(schedule="0 0 11 * *"), date(2025, 3, 5)) == date(2025, 2, 11)


@pytest.mark.parametrize(
    ("partitions", "day", "missing"),
    [
        (["2025-01-31", "2025-02-28", "2025-04-30"], "2025-05-31", ["2025-03-31", "2025-05-31"]),
        (["2025-01-06", "2025-01-13", "2025-01-20"], "2025-01-26", []),
        ([f"2025-01-{day:02}" for day in (6, 7, 8, 9, 10, 13, 14, 15, 16, 17)], "2025-01-20", ["2025-01-20"]),
    ],
    ids=["month ends", "weekly", "weekdays"],
)
def test_missing_partitions_follow_from_the_rhythm(partitions, day, missing):
    assert list(map(str, Calendar(published(), partitions, "UTC").missing(date.fromisoformat(day)))) == missing


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_value_is_not_used_before_it_is_published_nor_long_after(tmp_path, suffix):
    rows = {"id": "a", "day": ["2025-02-01", "2025-03-01"], "x": [1, 2]}
    days = [("a", day) for day in ("2025-02-05", "2025-03-05", "2025-03-10", "2026-04-14")]
    values, result = values_on(tmp_path, days, {**DATED, "day_delay": 9}, rows, suffix=suffix)
    assert (values, result.missing) == ([None, 1, 2, None], {"t": 2})


def test_start_date_and_the_partitions_own_format(tmp_path):
    rows = {"id": "a", "day": [202501, 202502], "x": [1, 2]}
    spec = {**DATED, "partition_col_format": "%Y%m", "start_date": "2025-02-01"}
    assert values_on(tmp_path, [("a", "2025-01-20"), ("a", "2025-02-20")], spec, rows, suffix=".parquet")[0] == [
        None,
        2,
    ]


def test_a_row_with_no_date_is_a_named_error(tmp_path):
    with pytest.raises(InputError, match=r't.csv.*no date in "day"'):
        values_on(tmp_path, [("a", "2025-03-01")], DATED, {"id": "a", "day": ["2025-02-01", None], "x": 1})


def test_duplicates(tmp_path):
    days, rows = [("a", "2025-03-01")], {"id": "a", "day": "2025-02-01", "x": [1, 1]}
    with pytest.raises(InputError, match="drop_duplicates: true"):
        values_on(tmp_path, days, DATED, rows)
    assert values_on(tmp_path, days, {**DATED, "drop_duplicates": True}, rows)[0] == [1]
    with pytest.raises(InputError, match='key "a" in the partition 2025-02-01 has duplicate rows that conflict'):
        values_on(tmp_path, days, {**DATED, "drop_duplicates": True}, rows | {"x": [1, 2]})


@pytest.mark.parametrize("stored", ["int32", "int64", "uint64"])
def test_ids_stored_as_whole_numbers_match_only_their_own_spelling(tmp_path, stored):
    ids = ["+7", "0", "007", "7", "7.4", "7e0", "8", "99999999999999999999", "x"]
    rows = pd.DataFrame({"id": [7, 0, 9], "x": [1, 2, 3]}).astype({"id": stored})
    values, result = values_on(
        tmp_path, [(who, "2025-03-01") for who in ids], {"kind": "static"}, rows, suffix=".parquet"
    )
    assert (values, result.missing) == ([None, 2, None, 1, None, None, None, None, None], {"t": 7})


@pytest.mark.parametrize(("rows_in_run", "lengths"), [(1000, [90]), (50, [59, 31]), (28, [31, 28, 31]), (0, [1] * 90)])
def test_runs_of_days_end_where_a_partition_does(tmp_path, rows_in_run, lengths):
    rows = {"id": "a", "day": ["2025-01-01", "2025-02-01", "2025-03-01"], "x": 1}
    log_workspace(tmp_path, [], END, t=(DATED, rows))
    days = list(range(day_number(date(2025, 1, 1)), day_number(date(2025, 4, 1))))
    with Warehouse(Layout(tmp_path)) as warehouse:
        runs = list(runs_of_days(warehouse.shared_feature_sources, dict.fromkeys(days, 1), rows_in_run))
        assert list(runs_of_days(warehouse.shared_feature_sources, {}, rows_in_run)) == [[]]
    assert [len(run) for run in runs] == lengths
    assert [day for run in runs for day in run] == days


def test_a_table_whose_ids_match_nobody_is_an_error(tmp_path):
    rows = {"id": [f"{n:05}" for n in range(1, 40)], "x": 1}
    with pytest.raises(InputError, match=r'"00001".*"1"'):
        values_on(tmp_path, [(n, "2025-03-01") for n in range(1, 40)], {"kind": "static"}, rows)


def test_events_give_counts_sums_means_and_recency(tmp_path):
    rows = {
        "id": "a",
        "at": ["2025-02-21 23:59", "2025-02-22 00:00", "2025-02-28 23:59", "2025-03-01 00:00"],
        "paid": [1, 2, 4, 8],
    }
    contacts = [("a", "2025-03-01 12:00", "sms"), ("b", "2025-03-01 12:00", "sms")]
    table, _ = dataset_of(
        log_workspace(tmp_path, contacts, END, pay=({"kind": "events", "time": "at", "windows": [7]}, rows))
    )
    columns = ["pay_count_7d", "pay_paid_sum_7d", "pay_paid_mean_7d", "pay_days_since_last"]
    assert table[columns].fillna(-1).to_numpy().tolist() == [[2, 6, 3, 1], [0, 0, -1, -1]]


def test_composite_keys_part_keys_and_shared_names(tmp_path):
    workspace = log_workspace(
        tmp_path,
        company={"customer_id": ["home", "line"], "contacts": {"path": "sent.csv", "time": "at"}},
        homes=({"kind": "static", "primary_key": "home"}, {"home": ["1", "11"], "x": [10, 20], "rooms": [3, 4]}),
        lines=(
            {"kind": "static", "primary_key": ["line", "home"]},
            {"home": ["1", "11"], "line": ["11", "1"], "x": [1, 2], "label": 7},
        ),
    )
    save({"home": ["1", "11", "1"], "line": ["11", "1", "2"], "at": "2025-03-01"}, tmp_path / "sent.csv")
    save({"home": "11", "line": "1", "at": ["2025-03-02", "2025-12-31"], "amount": 1}, tmp_path / "purchases.csv")
    table, _ = dataset_of(workspace)
    assert table[["home", "line", "label", "homes.x", "lines.x", "rooms", "lines.label"]].fillna(
        -1
    ).to_numpy().tolist() == [
        ["1", "11", 0, 10, 1, 3, 7],
        ["1", "2", 0, 10, -1, 3, -1],
        ["11", "1", 1, 20, 2, 4, 7],
    ]


def test_partitions_that_are_not_needed_are_not_read(tmp_path):
    workspace = log_workspace(tmp_path, [("a", "2025-03-02", "sms")], END)
    save({"id": ["a"], 'it\'s "x"': [5]}, tmp_path / "t [1]" / "day=2025-03-01" / "part.parquet")
    for day in ("2025-02-01", "2025-04-01"):
        save({"id": []}, tmp_path / "t [1]" / f"day={day}" / "part.parquet").write_text("not Parquet")
    write_yaml(tmp_path / "features" / "t.yaml", {"path": "t [1]", **DATED})
    assert list(dataset_of(workspace)[0]['it\'s "x"']) == [5]


def test_a_changed_file_is_never_served_from_the_cache(tmp_path):
    for value in (1, 2):
        assert values_on(tmp_path, [("a", "2025-03-01")], {"kind": "static"}, {"id": ["a"], "x": [value]})[0] == [value]


def test_check_passes_sound_data_and_finds_each_fault(telecom):
    assert {finding.level for finding in telecom.check().findings} == {"ok"}
    assert telecom.check(date="2026-03-01").status == 0

    usage = telecom.path / "data" / "usage"
    (usage / "day=2026-02-28").rename(telecom.path / "aside")
    late = command("-C", telecom.path, "check", "--date", "2026-03-01")
    assert late.exit_code == 75
    assert "day=2026-02-28" in late.stderr

    file = usage / "day=2025-10-01" / "part.parquet"
    save(pd.concat([rows := pd.read_parquet(file), rows[:1].assign(data_gb=-1)]), file)
    edit_yaml(telecom.path / "features" / "top_ups.yaml", columns={"customer_id": "'C' || customer_id"})
    (usage / "day=2025-11-05").rename(telecom.path / "aside too")
    found = telecom.check()
    messages = " ".join(finding.message for finding in found.findings if finding.level != "ok")
    assert found.status == 2
    assert all(
        text in messages for text in ("2025-10-01 has duplicate rows that conflict", 'ids like "C1', "2025-11-05")
    )
