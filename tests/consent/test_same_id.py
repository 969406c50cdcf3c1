"""There is one idea of the same id, in SQL and in Arrow, and an address is the same whatever its case."""

from decimal import Decimal

import pyarrow as pa
import pytest

from propensity.audience.draws import customer_keys
from propensity.engines import sql
from propensity.engines.duck import DuckEngine
from tests.support import contacts, dataset_of, log_workspace, save, table_workspace, write_yaml

TEXTS = {
    " Ann@Example.COM ": "ann@example.com",
    "JÖRG@x.de\r": "jörg@x.de",
    "aB@1": "aB@1",
    "AbC": "AbC",
    "\t007": "007",
    "\u00a017850.0": "17850",
    "17850,00": "17850",
    "1.000": "1.000",
    "07.0": "07.0",
    "1.05": "1.05",
    " ": None,
    None: None,
}


@pytest.mark.parametrize(
    ("values", "keys"),
    [
        (pa.array(TEXTS), list(TEXTS.values())),
        (pa.array(TEXTS).dictionary_encode(), list(TEXTS.values())),
        (pa.array([7, -1, None]), ["7", "-1", None]),
        (pa.array([7.0, 2e10, 1.5, float("nan"), float("inf")]), ["7", "20000000000", "1.5", None, None]),
        (pa.array([Decimal("7.00"), Decimal("7.50")]), ["7", "7.50"]),
    ],
    ids=["text", "dictionary", "integer", "float", "decimal"],
)
def test_sql_and_arrow_agree(values, keys):
    ids = pa.table({"a": values, "b": values})
    part = sql.id_text("a", values.type)
    with DuckEngine() as engine:
        in_sql = engine.fetch(
            f"SELECT {part} AS one, {sql.joined_key([part, part])} AS two FROM {engine.table('t', ids)}"
        )
    assert in_sql["one"].to_pylist() == customer_keys(ids.select(["a"])).cast(pa.string()).to_pylist() == keys
    assert in_sql["two"].to_pylist() == customer_keys(ids).to_pylist()


def test_labels_and_features_find_an_address_whatever_its_case(tmp_path):
    sent = [(who, "2025-03-01", "sms") for who in ("Ann@x.org", "bob@x.org", "cy")]
    bought = [("ANN@x.org", "2025-03-02", 1), ("CY", "2025-03-02", 1), ("bob@x.org", "2025-12-31", 1)]
    save({"id": ["ann@X.org", "BOB@x.org", "Cy"], "age": [30, 40, 50]}, tmp_path / "ages.parquet")
    table = {"name": "ages", "path": "ages.parquet", "kind": "static", "primary_key": "id"}
    write_yaml(tmp_path / "features/ages.yaml", table)
    rows = dataset_of(log_workspace(tmp_path, sent, bought))[0].set_index("id").sort_index()
    assert rows.label.astype(int).to_dict() == {"ann@x.org": 1, "bob@x.org": 0, "cy": 0}
    assert list(rows.age.astype(float).fillna(0)) == [30, 40, 0]


def test_a_labelled_table_keeps_both_spellings_of_an_address_in_one_split(tmp_path):
    table = contacts(2000, 1, intercept=-2)
    table["id"] = [f"{'Reader' if row % 2 else 'reader'}{row // 2}@x.org" for row in range(len(table))]
    rows = dataset_of(table_workspace(tmp_path, table, id="id"))[0]
    assert rows.split.nunique() > 1
    assert rows.groupby(rows.id.str.lower()).split.nunique().max() == 1
