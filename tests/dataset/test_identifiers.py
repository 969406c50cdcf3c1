"""Which columns identify a customer, and which merely have many values."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from propensity import InputError
from propensity.dataset.from_logs import LogDatasets
from propensity.dataset.from_table import typed_features
from propensity.store.layout import Layout
from propensity.tables.memory import MemoryTable
from propensity.tables.typed import TypedReader
from propensity.warehouse.warehouse import Warehouse
from tests.support import dataset_of, log_workspace, table_workspace

CUSTOMERS = 1200
NUMBERS = np.arange(CUSTOMERS)


def personal():
    draw = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "contact": [f"p{number}@example.com" if number < 20 else None for number in NUMBERS],
            "landline": [f"(030) 555-{number // 3:04}" for number in NUMBERS],
            "holder": [f"First{draw.integers(60)} Last{draw.integers(60)}" for _ in NUMBERS],
            "token": [f"x{number:x}" if number % 3 == 0 else "not given" for number in NUMBERS],
            "reach": 49_151_000_000 + draw.integers(0, 10**7, CUSTOMERS),
            "mobilePhone": np.where(NUMBERS % 2, 5_550_000 + draw.integers(0, 10**6, CUSTOMERS), 0),
            "account_no": draw.integers(10**5, 10**6, CUSTOMERS),
            "konto": 70_000 + NUMBERS,
        }
    )


def ordinary():
    draw = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "einkommen": draw.lognormal(16, 0.6, CUSTOMERS).astype(int),
            "account_balance": draw.integers(10**7, 10**8, CUSTOMERS),
            "ratio": draw.normal(size=CUSTOMERS),
            "born": pd.Timestamp("1950-01-01") + pd.to_timedelta(draw.integers(0, 18_000, CUSTOMERS), "D"),
            "joined": (pd.Timestamp("2010-01-01") + pd.to_timedelta(NUMBERS, "D")).strftime("%Y%m%d").astype(int),
            "signed_up_at": 1_600_000_000 + draw.integers(0, 10**8, CUSTOMERS),
            "number_of_calls": draw.integers(0, 50_000, CUSTOMERS),
            "postcode": [f"0{code}" for code in draw.integers(1000, 1060, CUSTOMERS)],
            "band": draw.choice(["(1000-2000)", "(2000-5000)"], CUSTOMERS),
            "store_id": draw.integers(100, 170, CUSTOMERS),
            "phone_model": [f"model {code}" for code in draw.integers(0, 80, CUSTOMERS)],
        }
    )


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("rows_each", [1, 4, 24])
def test_what_identifies_a_customer_is_dropped_and_nothing_else_is(rows_each, has_ids):
    customers = NUMBERS.repeat(rows_each)
    rows = pd.concat([personal(), ordinary()], axis=1).iloc[customers]
    rows["visits"] = np.random.default_rng(2).poisson(3, len(rows))
    cells = pa.Table.from_pandas(rows, preserve_index=False)
    reader = TypedReader(MemoryTable("past", cells))
    features, kinds, dropped = typed_features(reader, cells, None, None, customers if has_ids else None)
    assert set(dropped) == set(personal())
    assert set(kinds) == set(features.column_names) == {*ordinary(), "visits"}
    assert all("identify customers" in reason for reason in dropped.values())


def test_a_table_of_nothing_else_says_why_it_cannot_be_learnt_from(tmp_path):
    workspace = table_workspace(tmp_path, personal()[["holder"]].assign(y=NUMBERS % 2))
    with pytest.raises(InputError, match=r'no column is left.*"holder"'):
        dataset_of(workspace)


def test_a_feature_table_gives_a_model_from_logs_no_identifier(tmp_path):
    contacts = [(who, f"2025-{month:02}-01", "sms") for who in NUMBERS for month in range(1, 7)]
    purchases = [(who, f"2025-{1 + who % 6:02}-03", 5) for who in NUMBERS]
    people = {"kind": "static"}, pd.concat([personal(), ordinary()], axis=1).assign(id=NUMBERS)
    log_workspace(tmp_path, contacts, purchases, {"repeat_after_days": 0}, suffix=".parquet", people=people)
    layout = Layout(tmp_path)
    with Warehouse(layout) as warehouse:
        logs = LogDatasets(warehouse)
        logs.add("offer", layout.product("offer"))
        dataset = logs.dataset("offer")
    assert set(dataset.dropped) == set(personal())
    assert set(ordinary()) <= set(dataset.kinds)
