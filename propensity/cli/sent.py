"""Commands about a campaign that is committed."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from propensity.amendments.results import Amended, Erased
from propensity.api import results
from propensity.cli.options import column
from propensity.cli.running import AsJson, dialect, reads_files, run
from propensity.cli.show import near, notes

app = typer.Typer()

CampaignName = Annotated[str, typer.Argument(metavar="CAMPAIGN")]


@app.command()
def recheck(context: typer.Context, name: CampaignName, as_json: AsJson = False) -> None:
    """Before sending a committed campaign: withdraw whoever a rule stops by now."""
    run(context, lambda workspace: workspace.recheck(name), show_amended)


@app.command()
def cancel(context: typer.Context, name: CampaignName, as_json: AsJson = False) -> None:
    """Record that a committed campaign was never sent."""
    run(context, lambda workspace: workspace.cancel(name), show_amended)


@app.command()
@reads_files
def erase(
    context: typer.Context,
    customers: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="A composite id has commas.")] = None,
    ids: Annotated[Path | None, typer.Option(metavar="FILE", help="A file of the ids.")] = None,
    as_json: AsJson = False,
) -> None:
    """Remove customers from everything that propensity has written."""
    run(context, lambda workspace: workspace.erase(*customers or (), ids=ids, **dialect(context)), show_erased)


@app.command()
@reads_files
def readout(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="[CAMPAIGN]")] = None,
    outcomes: Annotated[Path | None, typer.Option(metavar="FILE", help="Who bought, with no purchase log.")] = None,
    table: Annotated[Path | None, typer.Option(metavar="FILE", help="An experiment run elsewhere.")] = None,
    arm: Annotated[str | None, column("Each row's group.")] = None,
    control: Annotated[str | None, typer.Option(metavar="VALUE", help="The group that got nothing.")] = None,
    outcome: Annotated[str | None, column("Yes or no, or money.")] = None,
    stratum: Annotated[str | None, column("Compare within each wave or segment.")] = None,
    as_json: AsJson = False,
) -> None:
    """What a campaign achieved against its control group."""
    given = {"arm": arm, "control": control, "outcome": outcome, "stratum": stratum}
    if (name or outcomes) and (table or any(given.values())):
        raise typer.BadParameter("Give either a campaign, perhaps with --outcomes, or --table with its columns.")
    if name:
        run(context, lambda workspace: workspace.readout(name, outcomes=outcomes, **dialect(context)), show_readout)
    else:
        given |= dialect(context)
        run(context, lambda workspace: workspace.read_experiment(table, **given), show_experiment)


def show_amended(result: Amended) -> None:
    typer.secho(result.verdict, bold=True)
    for rule, offers in result.by_rule.items():
        typer.echo(f"  {rule}: {offers:,}")
    notes(result.notes)
    for path in result.lists:
        typer.echo(f"Send {near(path)}")


def show_erased(result: Erased) -> None:
    typer.secho(
        f"Customers found: {result.customers:,}. Files rewritten without them: {len(result.files):,}.", bold=True
    )
    if result.not_found:
        notes([f"Ids found nowhere: {result.not_found:,}. They were erased already, or are spelt differently here."])
    if result.still_in:
        typer.echo("These are yours, and were not changed. They still hold them, so a later list can too:")
        for line in _by_table(result.still_in):
            typer.echo(f"  {line}")
    notes(result.notes)


def _by_table(files: list[str]) -> list[str]:
    """A table's daily partitions would fill many screens."""
    tables: dict[str, list[str]] = {}
    for file in files:
        tables.setdefault(re.sub(r"[/\\][^/\\]+=[^/\\]*[/\\].*", "", file), []).append(file)
    return [
        partitions[0] if len(partitions) == 1 else f"{table}: {len(partitions):,} files, which --json names"
        for table, partitions in tables.items()
    ]


def _difference(figures: dict[str, Any], scale: float = 100, unit: str = " points") -> str:
    if figures["uplift"] is None:
        return figures["conclusion"]
    low, middle, high = (scale * figures[key] for key in ("uplift_low", "uplift", "uplift_high"))
    return f"{middle:+.2f}{unit} ({low:+.2f} to {high:+.2f}): {figures['conclusion']}"


def show_readout(result: results.Readout) -> None:
    typer.secho(result.verdict, bold=True)
    for name, figures in result.products.items():
        typer.echo(f"  {name}: {_difference(figures)}")
    if len(result.channels) > 1:
        for name, figures in result.channels.items():
            typer.echo(f"  by {name}: {_difference(figures)}")
    notes(result.warnings)
    typer.echo(f"Report: {near(result.report)}")


def show_experiment(result: results.ExperimentReadout) -> None:
    scale, unit, pattern = (1, "", ",.2f") if result.outcome_is_money else (100, " points", ".2%")
    for name, figures in result.arms.items():
        against = "the control" if name == result.control else _difference(figures, scale, unit)
        typer.echo(f"{name}: {figures['rows']:,} rows, {figures['rate'] or 0:{pattern}}; {against}")
    notes(result.warnings)
