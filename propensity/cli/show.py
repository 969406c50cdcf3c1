"""Results as the terminal shows them."""

import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import typer

from propensity.api import results


def near(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def notes(lines: Iterable[str]) -> None:
    for line in lines:
        typer.secho(line, fg="yellow")


def initialised(result: results.Initialised) -> None:
    for file in result.files:
        typer.echo(f"Wrote {near(file)}")
    if result.table:
        typer.echo(f"Builds will read {near(result.table)}")
    for note in result.notes:
        typer.echo(note)
    if result.product:
        typer.echo(f"Next: propensity -C {shlex.quote(near(result.workspace))} build")


def built(result: results.Build) -> None:
    for product in result.products:
        if product.error:
            typer.secho(f"{product.product}: failed. {product.error}", fg="red", err=True)
            continue
        typer.secho(f"{product.product}: {product.status}, version {product.version}", bold=True)
        notes(product.warnings)
        typer.echo(" ".join(filter(None, [product.verdict, product.decision])))
        if product.report:
            typer.echo(f"Report: {near(product.report)}")
    if len(result.products) > 1:
        typer.echo(f"All products: {near(result.index)}")


def scored(result: results.Scores) -> None:
    for product in result.products:
        typer.echo(f"{product.product}: {product.rows:,} scores, {product.selected:,} selected")
        for reason, count in product.left_out.items():
            typer.echo(f"  Not scored, {reason}: {count:,}")
        for reason, count in product.left_off.items():
            typer.echo(f"  Left off, {reason}: {count:,}")
    notes(result.notes)
    typer.echo(f"Wrote {near(result.path)}")


def listed(result: results.TargetList) -> None:
    typer.secho(
        f"{result.product}: {result.rows:,} of {result.candidates:,} customers, "
        f"from whom about {result.expected_responses:,.0f} responses are expected.",
        bold=True,
    )
    for reason, count in result.left_off.items():
        typer.echo(f"Left off, {reason}: {count:,}")
    notes(result.notes)
    typer.echo(f"Wrote {near(result.path)}")


def added(result: results.ProductsAdded) -> None:
    for file in result.files:
        typer.echo(f"Wrote {near(file)}")
    notes(result.notes)


def checked(result: results.Check) -> None:
    colours = {"ok": None, "warning": "yellow", "late": "red", "error": "red"}
    for finding in result.findings:
        text = finding.message if finding.subject in finding.message else f"{finding.subject}: {finding.message}"
        typer.secho(f"{finding.level:8}{text}", fg=colours[finding.level], err=colours[finding.level] == "red")


def training_table(result: results.TrainingTable) -> None:
    for what, counts in {**result.reconciliation, "rows with nothing in a feature table": result.missing}.items():
        if any(counts.values()):
            typer.secho(what.capitalize(), bold=True)
        for heading, count in counts.items():
            if count:
                typer.echo(f"{count:>14,}  {heading}")
    notes(result.notes)
    typer.echo(f"Wrote {result.rows:,} rows to {near(result.path)}")


def campaign(result: results.CampaignRun) -> None:
    typer.secho(f"{result.campaign}: {result.verdict}", bold=True)
    for limit in result.outlook["limits"]:
        if limit["binds"]:
            typer.echo(f"Held by {limit['name']}: one more is worth {limit['worth_of_one_more']:.3g}")
    if detectable := result.outlook["detectable_uplift"]:
        typer.echo(
            f"{result.outlook['controls']:,} controls can detect a rise in response of {100 * detectable:.2f} points."
        )
    notes(result.notes)
    for file in result.lists:
        typer.echo(f"List: {near(file)}")
    typer.echo(f"Report: {near(result.report)}")
    typer.echo(
        "Committed."
        if result.committed
        else "This is a draft. Run it again with --commit, and send the lists that it writes."
    )


def story(result: results.Story) -> None:
    for line in result.story:
        typer.secho(line, bold=True)
    for name, fate in {**result.products, **result.channels}.items():
        typer.echo(f"  {name}: {fate}")


def _difference(figures: dict[str, Any], scale: float = 100, unit: str = " points") -> str:
    if figures["uplift"] is None:
        return figures["conclusion"]
    low, middle, high = (scale * figures[key] for key in ("uplift_low", "uplift", "uplift_high"))
    return f"{middle:+.2f}{unit} ({low:+.2f} to {high:+.2f}): {figures['conclusion']}"


def readout(result: results.Readout) -> None:
    typer.secho(result.verdict, bold=True)
    for name, figures in result.products.items():
        typer.echo(f"  {name}: {_difference(figures)}")
    notes(result.warnings)
    typer.echo(f"Report: {near(result.report)}")


def experiment(result: results.ExperimentReadout) -> None:
    scale, unit, pattern = (1, "", ",.2f") if result.outcome_is_money else (100, " points", ".2%")
    for name, figures in result.arms.items():
        against = "the control" if name == result.control else _difference(figures, scale, unit)
        typer.echo(f"{name}: {figures['rows']:,} rows, {figures['rate'] or 0:{pattern}}; {against}")
    notes(result.warnings)


def monitored(result: results.Monitoring) -> None:
    for health in result.products:
        typer.secho(f"{health.product}: {health.verdict}", bold=True)
        for line in (*health.reasons, *([health.action] if health.action else [])):
            typer.echo(f"  {line}")
    typer.echo(f"Report: {near(result.report)}")


def assembled(result: results.Assembly) -> None:
    notes(result.notes)
    typer.echo(f"Wrote {near(result.path)}")


def deployed(result: results.Deployed) -> None:
    for file in result.files:
        typer.echo(f"Wrote {near(file)}")
    if result.secret_keys:
        typer.echo(f"The Secret needs the keys {', '.join(result.secret_keys)}.")
    notes(result.notes)
