"""Quality on the UCI Bank Marketing data (Moro, Cortez and Rita; CC BY 4.0), on 30% that the build never sees.

python benchmarks/bank.py path/to/bank-full.csv
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import propensity, report
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

ROLES = ["--target", "y", "--channel", "contact", "--product", "deposit"]


def main(published: Path, folder: Path) -> None:
    propensity("init", folder / "whole", "--table", published, *ROLES)
    whole = propensity("-C", folder / "whole", "build")
    listed = propensity("-C", folder / "whole", "list", "deposit", "--table", published, "--out", folder / "list.csv")

    table = pd.read_csv(published, sep=";")
    inside, outside = train_test_split(table, test_size=0.3, random_state=1, stratify=table.y)
    inside.to_csv(folder / "inside.csv", index=False)
    outside.drop(columns="y").to_csv(folder / "outside.csv", index=False)
    propensity("init", folder / "part", "--table", folder / "inside.csv", "--exclude", "duration", *ROLES)
    build = propensity("-C", folder / "part", "build")
    propensity("-C", folder / "part", "score", "--table", folder / "outside.csv", "--out", folder / "scores.csv")
    scores, bought = pd.read_csv(folder / "scores.csv"), (outside.y == "yes").to_numpy()
    errors = np.array_split((scores.probability - bought).to_numpy()[np.argsort(scores.probability)], 10)
    report(
        {
            "as published": {"warnings": whole.result["products"][0]["warnings"], "listed": listed.result["rows"]},
            "build seconds": build.seconds,
            "roc_auc": roc_auc_score(bought, scores.probability),
            "ece": np.mean([abs(group.mean()) for group in errors]),
            "buyers kept": scores.inside_cutoff[bought].mean(),
            "share contacted": scores.inside_cutoff.mean(),
        }
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
