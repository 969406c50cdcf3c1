"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Out = Annotated[Path, typer.Option(metavar="FILE", help=".csv, .parquet or .xlsx.")]
Products = Annotated[list[str] | None, typer.Argument(metavar="[PRODUCT]...", help="All, if left out.")]
Table = Annotated[Path | None, typer.Option(metavar="FILE", help="The customers to score.")]
ScoresFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Use these scores instead of the models.")]
Day = Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="The day of the contact.")]


def column(about: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="COLUMN", help=about)
