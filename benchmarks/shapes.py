"""Generated tables of any shape, driven by other laws than the wide table's.

A response follows straight slopes, saturating curves and rules of two or three conditions. Columns are correlated,
skewed, counts, mostly zero, or text; some have gaps.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit


@dataclass(frozen=True)
class Shape:
    rows: int
    columns: int
    response: float


SHAPES = {
    "tiny": Shape(5_000, 10, 0.3),
    "broad": Shape(20_000, 1_000, 0.05),
    "medium": Shape(100_000, 40, 0.1),
    "rare": Shape(1_000_000, 60, 0.001),
    # Kept aside: defaults are never chosen by these two.
    "small": Shape(12_000, 120, 0.04),
    "long": Shape(5_000_000, 20, 0.03),
}


def make(shape: Shape, rows: int, seed: int) -> pd.DataFrame:
    """The shape fixes the laws; `seed` draws the customers. The target is `y`."""
    return make_with_truth(shape, rows, seed)[0]


def make_with_truth(shape: Shape, rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """The table, and each row's true probability."""
    laws, draw = np.random.default_rng([shape.rows, shape.columns]), np.random.default_rng(seed)
    levels = [4, 30, 400][: max(2, min(3, shape.columns // 10))]
    width = shape.columns - len(levels)
    loadings = (laws.normal(size=(8, width)) * (laws.random((8, width)) < 0.2)).astype("f4")
    hidden = draw.standard_normal((rows, 8), "f4") @ loadings + draw.standard_normal((rows, width), "f4")
    hidden /= np.sqrt((loadings**2).sum(0) + 1)

    drivers = laws.choice(width, min(max(width // 2, 6), 40), replace=False)
    logit = np.zeros(rows)
    for place, column in enumerate(drivers):
        curve = hidden[:, column] if place % 2 else np.tanh(2 * hidden[:, column] + laws.normal())
        logit += laws.normal(0, 0.6) / np.sqrt(place + 1) * curve
    for _ in range(len(drivers) // 2):
        conditions = [
            laws.choice([-1, 1]) * hidden[:, column] > laws.normal(-0.2, 0.5)
            for column in laws.choice(drivers, laws.integers(2, 4), replace=False)
        ]
        logit += laws.normal(0, 0.6) * np.all(conditions, axis=0)

    columns = {}
    for column in range(width):
        values = hidden[:, column]
        forms = [values, np.exp(1.5 * values).round(2), np.floor(np.exp(values + 0.5)), np.maximum(values, 0) * 100]
        gaps = draw.random(rows) < (0.1 if column % 9 == 4 else 0)
        columns[f"x{column}"] = np.where(gaps, np.nan, forms[column % 4]).astype("f4")
    for count in levels:
        shares = 1 / np.arange(1, count + 1)
        codes = draw.choice(count, rows, p=shares / shares.sum())
        logit += laws.normal(0, 0.3, count)[codes] + laws.normal(0, 0.15, count)[codes] * hidden[:, drivers[0]]
        columns[f"kind{count}"] = np.array([f"k{level}" for level in range(count)], dtype=object)[codes]

    intercept = brentq(lambda shift: expit(logit[:200_000] + shift).mean() - shape.response, -30, 30)
    truth = expit(logit + intercept)
    return pd.DataFrame({**columns, "y": (draw.random(rows) < truth).astype(int)}), truth
