"""Columns kept on disk come back as they went in."""

import numpy as np
import pyarrow as pa
import pytest

from propensity.tables import columns
from propensity.tables.columns import StoredColumns


@pytest.mark.parametrize("plain_bytes", [0, columns.PLAIN_BYTES])
def test_any_rows_come_back_in_the_order_asked_for(tmp_path, monkeypatch, plain_bytes):
    monkeypatch.setattr(columns, "PLAIN_BYTES", plain_bytes)
    rows = pa.table({"amount": [1.5, None, 3.0, 4.0, 5.0], "plan": ["a", "b", None, "c", "a"], "tags": [[1]] * 5})
    batches = [rows[:2], rows[2:2], rows[2:]]
    encoded = [batch.set_column(1, "plan", batch["plan"].dictionary_encode()) for batch in batches]
    stored = StoredColumns(tmp_path, rows.column_names, encoded)
    assert len(stored) == 5
    assert stored["plan"].to_pylist() == rows["plan"].to_pylist()
    for wanted in ([4, 0, 4, 2, 1], [3], []):
        positions = np.array(wanted, np.int64)
        assert stored.take(positions).to_pydict() == rows.take(positions).to_pydict()
    assert not list(tmp_path.iterdir())


def test_a_column_whose_type_differs_between_batches_is_text_in_every_row(tmp_path):
    stored = StoredColumns(tmp_path, ["code"], [pa.table({"code": [7]}), pa.table({"code": ["007"]})])
    assert stored["code"].to_pylist() == ["7", "007"]
    assert stored.take(np.array([0]))["code"].to_pylist() == ["7"]
