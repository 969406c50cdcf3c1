"""Tables whose right answers are planted, and short ways to drive the product."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

from propensity import Workspace
from propensity.cli.main import app


def require(found, program):
    if not found:
        (pytest.fail if os.environ.get("PROPENSITY_REQUIRE_PROGRAMS") else pytest.skip)(f"{program} is not installed")
    return found


def contacts(rows, seed, intercept=-3.2):
    """Income, tariff, visits and the channel drive the response. The true probability is in `attrs`."""
    draw = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "id": [f"{seed}{number:06}" for number in range(rows)],
            "channel": draw.choice(["sms", "email", "call"], rows, p=[0.6, 0.35, 0.05]),
            "income": draw.normal(size=rows).round(4),
            "tariff": draw.choice(["gold", "may", "jun", "basic"], rows),
            "visits": draw.poisson(2, rows),
            "region": draw.integers(1, 6, rows),
            "noise": draw.normal(size=rows).round(4),
        }
    )
    by_channel = table.channel.map({"sms": 0, "email": -0.6, "call": 0.9})
    score = intercept + 0.7 * table.income + 1.2 * (table.tariff == "gold") + 0.2 * table.visits + by_channel
    truth = 1 / (1 + np.exp(-score.to_numpy()))
    table["y"] = np.where(draw.random(rows) < truth, "yes", "no")
    table.attrs["truth"] = tuple(truth)
    return table


def truth_of(table):
    return np.array(table.attrs["truth"])


def write_yaml(path, settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(settings, allow_unicode=True), encoding="utf-8")


def edit_yaml(path, **changes):
    write_yaml(path, (yaml.safe_load(path.read_text(encoding="utf-8")) or {}) | changes)


def edit_product(workspace, name="offer", **changes):
    edit_yaml(workspace.path / "products" / f"{name}.yaml", **changes)


def save(table, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame(table).copy()
    table.attrs = {}
    table.to_parquet(path, index=False) if path.suffix == ".parquet" else table.to_csv(path, index=False)
    return path


def table_workspace(folder, table, spec=None, file="past.csv", **roles):
    save(table, folder / file)
    write_yaml(folder / "products" / "offer.yaml", {"table": {"path": file, "target": "y", **roles}, **(spec or {})})
    return Workspace(folder)


def scores_of(workspace, table, file="fresh.csv", **options):
    path = save(table, workspace.path / file)
    return pd.read_parquet(workspace.score(table=path, out=workspace.path / "scores.parquet", **options).path)


def list_of(workspace, table, **options):
    path = save(table, workspace.path / "fresh.csv")
    result = workspace.target_list("offer", table=path, out=workspace.path / "list.parquet", **options)
    return pd.read_parquet(result.path), result


def metrics_of(workspace, product="offer"):
    return json.loads((workspace.path / "reports" / product / "metrics.json").read_bytes())


def command(*arguments):
    """The command line, in this process."""
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def in_new_process(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)


def spy(monkeypatch, owner, name, note):
    """A list that gains `note(result, *arguments)` at each call of a method."""
    notes, original = [], getattr(owner, name)

    def noting(self, *arguments):
        result = original(self, *arguments)
        notes.append(note(result, *arguments))
        return result

    monkeypatch.setattr(owner, name, noting)
    return notes


def snapshot(folder: Path):
    """Every visible file's bytes."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if "/." not in f"/{path.relative_to(folder).as_posix()}"}


def open_page(browser, path, width=1200):
    """The page once its charts are drawn, and every error or request that it made."""
    page, faults = browser.new_page(viewport={"width": width, "height": 900}), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url != path.as_uri() and faults.append(request.url))
    page.goto(path.as_uri())
    page.wait_for_function("[...document.querySelectorAll('.chart')].every(chart => chart.querySelector('svg'))")
    return page, faults


def log_workspace(folder, contacts=None, purchases=(), product=None, company=None, suffix=".csv", **tables):
    """Rows are (id, time, channel) for contacts and (id, time, amount) for purchases, all of the product `offer`.

    Each further keyword is a feature table: its spec and its rows.
    """
    settings = {"customer_id": "id", "purchases": {"path": f"purchases{suffix}", "time": "at", "amount": "amount"}}
    save(pd.DataFrame(purchases, columns=["id", "at", "amount"]), folder / f"purchases{suffix}")
    if contacts is not None:
        settings["contacts"] = {"path": f"contacts{suffix}", "time": "at", "channel": "channel"}
        save(pd.DataFrame(contacts, columns=["id", "at", "channel"]), folder / f"contacts{suffix}")
    for key, value in (company or {}).items():
        settings[key] = settings.get(key, {}) | value if isinstance(value, dict) else value
    write_yaml(folder / "propensity.yaml", settings)
    write_yaml(folder / "products" / "offer.yaml", {"response_days": 14, "affinity": "none", **(product or {})})
    for name, (spec, rows) in tables.items():
        save(rows, folder / f"{name}{suffix}")
        write_yaml(folder / "features" / f"{name}.yaml", {"path": f"{name}{suffix}", **spec})
    return Workspace(folder)


def dataset_of(workspace, product="offer"):
    result = workspace.dataset(product, out=workspace.path / "dataset.parquet")
    table = pd.read_parquet(result.path)
    return table.assign(date=table.date.astype(str)), result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for_port(port):
    for _ in range(600):
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
            return
        time.sleep(0.2)
    pytest.fail(f"Nothing listens on port {port}")
