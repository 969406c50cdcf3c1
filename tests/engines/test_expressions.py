import pyarrow as pa
import pytest
import sqlglot

from propensity import InputError
from propensity.engines.duck import DuckEngine
from propensity.engines.expression_tree import ALLOWED
from propensity.engines.expressions import Expression
from tests.engines import cases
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


def test_everything_that_rules_allow_has_a_case():
    covered = {type(node).__name__ for rule in cases.ANSWERS for node in sqlglot.parse_one(rule, read="duckdb").walk()}
    assert covered == ALLOWED


def test_every_operator_and_function_gives_its_known_answer():
    with DuckEngine(timezone=cases.TIMEZONE) as engine:
        cases.check_rules(engine)


def test_files_whose_types_differ_are_one_table(tmp_path):
    with DuckEngine(timezone=cases.TIMEZONE) as engine:
        cases.check_unlike_files(engine, tmp_path)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("s = 5", 'column "s" holds text, "abcabc", where a number'),
        ("s + 1 > 2", 'column "s" holds text, "abcabc", where a number'),
        ("ROUND(UPPER(s)) > 2", 'from "s" it gets text, "ABCABC", where a number'),
        ("CAST(s AS INTEGER) > 2", 'column "s" holds text, "abcabc", where a number'),
        ("n IN ('gold', 'silver')", 'column "n" holds a number, "7", where text'),
        ("d > 2024", 'column "d" holds a date, "2025-01-31", where a number'),
        ("YEAR(n) = 1", 'column "n" holds a number, "7", where a date'),
        ("s AND yes", 'column "s" holds text, "abcabc", where yes or no'),
        ("STRPTIME(s, '%Y') > d", 'column "s" holds text, "abcabc", where a date written as %Y'),
        ("n + 'a' > 1", "'a' is not a number"),
        ("REGEXP_MATCHES(s, '(')", "a pattern is not valid"),
        ("n * 9223372036854775807 > 1", "a number is too large"),
        ("DATE_DIFF('fortnight', d, e) > 1", "failed: a "),
    ],
)
def test_values_of_the_wrong_kind_are_explained(rule, message):
    with DuckEngine() as engine, pytest.raises(InputError, match=message) as raised, engine.blaming("failed", ""):
        cases.values_of(engine, [rule])
    assert "Error" not in str(raised.value)


@pytest.mark.parametrize("setting", ["where", "columns", "eligible", "reachable"])
def test_every_setting_names_the_column_and_takes_an_empty_one(tmp_path, setting):
    def run(rule):
        customers = {"path": "customers.csv"} | {"where": {"where": rule}, "columns": {"columns": {"ok": rule}}}.get(
            setting, {}
        )
        product = {"margin": 9, "eligible": {"eligible": rule, "columns": "ok"}.get(setting, "TRUE")}
        channels = {"sms": {"cost": 0.1, "reachable": rule if setting == "reachable" else "TRUE"}}
        workspace = log_workspace(
            tmp_path, None, [("a", "2025-12-31", 1)], product, {"customers": customers, "channels": channels}
        )
        scores = save({"id": ["b"], "product": "offer", "channel": "sms", "probability": 0.5}, tmp_path / "scores.csv")
        workspace.target_list("offer", scores=scores, date="2025-12-31", out=tmp_path / "list.csv")
        return [line.split(",")[0] for line in (tmp_path / "list.csv").read_text().splitlines()[1:]]

    save({"id": ["a", "b"], "tariff": "gold", "note": None}, tmp_path / "customers.csv")
    with pytest.raises(InputError, match=r'`tariff > 5`.*column "tariff" holds text, "gold"'):
        run("tariff > 5")
    assert run("note = '' OR note <> 'staff'") == ["b"]
