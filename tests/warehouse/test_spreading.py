"""Features dealt out into parts, one source at a time."""

from datetime import date

import pyarrow as pa
import pytest

from propensity import InputError
from propensity.engines.parts import Parts
from propensity.store.layout import Layout
from propensity.warehouse.feature_source import Spine
from propensity.warehouse.features import spread_features
from propensity.warehouse.logs import day_number
from propensity.warehouse.warehouse import Warehouse
from tests.support import log_workspace

DAY = day_number(date(2025, 3, 1))
STATIC = {"kind": "static"}


def spread(folder, plans, company=None):
    """Five customers in parts of two: their features by name, and how many of them each source knew."""
    strangers = STATIC, {"id": [99], "age": [40]}
    purchases = [(5, "2025-02-27", 3)]
    log_workspace(folder, None, purchases, None, company, ".parquet", plans=(STATIC, plans), strangers=strangers)
    origins = [("plans", "plan"), ("strangers", "age"), ("all_purchases", "all_purchases_count_7d")]
    with Warehouse(Layout(folder)) as warehouse:
        engine = warehouse.engine
        people = {"customer": list("51342"), "day": pa.array([DAY] * 5, pa.int32()), "position": [4, 0, 2, 3, 1]}
        spine = Spine(engine.table("people", pa.table(people)), [DAY])
        parts = Parts(engine.folder("parts"), 5, 2)
        parts.spread(engine, "people", f"SELECT * FROM {spine.relation}")
        features = spread_features(engine, warehouse.shared_feature_sources, spine, origins, parts, "people")
        rows = pa.concat_tables(pa.table(parts.read_beside("people", part)) for part in parts.numbers)
    return {table: rows[alias].to_pylist() for (table, _), alias in features.aliases.items()}, features.known_rows


def test_each_customer_gets_their_own_values_even_in_a_part_that_a_source_does_not_know(tmp_path):
    values, known = spread(tmp_path, {"id": [5, 2, 1, 8], "plan": ["e", "b", "a", "h"]})
    assert values == {"plans": ["a", "b", None, None, "e"], "strangers": [None] * 5, "all_purchases": [0, 0, 0, 0, 1]}
    assert known == {"plans": 3, "strangers": 0, "all_purchases": 1}


def test_two_rows_for_one_customer_are_an_error(tmp_path):
    with pytest.raises(InputError, match='the key "3" has duplicate rows that conflict'):
        spread(tmp_path, {"id": [3, 3], "plan": ["a", "b"]})
