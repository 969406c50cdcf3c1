"""`demo`: write the example company, and run everything on it."""

from dataclasses import dataclass
from pathlib import Path

from propensity.api.results import Build, CampaignRun, TargetList
from propensity.api.workspace import Workspace
from propensity.demo.company import TODAY, write_company
from propensity.demo.world import World


@dataclass
class Demo:
    """Where the example company was written, and what was run on it."""

    workspace: Path
    build: Build
    target_list: TargetList
    campaign: CampaignRun


def run_demo(workspace: Workspace, customers: int = 20_000, products: int = 4) -> Demo:
    workspace.progress("writing the example company")
    write_company(workspace.path, World(customers, products))
    built = workspace.build()
    workspace.score(date=TODAY)
    listed = workspace.target_list("roaming", date=TODAY, out=workspace.path / "lists" / "roaming.csv", keep="phone")
    return Demo(workspace.path, built, listed, workspace.campaign("march"))
