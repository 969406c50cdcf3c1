"""Build and score beside the stock recipe in one run, with the quality beside each time.

    python benchmarks/targets.py [PART...] [--no-stock] [--scale 0.02]

| Part | Measures |
|---|---|
| 0.5%, 5%, 25% | `build` and `score` on a generated table with that response |
| wide | The same on the wide table |
| seeds | The AUC of builds of one table that differ only in `seed:` |
| small | A first build of a small table |

Our times are whole processes, with imports, reading, the report and MLflow. The stock recipe's leave out imports and
reading, and it takes several minutes for each table. Quality is judged on 500,000 fresh rows whose true probabilities
are known. `score` is timed on ten copies of those without their outcomes, Parquet to Parquet: up to 3 GB of disk.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import wide_table
from measure import HERE, propensity, report, timed
from shapes import SHAPES, Shape, make_with_truth
from sklearn.metrics import roc_auc_score

FRESH_ROWS = 500_000
SCORED_COPIES = 10
SEEDS = 3
TRIES = 3

Figures = dict[str, Any]


@dataclass(frozen=True)
class Table:
    """A generated table to train on."""

    rows: int
    make: Callable[[int, int], tuple[pd.DataFrame, np.ndarray]]  # from the number of rows and a seed
    channel: str | None = None

    @classmethod
    def of(cls, shape: Shape) -> Table:
        return cls(shape.rows, partial(make_with_truth, shape))


TABLES = {
    "0.5%": Table.of(Shape(600_000, 80, 0.005)),
    "5%": Table(400_000, partial(wide_table.make, world=3, width=120, intercept=-3.3), "channel"),
    "25%": Table.of(Shape(200_000, 60, 0.25)),
    "wide": Table(500_000, wide_table.make, "channel"),
}


class Trial:
    """A table and fresh rows on disk, and workspaces that are built on them."""

    def __init__(self, table: Table, folder: Path, scale: float = 1, draw: int = 1) -> None:
        self.folder = folder
        self.train = folder / "train.parquet"
        self.fresh = folder / "fresh.parquet"
        self._channel = table.channel
        past = table.make(round(table.rows * scale), draw)[0]
        past.to_parquet(self.train)
        fresh, self._truth = table.make(round(FRESH_ROWS * scale), 2)
        fresh.to_parquet(self.fresh)
        self._responded = fresh.y.to_numpy() == 1
        self.description = {
            "rows": len(past),
            "columns": past.shape[1] - 1,
            "response": past.y.mean(),
            "ceiling roc_auc": roc_auc_score(self._responded, self._truth),
        }

    def build(self, workspace: Path, seed: int = 0) -> Figures:
        channel = ["--channel", self._channel] if self._channel else []
        propensity("init", workspace, "--table", self.train, "--target", "y", *channel)
        with (workspace / "products" / "train.yaml").open("a") as spec:
            print(f"seed: {seed}", file=spec)
        build = propensity("-C", workspace, "build")
        return {"seconds": build.seconds, "GB": build.gigabytes, **self._quality(workspace)}

    def _quality(self, workspace: Path) -> Figures:
        written = self.folder / "scores.parquet"
        propensity("-C", workspace, "score", "--table", self.fresh, "--out", written)
        scores = pd.read_parquet(written).assign(truth=self._truth)
        groups = {"all": scores, "top tenth": scores.nlargest(len(scores) // 10, "probability")}
        if self._channel:
            groups |= dict(list(scores.groupby(self._channel)))
        return {
            "roc_auc": roc_auc_score(self._responded, scores.probability),
            "true recall": scores.truth[scores.inside_cutoff].sum() / scores.truth.sum(),
            "share contacted": scores.inside_cutoff.mean(),
            "probability / truth": {name: rows.probability.mean() / rows.truth.mean() for name, rows in groups.items()},
        }

    def copies_of_fresh(self, name: str, without: tuple[str, ...] = ()) -> Path:
        rows = pq.read_table(self.fresh).drop_columns(["y", *without]).replace_schema_metadata()
        with pq.ParquetWriter(self.folder / name, rows.schema) as writer:
            for _ in range(SCORED_COPIES):
                writer.write_table(rows)
        return self.folder / name

    def median_run(self, workspace: Path, *arguments: object) -> Figures:
        tries = [propensity("-C", workspace, *arguments, "--out", self.folder / "out.parquet") for _ in range(TRIES)]
        return {"seconds": np.median([run.seconds for run in tries]), "GB": max(run.gigabytes for run in tries)}


def beside_stock(table: Table, folder: Path, options: argparse.Namespace) -> Figures:
    trial = Trial(table, folder, options.scale)
    workspace = folder / "workspace"
    build = trial.build(workspace)
    large = trial.copies_of_fresh("large.parquet")
    score = trial.median_run(workspace, "score", "--table", large)
    score["rows_per_second"] = pq.read_metadata(large).num_rows / score["seconds"]
    figures = {"table": trial.description, "build": build, "score": score}
    if not options.no_stock:
        stock = timed(sys.executable, HERE / "stock_recipe.py", trial.train, trial.fresh).result
        figures["stock"] = stock
        figures["build, times faster"] = stock["build_seconds"] / build["seconds"]
        figures["score, times faster"] = score["rows_per_second"] / stock["rows_per_second"]
    return figures


def between_seeds(folder: Path, options: argparse.Namespace) -> Figures:
    trial = Trial(TABLES["5%"], folder, options.scale)
    builds = {f"seed {seed}": trial.build(folder / f"seed{seed}", seed) for seed in range(SEEDS)}
    aucs = [build["roc_auc"] for build in builds.values()]
    return {"table": trial.description, **builds, "largest gap in roc_auc": max(aucs) - min(aucs)}


def small_build(folder: Path, options: argparse.Namespace) -> Figures:
    trial = Trial(Table.of(SHAPES["tiny"]), folder, options.scale)
    builds = [trial.build(folder / f"try{number}") for number in range(TRIES)]
    return {"table": trial.description, "build": sorted(builds, key=lambda build: build["seconds"])[TRIES // 2]}


PARTS = {name: partial(beside_stock, table) for name, table in TABLES.items()}
PARTS |= {"seeds": between_seeds, "small": small_build}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="all, if none is named")
    parser.add_argument("--no-stock", action="store_true")
    parser.add_argument("--scale", type=float, default=1, help="of every table's rows, to try the script")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}. Choose from {', '.join(PARTS)}.")
    for name in options.parts or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            report({name: PARTS[name](Path(scratch), options)})


if __name__ == "__main__":
    main()
