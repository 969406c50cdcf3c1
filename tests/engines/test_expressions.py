import pyarrow as pa
import pytest

from propensity import InputError
from propensity.engines.duck import DuckEngine
from propensity.engines.expressions import Expression
from tests.support import dataset_of, log_workspace, save


@pytest.mark.parametrize(
    "text",
    [
        "age > 1; DROP TABLE x",
        "age IN (SELECT 1 FROM read_csv('other.csv'))",
        "age IN (FROM 'other.csv')",
        "length(read_text('other.csv')) > 0",
        "getenv('HOME') = 'x'",
        "random() < 0.5",
        "joined < current_date",
        "age > avg(age)",
        "COLUMNS(*) > 1",
        "age >",
        "(" * 5000,
    ],
    ids=range(11),
)
def test_a_rule_is_one_plain_expression(text):
    with pytest.raises(InputError, match="one SQL expression"):
        Expression(text, "eligible")


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        ("has_phone", "a"),
        ("NOT has_phone OR age IS NULL", "bc"),
        ('"ARPU, руб" BETWEEN 1 AND 2.5 -- a comment', "ab"),
        ("note = '''; drop table x'", "c"),
        ("note IN ('X', 'y') AND joined < DATE '2025-01-01'", "a"),
        ("CASE WHEN note LIKE 'y%' THEN TRUE ELSE COALESCE(age, 99) / 2 > 40 END", "bc"),
    ],
)
def test_ordinary_rules(tmp_path, rule, kept):
    customers = {
        "id": list("abc"),
        "has_phone": ["yes", "no", None],
        "age": [30, 40, None],
        "ARPU, руб": [1, 2.5, 3],
        "note": ["x", "y", "'; drop table x"],
        "joined": ["2024-01-01", "2025-01-01", None],
    }
    save(customers, tmp_path / "customers.csv")
    contacts, company = [(who, "2025-03-01", "sms") for who in "abc"], {"customers": {"path": "customers.csv"}}
    workspace = log_workspace(tmp_path, contacts, [("a", "2025-12-31", 1)], {"eligible": rule}, company)
    assert "".join(dataset_of(workspace)[0].id) == kept


@pytest.mark.parametrize(
    ("rule", "message"), [("agee > 1", 'Did you mean "age"'), ("name > 5", "cannot be worked out")]
)
def test_a_rule_that_cannot_work_says_why(tmp_path, rule, message):
    save({"id": ["a"], "age": [1], "name": ["x"]}, tmp_path / "customers.csv")
    workspace = log_workspace(
        tmp_path,
        [("a", "2025-03-01", "sms")],
        [("a", "2025-12-31", 1)],
        {"eligible": rule},
        {"customers": {"path": "customers.csv"}},
    )
    with pytest.raises(InputError, match=message):
        dataset_of(workspace)


CELLS = pa.table(
    {
        "name": list("abcde"),
        "x": [9.0, 0.0, -4.0, float("nan"), float("inf")],
        "n": [2, 0, -1, 1, None],
        "word": ["Yes", "no", "", " ", None],
        "written": ["1", "0", "nan", "inf", "x"],
    }
)


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        ("x > 5", "a"),
        ("NOT (x > 5)", "bc"),
        ("x <> 0", "ac"),
        ("x IS NULL", "de"),
        ("COALESCE(x, 7) = 7", "de"),
        ("10 / n > 1", "ad"),
        ("n / n <> 5", "acd"),
        ("1 / (1 / n) <> 5", "acd"),
        ("x % n <> 5", "ac"),
        ("10 // n <> 1", "acd"),
        ("SQRT(x) <> 1", "ab"),
        ("LN(n) <> 1", "ad"),
        ("LOG(2, n) = 1", "a"),
        ("POW(x, 0.5) <> 1", "ab"),
        ("POW(n, -1) <> 7", "acd"),
        ("EXP(x * 1000) >= 0", "bc"),
        ("TRY_CAST(written AS DOUBLE) <> 0", "a"),
        ("word <> 'no'", "a"),
        ("word NOT IN ('no', 'never')", "a"),
        ("word NOT LIKE 'n%'", "a"),
        ("word IS NULL", "cde"),
        ("word = ''", "cde"),
        ("word NOT IN ('', 'NO')", "a"),
        ("n <> ''", "abcd"),
        ("MD5(name) = '0cc175b9c0f1b6a831c399e269772661'", "a"),
        ("SHA256(n) LIKE '6b86b273ff34fce1%'", "d"),
    ],
)
def test_what_has_no_value_is_unknown(rule, kept):
    condition = Expression(rule, "eligible").condition(lambda name: (name, CELLS.schema.field(name).type))
    with DuckEngine() as engine:
        rows = engine.rows(f"SELECT name FROM {engine.table('cells', CELLS)} WHERE {condition} ORDER BY 1")
    assert "".join(name for (name,) in rows) == kept
