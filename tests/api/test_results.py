"""What a result gives to a notebook: its rows, and a summary."""

import inspect
import json
from dataclasses import is_dataclass
from datetime import date
from pathlib import Path

import pandas as pd
import pytest

from propensity import InputError
from propensity.api import results
from tests.support import command, contacts, in_new_process, save


def test_every_format_gives_the_same_rows_with_ids_as_text(built):
    table = contacts(60, seed=2).assign(
        id=range(10**17, 10**17 + 60),
        phone=["007", "+44 1", None] * 20,
        remark=["=1+1", "NA", 'two\n"lines"'] * 20,
        since=date(2026, 3, 1),
        seen=pd.Timestamp("2026-03-01 00:30", tz="Asia/Tokyo"),
    )
    table = table.drop(columns="y")
    options = {"table": table, "top": 60, "keep": ["phone", "remark", "since", "seen", "visits"]}
    expected = built.target_list("offer", **options).to_pandas()
    by_id = expected.set_index("id").loc[table.id.astype(str)]
    assert by_id.remark.tolist() == table.remark.tolist()
    for suffix in ("csv", "xlsx"):
        listed = built.target_list("offer", out=built.path / f"list.{suffix}", **options)
        pd.testing.assert_frame_equal(listed.to_pandas(), expected, obj=suffix)
        scores = built.score(table=table, out=built.path / f"scores.{suffix}")
        pd.testing.assert_frame_equal(scores.to_pandas(), built.score(table=table).to_pandas(), obj=suffix)


def test_a_result_never_gives_the_rows_of_a_later_run(built):
    table = contacts(200, seed=2).drop(columns="y")
    short, long = (built.target_list("offer", table=table, top=top) for top in (5, 50))
    assert (len(short.to_pandas()), len(long.to_pandas())) == (5, 50)
    assert built.score(table=table).path != built.score(table=table[:100]).path

    short, long = (built.target_list("offer", table=table, top=top, out=built.path / "list.csv") for top in (5, 50))
    assert len(long.to_pandas()) == 50
    with pytest.raises(InputError, match="has been replaced"):
        short.to_pandas()


def test_the_command_line_prints_only_the_fields_and_imports_nothing_for_notebooks(built):
    path = save(contacts(50, seed=2), built.path / "fresh.csv")
    arguments = "-C", built.path, "score", "--table", path, "--json"
    assert list(json.loads(command(*arguments).stdout)) == ["path", "rows", "products", "notes"]
    run = in_new_process("-X", "importtime", "-m", "propensity", *arguments, check=True)
    imported = {line.rsplit("|", 1)[-1].strip() for line in run.stderr.splitlines()}
    assert "pyarrow" in imported
    assert not imported & {"shap", "polars", "sqlglot", "propensity.tables.frames", "propensity.tables.exported"}


def test_a_summary_is_short_and_escaped():
    notes = ["<script>alert(1)</script>", "x" * 10_000, *["more"] * 500]
    page = results.TargetList(Path("a&b.csv"), "offer", 12_345, 20_000, 81.26, {"<b>": 3}, notes)._repr_html_()
    for shown in ("12,345", "81.3", "expected responses", "a&amp;b.csv", "&lt;script&gt;", "&lt;b&gt;", "490 more"):
        assert shown in page
    assert "<script>" not in page
    assert "committed" not in page
    assert len(page) < 3000


def test_products_take_a_line_each_without_their_nested_figures():
    products = [results.ProductBuild(f"p{number}", "built", cutoff={"threshold": 0.1}) for number in range(30)]
    products.append(results.ProductBuild("last", "failed", error="<too few>"))
    page = results.Build(products, Path("index.html"))._repr_html_()
    assert page.count("<tr>") == 2 + 1 + len(products)
    assert "&lt;too few&gt;" in page
    assert "threshold" not in page


def test_every_result_has_a_summary():
    classes = [kind for _, kind in inspect.getmembers(results, is_dataclass) if kind is not results.Finding]
    assert len(classes) > 15
    assert [kind for kind in classes if not hasattr(kind, "_repr_html_")] == []
