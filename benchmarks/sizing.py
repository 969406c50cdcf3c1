"""Rates and memory as a company grows, on either engine.

    python benchmarks/sizing.py DIR [--customers 1000000] [--products 4] [--engine spark] [--commands NAME...] [--sending]

The example company is written into DIR unless it is there, so both engines can be run on one copy. Memory is the
peak of the Python process: on Spark that is the driver, without the JVM and its workers. Scratch is the most
that `.cache/` was seen to hold, looking once a second.

`--sending` times one more campaign, with an audience, a list to suppress, households, kept columns and exports.
"""

import argparse
import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measure import report, timed

from propensity.demo.company import TODAY, write_company
from propensity.demo.world import World
from propensity.tables.export import export

COMMANDS = {
    "build": "build(force=True)",
    "score": f"score(date='{TODAY}')",
    "list": f"target_list('roaming', date='{TODAY}', share=0.1, out=root + '/list.csv')",
    "campaign": "campaign('all')",
}
# The audience leaves out next to nobody, so that no scoring is saved.
SENDING_KEYS = """audience: "COALESCE(age, 40) < 90"
suppress: [{path: data/complaints.csv}]
one_per: household_id
keep: [first_name, email, phone]
export:
  sms: {columns: {Phone: phone, Offer: product, Code: "'MAR-' || product"}, separator: ";"}
  email: {columns: {Email: "sha256(lower(email))", Name: first_name, Offer: product}, max_mb: 50}
"""
PROGRAM = """
import json, resource, sys, propensity
root = sys.argv[1]
propensity.Workspace(root).{}
print(json.dumps({{"GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9}}))
"""


def write_sending_campaign(root: Path) -> None:
    """Households have about one and a half customers. One e-mail address in fifty is missing, and as many are shared."""
    path, draw = root / "data" / "customers.parquet", np.random.default_rng(0)
    customers = pq.read_table(path)
    if "household_id" not in customers.column_names:
        count = len(customers)
        mailboxes = np.where(draw.random(count) < 0.02, draw.integers(0, count, count), np.arange(count))
        added = {
            "household_id": draw.integers(0, count, count),
            "first_name": draw.choice(["Ana", "Bo", "Chidi", "Dara"], count),
            "email": pa.array([f"person{box}@example.com" for box in mailboxes], mask=draw.random(count) < 0.02),
        }
        pq.write_table(pa.table({name: customers[name] for name in customers.column_names} | added), path)
        export([customers.select(["customer_id"]).filter(draw.random(count) < 0.005)], root / "data" / "complaints.csv")
    campaigns = root / "campaigns"
    (campaigns / "sending.yaml").write_text((campaigns / "all.yaml").read_text() + SENDING_KEYS)


def bytes_on_disk(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # the command has just removed it
                total += Path(parent, name).stat().st_blocks * 512
    return total


def main(
    root: Path, customers: int, products: int, engine: str, commands: list[str], sending: bool, models: Path | None
) -> None:
    if not root.exists():
        write_company(root, World(customers, products), every_day=False)
        (root / "products" / "phone_insurance.yaml").unlink()
        limits = f"budget: {customers * 0.004}\ncapacity: {{push: {customers // 10}}}\n"
        (root / "campaigns" / "all.yaml").write_text(f"date: {TODAY}\nexplore: 0.02\n{limits}")
    if models:
        shutil.rmtree(root / "models", ignore_errors=True)
        shutil.copytree(models / "models", root / "models")
    company = root / "propensity.yaml"
    company.write_text(re.sub(r"engine: .*\n", "", company.read_text()) + f"engine: {engine}\n")
    calls = {name: COMMANDS[name] for name in commands}
    if sending:
        write_sending_campaign(root)
        calls["campaign with every key"] = "campaign('sending')"
    for name, call in calls.items():
        scratch = 0
        with ThreadPoolExecutor(1) as thread:
            running = thread.submit(timed, sys.executable, "-c", PROGRAM.format(call), root)
            while wait([running], timeout=1).not_done:
                scratch = max(scratch, bytes_on_disk(root / ".cache"))
        run = running.result()
        report({name: {"seconds": run.seconds, "GB": run.result["GB"], "scratch GB": scratch / 1e9}})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--customers", type=int, default=1_000_000)
    parser.add_argument("--products", type=int, default=4)
    parser.add_argument("--engine", choices=["duckdb", "spark"], default="duckdb")
    parser.add_argument("--commands", nargs="*", choices=COMMANDS, default=COMMANDS)
    parser.add_argument("--sending", action="store_true")
    parser.add_argument("--models", type=Path, metavar="DIR", help="another company, whose models to score with")
    main(**vars(parser.parse_args()))
