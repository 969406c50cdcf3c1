"""Quality and build time beside the peers, on public sets and generated tables.

    python -m venv peers && peers/bin/pip install "autogluon.tabular[lightgbm,catboost,xgboost]" "flaml[automl]" pyarrow
    python benchmarks/automl.py DATA_FOLDER peers/bin/python RESULTS.jsonl [--sets NAME...] [--tools NAME...]

DATA_FOLDER holds bank/, hillstrom/ and online-shoppers/ with the published CSV files, of which 30% is held out. A
generated table is judged on fresh rows. Our time is the whole `build` process, with its report and MLflow.

Everything takes many hours, so each result is added to RESULTS.jsonl as it comes, and is not measured again.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import HERE, propensity, timed
from shapes import SHAPES, make
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

# The file, its target, and columns that are known only afterwards.
PUBLIC = {
    "bank": ("bank/bank-full.csv", "y", ["duration"]),
    "bank-additional": ("bank/bank-additional-full.csv", "y", ["duration"]),
    "hillstrom": ("hillstrom/hillstrom.csv", "visit", ["conversion", "spend"]),
    "shoppers": ("online-shoppers/online_shoppers_intention.csv", "Revenue", ["PageValues"]),
}
TOOLS = ("propensity", "autogluon-best", "autogluon", "flaml", "catboost", "stock")
TEST_RESPONDERS = 2_000


def load(name: str, split: int, data: Path) -> list[pd.DataFrame]:
    """The rows to train on, and the rows to judge by."""
    if shape := SHAPES.get(name):
        fresh_rows = max(50_000, round(TEST_RESPONDERS / shape.response))
        return [make(shape, shape.rows, split), make(shape, fresh_rows, 1_000 + split)]
    path, target, afterwards = PUBLIC[name]
    table = pd.read_csv(data / path, sep=";" if "bank" in name else ",").drop(columns=afterwards)
    table = table.assign(y=table.pop(target).isin(["yes", 1]).astype(int))
    return train_test_split(table, test_size=0.3, random_state=split, stratify=table.y)


def run(tool: str, python: Path, folder: Path, limit: int) -> tuple[float, np.ndarray]:
    train, test, scores = folder / "train.parquet", folder / "test.parquet", folder / "scores.npy"
    if tool == "propensity":
        propensity("init", folder, "--table", train, "--target", "y")
        seconds = propensity("-C", folder, "build").seconds
        written = propensity("-C", folder, "score", "--table", test).result["path"]
        return seconds, pd.read_parquet(written).probability.to_numpy()
    if tool == "stock":
        seconds = timed(sys.executable, HERE / "stock_recipe.py", train, test, scores).result["build_seconds"]
    else:
        seconds = timed(python, HERE / "peers.py", tool, limit, train, test, scores).result["seconds"]
    return seconds, np.load(scores)


def measure(name: str, split: int, tools: list[str], options: argparse.Namespace) -> None:
    train, test = load(name, split, options.data)
    with tempfile.TemporaryDirectory() as scratch:
        train.to_parquet(Path(scratch, "train.parquet"), index=False)
        test.to_parquet(Path(scratch, "test.parquet"), index=False)
        for tool in tools:
            seconds, scores = run(tool, options.python, Path(scratch), 120 if train.size < 10**7 else 240)
            top_tenth = test.y.to_numpy()[np.argsort(-scores, kind="stable")[: len(test) // 10]]
            result = {"set": name, "split": split, "tool": tool, "seconds": seconds}
            result |= {"auc": roc_auc_score(test.y, scores), "lift": top_tenth.mean() / test.y.mean()}
            with options.results.open("a") as file:
                print(json.dumps(result), file=file)
            print("{set:16} {split} {tool:15} AUC {auc:.4f}  lift {lift:.2f}  {seconds:.0f} s".format(**result))


def recorded(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def main(options: argparse.Namespace) -> None:
    done = {(result["set"], result["split"], result["tool"]) for result in recorded(options.results)}
    for name in options.sets:
        for split in options.splits:
            if tools := [tool for tool in options.tools if (name, split, tool) not in done]:
                measure(name, split, tools, options)
    results = pd.DataFrame(recorded(options.results))
    results = results[results.set.isin(options.sets) & results.split.isin(options.splits)]
    for figure in ("auc", "lift", "seconds"):
        table = results.pivot(index=["set", "split"], columns="tool", values=figure)
        by_set = table.groupby("set").mean(skipna=False)
        by_set.loc["mean"] = by_set.mean(skipna=False)
        print(f"\n{figure}\n{by_set.round(4).to_string()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("python", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--sets", nargs="+", choices=[*PUBLIC, *SHAPES], default=[*PUBLIC, *SHAPES])
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    parser.add_argument("--splits", nargs="+", type=int, default=[1, 2, 3], help="their seeds")
    main(parser.parse_args())
