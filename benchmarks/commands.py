"""Every command, small and large: from the command line on Parquet and on CSV, and from Python on Parquet.

    python benchmarks/commands.py [--groups table logs cf] [--sizes 1 10] [--ways Parquet CSV Python]

Size 1 is a table of 50,000 rows and 40 columns, a company of 20,000 customers and two products, or 100,000 purchases.
Python calls are made one after another in this process, so only the first pays for each import.
"""

import argparse
import shlex
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from measure import propensity
from pyarrow import csv
from pyarrow import parquet as pq
from shapes import Shape, make

from propensity import Workspace, cf
from propensity.demo.company import TODAY, write_company
from propensity.demo.history import RESPONSE_DAYS
from propensity.demo.world import World

SENT_ON = TODAY - pd.Timedelta(days=RESPONSE_DAYS + 2)  # so that there is something to read out

Step = tuple[str, str | None, Callable[[], object]]  # a name, the arguments if it is a command, and the same in Python


def write_table(folder: Path, size: int) -> None:
    table = make(Shape(50_000, 40, 0.04), 50_000 * size, seed=1)
    table.assign(id=range(len(table))).to_parquet(folder / "rows.parquet")


def table_steps(root: Path, suffix: str) -> Iterator[Step]:
    own, rows, out = Workspace(root), root / f"rows{suffix}", root / f"out{suffix}"
    yield "init", f"init {root} --table {rows} --target y --id id", lambda: own.init(rows, "y", id="id")
    yield "check", "check", own.check
    yield "dataset", f"dataset rows --out {out}", lambda: own.dataset("rows", out=out)
    yield "build", "build", own.build
    yield "build again", "build", own.build
    yield "score", f"score --table {rows} --out {out}", lambda: own.score(table=rows, out=out)
    yield (
        "list",
        f"list rows --table {rows} --share 0.1 --out {out}",
        lambda: own.target_list("rows", table=rows, share=0.1, out=out),
    )
    yield (
        "list --commit",
        f"list rows --table {rows} --share 0.1 --commit tenth --out {out}",
        lambda: own.target_list("rows", table=rows, share=0.1, commit="tenth", out=out),
    )
    yield "explain", None, lambda: own.explain("rows", table=rows)
    yield "monitor", f"monitor --table {rows}", lambda: own.monitor(table=rows)
    yield "models list", "models list", own.list_models
    yield (
        "readout --table",
        f"readout --table {rows} --arm kind4 --control k0 --outcome y",
        lambda: own.read_experiment(rows, arm="kind4", control="k0", outcome="y"),
    )


def write_logs(folder: Path, size: int) -> None:
    write_company(folder, World(20_000 * size, products=2))
    for name in ("phone_insurance", "parking", "books"):
        (folder / "products" / f"{name}.yaml").unlink()
    (folder / "campaigns" / "march.yaml").write_text(f"date: {SENT_ON}\nbudget: {100 * size}\nexplore: 0.02\n")


def log_steps(root: Path, suffix: str) -> Iterator[Step]:
    own, out = Workspace(root), root / f"out{suffix}"
    yield "check", "check", own.check
    yield "dataset", f"dataset video --out {out}", lambda: own.dataset("video", out=out)
    yield "build", "build", own.build
    yield "build again", "build", own.build
    yield "assemble", f"assemble --date {TODAY}", lambda: own.assemble(date=TODAY)
    yield "score", f"score --date {TODAY} --out {out}", lambda: own.score(date=TODAY, out=out)
    yield "list", f"list video --date {TODAY} --out {out}", lambda: own.target_list("video", date=TODAY, out=out)
    yield "monitor", "monitor", own.monitor
    yield "build --as-of", f"build --as-of {SENT_ON}", lambda: own.build(as_of=SENT_ON)
    yield "campaign", "campaign march --commit", lambda: own.campaign("march", commit=True)
    yield "why", "why march 10000123", lambda: own.why("march", "10000123")
    yield "recheck", "recheck march", lambda: own.recheck("march")
    yield "readout", "readout march", lambda: own.readout("march")
    yield "cancel", "cancel march", lambda: own.cancel("march")
    yield "erase", "erase 10000123", lambda: own.erase("10000123")
    yield "backtest", "backtest video --periods 2", lambda: own.backtest("video", periods=2)
    (root / "products" / "win_back.yaml").write_text("goal: lapse\ncodes: all\nactive_days: 90\nresponse_days: 60\n")
    yield "build, lapse", "build win_back", lambda: own.build("win_back")
    yield "deploy", f"deploy --image i --out {root}/argo", lambda: own.deploy(image="i", out=root / "argo")
    yield "products add", "products add --top 5", lambda: own.add_products(top=5)


def write_purchases(folder: Path, size: int) -> None:
    draw = np.random.default_rng(0)
    users = draw.integers(0, 5_000 * size, 100_000 * size)
    items = (users % 10 * 50 + draw.geometric(0.02, len(users))) % 500
    pd.DataFrame({"user": users, "item": items}).to_parquet(folder / "sales.parquet")


def cf_steps(root: Path, suffix: str) -> Iterator[Step]:
    sales, out, page = root / f"sales{suffix}", root / f"out{suffix}", root / "map.html"
    flags, given = f"--train {sales} --user user --item item --method ease", {"user": "user", "item": "item"}
    yield "cf evaluate", f"cf evaluate {flags} --folds 2", lambda: cf.evaluate(sales, folds=2, methods="ease", **given)
    yield (
        "cf predict",
        f"cf predict {flags} --pairs {sales} --out {out}",
        lambda: cf.predict(sales, pairs=sales, out=out, methods="ease", **given),
    )
    yield (
        "cf recommend",
        f"cf recommend {flags} --out {out}",
        lambda: cf.recommend(sales, out=out, method="ease", **given),
    )
    yield "cf similar", f"cf similar {flags} --out {out}", lambda: cf.similar(sales, out=out, method="ease", **given)
    yield "cf map", f"cf map {flags} --out {page}", lambda: cf.item_map(sales, out=page, method="ease", **given)


GROUPS = {"table": (write_table, table_steps), "logs": (write_logs, log_steps), "cf": (write_purchases, cf_steps)}
WAYS = ("Parquet", "CSV", "Python")


def to_csv(root: Path) -> None:
    for file in list(root.rglob("*.parquet")):
        csv.write_csv(pq.ParquetFile(file).read(), file.with_suffix(".csv"))
        file.unlink()
    for spec in root.rglob("*.yaml"):
        spec.write_text(spec.read_text().replace(".parquet", ".csv"))


def measure(group: str, size: int, ways: list[str], scratch: Path) -> Iterator[dict[str, object]]:
    (write, steps), source = GROUPS[group], scratch / "source"
    source.mkdir()
    write(source, size)
    for way in ways:
        root = shutil.copytree(source, scratch / way)
        if way == "CSV":
            to_csv(root)
        for name, arguments, call in steps(root, ".csv" if way == "CSV" else ".parquet"):
            if way == "Python":
                started = time.perf_counter()
                call()
                figures = {"seconds": time.perf_counter() - started}
            elif arguments is None:
                continue
            else:
                run = propensity("-C", root, *shlex.split(arguments))
                figures = {"seconds": run.seconds, "GB": run.gigabytes}
            yield {"group": group, "command": name, "size": size, "way": way, **figures}


def main(groups: list[str], sizes: list[int], ways: list[str]) -> None:
    for group in groups:
        results = []
        for size in sizes:
            with tempfile.TemporaryDirectory() as scratch:
                results += measure(group, size, ways, Path(scratch))
        table = pd.DataFrame(results).pivot_table(["seconds", "GB"], "command", ["size", "way"], sort=False)
        print(f"\n{group}\n{table.round(2).to_string()}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 10])
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    main(**vars(parser.parse_args()))
