"""The rows and labels of a lapse, of a spend, and of a short window."""

from datetime import date

import pandas as pd
import pytest

from propensity.audience.log_gaps import gap_days
from propensity.dataset.windows import regular_days
from propensity.specs.errors import InputError
from propensity.store.layout import Layout
from propensity.warehouse.logs import day_date, day_number
from tests.goals.shop import LAPSE, customers_and_purchases
from tests.support import dataset_of, log_workspace, write_yaml

SHARE = {"margin": {"share_of_spend": "30%"}}
THROUGH_MARCH = {"purchases": {"complete_through": "2025-03-31"}}


def test_an_active_customer_who_buys_nothing_has_lapsed(tmp_path):
    purchases = [
        ("first", "2025-01-02", 1),
        ("edge", "2025-01-15", 5),  # 45 days before March
        ("too long ago", "2025-01-14", 5),
        ("stays", "2025-02-20", 5),
        ("stays", "2025-03-01", 40),
        ("stays", "2025-03-30", 20),
        ("stays", "2025-03-30", -7),
        ("a day late", "2025-02-20", 5),
        ("a day late", "2025-03-31", 5),
        ("returns it", "2025-02-20", 5),
        ("returns it", "2025-03-05", 9),
        ("returns it", "2025-03-06", -9),
        ("never kept one", "2025-02-10", 5),
        ("never kept one", "2025-02-11", -5),
    ]
    contacts = [("stays", "2025-02-25", "sms")]
    rows, result = dataset_of(log_workspace(tmp_path, contacts, purchases, LAPSE | SHARE, THROUGH_MARCH))
    march = rows[rows.date == "2025-03-01"].set_index("id")
    assert march.label.to_dict() == {"edge": 1, "stays": 0, "a day late": 1, "returns it": 1}
    assert march.spend_in_window.dropna().to_dict() == {"stays": 53}
    assert set(rows.date) == {"2025-02-01", "2025-03-01"}
    assert result.reconciliation["customer months"] == {
        "not active": 3,
        "a row that lapsed": 6,
        "a row that bought again": 1,
    }


def test_the_spend_after_a_contact_is_that_of_its_own_window(tmp_path):
    contacts = [(name, "2025-02-01", "sms") for name in ("twice", "never", "unpriced")]
    purchases = [
        ("twice", f"2025-{day}", amount) for day, amount in {"01-31": 1, "02-01": 10, "02-15": 20, "02-16": 4}.items()
    ]
    purchases += [("never", "2025-01-05", 3), ("never", "2025-02-03", -3), ("unpriced", "2025-02-02", None)]
    rows, _ = dataset_of(log_workspace(tmp_path, contacts, purchases, SHARE | {"repeat_after_days": 0}, THROUGH_MARCH))
    assert rows.set_index("id").label.to_dict() == {"twice": 1, "never": 0, "unpriced": 1}
    assert rows.set_index("id").spend_in_window.dropna().to_dict() == {"twice": 30}


@pytest.mark.parametrize(
    ("missing", "months"),
    [(("2025-08-20", "2025-12-31"), [2, 3, 4, 5, 6, 7]), (("2025-05-05", "2025-05-25"), [2, 3, 4, 6, 7, 8, 9])],
    ids=["late", "a lost export"],
)
def test_days_that_the_log_lacks_make_nobody_lapse(tmp_path, missing, months):
    _, purchases = customers_and_purchases(500)
    stated = {"purchases": {"complete_through": "2025-09-30"}}
    whole, _ = dataset_of(log_workspace(tmp_path / "whole", None, purchases, LAPSE, stated))
    rows, _ = dataset_of(
        log_workspace(tmp_path / "cut", None, purchases[~purchases["at"].between(*missing)], LAPSE, stated)
    )
    assert sorted(set(pd.to_datetime(rows.date).dt.month)) == months
    both = rows.merge(whole, on=["id", "date"])
    assert both.label_x.equals(both.label_y)


def test_a_gap_is_a_week_with_next_to_nothing():
    weekdays = {day: 100 for day in range(200) if day % 7 < 5}
    assert gap_days(weekdays, 199) == []
    assert gap_days(dict.fromkeys(range(0, 200, 30), 3000), 199) == []  # monthly bills
    assert gap_days({day: 100 if day < 100 else 50 for day in range(200)}, 199) == []  # a season's end
    trickle = {day: 100 if day < 180 else 4 for day in range(200)}
    assert gap_days(trickle, 199) == list(range(180, 200))
    assert gap_days(trickle, 199, vouched_through=199) == []
    assert gap_days(trickle, 209, vouched_through=209) == list(range(200, 210))


@pytest.mark.parametrize(
    ("window", "february", "march"),
    [
        (60, [1], [1]),
        (30, [1], [1]),
        (15, [1], [1, 16]),
        (14, [1, 15], [1, 15]),
        (3, [1, 8, 15, 22], [1, 8, 15, 22, 29]),
    ],
)
def test_rows_come_as_often_as_their_windows_fit_in_a_month(window, february, march):
    days = regular_days(day_number(date(2025, 1, 2)), day_number(date(2025, 3, 31)), window)
    assert list(map(day_date, days)) == [date(2025, 2, day) for day in february] + [date(2025, 3, day) for day in march]


def test_defaults_that_are_meant_for_buying_leave_a_lapse_alone(tmp_path):
    defaults = {"response_days": 7, "repeat_after_days": "never", "margin": 5, "cutoff": {"profit": True}}
    defaults |= {"objective": "uplift", "cost": 2, "save_rate": 0.1}
    log_workspace(tmp_path, [], [], company={"product_defaults": defaults})
    write_yaml(tmp_path / "products" / "win_back.yaml", {"goal": "lapse", "codes": "All"})
    lapse, offer = map(Layout(tmp_path).product, ("win_back", "offer"))
    assert (lapse.response_days, lapse.repeat_after_days, lapse.margin, lapse.contacts) == (None, 0, None, None)
    assert (lapse.objective, lapse.cutoff.rule, lapse.cost, lapse.save_rate) == ("response", "recall", 2, 0.1)
    assert lapse.is_any_purchase
    assert (offer.margin, offer.save_rate) == (5, None)


@pytest.mark.parametrize(
    ("spec", "error"),
    [
        ({"save_rate": 0.1}, "`save_rate:` is for `goal: lapse`"),
        (LAPSE | {"save_rate": 0.1, "objective": "uplift"}, "Keep one"),
        ({"goal": "lapse", "table": {"path": "a.csv", "target": "y"}}, "has `table:`"),
        ({"table": {"path": "a.csv", "target": "y"}} | SHARE, "A table has none"),
        ({"margin": {"share_of_spend": 30}}, '"margin.share_of_spend" should be less than or equal to 1'),
        ({"margin": {"share": 0.3}}, '"margin.share" is not a known key'),
        ({"margin": -1}, '"margin" should be greater than 0'),
    ],
)
def test_a_spec_that_cannot_be_meant_is_refused(tmp_path, spec, error):
    log_workspace(tmp_path)
    write_yaml(tmp_path / "products" / "offer.yaml", spec)
    with pytest.raises(InputError, match=error):
        Layout(tmp_path).product("offer")
