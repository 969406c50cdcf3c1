"""The `propensity` command."""

import atexit
import gc
import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from propensity.cli import cf, models, show
from propensity.cli.running import AsJson, dialect, reads_files, run

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

products_app = typer.Typer(no_args_is_help=True, help="Manage product files.")
app.add_typer(products_app, name="products")
app.add_typer(models.app, name="models")
app.add_typer(cf.app, name="cf")

Out = Annotated[Path, typer.Option(metavar="FILE", help=".csv, .parquet or .xlsx.")]
Products = Annotated[list[str] | None, typer.Argument(metavar="[PRODUCT]...", help="All, if left out.")]
Table = Annotated[Path | None, typer.Option(metavar="FILE", help="The customers to score.")]
ScoresFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Use these scores instead of the models.")]
Day = Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="The day of the contact.")]


def _column(about: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="COLUMN", help=about)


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
        show.listed(result.target_list)
        show.campaign(result.campaign)

    run(context, lambda workspace: run_demo(workspace, customers, products), tell, folder)


@app.command()
@reads_files
def init(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    table: Annotated[Path | None, typer.Option(metavar="FILE", help="Past contacts and their outcomes.")] = None,
    target: Annotated[str | None, _column("The outcome.")] = None,
    positive: Annotated[str | None, typer.Option(metavar="VALUE", help="The outcome that is a response.")] = None,
    id: Annotated[str | None, _column("The customer's id.")] = None,
    date: Annotated[str | None, _column("The day of the contact.")] = None,
    channel: Annotated[str | None, _column("How the customer was contacted.")] = None,
    exclude: Annotated[list[str] | None, _column("Not known before the contact. Repeat for more.")] = None,
    product: Annotated[str | None, typer.Option(metavar="NAME", help="The file's name, if left out.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a workspace from one labelled table, or a skeleton to fill in."""
    roles = {"positive": positive, "id": id, "date": date, "channel": channel, "product": product, **dialect(context)}
    run(
        context,
        lambda workspace: workspace.init(table, target, exclude=exclude or (), **roles),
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
    as_json: AsJson = False,
) -> None:
    """Train, calibrate, choose the cutoff and write the report."""
    if run(context, lambda workspace: workspace.build(products or (), force=force), show.built).failed:
        raise typer.Exit(1)


@app.command()
@reads_files
def score(
    context: typer.Context,
    products: Products = None,
    table: Table = None,
    scores: ScoresFile = None,
    date: Day = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help=".csv, .parquet or .xlsx; else in scores/.")] = None,
    assembled: Annotated[bool, typer.Option("--assembled", help="From what `assemble` saved.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write every customer's probability of responding."""
    run(
        context,
        lambda workspace: workspace.score(
            products or (), table=table, date=date, out=out, assembled=assembled, scores=scores, **dialect(context)
        ),
        show.scored,
    )


@app.command("list")
@reads_files
def target_list(
    context: typer.Context,
    product: str,
    out: Out,
    table: Table = None,
    scores: ScoresFile = None,
    date: Day = None,
    recall: Annotated[str | None, typer.Option(metavar="R", help="Keep this share of sales, such as 0.9.")] = None,
    lift: Annotated[str | None, typer.Option(metavar="L", help="Respond this many times as well as average.")] = None,
    top: Annotated[str | None, typer.Option(metavar="N", help="The best N customers.")] = None,
    share: Annotated[str | None, typer.Option(metavar="S", help="The best share of them, such as 20%.")] = None,
    keep: Annotated[list[str] | None, _column("Carry along, such as a phone number. Repeat for more.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write one product's ranked target list, with reasons."""
    given = {"recall": recall, "lift": lift, "top": top, "share": share, "scores": scores, **dialect(context)}
    run(
        context,
        lambda workspace: workspace.target_list(product, out=out, table=table, date=date, keep=keep or (), **given),
        show.listed,
    )


@app.command()
@reads_files
def campaign(
    context: typer.Context,
    name: str,
    scores: ScoresFile = None,
    commit: Annotated[bool, typer.Option("--commit", help="Record the lists as sent. This is final.")] = False,
    as_json: AsJson = False,
) -> None:
    """One list across all products, within consent, contact limits, capacity and budget."""
    run(
        context,
        lambda workspace: workspace.campaign(name, scores=scores, commit=commit, **dialect(context)),
        show.campaign,
    )


@app.command()
def why(context: typer.Context, name: str, id: list[str], as_json: AsJson = False) -> None:
    """Say why a customer is on or off a campaign."""
    run(context, lambda workspace: workspace.why(name, *id), show.story)


@app.command()
@reads_files
def readout(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="[CAMPAIGN]")] = None,
    table: Annotated[Path | None, typer.Option(metavar="FILE", help="An experiment run elsewhere.")] = None,
    arm: Annotated[str | None, _column("Each row's group.")] = None,
    control: Annotated[str | None, typer.Option(metavar="VALUE", help="The group that got nothing.")] = None,
    outcome: Annotated[str | None, _column("Yes or no, or money.")] = None,
    as_json: AsJson = False,
) -> None:
    """What a campaign achieved against its control group."""
    if name and not table:
        run(context, lambda workspace: workspace.readout(name), show.readout)
    else:
        given = {"arm": arm, "control": control, "outcome": outcome, **dialect(context)}
        run(context, lambda workspace: workspace.read_experiment(table, **given), show.experiment)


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
    app(prog_name="propensity")
