"""`check` opens all that the rules will."""

import pandas as pd
import pytest

from tests.support import contacts, edit_yaml, save, write_yaml
from tests.targeting.company import DAY


def messages(result, level):
    return " ".join(finding.message for finding in result.findings if finding.level == level)


def test_match_rates_are_reported(planted):
    folder = planted.workspace.path
    opt_outs = pd.read_csv(folder / "opt_outs.csv")
    save(pd.concat([opt_outs, pd.DataFrame({"id": ["x1", "x2", "x3"]})]), folder / "opt_outs.csv")
    result, known = planted.workspace.check(date=DAY), opt_outs.id.nunique()
    assert result.status == 0
    assert f"opt_outs.csv: {known} of its {known + 3} opt-outs match a customer" in messages(result, "ok")
    assert "contacts.csv: 100% of its ids match" in messages(result, "ok")


@pytest.mark.parametrize("day", [DAY, None])
@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("opt_outs.csv", None, "no such file"),
        ("opt_outs.csv", lambda rows: rows.assign(id="CRM-" + rows.id), "matches nobody"),
        ("contacts.csv", lambda rows: rows.assign(id="CRM-" + rows.id), "the frequency cap"),
        ("customers.csv", lambda rows: rows.drop(columns="has_phone"), '"has_phone", which is not a known column'),
    ],
)
def test_a_rule_that_would_stop_a_list_fails_the_check(planted, day, file, change, message):
    path = planted.workspace.path / file
    save(change(pd.read_csv(path)), path) if change else path.unlink()
    result = planted.workspace.check(date=day)
    assert result.status == 2
    assert message in messages(result, "error")


def test_a_log_that_has_stopped_is_late(planted):
    folder = planted.workspace.path
    days = pd.date_range("2024-01-01", periods=90).strftime("%Y-%m-%d")
    save({"id": "c0001", "at": days, "via": "sms"}, folder / "contacts.csv")
    edit_yaml(folder / "propensity.yaml", contacts={"path": "contacts.csv", "time": "at", "channel": "via"})
    result = planted.workspace.check(date=DAY)
    assert result.status == 75
    assert "the frequency cap" in messages(result, "late")


def test_a_workspace_of_tables_has_its_opt_outs_checked(built):
    write_yaml(built.path / "propensity.yaml", {"opt_outs": {"path": "stop.csv"}})
    assert built.check().status == 2
    save(contacts(30, seed=1)[["id"]], built.path / "stop.csv")
    assert "stop.csv: 30 of its 30 opt-outs match a customer" in messages(built.check(), "ok")
