"""What every command shares: progress, output and the exit status."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from propensity import InputError, LateDataError, Workspace
from propensity.cli.show import near

NAMED_FILES = 12

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document; progress goes to standard error.")]
_DIALECT = {
    "separator": "Such as ; or tab.",
    "decimal": "The decimal mark: . or ,",
    "encoding": "Such as cp1252.",
    "date_format": "Such as %d/%m/%Y.",
    "sheet": "The workbook's sheet.",
}


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags that say how a file was saved. It gets their values from `dialect`."""

    @wraps(command)
    def with_flags(**given: Any) -> None:
        command(**{name: value for name, value in given.items() if name not in _DIALECT})

    panel = "How the file was saved (worked out if left out)"
    flags = {
        name: Annotated[str | None, typer.Option(help=about, rich_help_panel=panel)] for name, about in _DIALECT.items()
    }
    added = [Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=flag) for name, flag in flags.items()]
    with_flags.__signature__ = Signature([*signature(command).parameters.values(), *added])  # type: ignore[attr-defined]
    with_flags.__annotations__ = command.__annotations__ | flags
    return with_flags


def dialect(context: typer.Context) -> dict[str, Any]:
    return {name: context.params[name] for name in _DIALECT}


@contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    if not sys.stderr.isatty():
        yield lambda stage: print(stage, file=sys.stderr, flush=True)
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("starting")
        yield lambda stage: bar.update(task, description=stage)


def run[R](
    context: typer.Context, call: Callable[[Workspace], R], show: Callable[[R], None], folder: Path | None = None
) -> R:
    as_json = context.params["as_json"]
    root = context.find_root().params["workspace"]
    from propensity.tables.atomic import journal

    try:
        # Whatever a library prints must not end up inside the JSON.
        with journal() as published, _progress() as progress, redirect_stdout(sys.stderr):
            workspace = Workspace(Path(root, folder or ""), progress)
            result = call(workspace)
            _finish_interrupted(workspace.path)
    except InputError as error:
        _fail(str(error), 75 if isinstance(error, LateDataError) else 2, as_json)
    except OSError as error:
        _fail(
            f"{error.filename or root}: {error.strerror or error}. {_what_was_done(published)} Check that the disk has "
            "room, that you may write there and that no program has the file open, then run the command again.",
            1,
            as_json,
        )
    if as_json:
        print(json.dumps(asdict(result), indent=1, default=str))  # type: ignore[call-overload]
    else:
        show(result)
    return result


def _finish_interrupted(root: Path) -> None:
    if (root / "models").is_dir():  # commands that need no workspace are spared the import
        from propensity.tracking.runs import finish_interrupted

        for note in finish_interrupted(root):
            print(note, file=sys.stderr)


def _what_was_done(published: list[Path]) -> str:
    paths = [path for path in dict.fromkeys(published) if not {".cache", ".outputs"} & set(path.parts)]
    paths = [path for path in paths if path.exists()]  # others were only steps toward a draft
    if not paths:
        return "Nothing was written or overwritten."
    names = ", ".join(near(path) for path in paths[:NAMED_FILES])
    more = f" and {len(paths) - NAMED_FILES:,} more" if len(paths) > NAMED_FILES else ""
    recorded = " The ledger has recorded it." if any(path.parent.name == "ledger" for path in paths) else ""
    return f"Before that, these were written whole: {names}{more}.{recorded} Everything else is as it was."


def _fail(message: str, status: int, as_json: bool) -> NoReturn:
    print(message, file=sys.stderr)
    if as_json:
        print(json.dumps({"error": message, "status": status}))
    raise typer.Exit(status)
