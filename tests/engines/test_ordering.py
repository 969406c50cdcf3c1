import hashlib

import pyarrow as pa
import pytest

from propensity.audience.draws import keep_shuffled
from propensity.engines.duck import DuckEngine


@pytest.fixture
def engine(tmp_path):
    with DuckEngine(tmp_path) as engine:
        yield engine


def test_shuffled_positions_follow_the_hash(engine):
    names = [f"c{number}" for number in range(3000)]
    shuffled = keep_shuffled(engine, "people", f"SELECT * FROM {engine.table('ids', pa.table({'customer': names}))}")
    by_hash = sorted(names, key=lambda name: hashlib.md5(f"tie:{name}".encode()).hexdigest())
    assert engine.rows(f"SELECT position, customer FROM {shuffled} ORDER BY 1") == list(enumerate(by_hash))
