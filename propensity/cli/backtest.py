"""`backtest`."""

import typer

app = typer.Typer()
