"""The example company at scale: every product built from logs, then scored, then a campaign.

python benchmarks/company.py [--customers 1000000] [--products 50] [--keep DIR]
"""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean

from measure import propensity, report

from propensity.demo.company import TODAY, write_company
from propensity.demo.world import World


def main(root: Path, customers: int, products: int) -> None:
    if not (root / "propensity.yaml").exists():
        write_company(root, World(customers, products))
        (root / "products" / "phone_insurance.yaml").unlink()
    (root / "campaigns" / "all.yaml").write_text(f"date: {TODAY}\nexplore: 0.02\nbudget: {customers * 0.008}\n")
    commands = {
        "build": ["build"],
        "score": ["score", "--date", TODAY],
        "campaign": ["campaign", "all"],
        "build again": ["build"],
    }
    for name, arguments in commands.items():
        run = propensity("-C", root, *arguments)
        figures = {"seconds": run.seconds, "GB": run.gigabytes}
        if name == "build":
            figures["mean roc_auc"] = fmean(product["roc_auc"] for product in run.result["products"])
        report({name: figures})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=1_000_000)
    parser.add_argument("--products", type=int, default=50)
    parser.add_argument("--keep", type=Path, help="a folder to leave the workspace in; one that is there is used")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.keep or Path(scratch), options.customers, options.products)
