"""Results as the terminal shows them."""

import shlex
from collections.abc import Iterable
from pathlib import Path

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
