"""Point-in-time joins beside pandas: 2 million contacts, 10 tables, 300 columns, 12 monthly partitions.

    python benchmarks/joins.py [--customers 500000]

Both sides are whole processes that read the same Parquet files and write the joined table. `dataset` also labels
and splits the rows and adds purchase and contact history, which the pandas side does not.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import propensity, report, timed

CONTACTS_EACH, TABLES, COLUMNS, DELAY_DAYS = 4, 10, 30, 9
MONTHS = pd.date_range("2025-01-01", periods=12, freq="MS")


def write_company(root: Path, customers: int) -> None:
    draw = np.random.default_rng(0)
    for folder in ("products", "features", "data"):
        (root / folder).mkdir()
    # One slot for each customer and fortnight, so that no contact is a reminder and both sides have the same rows.
    slots = draw.choice(customers * 23, customers * CONTACTS_EACH, replace=False)
    days = pd.Timestamp("2025-01-15") + pd.to_timedelta(slots // customers * 15 + slots % customers % 15, "D")
    contacts = pd.DataFrame({"id": slots % customers, "at": days})
    contacts.to_parquet(root / "data" / "contacts.parquet")
    contacts.sample(frac=0.02, random_state=0).to_parquet(root / "data" / "purchases.parquet")
    (root / "propensity.yaml").write_text(
        "customer_id: id\ncontacts: {path: data/contacts.parquet, time: at}\n"
        "purchases: {path: data/purchases.parquet, time: at, complete_through: 2026-02-01}\n"
    )
    (root / "products" / "offer.yaml").write_text("repeat_after_days: 0\naffinity: none\n")
    for table in range(TABLES):
        (root / "features" / f"t{table}.yaml").write_text(
            f"path: data/t{table}\npartition_col_name: month\nday_delay: {DELAY_DAYS}\n"
        )
        for month in MONTHS:
            folder = root / "data" / f"t{table}" / f"month={month:%Y-%m-%d}"
            folder.mkdir(parents=True)
            values = pd.DataFrame(draw.integers(0, 1000, (COLUMNS, customers)).T.astype("f4") / 8).add_prefix(
                f"t{table}_"
            )
            values.assign(id=draw.permutation(customers)).to_parquet(folder / "part.parquet")


def with_pandas(root: Path) -> None:
    rows = pd.read_parquet(root / "data" / "contacts.parquet").sort_values("at")
    for table in range(TABLES):
        values = pd.read_parquet(root / "data" / f"t{table}")
        months = values.pop("month")
        usable = (pd.to_datetime(months.cat.categories) + pd.Timedelta(days=DELAY_DAYS)).as_unit(rows["at"].dt.unit)
        rows = pd.merge_asof(rows, values.assign(at=usable[months.cat.codes]), on="at", by="id")
    rows.to_parquet(root / "pandas.parquet")


def main(root: Path, customers: int) -> None:
    write_company(root, customers)
    ours = propensity("-C", root, "dataset", "offer", "--out", root / "ours.parquet")
    theirs = timed(sys.executable, __file__, "--pandas", root)
    columns = [f"t{table}_{table}" for table in range(TABLES)]
    one = (
        pd.read_parquet(root / "ours.parquet", columns=["id", "date", *columns])
        .astype({"id": int})
        .sort_values(["id", "date"])
    )
    other = pd.read_parquet(root / "pandas.parquet", columns=["id", "at", *columns]).sort_values(["id", "at"])
    report(
        {
            "rows": len(one),
            "same values": np.array_equal(one[columns], other[columns], equal_nan=True),
            "propensity": {"seconds": ours.seconds, "GB": ours.gigabytes},
            "pandas": {"seconds": theirs.seconds, "GB": theirs.gigabytes},
            "times faster": theirs.seconds / ours.seconds,
        }
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=500_000)
    parser.add_argument("--pandas", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.pandas:
        with_pandas(options.pandas)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch), options.customers)
