"""`propensity models`"""

from typing import Annotated

import typer

from propensity.api import results
from propensity.cli import show
from propensity.cli.running import AsJson, run

app = typer.Typer(no_args_is_help=True, help="Model versions, and which is champion.")


@app.command("list")
def list_models(
    context: typer.Context, products: Annotated[list[str] | None, typer.Argument()] = None, as_json: AsJson = False
) -> None:
    """Every version; the champion has a star."""

    def tell(result: results.ModelVersions) -> None:
        for row in result.versions:
            figures = (
                f"{row.built_at}  AUC {row.roc_auc:.3f}  {row.features} features" if row.roc_auc else row.built_at or ""
            )
            typer.echo(f"{'*' if row.champion else ' '} {row.product} v{row.version}  {figures}  {row.note}")

    run(context, lambda workspace: workspace.list_models(products or ()), tell)


@app.command()
def compare(
    context: typer.Context,
    product: str,
    versions: Annotated[list[str] | None, typer.Argument()] = None,
    as_json: AsJson = False,
) -> None:
    """Two versions on the rows that both held out; by default the champion and the newest other."""
    run(
        context,
        lambda workspace: workspace.compare_models(product, *(versions or ())),
        lambda result: typer.echo(result.verdict),
    )


def _promoted(result: results.Promotion) -> None:
    typer.echo(f"{result.product}: version {result.champion} is champion.")
    show.notes(result.notes)


@app.command()
def promote(context: typer.Context, product: str, version: str, as_json: AsJson = False) -> None:
    """Make a version the champion."""
    run(context, lambda workspace: workspace.promote(product, version), _promoted)


@app.command()
def rollback(context: typer.Context, product: str, as_json: AsJson = False) -> None:
    """Go back to the champion before this one."""
    run(context, lambda workspace: workspace.rollback(product), _promoted)
