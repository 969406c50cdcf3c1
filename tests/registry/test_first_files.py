import sqlite3
from contextlib import closing

import pytest

from propensity.registry import first_files
from propensity.reporting.pages import chart_library_path
from propensity.store.layout import Layout
from tests.support import contacts, table_workspace


@pytest.fixture
def layout(tmp_path, monkeypatch):
    monkeypatch.setattr(first_files, "user_cache_path", lambda *_, **__: tmp_path / "user")
    monkeypatch.delenv("PROPENSITY_TRACKING")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return Layout(table_workspace(tmp_path / "first", contacts(600, 1)).path)


def test_they_are_put_in_place_unless_someone_else_was_quicker_and_made_once_for_each_user(layout, monkeypatch):
    library = chart_library_path(layout)
    with first_files.FirstFiles(layout) as files:
        files.start()
        library.parent.mkdir(exist_ok=True)
        library.write_text("another build's")
        files.collect()
    assert library.read_text() == "another build's"
    with closing(sqlite3.connect(layout.root / "mlflow.db")) as database:
        assert database.execute("SELECT COUNT(*) FROM registered_models").fetchone() == (0,)

    monkeypatch.setattr(first_files.subprocess, "Popen", None)
    second = Layout(table_workspace(layout.root.with_name("second"), contacts(600, 1)).path)
    with first_files.FirstFiles(second) as files:
        files.start()
        files.collect()
    assert "vega" in chart_library_path(second).read_text(encoding="utf-8")
    database = (second.root / "mlflow.db").read_bytes()
    assert database == (layout.root / "mlflow.db").read_bytes()
    assert bytes(layout.root) not in database


def test_a_cache_that_cannot_be_written_costs_only_time(layout, monkeypatch):
    monkeypatch.setenv("PROPENSITY_TRACKING", "off")
    layout.root.with_name("user").write_text("a file in the way")
    with first_files.FirstFiles(layout) as files:
        files.start()
        files.collect()
    assert "vega" in chart_library_path(layout).read_text(encoding="utf-8")


def test_a_build_that_fails_leaves_none_of_them(layout):
    with first_files.FirstFiles(layout) as files:
        files.start()
    files.collect()
    assert not (layout.root / "mlflow.db").exists()
    assert not chart_library_path(layout).exists()
