"""The `propensity cf` commands."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from propensity.api import cf
from propensity.cli import show
from propensity.cli.running import AsJson, dialect, reads_files, run

app = typer.Typer(no_args_is_help=True, help="Collaborative filtering on its own. It needs no workspace.")

_EVENTS = "The events"
_METHODS = (
    "means, item-knn, svd, nmf, mf, svdpp, fm, als, bpr, lmf, ease, neural, popular or blend. "
    "Settings may follow, as in mf:factors=20."
)
Methods = Annotated[list[str] | None, typer.Option("--method", metavar="NAME", help=f"{_METHODS} Repeat for more.")]
OneMethod = Annotated[str | None, typer.Option(metavar="NAME", help=_METHODS)]
Out = Annotated[Path, typer.Option(metavar="FILE", help=".csv, .parquet or .xlsx.")]


def _about(metavar: str, text: str) -> typer.models.OptionInfo:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=_EVENTS)


def _shared(
    *,
    context: typer.Context,
    train: Annotated[Path, _about("FILE", "One row for each purchase, view or rating.")],
    user: Annotated[str, _about("COLUMN", "The user's id.")],
    item: Annotated[str, _about("COLUMN", "The item's id.")],
    rating: Annotated[str | None, _about("COLUMN", "Left out, every row counts as interest.")] = None,
    time: Annotated[str | None, _about("COLUMN", "A date, a time or a Unix time.")] = None,
    weight: Annotated[str | None, _about("COLUMN", "A count or an amount, for als.")] = None,
    users: Annotated[Path | None, _about("FILE", "The user's id, and attributes.")] = None,
    items: Annotated[Path | None, _about("FILE", "The item's id, and attributes.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same result.")] = 0,
    as_json: AsJson = False,
) -> None:
    """The options of every command."""


def _command(call: Callable[..., Any], tell: Callable[[Any], None]) -> Callable[[Callable[..., None]], None]:
    """Make a command of a function that only declares its name, its help and its own options, all passed to `call`."""

    def register(declared: Callable[..., None]) -> None:
        def command(context: typer.Context, as_json: bool, **options: Any) -> None:
            given = {name: value for name, value in (options | dialect(context)).items() if value is not None}
            run(context, lambda workspace: call(progress=workspace.progress, **given), tell)

        parameters = [*inspect.signature(declared).parameters.values(), *inspect.signature(_shared).parameters.values()]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = declared.__annotations__ | _shared.__annotations__
        app.command(declared.__name__.strip("_"), help=declared.__doc__)(reads_files(command))

    return register


def _table(rows: list[dict[str, Any]]) -> None:
    if rows:
        cells = [[f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in row.values()] for row in rows]
        widths = [max(map(len, column)) for column in zip(rows[0], *cells, strict=True)]
        for line in (list(rows[0]), *cells):
            typer.echo("  ".join(map(str.ljust, line, widths, strict=True)).rstrip())


def _evaluated(result: cf.Evaluation) -> None:
    typer.echo(
        f"{result.events:,} events, {result.users:,} users, {result.items:,} items. "
        f"Tested on {result.split}: {result.tested:,} events."
    )
    _table(
        [
            {"method": name, **figures, "seconds": f"{figures['seconds']:.1f}"}
            for name, figures in result.methods.items()
        ]
    )
    show.notes(result.notes)


def _written(result: cf.Written | cf.Neighbours) -> None:
    if isinstance(result, cf.Neighbours):
        _table(result.similar)
    show.notes(result.notes)
    if result.path:
        typer.echo(f"Wrote {show.near(result.path)}: {result.rows:,} rows, by {', '.join(result.methods)}.")


@_command(cf.evaluate, _evaluated)
def evaluate(
    *,
    test: Annotated[Path | None, typer.Option(metavar="FILE", help="Test on these events.")] = None,
    folds: Annotated[int | None, typer.Option(metavar="N", help="Cross-validate in N folds.")] = None,
    test_from: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="Test on events from this day.")] = None,
    methods: Methods = None,
) -> None:
    """Compare methods on events that they have not seen. With only --time, those are the latest fifth."""


@_command(cf.predict, _written)
def predict(
    *,
    pairs: Annotated[Path, typer.Option(metavar="FILE", help="Users and items, in columns named as in --train.")],
    out: Out,
    methods: Methods = None,
) -> None:
    """Write a rating, or without --rating a score, for each given pair."""


@_command(cf.recommend, _written)
def recommend(
    *,
    out: Out,
    top: Annotated[int, typer.Option(metavar="N", help="Items for each user.")] = 10,
    for_users: Annotated[Path | None, typer.Option("--for", metavar="FILE", help="These users; else all.")] = None,
    method: OneMethod = None,
) -> None:
    """Write each user's best items among those that they do not have."""


@_command(cf.similar, _written)
def similar(
    *,
    to: Annotated[list[str] | None, typer.Option(metavar="ITEM", help="Repeat for more. Left out, every item.")] = None,
    top: Annotated[int, typer.Option(metavar="N", help="Neighbours for each item.")] = 10,
    metric: Annotated[str, typer.Option(metavar="NAME", help="cosine, or dot to favour popular items.")] = "cosine",
    out: Annotated[Path | None, typer.Option(metavar="FILE", help=".csv, .parquet or .xlsx; else printed.")] = None,
    method: OneMethod = None,
) -> None:
    """List the items that are most like others."""


@_command(cf.item_map, _written)
def map_(
    *,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The page, ending with .html.")] = Path("item-map.html"),
    category: Annotated[str | None, typer.Option(metavar="COLUMN", help="Of --items or --train: the colour.")] = None,
    label: Annotated[str | None, typer.Option(metavar="COLUMN", help="Of --items or --train: the name.")] = None,
    top: Annotated[int, typer.Option(metavar="N", help="Show the N most popular items.")] = 2000,
    method: OneMethod = None,
) -> None:
    """Draw a page on which items that appeal to the same users lie together."""
