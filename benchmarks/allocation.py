"""Allocation beside HiGHS on the same linear programme, and a whole campaign from stored scores.

    python benchmarks/allocation.py [--volumes [CUSTOMERS]]

Budget, one channel's capacity and one product's minimum all bind. `--volumes` instead gives every product a minimum and
a maximum, and compares the campaign's CPU time at 20 products and at 200.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from measure import propensity, report
from scipy import sparse
from scipy.optimize import linprog

from propensity.campaign.allocation import allocate, contacts_by_cell
from propensity.campaign.partitions import PartitionedProblem
from propensity.campaign.problem import Limit, Problem

COSTS = {"sms": 0.04, "push": 0.01, "email": 0.002}


def make_problem(customers: int, products: int) -> Problem:
    draw, shape = np.random.default_rng(customers), (products, len(COSTS))
    log_odds = draw.normal(-5, 0.8, (customers, 1, 1)) + draw.normal(0, 1, (customers, products, 1))
    gains = 1 / (1 + np.exp(-log_odds - draw.normal([0.4, 0, -0.5], 0.3, (customers, *shape))))
    product, channel = np.indices(shape)
    costs = np.array(list(COSTS.values()))
    limits = [
        Limit("budget", costs[channel], customers * 0.008),
        Limit("capacity", (channel == 2) * 1.0, customers // 10),
        Limit("minimum", (product == 0) * -1.0, -(customers // 10)),
    ]
    everyone = np.ones(customers, bool)
    return Problem(
        gains,
        np.ones(gains.shape, bool),
        np.linspace(3, 20, products),
        costs,
        everyone.astype(np.int8),
        everyone,
        limits,
    )


def beside_highs(customers: int) -> dict[str, float]:
    problem = make_problem(customers, 10)
    started = time.perf_counter()
    ours = allocate(PartitionedProblem.of(problem))
    value = contacts_by_cell(problem, ours.rule.choices(problem))[1]
    seconds = time.perf_counter() - started
    values = (problem.gains * problem.margins[:, None] - problem.costs).ravel()
    each = sparse.kron(sparse.eye_array(customers), np.ones((1, problem.open[0].size)))
    matrix = sparse.vstack([sparse.csr_array(np.tile(problem.uses, customers)), each]).tocsr()
    started = time.perf_counter()
    best = linprog(-values, matrix, np.concatenate([problem.bounds, problem.slots]), method="highs-ipm")
    highs = time.perf_counter() - started
    figures = {
        "seconds": seconds,
        "HiGHS seconds": highs,
        "times faster": highs / seconds,
        "limits that bind": (ours.prices > 0).sum(),
    }
    return figures | {"percent short of the optimum": 100 * (1 + value / best.fun)}


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def whole_command(root: Path, customers: int, products: int, volume: dict[str, dict[str, int]]) -> dict[str, float]:
    problem = make_problem(customers, products)
    for folder in ("products", "campaigns"):
        (root / folder).mkdir(parents=True)
    (root / "propensity.yaml").write_text(
        "customer_id: id\nchannels:\n" + "".join(f"  {name}: {{cost: {cost}}}\n" for name, cost in COSTS.items())
    )
    limits = {"budget": customers * 0.008, "capacity": {"email": customers // 10}, "volume": volume}
    (root / "campaigns" / "big.yaml").write_text(f"date: 2026-03-01\nexplore: 0.02\n{yaml.safe_dump(limits)}")
    shared = {
        "id": pa.array(np.arange(customers).repeat(3)).cast(pa.string()),
        "channel": pa.array(list(COSTS) * customers),
    }
    schema = pa.schema({"id": pa.string(), "channel": pa.string(), "product": pa.string(), "probability": pa.float64()})
    with pq.ParquetWriter(root / "scores.parquet", schema) as writer:
        for product, margin in enumerate(problem.margins):
            (root / "products" / f"p{product}.yaml").write_text(f"margin: {margin}\n")
            own = {"product": pa.repeat(f"p{product}", 3 * customers), "probability": problem.gains[:, product].ravel()}
            writer.write_table(pa.table(shared | own))
    before = cpu_seconds_of_children()
    run = propensity("-C", root, "campaign", "big", "--scores", root / "scores.parquet")
    outlook = run.result["outlook"]
    return {
        "seconds": run.seconds,
        "CPU seconds": cpu_seconds_of_children() - before,
        "GB": run.gigabytes,
        "percent gap": 100 * outlook["gap"],
        "limits that bind": sum(limit["binds"] for limit in outlook["limits"]),
    }


def with_volumes(root: Path, customers: int) -> dict[str, object]:
    """The cheap products need their minimums, and the dear ones reach their maximums."""
    runs = {}
    for products in (20, 200):
        each = {"min": customers // (5 * products), "max": customers // (2 * products)}
        volume = {f"p{product}": each for product in range(products)}
        runs[f"{customers:,} x {products} x 3"] = whole_command(root / str(products), customers, products, volume)
    few, many = (run["CPU seconds"] for run in runs.values())
    return {**runs, "times the CPU": many / few}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--volumes", metavar="CUSTOMERS", type=int, nargs="?", const=50_000)
    customers_with_volumes = parser.parse_args().volumes
    allocate(PartitionedProblem.of(make_problem(100, 10)))  # loads the compiled loop
    with tempfile.TemporaryDirectory() as scratch:
        if customers_with_volumes:
            report(with_volumes(Path(scratch), customers_with_volumes))
        else:
            figures = {f"{customers:,} x 10 x 3": beside_highs(customers) for customers in (10_000, 50_000)}
            campaign = whole_command(Path(scratch), 1_000_000, 20, {"p0": {"min": 100_000}})
            report(figures | {"campaign, 1,000,000 x 20 x 3": campaign})
