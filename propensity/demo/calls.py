"""A table of past sales calls, as an analyst would export it, drawn from known probabilities."""

import numpy as np
import pyarrow as pa

from propensity.evaluation.ranking import Floats, expit

HANDSETS = np.array(["basic", "mid-range", "flagship", "foldable"])
CHANNELS = np.array(["call", "shop"])


def insurance_calls(customers: int, seed: int) -> tuple[pa.Table, Floats]:
    """The table, and each row's true probability."""
    draw = np.random.default_rng(seed)
    handset = draw.choice(len(HANDSETS), customers, p=[0.3, 0.4, 0.25, 0.05])
    channel = draw.choice(len(CHANNELS), customers, p=[0.8, 0.2])
    handset_months = draw.integers(0, 48, customers)
    repairs = draw.poisson(0.25, customers)
    age = draw.integers(18, 80, customers)
    bill = np.round(draw.lognormal(3.2, 0.5, customers), 2)
    truth = expit(
        -5.2
        + np.array([-1.2, 0, 1.2, 1.8])[handset]
        + 2.2 * np.exp(-handset_months / 8)
        + 1.1 * np.minimum(repairs, 2)
        + 0.8 * (np.log(bill) - 3.2)
        + 0.5 * (age < 30)
        + 0.6 * channel
    )
    bought = draw.random(customers) < truth
    table = {
        "customer_id": [f"{number:08}" for number in range(1, customers + 1)],
        "called_on": np.datetime64("2025-09-01") + draw.integers(0, 180, customers),
        "channel": CHANNELS[channel],
        "age": pa.array(age, mask=draw.random(customers) < 0.03),
        "handset": HANDSETS[handset],
        "handset_months": handset_months,
        "repairs": repairs,
        "monthly_bill": bill,
        "paper_bill": np.where(draw.random(customers) < 0.2, "yes", "no"),
        "call_seconds": np.round(draw.lognormal(4.5 + 1.2 * bought, 0.6)).astype(int),
        "bought": np.where(bought, "yes", "no"),
    }
    return pa.table(table), truth
