"""`backtest`."""

from typing import TYPE_CHECKING, Annotated

import typer

from propensity.cli import show
from propensity.cli.options import Products
from propensity.cli.running import AsJson, run
from propensity.specs.words import WORDS

if TYPE_CHECKING:
    from propensity.backtest.results import Backtest

app = typer.Typer()


@app.command()
def backtest(
    context: typer.Context,
    products: Products = None,
    periods: Annotated[int, typer.Option(metavar="N", help="How many of the latest periods to replay.")] = 3,
    rules: Annotated[
        list[str] | None,
        typer.Option("--rule", metavar="EXPR", help="Your own ranking, as SQL, highest first. May be repeated."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Replay past periods, and set the model's list beside simple rules and your own."""
    run(context, lambda workspace: workspace.backtest(products or (), periods=periods, rules=rules or ()), _show)


def _show(result: Backtest) -> None:
    for name, product in result.products.items():
        typer.secho(f"{name}: {product.verdict}", bold=True)
        words = WORDS[product.goal]
        for period in product.periods:
            start = period.date or f"row {period.first_row:,}"
            typer.echo(
                f"  From {start}: {period.share:.0%} of the customers, {period.recall:.0%} of the {words.sales}; "
                f"{period.predicted:,.0f} predicted, {period.actual:,.0f} {words.sold}"
            )
        show.notes(product.notes)
    show.notes(f'Skipped "{name}". {reason}' for name, reason in result.skipped.items())
    if result.report:
        typer.echo(f"Report: {show.near(result.report)}")
