import hashlib

import pandas as pd
import pytest

from propensity import InputError
from tests.support import dataset_of, edit_product, log_workspace, save

END = ("z", "2025-12-31", 1)  # a purchase that makes the log run to the end of the year


def rows_of(workspace, *columns):
    return [tuple(row) for row in dataset_of(workspace)[0][["id", "date", *(columns or ["label"])]].to_numpy()]


def test_offsets_decide_which_came_first(tmp_path):
    contacts = [("a", "2025-03-01T00:30+03:00", "sms"), ("b", "2025-03-01 00:30", "sms")]
    purchases = [("a", "2025-02-28T22:00Z", 5), ("b", "2025-02-28T21:00Z", 5), ("z", "2025-12-31T10:00Z", 1)]
    workspace = log_workspace(tmp_path, contacts, purchases, {"repeat_after_days": 0}, {"timezone": "Europe/Moscow"})
    assert rows_of(workspace) == [("a", "2025-03-01", 1), ("b", "2025-03-01", 0)]


def test_reminders_join_the_first_contact_and_channels_are_one_value(tmp_path):
    contacts = [
        ("a", "2025-03-01", "SMS"),
        ("a", "2025-03-04", "push"),
        ("a", "2025-03-08", "sms"),
        ("b", "2025-03-01", "Sms "),
    ]
    workspace = log_workspace(tmp_path, contacts, [("a", "2025-03-09", 5), END], company={"channels": {"sms": None}})
    assert rows_of(workspace, "channel", "label") == [("a", "2025-03-01", "sms", 1), ("b", "2025-03-01", "sms", 0)]
    assert dataset_of(workspace)[1].reconciliation["contacts"]["a reminder inside an open window"] == 2


def test_an_open_window_is_left_out_whatever_its_outcome(tmp_path):
    contacts = [
        ("a", "2025-12-26", "sms"),
        ("b", "2025-12-26", "sms"),
        ("c", "2025-12-17", "sms"),
        ("d", "2025-12-18", "sms"),
    ]
    assert rows_of(log_workspace(tmp_path, contacts, [("a", "2025-12-27", 5), END])) == [("c", "2025-12-17", 0)]


def test_the_last_day_of_a_log_with_times_is_not_whole(tmp_path):
    contacts = [("c", "2025-12-16 09:00", "sms"), ("d", "2025-12-17 09:00", "sms")]
    assert rows_of(log_workspace(tmp_path, contacts, [("z", "2025-12-31 08:00", 1)])) == [("c", "2025-12-16", 0)]


def test_a_refund_voids_only_its_own_purchase(tmp_path):
    purchases = [("a", "2025-03-02", 5), ("a", "2025-03-05", -5), ("b", "2025-03-02", -5), ("c", "2025-03-02", 5)]
    purchases += [("c", "2025-04-02", -5), ("d", "2025-03-02", 5), ("d", "2025-03-03", -1), END]
    workspace = log_workspace(tmp_path, [(who, "2025-03-01", "sms") for who in "abcd"], purchases)
    assert [label for _, _, label in rows_of(workspace)] == [0, 0, 1, 1]


def test_ids_match_across_types_and_those_missing_are_counted(tmp_path):
    contacts = [(17850.0, "2025-03-01", "sms"), (None, "2025-03-01", "sms")]
    workspace = log_workspace(tmp_path, contacts, [("17850", "2025-03-02", 5), END], suffix=".parquet")
    assert rows_of(workspace) == [("17850", "2025-03-01", 1)]
    assert dataset_of(workspace)[1].reconciliation["contacts"]["no customer id"] == 1


def test_logs_that_match_nobody_show_examples_from_both(tmp_path):
    workspace = log_workspace(
        tmp_path, [(f"C{n}", "2025-03-01", "sms") for n in range(30)], [(n, "2025-06-01", 1) for n in range(30)]
    )
    with pytest.raises(InputError, match=r'ids like "0".*"C0"'):
        dataset_of(workspace)


def test_without_contacts_each_regular_day_has_those_seen_before_it(tmp_path):
    purchases = [
        ("a", "2025-04-01", 5),
        ("b", "2025-06-10", 5),
        ("b", "2025-07-01", 5),
        ("a", "2025-07-15", 5),
        ("a", "2025-08-13", 5),
    ]
    workspace = log_workspace(tmp_path, None, purchases, {"repeat_after_days": 0})
    assert rows_of(workspace) == [
        *(("a", f"2025-{day}", 0) for day in ("04-15", "05-01", "05-15", "06-01", "06-15")),
        ("b", "2025-06-15", 0),
        ("a", "2025-07-01", 0),
        ("b", "2025-07-01", 1),
        ("a", "2025-07-15", 1),
        ("b", "2025-07-15", 0),
    ]

    save({"id": ["a", "b", "c"]}, tmp_path / "customers.csv")
    listed = log_workspace(
        tmp_path, None, purchases, {"repeat_after_days": 0}, {"customers": {"path": "customers.csv"}}
    )
    assert len(rows_of(listed)) == 10  # today's list says nothing about who was there in May

    save(
        {"id": ["b", "c"], "from": ["2025-05-20", "2025-01-01"], "to": [None, "2025-05-01"]}, tmp_path / "customers.csv"
    )
    customers = {"customers": {"path": "customers.csv", "since": "from", "until": "to"}}
    dated = log_workspace(tmp_path, None, purchases, {"repeat_after_days": "never"}, customers)
    assert rows_of(dated) == [("c", "2025-04-01", 0), ("c", "2025-04-15", 0), ("b", "2025-06-01", 1)]


def test_an_unknown_age_is_not_eligible_and_is_counted(tmp_path):
    save({"id": list("abc"), "Age": [30, 17, None], "tariff": ["Gold ", "gold", "gold"]}, tmp_path / "customers.csv")
    contacts, rule = (
        [(who, "2025-03-01", "sms") for who in "abcd"],
        "age >= 18 AND tariff = 'GOLD' AND all_contacts_count_7d = 0",
    )
    table, result = dataset_of(
        log_workspace(tmp_path, contacts, [END], {"eligible": rule}, {"customers": {"path": "customers.csv"}})
    )
    assert list(table.id) == ["a"]
    assert not {"Age", "tariff"} & set(table)
    assert [result.reconciliation["contacts"][heading] for heading in ("not eligible", "not a customer that day")] == [
        2,
        1,
    ]


def test_splits_follow_the_hashes_and_no_training_window_reaches_oot(tmp_path):
    days = ["2025-01-01", "2025-02-01", "2025-02-20", "2025-03-06", "2025-04-01"]
    split = {"oot_dates": ["2025-03-06"], "oot_size": 0.3, "test_size": 0.25}
    contacts = [(f"{n}-{at % 2}", day, "sms") for n in range(150) for at, day in enumerate(days)]
    workspace = log_workspace(tmp_path, contacts, [END], {"split": split})

    def draw(purpose, customer):
        return int(hashlib.md5(f"{purpose}:{customer}".encode()).hexdigest(), 16) / 16**32

    for customer, day, found in rows_of(workspace, "split"):
        if draw("oot", customer) <= 0.3:
            assert found == ("oot" if day == "2025-03-06" else "unused")
        else:
            assert found == ("unused" if day >= "2025-02-20" else "test" if draw("test", customer) < 0.25 else "train")

    edit_product(workspace, split={})
    assert {day for _, day, found in rows_of(workspace, "split") if found == "oot"} == {"2025-04-01"}
    edit_product(workspace, split={"oot_dates": "2025-03-05"})
    with pytest.raises(InputError, match="nearest is 2025-03-06"):
        dataset_of(workspace)


def test_no_rows_at_all_is_an_empty_table(tmp_path):
    table, _ = dataset_of(log_workspace(tmp_path, [("a", "2025-12-30", "sms")], [END]))
    assert table.empty
    assert list(table)[:5] == ["id", "date", "channel", "label", "split"]


def test_frequency_counts_orders_and_raw_exports_need_no_python(tmp_path):
    workspace = log_workspace(
        tmp_path, [("a", "2025-03-01", "sms")], [], {"codes": ["Soft Drinks"], "repeat_after_days": 0}
    )
    lines = {
        "id": "a",
        "at": ["2025-02-20"] * 3 + ["2025-03-02", "2025-12-31"],
        "sku": [1, 2, 3, 1, 2],
        "basket": [1, 1, 2, 3, 4],
        "n": 2,
        "each": 1.5,
    }
    save(lines, tmp_path / "purchases.csv")
    save({"sku": [1.0, 2.0, 3.0], "group": ["SOFT DRINKS", "TEA", "FUEL"]}, tmp_path / "skus.parquet")
    source = '{path: purchases.csv, join: [{path: skus.parquet, using: sku}], where: "\\"group\\" <> \'FUEL\'", columns: {paid: n * each}'
    company = tmp_path / "propensity.yaml"
    company.write_text(
        "customer_id: id\ncontacts: {path: contacts.csv, time: at}\n"
        f"purchases: {source}, time: at, product: group, amount: paid, order: basket}}\n"
    )
    columns = "label", "all_purchases_count_30d", "all_purchases_spend_sum_30d", "product_purchases_spend_sum_30d"
    assert rows_of(workspace, *columns) == [("a", "2025-03-01", 1, 1, 6, 3)]

    save(pd.DataFrame({"sku": [1, 1], "group": "TEA"}), tmp_path / "skus.parquet")
    with pytest.raises(InputError, match='more than one row for sku = "1"'):
        dataset_of(workspace)
