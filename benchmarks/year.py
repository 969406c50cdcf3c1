"""Twelve months of the example company's routine, with a change in who buys roaming passes halfway.

    python benchmarks/year.py [--customers 50000]

Each month: campaign, commit, outcomes, readout, `monitor --retrain`. Each quarter every product is also rebuilt, so
that models learn from our own lists. Recall and lift are true ones, from the probabilities that drew the outcomes.
"""

import argparse
import shutil
import tempfile
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from dateutil.relativedelta import relativedelta

from propensity import Workspace
from propensity.demo.company import TODAY, write_company
from propensity.demo.history import History
from propensity.demo.tables import FIRST_ID, write_snapshots
from propensity.demo.world import CHANNELS, World
from propensity.warehouse.logs import day_number

SHIFT_MONTH = 7
AFTER_THE_SHIFT = np.array([0, 0, 1.4, 0, 0.2, 0.4])  # drivers buy it now, and travellers no longer


def truth_about(workspace: Workspace, world: World, day: date) -> dict[str, str]:
    scores, found = pd.read_parquet(workspace.score(date=day, out=workspace.path / "scores.parquet").path), {}
    for offering in world.offerings:
        own = scores[scores["product"] == offering.code]
        truth = world.probability(
            offering, own.customer_id.astype(int).to_numpy() - FIRST_ID, own.channel.map(CHANNELS.index).to_numpy()
        )
        top = own.probability >= own.probability.quantile(0.9)
        found[offering.code] = (
            f"recall {truth[own.inside_cutoff].sum() / truth.sum():.2f}, lift {truth[top].mean() / truth.mean():.1f}"
        )
    return found


def live_a_month(root: Path, history: History, sent: pd.DataFrame, first: int, days: int) -> None:
    world = history.world
    for offering in world.offerings:
        own = sent[sent["product"] == offering.code]
        who = own.customer_id.to_numpy() - FIRST_ID
        history.send(offering, who, first, own.channel.map(CHANNELS.index).to_numpy())
        history.decide(offering, np.setdiff1d(np.arange(world.size), who), first, None)
        history.decide(offering, np.arange(world.size), first + 15, None)
    history.daily_life(first, days)
    history.write(root, first + days)
    write_snapshots(world, root, range(first, first + days))


def main(root: Path, customers: int) -> None:
    world, workspace = World(customers, products=2), Workspace(root)
    history = write_company(root, world)
    for name in ("parking", "books", "phone_insurance"):
        (root / "products" / f"{name}.yaml").unlink()
    shutil.rmtree(root / "campaigns"), (root / "campaigns").mkdir()
    workspace.build()
    for month in range(1, 13):
        day, following = (TODAY + relativedelta(months=month + step) for step in (-1, 0))
        if month == SHIFT_MONTH:
            world.offerings[0] = replace(world.offerings[0], appeal=AFTER_THE_SHIFT)
        name, truth = f"{day:%Y-%m}", truth_about(workspace, world, day)
        (root / "campaigns" / f"{name}.yaml").write_text(f"date: {day}\nexplore: 0.05\nbudget: {customers * 0.01}\n")
        sent = pd.concat(map(pd.read_csv, workspace.campaign(name, commit=True).lists))
        live_a_month(root, history, sent, day_number(day), (following - day) // timedelta(1))
        readout, health = workspace.readout(name), workspace.monitor(date=following, retrain=True).products
        if month % 3 == 0:
            workspace.build()
        for own in health:
            uplift = readout.products[own.product]["uplift"]
            print(
                f"{month:2} {own.product:8} {truth[own.product]}, uplift {uplift:+.3f}; {own.verdict}",
                *own.reasons,
                own.action or "",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=50_000)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args().customers)
