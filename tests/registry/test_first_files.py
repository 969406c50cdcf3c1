import sqlite3
from contextlib import closing

import pytest

from propensity.registry import first_files
from propensity.reporting.pages import chart_library_path
from propensity.store.layout import Layout
from tests.support import contacts, table_workspace


@pytest.fixture
def layout(tmp_path, monkeypatch):
    monkeypatch.setattr(first_files, "cores", lambda: 2)
    monkeypatch.delenv("PROPENSITY_TRACKING")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return Layout(table_workspace(tmp_path, contacts(600, 1)).path)


def test_they_are_put_in_place_unless_someone_else_was_quicker(layout):
    library = chart_library_path(layout)
    with first_files.FirstFiles(layout) as files:
        files.start()
        library.parent.mkdir(exist_ok=True)
        library.write_text("another build's")
        files.collect()
    assert library.read_text() == "another build's"
    with closing(sqlite3.connect(layout.root / "mlflow.db")) as database:
        assert database.execute("SELECT COUNT(*) FROM registered_models").fetchone() == (0,)


def test_a_build_that_fails_leaves_none_of_them(layout):
    with first_files.FirstFiles(layout) as files:
        files.start()
    files.collect()
    assert not (layout.root / "mlflow.db").exists()
    assert not chart_library_path(layout).exists()
