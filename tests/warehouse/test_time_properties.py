"""Labels and joins on random logs, against the slow reference."""

import random
from collections import Counter
from datetime import date, datetime, timedelta

import pandas as pd
import pytest

from tests import reference
from tests.support import dataset_of, log_workspace, save

START = datetime(2025, 1, 1)
THROUGH = date(2025, 5, 20)


def random_company(seed):
    draw, timed = random.Random(seed), seed % 3 != 0
    customers = ["007", "7", "a b", *map(str, range(10, 16))]

    def moment():
        return START + timedelta(days=draw.randrange(150), hours=draw.choice([0, 9, 23]) * timed)

    contacts = [(draw.choice(customers), moment(), draw.choice(["sms", "push"])) for _ in range(120)]
    purchases = [(draw.choice(customers), moment(), draw.choice([5, 5, 9, 0, -5, -9])) for _ in range(45)]
    # Purchases on the very edges of windows.
    purchases += [(who, at + timedelta(draw.choice([0, 3, 14])), 5) for who, at, _ in draw.sample(contacts, 8)]
    for who, at, _ in draw.sample(contacts, 8):
        lines = [
            (1, 12),
            *((draw.randrange(1, 5), -part) for part in draw.choice([(8, 4), (4, 4, 4), (1, 8, 4), (8,)])),
        ]
        purchases += [(who, at + timedelta(after), amount) for after, amount in lines]
    contacts += [(who, at, "push") for who, at, _ in draw.sample(contacts, 8)]
    campaigns = ["a", "b", None] if seed % 5 in (1, 4) else [None]
    lengths = [-1, 0, 3, 3, 14, 30, None] if seed % 5 in (2, 4) else [None]

    def last_day(at):
        length = draw.choice(lengths)
        return None if length is None else at.date() + timedelta(length)

    contacts = [(*contact, draw.choice(campaigns), last_day(contact[1])) for contact in contacts]
    purchases = [(*purchase, draw.choice(campaigns)) for purchase in purchases]
    weeks = [date(2024, 12, 31) + timedelta(7 * week) for week in range(draw.choice([10, 22]))]
    snapshots = [
        (who, week, draw.randrange(1000)) for week in weeks for who in customers if who == "7" or draw.random() < 0.8
    ]
    settings = {"days": draw.choice([3, 14]), "repeat_after": draw.choice([0, 10, None]), "timed": timed}
    return (
        contacts,
        purchases,
        snapshots,
        settings,
        (draw.choice([0, 1]), draw.choice([0, 2, 9]), draw.choice([None, 3])),
    )


def dataset_for(folder, contacts, purchases, snapshots, settings, delays, through, suffix, engine="duckdb"):
    months, days, run_day = delays
    spec = {
        "partition_col_name": "week",
        "month_delay": months,
        "day_delay": days,
        "schedule": run_day and f"0 6 * * {run_day}",
    }
    repeat = "never" if settings["repeat_after"] is None else settings["repeat_after"]
    named = {"campaign": "campaign"} if any(contact[3] for contact in contacts) else {}
    until = {"until": "ends"} if any(contact[4] for contact in contacts) else {}
    workspace = log_workspace(
        folder,
        [],
        [],
        {"response_days": settings["days"], "repeat_after_days": repeat},
        {"contacts": named | until, "purchases": named | {"complete_through": through}, "engine": engine},
        suffix,
        weekly=(spec, pd.DataFrame(snapshots, columns=["id", "week", "value"])),
    )
    save(pd.DataFrame(contacts, columns=["id", "at", "channel", "campaign", "ends"]), folder / f"contacts{suffix}")
    save(pd.DataFrame(purchases, columns=["id", "at", "amount", "campaign"]), folder / f"purchases{suffix}")
    return dataset_of(workspace)


def check_against_reference(folder, seed, engine="duckdb"):
    contacts, purchases, snapshots, settings, delays = random_company(seed)
    suffix = [".csv", ".parquet"][seed % 2]
    table, result = dataset_for(folder, contacts, purchases, snapshots, settings, delays, THROUGH, suffix, engine)
    expected = reference.labels(contacts, purchases, through=THROUGH, **settings)
    assert (
        sorted(zip(table.id, map(date.fromisoformat, table.date), table.channel, table.label, strict=True)) == expected
    )
    for row in table.itertuples():
        day = date.fromisoformat(row.date)
        assert (None if pd.isna(row.value) else row.value) == reference.snapshot_value(snapshots, row.id, day, *delays)
        amounts = reference.recent(purchases, row.id, day, 30)
        assert row.all_purchases_count_30d == sum(amount >= 0 for amount in amounts)
        assert row.product_purchases_spend_sum_30d == sum(amounts)
        assert row.all_contacts_count_7d == len(reference.recent(contacts, row.id, day, 7))
        ages = [
            (day - at.date()).days
            for who, at, amount, _ in purchases
            if who == row.id and amount >= 0 and at.date() < day
        ]
        assert (None if pd.isna(age := row.all_purchases_days_since_last) else age) == min(ages, default=None)
    counts = result.reconciliation
    assert [sum(counts[log].values()) for log in ("contacts", "purchases")] == [len(contacts), len(purchases)]
    assert counts["purchases"]["credited as a response"] == table.label.sum()
    assert min(*counts["contacts"].values(), *counts["purchases"].values()) >= 0
    return table


@pytest.mark.parametrize("seed", range(18))
def test_labels_and_joins_agree_with_the_reference(tmp_path, seed):
    check_against_reference(tmp_path, seed)


@pytest.mark.parametrize("seed", range(100, 108))
def test_appending_later_data_changes_no_earlier_row(tmp_path, seed):
    contacts, purchases, snapshots, settings, delays = random_company(seed)
    end = date(2025, 3, 10)
    logs = [[row for row in log if row[1].date() <= end] for log in (contacts, purchases)]
    published = [row for row in snapshots if reference.usable(row[1], *delays) <= end]
    early, _ = dataset_for(tmp_path / "early", *logs, published, settings, delays, end, ".parquet")
    late, _ = dataset_for(tmp_path / "late", contacts, purchases, snapshots, settings, delays, THROUGH, ".parquet")
    assert 0 < len(early) <= len(late)
    # A long window closes after shorter ones that opened later, so the earlier rows need not come first.
    early_rows, late_rows = (
        Counter(map(tuple, table.drop(columns="split").fillna(-1).to_numpy())) for table in (early, late)
    )
    assert early_rows <= late_rows
    closed = reference.labels(contacts, purchases, through=end, **settings)
    assert len(early) == len(closed)
