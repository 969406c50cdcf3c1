"""Writing a file that the user names. Every command comes here, so that none can replace what the workspace needs."""

import glob
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import pyarrow as pa

from propensity.specs.errors import InputError
from propensity.store.fingerprints import digest
from propensity.store.layout import COMPANY_FILE, Layout
from propensity.tables.atomic import atomic_folder, read_json, write_json
from propensity.tables.export import check_destination, export

SPEC_FOLDERS = ("products", "features", "campaigns")


@dataclass(frozen=True)
class WrittenOutput:
    """A file, or a folder of parts, that a command wrote. `erase` needs to find it again."""

    path: Path
    ids: list[str]  # its id columns
    made_from: str = ""


def guard(layout: Layout, path: Path, also_read: Iterable[Path | None]) -> None:
    """An error if the path is one that the command or a workspace reads, or has recorded."""
    for given in filter(None, also_read):
        _refuse_if_read(path, given, "a table that is read here")
    # The file may lie in another workspace than the command's own.
    enclosing = [Layout(folder) for folder in path.resolve().parents if (folder / COMPANY_FILE).is_file()]
    for workspace in {known.root.resolve(): known for known in (*enclosing, layout)}.values():
        _refuse_if_recorded(workspace, path)
        _refuse_if_named_in_specs(workspace, path)


class Output:
    """A place that is safe to write to. Making one is the check, so make it before the work."""

    def __init__(self, layout: Layout, path: Path, *also_read: Path | None, made_from: str = "") -> None:
        self.path, self._layout, self._made_from = path, layout, made_from
        self._ids: Sequence[str] = ()
        self._schema: pa.Schema | None = None
        self._stamp: tuple[int, int] | None = None
        self._held: pa.Table | None = None
        check_destination(path)
        guard(layout, path, also_read)

    def write(self, batches: Iterable[pa.Table], ids: Sequence[str]) -> int:
        """Returns the number of rows."""
        self._record(ids)
        return export(self._noting_schema(batches), self.path, ids)

    def folder_of_parts(self, ids: Sequence[str]) -> AbstractContextManager[Path]:
        self._record(ids)
        return atomic_folder(self.path)

    def rows(self) -> pa.Table:
        """What was written, less whatever `erase` or `recheck` has taken out since. Ids are text."""
        from propensity.tables.exported import read_exported

        if self.path.exists() and self._record_stamp() == self._stamp:
            return read_exported(self.path, self._schema, self._ids)
        if self._held is None:
            raise InputError(
                f"{self.path}: has been replaced or removed since this result was made. Run the command again, "
                "with an `out=` of its own."
            )
        return self._held

    def hold(self) -> None:
        """Keep the rows in memory too, where the user chose no name and so cannot know when the file is replaced."""
        self._held = self.rows()

    def _noting_schema(self, batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
        for batch in batches:
            if self._schema is None:
                self._schema = batch.schema
            yield batch

    def _record_stamp(self) -> tuple[int, int] | None:
        """It changes whenever a command writes to this path."""
        with suppress(OSError):
            state = _record_file(self._layout, self.path).stat()
            return state.st_ino, state.st_mtime_ns
        return None

    def _record(self, ids: Sequence[str]) -> None:
        """Before the file appears, so that no kill can leave one that is not known."""
        layout = self._layout
        if (layout.root / COMPANY_FILE).is_file() or layout.spec_files("products"):
            with suppress(OSError):  # a read-only workspace can still be scored
                record = {"path": portable_name(layout, self.path), "ids": list(ids), "made_from": self._made_from}
                write_json(_record_file(layout, self.path), record)
        self._ids, self._stamp = ids, self._record_stamp()


def portable_name(layout: Layout, path: Path) -> str:
    """Relative to the workspace if it lies there, so that it still holds when the workspace is moved."""
    root, path = layout.root.resolve(), path.parent.resolve() / path.name
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _record_file(layout: Layout, path: Path) -> Path:
    return layout.root / ".outputs" / f"{digest(portable_name(layout, path).casefold())}.json"


def _read_record(layout: Layout, file: Path) -> WrittenOutput | None:
    with suppress(OSError, ValueError):
        record = read_json(file)
        if (path := layout.root / record["path"]).exists():
            return WrittenOutput(path, record["ids"], record["made_from"])
    return None


def written_outputs(layout: Layout) -> list[WrittenOutput]:
    """Those that are still there."""
    records = (_read_record(layout, file) for file in sorted((layout.root / ".outputs").glob("*.json")))
    return list(filter(None, records))


def default_path(layout: Layout, stem: str, made_from: str) -> Path:
    """In scores/. Where that name holds the scores of something else, it gains a mark of what these were made from."""
    usual, marked = (layout.scores / f"{name}.parquet" for name in (stem, f"{stem}-{digest(made_from)[:8]}"))
    earlier = _read_record(layout, _record_file(layout, usual))
    return marked if earlier and earlier.made_from != made_from else usual


def _parts(path: Path) -> tuple[str, ...]:
    """Letter case is ignored, as macOS and Windows do."""
    return tuple(part.casefold() for part in path.parts)


def _is_covered(parts: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    """Whether the pattern matches the path, or a folder that holds it."""
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_is_covered(parts[skipped:], pattern[1:]) for skipped in range(len(parts) + 1))
    matches = bool(parts) and (parts[0] == pattern[0] or fnmatch(parts[0], pattern[0]))
    return matches and _is_covered(parts[1:], pattern[1:])


def _refuse_if_read(path: Path, source: Path, what: str) -> None:
    """A new file that a glob or a folder would take in is refused too: the next run would read it as data."""
    patterns = {source.resolve(), source.parent.resolve() / source.name}
    if path.exists() and glob.has_magic(str(source)):  # the glob's files may be links
        patterns |= {Path(match).resolve() for match in glob.glob(str(source), recursive=True)}
    spellings = {path.resolve(), path.parent.resolve() / path.name}
    if any(_is_covered(_parts(spelling), _parts(pattern)) for spelling in spellings for pattern in patterns):
        fate = "would be lost" if path.exists() else "would be read as part of it from then on"
        raise InputError(f"{path}: belongs to {what}, and {fate}. Write to another file.")
    if path.is_dir() and source.resolve().is_relative_to(path.resolve()):
        raise InputError(f"{path}: holds {what}, which would be lost. Write to another file.")


def _paths_in(settings: Any) -> Iterator[str]:
    """Every file that a spec names. It is not validated, since a spec with a mistake still needs its files."""
    if isinstance(settings, list):
        for item in settings:
            yield from _paths_in(item)
    elif isinstance(settings, dict):
        for key, value in settings.items():
            if key.lower() in ("path", "table") and isinstance(value, str):
                yield value
            yield from _paths_in(value)


def _refuse_if_named_in_specs(layout: Layout, path: Path) -> None:
    specs = [layout.root / COMPANY_FILE, *(file for name in SPEC_FOLDERS for file in layout.spec_files(name).values())]
    for spec in filter(Path.is_file, specs):
        try:
            document = layout.document(spec)
        except InputError as error:
            if path.exists() and not _read_record(layout, _record_file(layout, path)):
                raise InputError(f"{error} Until then, {path} is not replaced, since that spec may need it.") from None
            continue
        for named in _paths_in(document.settings):
            source = layout.root / Path(named.replace("\\", "/")).expanduser()
            _refuse_if_read(path, source, f'"{named}", which {document.name} reads')


def _refuse_if_recorded(layout: Layout, path: Path) -> None:
    resolved = path.resolve()
    for folder in (layout.ledger, layout.models, layout.root / "mlruns"):
        if _parts(resolved)[: len(folder.resolve().parts)] == _parts(folder.resolve()):
            raise InputError(f"{path}: is in {folder.name}/, which propensity keeps. Write to another folder.")
    for folder in resolved.parents[:2]:  # a campaign's files lie at most this deep
        with suppress(OSError, ValueError, KeyError, TypeError):
            manifest = read_json(folder / "manifest.json")
            if resolved.relative_to(folder).as_posix().casefold() in map(str.casefold, manifest["files"]):
                raise InputError(
                    f'{path}: is a file of the campaign "{manifest["campaign"]}", and would be lost. Write to another file.'
                )
