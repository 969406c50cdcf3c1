import re

import numpy as np
import pyarrow as pa
import pytest

from propensity.model.features import Feature
from propensity.model.naming import FeatureNames
from propensity.model.ranges import training_range
from propensity.model.reasons import phrases_for
from propensity.reporting.verdict import money
from propensity.specs.company import Company
from propensity.specs.product import Product
from propensity.training.encoding import quantile_edges


@pytest.mark.parametrize(
    ("value", "currency", "shown"),
    [
        (1250.4, "EUR", "1,250 EUR"),
        (-12.5, "€", "-€12.50"),
        (0.04, "R$", "R$0.04"),
        (0.0035, "kr", "0.0035 kr"),
        (0.5, None, "0.50"),
        (40, None, "40"),
        (74.999, "EUR", "75 EUR"),
        (-1e-9, "£", "£0"),
        (None, "EUR", "–"),
    ],
)
def test_money_is_shown_in_the_companys_currency(value, currency, shown):
    assert money(value, currency) == shown


NAMES = FeatureNames.of(
    "parking", Product(title="Parking"), Company(currency="EUR", labels={"ARPU_3m": "Monthly bill"})
)


@pytest.mark.parametrize(
    ("column", "name"),
    [
        ("product_purchases_days_since_last", "Days since last buying Parking"),
        ("product_contacts_count_30d", "Offers of Parking in 30 days"),
        ("all_purchases_spend_mean_90d", "Average spend in 90 days"),
        ("top_ups_amount_sum_30d", "Top ups amount, total in 30 days"),
        ("affinity_ease", "Likeness to buyers of Parking, by items"),
        ("affinity_card", "Affinity card"),
        ("arpu_3m", "Monthly bill"),
        ("profile.arpu_3m", "Monthly bill"),
    ],
)
def test_features_have_the_names_that_people_use(column, name):
    assert NAMES.wording(column).name == name


def test_two_features_never_share_a_name():
    assert list(NAMES.distinct(["a.arpu_3m", "b.arpu_3m", "age"]).values()) == [
        "Monthly bill (a.arpu_3m)",
        "Monthly bill (b.arpu_3m)",
        "Age",
    ]


def reasons_for(column, customers, values):
    customers = np.array(customers, np.float32)
    edges = quantile_edges(customers)
    feature = Feature(column, "number", edges.tolist(), value_range=training_range(customers))
    bins = np.where(np.isnan(customers), 0, 1 + np.searchsorted(edges, customers))
    shares = np.bincount(bins, minlength=len(edges) + 2) / len(bins)
    return phrases_for(
        feature, pa.array(values, pa.float32()), NAMES.wording(column), shares.tolist(), True
    ).to_pylist()


@pytest.mark.parametrize(
    ("column", "customers", "reasons"),
    [
        (
            "product_purchases_count_90d",
            [0] * 80 + [1, 2, 3, 6] * 5,
            {
                6: "Bought Parking 6 times in 90 days (most customers: 0)",
                1: "Bought Parking 1 time in 90 days (most customers: 0)",
                0: "Bought Parking 0 times in 90 days",
            },
        ),
        (
            "product_purchases_days_since_last",
            [np.nan] * 60 + list(range(40)),
            {12: "Last bought Parking 12 days ago (most customers: never)", None: "Never bought Parking"},
        ),
        (
            "all_purchases_spend_sum_30d",
            [0] * 80 + [9, 18] * 10,
            {18: "Spent 18 EUR in 30 days (most customers: 0)"},
        ),
        (
            "arpu_3m",
            [10, 21, 30] * 9,
            {30: "Monthly bill: 30 (most customers: 26 or less)", None: "Monthly bill: unknown"},
        ),
        (
            "arpu_3m",
            [0, 1, 2, 3, 4] * 9,
            {4: "Monthly bill: 4 (most customers: 2 or less)", 0: "Monthly bill: 0 (most customers: 2 or more)"},
        ),
        ("age", [20, 30, 40] * 9, {63: "age = 63", None: "age is unknown"}),
    ],
)
def test_a_reason_can_be_read_aloud(column, customers, reasons):
    assert reasons_for(column, customers, list(reasons)) == list(reasons.values())


@pytest.mark.parametrize("seed", range(8))
def test_what_a_reason_says_of_most_customers_is_true(seed):
    draw = np.random.default_rng(seed)
    customers = (draw.normal(draw.normal(), size=500) * 10.0 ** draw.integers(-3, 5)).astype(np.float32)
    customers[: draw.integers(200)] = np.nan
    lowest, highest = reasons_for("arpu_3m", customers, [np.nanmin(customers), np.nanmax(customers)])
    assert np.mean(customers > float(re.search(r"customers: over (\S+)\)", lowest)[1])) > 0.5
    assert np.mean(customers <= float(re.search(r"customers: (\S+) or less", highest)[1])) > 0.5
