"""Rates and memory as a company grows, on either engine.

    python benchmarks/sizing.py DIR [--customers 1000000] [--products 4] [--engine spark] [--commands NAME...]

The example company is written into DIR unless it is there, so both engines can be run on one copy. Memory is the
peak of the Python process: on Spark that is the driver, without the JVM and its workers.
"""

import argparse
import re
import sys
from pathlib import Path

from measure import report, timed

from propensity.demo.company import TODAY, write_company
from propensity.demo.world import World

COMMANDS = {
    "build": "build(force=True)",
    "score": f"score(date='{TODAY}')",
    "list": f"target_list('roaming', date='{TODAY}', share=0.1, out=root + '/list.csv')",
    "campaign": "campaign('all')",
}
PROGRAM = """
import json, resource, sys, propensity
root = sys.argv[1]
propensity.Workspace(root).{}
print(json.dumps({{"GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9}}))
"""


def main(root: Path, customers: int, products: int, engine: str, commands: list[str]) -> None:
    if not root.exists():
        write_company(root, World(customers, products), every_day=False)
        (root / "products" / "phone_insurance.yaml").unlink()
        limits = f"budget: {customers * 0.004}\ncapacity: {{push: {customers // 10}}}\n"
        (root / "campaigns" / "all.yaml").write_text(f"date: {TODAY}\nexplore: 0.02\n{limits}")
    company = root / "propensity.yaml"
    company.write_text(re.sub(r"engine: .*\n", "", company.read_text()) + f"engine: {engine}\n")
    for name in commands:
        run = timed(sys.executable, "-c", PROGRAM.format(COMMANDS[name]), root)
        report({name: {"seconds": run.seconds, "GB": run.result["GB"]}})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--customers", type=int, default=1_000_000)
    parser.add_argument("--products", type=int, default=4)
    parser.add_argument("--engine", choices=["duckdb", "spark"], default="duckdb")
    parser.add_argument("--commands", nargs="*", choices=COMMANDS, default=COMMANDS)
    main(**vars(parser.parse_args()))
