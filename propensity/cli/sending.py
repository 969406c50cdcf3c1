"""`score`, `list`, `campaign` and `why`."""

from pathlib import Path
from typing import Annotated

import typer

from propensity.api import results
from propensity.cli.options import Day, Out, Products, ScoresFile, Table, column
from propensity.cli.running import AsJson, dialect, reads_files, run
from propensity.cli.show import near, notes

app = typer.Typer()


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
        show_scored,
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
    keep: Annotated[list[str] | None, column("Carry along, such as a phone number. Repeat for more.")] = None,
    commit: Annotated[str | None, typer.Option(metavar="NAME", help="Record it as sent, less a control group.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write one product's ranked target list, with reasons."""
    given = {
        "recall": recall,
        "lift": lift,
        "top": top,
        "share": share,
        "scores": scores,
        "commit": commit,
        **dialect(context),
    }
    run(
        context,
        lambda workspace: workspace.target_list(product, out=out, table=table, date=date, keep=keep or (), **given),
        show_listed,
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
        show_campaign,
    )


@app.command()
def why(context: typer.Context, name: str, id: list[str], as_json: AsJson = False) -> None:
    """Say why a customer is on or off a campaign."""
    run(context, lambda workspace: workspace.why(name, *id), show_story)


def show_scored(result: results.Scores) -> None:
    for product in result.products:
        typer.echo(f"{product.product}: {product.rows:,} scores, {product.selected:,} selected")
        for reason, count in product.left_out.items():
            typer.echo(f"  Not scored, {reason}: {count:,}")
        for reason, count in product.left_off.items():
            typer.echo(f"  Left off, {reason}: {count:,}")
    notes(result.notes)
    typer.echo(f"Wrote {near(result.path)}")


def show_listed(result: results.TargetList) -> None:
    expected = ""
    if result.expected_responses is not None:
        number = f"about {result.expected_responses:,.0f}"
        expected = f", from whom {number} responses are expected"
        if result.buys_anyway:
            expected = f", of whom {number} would buy anyway"
        if result.goal == "lapse":
            expected = f", of whom {number} are expected to lapse"
        if result.responses_range:
            expected += " (90% range {:,.0f} to {:,.0f})".format(*result.responses_range)
    typer.secho(f"{result.product}: {result.rows:,} of {result.candidates:,} customers{expected}.", bold=True)
    if result.buys_anyway:
        typer.echo("It has no contact log, so only a control group can show what contacting them adds.")
    if result.committed:
        typer.echo(
            f"Committed as {result.committed}. {result.controls:,} more were chosen, and are held back as controls."
        )
    for reason, count in result.left_off.items():
        typer.echo(f"Left off, {reason}: {count:,}")
    notes(result.notes)
    typer.echo(f"Wrote {near(result.path)}")


def show_campaign(result: results.CampaignRun) -> None:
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


def show_story(result: results.Story) -> None:
    for line in result.story:
        typer.secho(line, bold=True)
    for name, fate in {**result.products, **result.channels}.items():
        typer.echo(f"  {name}: {fate}")
