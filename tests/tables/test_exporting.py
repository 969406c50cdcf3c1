import csv

import openpyxl
import pyarrow as pa
import pytest

from propensity import InputError
from propensity.tables import export as exporting
from propensity.tables.atomic import atomic_file
from propensity.tables.export import export

TEXTS = ["=1+1", "@cmd", "-2+3*x", "{=1+1}", "+49 (151) 12-34", "-5", "a,b", 'say "x"\nnow', "x;=1", "'; drop table x"]


def test_text_stays_text_in_csv(tmp_path):
    export([pa.table({"=name": TEXTS, "n": range(10)})], tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["'=name", "'=1+1", "'@cmd", "'-2+3*x", *TEXTS[3:]]


def test_text_stays_text_in_a_workbook(tmp_path):
    export([pa.table({"id": TEXTS})], tmp_path / "out.xlsx", ids=["id"])
    cells = [row[0] for row in openpyxl.load_workbook(tmp_path / "out.xlsx").active.iter_rows(min_row=2)]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in TEXTS]


def test_an_id_that_would_run_as_a_formula_stops_a_csv(tmp_path):
    with pytest.raises(InputError, match=r"=1\+1.*xlsx"):
        export([pa.table({"id": TEXTS})], tmp_path / "out.csv", ids=["id"])
    assert not list(tmp_path.iterdir())


def test_small_probabilities_keep_their_digits(tmp_path):
    export([pa.table({"p": [0.00123456789]}), pa.table({"p": [1.23456789e-7]})], tmp_path / "out.csv")
    assert list(map(float, (tmp_path / "out.csv").read_text().split()[1:])) == [0.00123456789, 1.23456789e-7]


def test_more_rows_than_excel_holds_are_refused(tmp_path):
    with pytest.raises(InputError, match="1,048,575 rows"):
        export([pa.table({"n": pa.repeat(1, exporting.EXCEL_ROWS)})], tmp_path / "out.xlsx")


def test_a_write_clears_dead_drafts_and_leaves_live_ones(tmp_path):
    (tmp_path / ".draft-dead").mkdir()
    (tmp_path / ".draft-dead.lock").touch()
    with atomic_file(tmp_path / "slow") as slow:
        slow.write_text("slow")
        with atomic_file(tmp_path / "quick") as quick:
            quick.write_text("quick")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"slow": "slow", "quick": "quick"}
