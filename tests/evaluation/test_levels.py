import numpy as np
import pytest

from propensity.evaluation.cutoffs import carried_depths, quantiles
from propensity.evaluation.levels import PERIOD_DAYS, Movement, forecast_level, periods_back


def test_monthly_waves_are_periods_and_daily_rows_fall_into_four_weeks():
    waves = np.array(["2025-03-01", "2025-01-01", "2025-02-01", "2025-03-01"], "datetime64[D]").astype(int)
    assert periods_back(waves, PERIOD_DAYS).tolist() == [0, 2, 1, 0]
    assert np.bincount(periods_back(np.arange(60), PERIOD_DAYS)).tolist() == [28, 28, 4]


def test_a_jump_is_followed_when_many_sales_show_it_and_shrunk_when_few_do():
    levels = np.array([0, 0, 0, 0, 0, 0.7])
    assert forecast_level(levels, np.full(6, 1 / 1000)).level == pytest.approx(0.7, abs=0.02)
    assert 0 < forecast_level(levels, np.array([*[1 / 1000] * 5, 1 / 5])).level < 0.1


def test_a_model_with_no_periods_assumes_what_one_large_period_would_leave_in_doubt():
    assert Movement().spread == pytest.approx(forecast_level(np.zeros(1), np.array([1e-6])).spread, abs=0.01)


@pytest.mark.parametrize(("step", "sales"), [(0.05, 2000), (0.15, 50), (0.15, 2000), (0.4, 300)])
def test_the_range_covers_the_next_period_and_is_not_much_wider_than_if_the_step_were_known(step, sales):
    draw, covered, spreads = np.random.default_rng(0), [], []
    for _ in range(300):
        *past, following = draw.poisson(sales * np.exp(np.cumsum(draw.normal(0, step, 9)))) + 0.5
        forecast = forecast_level(np.log(past), 1 / np.array(past))
        low, high = Movement(forecast.spread).sales_range(np.exp(forecast.level), np.inf)
        covered.append(low <= following <= high)
        spreads.append(forecast.spread)
    assert np.mean(covered) > 0.85
    assert np.median(spreads) < 2 * 1.645 * np.sqrt(step**2 + 1 / sales)


def test_a_depth_is_carried_to_the_one_that_holds_as_many_expected_sales():
    keen_fifth = quantiles(np.repeat([0.4, 0.1], [200, 800]))  # the keen hold half of the sales
    drained = quantiles(np.full(1000, 0.1))
    assert carried_depths(0.2, keen_fifth, drained) == pytest.approx(0.5, abs=0.002)
    assert carried_depths(0.2, keen_fifth, keen_fifth / 3) == pytest.approx(0.2)


def test_the_range_never_promises_more_sales_than_contacts():
    assert Movement(spread=0.8).sales_range(600, contacts=1000)[1] == 1000
