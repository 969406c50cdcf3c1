"""Campaigns that overlap, contacts with last days of their own, and refunds in parts."""

import pandas as pd
import pytest

from propensity import InputError
from tests.support import dataset_of, log_workspace, save

NAMED = {"campaign": "campaign"}


def company(folder, contacts, purchases, contact_keys, purchase_keys=None, **settings):
    """Contacts are (id, time, campaign, last day), and purchases (id, time, campaign)."""
    logs = {"contacts": contact_keys, "purchases": (purchase_keys or {}) | {"complete_through": "2025-12-31"}}
    workspace = log_workspace(folder, [], [], {"repeat_after_days": 0}, logs | settings)
    save(
        pd.DataFrame(contacts, columns=["id", "at", "campaign", "ends"]).assign(channel="sms"), folder / "contacts.csv"
    )
    save(pd.DataFrame(purchases, columns=["id", "at", "campaign"]).assign(amount=5), folder / "purchases.csv")
    return workspace


def test_a_purchase_goes_to_the_campaign_that_it_names_or_else_to_the_earliest(tmp_path):
    sent = [("2025-03-01", "News"), ("2025-03-04", "coupon"), ("2025-03-05", "news")]
    contacts = [(who, day, campaign, None) for who in "abc" for day, campaign in sent]
    purchases = [("a", "2025-03-08", "COUPON"), ("b", "2025-03-08", None), ("c", "2025-03-08", "poster")]
    table, result = dataset_of(company(tmp_path, contacts, purchases, NAMED, NAMED))
    assert len(table) == 6
    assert table[table.label == 1][["id", "date"]].to_numpy().tolist() == [["b", "2025-03-01"], ["a", "2025-03-04"]]
    assert result.reconciliation["purchases"]["for another campaign"] == 1


@pytest.mark.parametrize(("keys", "message"), [({}, "its contacts do not"), (NAMED, r'has "7".*has "news"')])
def test_campaign_codes_that_can_find_no_contact_are_an_error(tmp_path, keys, message):
    workspace = company(tmp_path, [("a", "2025-03-01", "news", None)], [("a", "2025-03-02", 7)], keys, NAMED)
    with pytest.raises(InputError, match=message):
        dataset_of(workspace)


def test_a_window_ends_with_its_last_local_day(tmp_path):
    ends = {"a": "2025-03-30", "b": "2025-03-30", "c": None, "d": "9999-12-31", "e": "2025-03-27", "f": "2026-01-01"}
    contacts = [(who, "2025-03-28 09:00", None, last) for who, last in ends.items()]
    # The clocks go forward on 30 March.
    purchases = [("a", "2025-03-30 23:59", None), *((who, "2025-03-31 00:00", None) for who in "bcdef")]
    table, result = dataset_of(company(tmp_path, contacts, purchases, {"until": "ends"}, timezone="Europe/Berlin"))
    assert dict(zip(table.id, table.label, strict=True)) == {"a": 1, "b": 0, "c": 1, "d": 1}
    counts = result.reconciliation["contacts"]
    assert (counts["sent after its last day"], counts["window not closed yet"]) == (1, 1)


def test_only_the_rows_whose_own_window_reaches_the_held_out_days_are_unused(tmp_path):
    contacts = [("a", "2025-03-01", None, "2025-04-01"), ("b", "2025-03-28", None, "2025-03-31")]
    contacts.append(("c", "2025-04-01", None, None))
    table, _ = dataset_of(company(tmp_path, contacts, [("a", "2025-01-01", None)], {"until": "ends"}))
    assert list(table.split.replace("test", "train")) == ["unused", "train", "oot"]


def test_refunds_that_add_up_to_the_price_void_the_sale(tmp_path):
    amounts = {
        "two parts": ([60, -40, -20], 0),
        "cents": ([0.3, -0.1, -0.2], 0),
        "instalments": ([50, *[-5] * 10], 0),
        "two sales at once": ([60, 100, -40, -70, -20, -30], 0),
        "a part of the price": ([60, -40, -5], 1),
        "one of two sales": ([60, 60, -40, -20], 1),
        "a part came first": ([-40, 60, -20], 1),
        "the last is too late": ([60, *[-4] * 15], 1),
    }
    purchases = [
        (who, f"2025-03-{day:02}", amount) for who, (lines, _) in amounts.items() for day, amount in enumerate(lines, 2)
    ]
    contacts = [(who, "2025-03-01", "sms") for who in amounts]
    workspace = log_workspace(tmp_path, contacts, purchases, company={"purchases": {"complete_through": "2025-12-31"}})
    table, _ = dataset_of(workspace)
    assert dict(zip(table.id, table.label, strict=True)) == {who: label for who, (_, label) in amounts.items()}
