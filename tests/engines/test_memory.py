"""A statement that DuckDB cannot do within its usual memory gets more, unless the user has set a limit."""

import pyarrow.parquet as pq
import pytest

from propensity.engines import memory
from propensity.engines.duck import DuckEngine

ROWS = 2_000_000
# One list cannot be written to disk in pieces.
GREEDY = f"SELECT LEN(LIST(n)) AS size, 0 AS part FROM range({ROWS}) AS numbers(n)"


def written(engine):
    engine.write(GREEDY, folder := engine.folder("out") / "rows", by="part")
    return pq.read_table(folder)


WAYS = {
    "fetch": lambda engine: engine.fetch(GREEDY),
    "keep": lambda engine: engine.fetch(f"SELECT * FROM {engine.keep('kept', GREEDY)}"),
    "write": written,
}


@pytest.mark.parametrize("way", WAYS)
def test_only_a_limit_that_the_user_set_stops_a_statement(way, tmp_path, monkeypatch):
    monkeypatch.setenv("PROPENSITY_MEMORY", "16MB")
    with DuckEngine(tmp_path) as engine, pytest.raises(OSError, match="PROPENSITY_MEMORY"):
        WAYS[way](engine)

    monkeypatch.delenv("PROPENSITY_MEMORY")
    monkeypatch.setattr(memory, "USUAL", "16MB")
    with DuckEngine(tmp_path) as engine:
        assert WAYS[way](engine)["size"].to_pylist() == [ROWS]
