"""A year of a shop's purchases, with planted tastes."""

from datetime import date, timedelta

import numpy as np
import pandas as pd

from propensity import Workspace
from tests.support import save, write_yaml


def shop(folder, taste_matters=True, customers=2500, days=365, seed=0):
    """Everyone buys equally often. If taste matters, each keeps mostly to one of four shelves of ten items."""
    draw = np.random.default_rng(seed)
    who = draw.integers(0, customers, 12 * customers)
    shelf = np.where(draw.random(len(who)) < 0.85 * taste_matters, who % 4, draw.integers(0, 4, len(who)))
    dates = [date(2025, 1, 1) + timedelta(int(day)) for day in draw.integers(0, days, len(who))]
    log = pd.DataFrame(
        {"id": who, "at": dates, "item": [f"i{item}" for item in shelf * 10 + draw.integers(0, 10, len(who))]}
    )
    save(log, folder / "log.parquet")
    write_yaml(
        folder / "propensity.yaml",
        {"customer_id": "id", "purchases": {"path": "log.parquet", "time": "at", "product": "item"}},
    )
    write_yaml(
        folder / "products" / "offer.yaml",
        {"codes": ["i0", "i1", "i2"], "repeat_after_days": "never", "split": {"test_size": 0.5}},
    )
    return Workspace(folder), log
