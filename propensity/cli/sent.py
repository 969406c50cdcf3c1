"""Commands about a campaign that is committed."""

from pathlib import Path
from typing import Annotated, Any

import typer

from propensity.api import results
from propensity.cli.options import column
from propensity.cli.running import AsJson, dialect, reads_files, run
from propensity.cli.show import near, notes

app = typer.Typer()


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
