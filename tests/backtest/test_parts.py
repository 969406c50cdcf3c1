"""Periods, lists of equal size and the simple rule, none of which needs a model."""

from datetime import date
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from propensity.backtest.lists import Tally
from propensity.backtest.periods import dated_periods, ordered_periods
from propensity.dataset.sample import Sample
from propensity.evaluation.ranking import Ranking
from propensity.training.simple_rule import fit_simple_rule
from propensity.warehouse.logs import day_date, day_number

START = day_number(date(2025, 1, 1))


def sample_of(labels, weights=None):
    ones = np.ones(len(labels))
    numbers = np.arange(len(labels))
    return Sample(
        np.array(labels, bool), ones if weights is None else np.array(weights), 0 * numbers, ones, numbers, ones
    )


def spans(days, sales, next_day):
    periods = dated_periods([START + day for day in days], sales, [100] * len(days), START + next_day)
    return [(f"{day_date(period.first):%m-%d}", f"{day_date(period.last):%m-%d}") for period in periods]


def test_a_period_is_a_wave_or_a_whole_month_with_enough_sales():
    assert spans(range(70), [1] * 70, 70) == [("01-01", "01-31"), ("02-01", "02-28")]
    assert spans([0, 1, 14, 15], [10] * 4, 30) == [("01-01", "01-02"), ("01-15", "01-16")]
    assert spans([0, 14, 40, 70], [4, 6, 10, 10], 72) == [("01-01", "01-15"), ("02-10", "02-10")]


@given(st.lists(st.tuples(st.integers(1, 20), st.integers(0, 12)), min_size=2, max_size=40), st.data())
def test_later_days_move_no_period(steps, data):
    days, sales = np.cumsum([gap for gap, _ in steps]).tolist(), [sold for _, sold in steps]
    cut = data.draw(st.integers(1, len(days) - 1))
    earlier = spans(days[:cut], sales[:cut], data.draw(st.integers(days[cut - 1] + 1, days[cut])))
    assert spans(days, sales, days[-1] + 1)[: len(earlier)] == earlier


def test_later_rows_move_no_period():
    sales, known = np.random.default_rng(0).random(9000) < 0.05, np.ones(9000, bool)
    earlier = ordered_periods(sales[:5000], known[:5000])
    assert earlier[-1].last > 4500
    assert ordered_periods(sales, known)[: len(earlier)] == earlier


def test_rows_that_tie_share_the_room_and_their_own_costs():
    tally = Tally(sample_of([1, 1, 0, 0], [1, 1, 3, 5]), np.array([10, 10, 0, 0]), costs=np.array([1, 2, 0.5, 1]))
    by_model = np.array([1, 0, 2 / 3, 0])  # 3 of the 10
    result = tally.rule_result(np.array([9.0, 5, 5, -np.inf]), by_model)
    assert (result.sales, result.recall, result.share_for_same_sales) == pytest.approx((1.5, 0.75, 0.1))
    assert result.profit == pytest.approx(15 - 1 - 1 - 0.75)


def test_the_simple_rule_weighs_recency_and_frequency_together():
    draw = np.random.default_rng(0)
    days, orders, spend = draw.uniform(0, 100, 6000), draw.poisson(6, 6000), draw.normal(size=6000)
    days[:600] = 100
    truth = -1.5 - 0.03 * days + 0.3 * orders
    sample = sample_of(draw.random(6000) < 1 / (1 + np.exp(-truth)))
    days[:600] = np.nan  # never bought
    columns = {"days_since_last": days, "orders_1y": orders, "discount": spend}
    features = pa.table({name: values.astype(np.float32) for name, values in columns.items()})
    dataset = SimpleNamespace(sample=sample, features=features, kinds=dict.fromkeys(columns, "number"))
    rule = fit_simple_rule(dataset, np.ones(6000, bool))
    assert list(rule.weights) == ["days_since_last", "orders_1y"]
    best_possible = Ranking(truth, sample.labels).roc_auc()
    assert Ranking(rule.scores(features, sample.weights), sample.labels).roc_auc() > best_possible - 0.01
