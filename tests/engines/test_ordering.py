import hashlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from propensity.audience.draws import keep_shuffled
from propensity.engines.duck import DuckEngine
from propensity.engines.ordering import keep_best


@pytest.fixture
def engine(tmp_path):
    with DuckEngine(tmp_path) as engine:
        yield engine


def test_shuffled_positions_follow_the_hash(engine):
    names = [f"c{number}" for number in range(3000)]
    shuffled = keep_shuffled(engine, "people", f"SELECT * FROM {engine.table('ids', pa.table({'customer': names}))}")
    by_hash = sorted(names, key=lambda name: hashlib.md5(f"tie:{name}".encode()).hexdigest())
    assert engine.rows(f"SELECT position, customer FROM {shuffled} ORDER BY 1") == list(enumerate(by_hash))


@pytest.mark.parametrize("digits", [0, 2, 6], ids=["mostly ties", "ties", "few ties"])
@pytest.mark.parametrize("count", [0, 1, 333, 999, 1000])
def test_the_best_rows_are_those_of_a_full_sort(engine, digits, count):
    rows = pd.DataFrame(
        {"position": range(1000), "gain": (np.random.default_rng(0).uniform(-1, 1, 1000) ** 9).round(digits)}
    )
    best = keep_best(engine, f"SELECT * FROM {engine.table('gains', pa.table(rows))}", count, "position")
    expected = rows.sort_values(["gain", "position"], ascending=[False, True]).position[:count]
    assert [position for (position,) in engine.rows(f"SELECT position FROM {best} ORDER BY 1")] == sorted(expected)
