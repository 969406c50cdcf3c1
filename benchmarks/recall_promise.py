"""How often "at least 90% of sales, with 90% confidence" holds, when there are only 100 responders.

    python benchmarks/recall_promise.py [--seeds 200] [--noise 10]

Each seed draws its own world and table, builds a model, and scores fresh customers whose true probabilities
are known. Recall is the share of their expected sales that is inside the cutoff.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import report

from propensity import Workspace

RESPONDERS = 100
FRESH_ROWS = 50_000


def true_recall(seed: int, noise: int, folder: Path) -> tuple[float, float]:
    draw = np.random.default_rng(seed)
    slopes = draw.normal(0, 0.6, 4)

    def customers(rows: int) -> tuple[pd.DataFrame, np.ndarray]:
        x = draw.normal(size=(rows, 5 + noise))
        truth = 1 / (1 + np.exp(4 - x[:, :4] @ slopes - 0.8 * (x[:, 4] > 1)))
        return pd.DataFrame(x).add_prefix("x"), truth

    past, truth = customers(20_000)
    past["y"] = draw.random(len(past)) < truth
    past[past.y.cumsum() <= RESPONDERS].to_parquet(folder / "past.parquet")
    fresh, truth = customers(FRESH_ROWS)
    fresh.to_parquet(folder / "fresh.parquet")

    workspace = Workspace(folder)
    workspace.init(folder / "past.parquet", "y")
    workspace.build()
    selected = pd.read_parquet(workspace.score(table=folder / "fresh.parquet").path).inside_cutoff
    return truth[selected].sum() / truth.sum(), selected.mean()


if __name__ == "__main__":
    os.environ["PROPENSITY_TRACKING"] = "off"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--noise", type=int, default=10, help="columns that carry no signal")
    options = parser.parse_args()
    outcomes = []
    for seed in range(options.seeds):
        with tempfile.TemporaryDirectory() as scratch:
            outcomes.append(true_recall(seed, options.noise, Path(scratch)))
    recalls, shares = np.array(outcomes).T
    report(
        {
            "seeds": options.seeds,
            "promise kept": (recalls >= 0.9).mean(),
            "mean recall": recalls.mean(),
            "mean share": shares.mean(),
        }
    )
