"""The `propensity` command."""

import atexit
import gc
import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from propensity.cli import backtest, cf, models, sending, sent, show
from propensity.cli.options import Day, Out, Products, column
from propensity.cli.running import AsJson, dialect, reads_files, run

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

products_app = typer.Typer(no_args_is_help=True, help="Manage product files.")
for commands in (sending, sent, backtest):
    app.add_typer(commands.app)
app.add_typer(products_app, name="products")
app.add_typer(models.app, name="models")
app.add_typer(cf.app, name="cf")


@app.callback()
def options(
    workspace: Annotated[Path, typer.Option("-C", metavar="WORKSPACE", help="The workspace folder.")] = Path(),
) -> None:
    """Keep your sales while sending far fewer messages."""


@app.command()
def demo(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("propensity-demo"),
    customers: Annotated[int, typer.Option(min=5_000, help="Up to millions.")] = 20_000,
    products: Annotated[int, typer.Option(min=4, help="Those built from the logs.")] = 4,
    as_json: AsJson = False,
) -> None:
    """Write an example company and run everything on it."""
    from propensity.demo.run import Demo, run_demo

    def tell(result: Demo) -> None:
        show.built(result.build)
        sending.show_listed(result.target_list)
        sending.show_campaign(result.campaign)

    run(context, lambda workspace: run_demo(workspace, customers, products), tell, folder)


@app.command()
@reads_files
def init(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    table: Annotated[Path | None, typer.Option(metavar="FILE", help="Past contacts and their outcomes.")] = None,
    target: Annotated[str | None, column("The outcome.")] = None,
    positive: Annotated[str | None, typer.Option(metavar="VALUE", help="The outcome that is a response.")] = None,
    id: Annotated[str | None, column("The customer's id.")] = None,
    date: Annotated[str | None, column("The day of the contact.")] = None,
    channel: Annotated[str | None, column("How the customer was contacted.")] = None,
    ordered: Annotated[bool, typer.Option("--ordered", help="The rows are in time order, oldest first.")] = False,
    exclude: Annotated[list[str] | None, column("Not known before the contact. Repeat for more.")] = None,
    product: Annotated[str | None, typer.Option(metavar="NAME", help="The file's name, if left out.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a workspace from one labelled table, or a skeleton to fill in."""
    roles = {"positive": positive, "id": id, "date": date, "channel": channel, "product": product, **dialect(context)}
    run(
        context,
        lambda workspace: workspace.init(table, target, ordered=ordered, exclude=exclude or (), **roles),
        show.initialised,
        folder,
    )


@products_app.command("add")
def add_products(
    context: typer.Context,
    codes: Annotated[
        list[str] | None, typer.Argument(metavar="[CODE]...", help="As the purchase log has them.")
    ] = None,
    top: Annotated[int | None, typer.Option(metavar="N", min=1, help="The N with the most buyers.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write product files for codes in the purchase log."""
    run(context, lambda workspace: workspace.add_products(codes or (), top=top), show.added)


@app.command()
def check(context: typer.Context, products: Products = None, date: Day = None, as_json: AsJson = False) -> None:
    """Validate specs and data: keys, partitions, freshness, match rates."""
    raise typer.Exit(run(context, lambda workspace: workspace.check(products or (), date=date), show.checked).status)


@app.command()
def dataset(context: typer.Context, product: str, out: Out, as_json: AsJson = False) -> None:
    """Write a product's training table."""
    run(context, lambda workspace: workspace.dataset(product, out=out), show.training_table)


@app.command()
def build(
    context: typer.Context,
    products: Products = None,
    force: Annotated[bool, typer.Option("--force", help="Train even if nothing has changed.")] = False,
    as_of: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="Use only what was known before this day.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Train, calibrate, choose the cutoff and write the report."""
    if run(context, lambda workspace: workspace.build(products or (), force=force, as_of=as_of), show.built).failed:
        raise typer.Exit(1)


@app.command()
@reads_files
def monitor(
    context: typer.Context,
    products: Products = None,
    date: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="Left out, the day after the log ends.")
    ] = None,
    table: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Newer rows, for products built from a table.")
    ] = None,
    retrain: Annotated[bool, typer.Option("--retrain", help="Recalibrate or rebuild what has decayed.")] = False,
    as_json: AsJson = False,
) -> None:
    """Drift and live quality of each champion."""
    given = {"date": date, "table": table, "retrain": retrain, **dialect(context)}
    if any(
        health.failed
        for health in run(
            context, lambda workspace: workspace.monitor(products or (), **given), show.monitored
        ).products
    ):
        raise typer.Exit(1)


@app.command()
def assemble(
    context: typer.Context,
    date: Annotated[str, typer.Option(metavar="YYYY-MM-DD", help="The day of the contact.")],
    products: Products = None,
    as_json: AsJson = False,
) -> None:
    """Save a day's scoring data, for `score --assembled`."""
    run(context, lambda workspace: workspace.assemble(products or (), date=date), show.assembled)


@app.command()
def deploy(
    context: typer.Context,
    image: Annotated[str, typer.Option(help="A container image with propensity in it.")],
    out: Annotated[Path, typer.Option(metavar="DIR")],
    products: Products = None,
    together: Annotated[bool, typer.Option("--together", help="One workflow for all, sharing the assembly.")] = False,
    monitor: Annotated[bool, typer.Option("--monitor", help="Also a workflow for `monitor --retrain`.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write Argo Workflows manifests that score on a schedule."""
    run(
        context,
        lambda workspace: workspace.deploy(products or (), image=image, out=out, together=together, monitor=monitor),
        show.deployed,
    )


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a column's name must not crash an old Windows console
    # Searching the libraries' millions of objects for cycles, as they load and at exit, takes a third of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Each copy of OpenBLAS would keep a core spinning for a tenth of a second after it loads.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    app(prog_name="propensity")
