"""From a source's path to a table: one file, a glob, or a folder of `key=value` partitions."""

import glob
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from propensity.specs.errors import InputError, suggestion
from propensity.specs.source import Place
from propensity.tables.formats import TABLE_SUFFIXES, open_file
from propensity.tables.table import Table


def open_files(source: Place, root: Path) -> Table:
    files = source_files(source.label, root)
    if files == [root / _portable(source.label, root)]:
        return open_file(files[0], source.label, source)
    return FileSet(files, source, root)


def _portable(path: str, root: Path) -> Path:
    """A spec written on Windows has backslashes, and should work on the server too."""
    return Path(path if (root / path).exists() else path.replace("\\", "/")).expanduser()


def source_files(path: str, root: Path) -> list[Path]:
    given = _portable(path, root)
    full = root / given
    if full.is_file():
        return [full]
    matches = (
        [full] if full.is_dir() else [root / match for match in glob.glob(str(given), root_dir=root, recursive=True)]
    )
    files = {match for match in matches if match.is_file() and _is_visible(match.name)} | {
        file
        for folder in matches
        for file in folder.rglob("*")
        if file.is_file()
        and file.suffix.lower() in TABLE_SUFFIXES
        and all(_is_visible(part) for part in file.relative_to(folder).parts)
    }
    if files:
        return sorted(files)
    if full.is_dir():
        raise InputError(f"{path}: this folder holds no CSV, xlsx or Parquet file. Check the path.")
    neighbours = sorted(file.name for file in full.parent.glob("*") if file.suffix.lower() in TABLE_SUFFIXES)
    advice = suggestion(full.name, neighbours) if neighbours else "Check the path."
    raise InputError(f"{path}: no such file (looked for {full}). {advice}")


def file_label(file: Path, root: Path) -> str:
    """For messages."""
    return file.relative_to(root).as_posix() if file.is_relative_to(root) else str(file)


def _is_visible(name: str) -> bool:
    """Spark's markers, Excel's lock files and unfinished writes are not data."""
    return not name.startswith((".", "_", "~$"))


def partition_values(file: Path, source_path: str, root: Path) -> dict[str, str]:
    """The `key=value` folders between the source's path and one of its files."""
    fixed = 0
    for part in (root / _portable(source_path, root)).parts:
        if glob.has_magic(part):
            break
        fixed += 1
    pairs = (part.split("=", 1) for part in file.parent.parts[fixed:] if "=" in part)
    return {key: "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}


class FileSet(Table):
    """Several files with the same columns, one after another. Partition folders become columns."""

    def __init__(self, files: list[Path], source: Place, root: Path) -> None:
        super().__init__(source.label)
        self._files, self._source, self._root = files, source, root
        first, partition = self._open(files[0])
        self.separator = first.separator
        self.columns = [*first.columns, *(key for key in partition if first.lookup(key) is None)]

    def _open(self, file: Path) -> tuple[Table, dict[str, str]]:
        table = open_file(file, file_label(file, self._root), self._source)
        return table, partition_values(file, self.name, self._root)

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        for file in self._files:
            table, partition = self._open(file)
            spelt = {name: table.find(name, f"the rest of {self.name}") for name in columns if name not in partition}
            for batch in table.batches(list(spelt.values()) or table.columns[:1]):
                yield pa.table(
                    {
                        name: batch[spelt[name]] if name in spelt else pa.repeat(partition[name], len(batch))
                        for name in columns
                    }
                )
            for note in table.notes:
                self.note(note)

    def locate(self, row: int) -> str:
        for file in self._files:
            table, _ = self._open(file)
            rows = sum(len(batch) for batch in table.batches(table.columns[:1]))
            if row < rows:
                return table.locate(row)
            row -= rows
        return self.name
