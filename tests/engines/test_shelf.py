"""Kept tables that outgrow DuckDB's memory move to files, and nothing else shows it."""

import pyarrow as pa
import pytest

from propensity.engines import shelf
from propensity.engines.duck import DuckEngine

KINDS = """SELECT n, 'id ' || n AS "The id", n % 2 = 0 AS even, CAST(n AS HUGEINT) AS total, NULL AS unknown, [n] AS list,
    CAST(n / 7 AS FLOAT) AS share, CAST(n AS DECIMAL(9, 2)) AS price, DATE '2025-01-01' + CAST(n % 9 AS INTEGER) AS day,
    to_timestamp(n) AS moment FROM range(5000, 0, -1) AS numbers(n)"""


@pytest.fixture
def engine(tmp_path, monkeypatch):
    """With room for about 100,000 bytes of tables."""
    monkeypatch.setenv("PROPENSITY_MEMORY", "2GB")
    monkeypatch.setattr(shelf, "FIRST_SHARE", 0.00005)
    monkeypatch.setattr(shelf, "LATER_SHARE", 0.00005)
    with DuckEngine(tmp_path / "odd [name]=*") as engine:
        yield engine


def test_a_table_that_moved_has_its_rows_order_and_types_until_it_is_dropped(engine, tmp_path):
    small = engine.keep("small", "SELECT 1 AS one")
    large = engine.keep("large", KINDS)
    assert [file.stem for file in tmp_path.rglob("*.parquet")] == [large]
    assert engine.fetch(f"SELECT * FROM {large}").equals(engine.fetch(KINDS))
    engine.drop(small, large)
    assert not list(tmp_path.rglob("*.parquet"))


def test_a_table_may_move_while_a_view_of_it_is_being_read(engine, tmp_path, monkeypatch):
    monkeypatch.setattr("propensity.engines.duck.BATCH_ROWS", 2048)
    view = engine.view("view", f"SELECT * FROM {engine.keep('numbers', 'SELECT range AS n FROM range(11000)')}")
    schema = pa.schema({"n": pa.int64(), "text": pa.string()})
    mapped = engine.map("mapped", f"SELECT * FROM {view}", lambda rows: rows.append_column("text", rows["n"]), schema)
    assert len(list(tmp_path.rglob("*.parquet"))) > 1
    assert engine.rows(f"SELECT * FROM {mapped}") == [(n, str(n)) for n in range(11000)]
    engine.drop(mapped)
    assert [file.stem for file in tmp_path.rglob("*.parquet")] == ["numbers_0"]
    assert engine.count(view) == 11000
