"""From a source's path to a table: one file, a glob, or a folder of `key=value` partitions."""

import glob
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from propensity.specs.errors import InputError, suggestion
from propensity.specs.source import Place
from propensity.tables import lakes, listing
from propensity.tables.delta import LOG_FOLDER, DeltaEntry, DeltaFile, live_files
from propensity.tables.formats import PARQUET_SUFFIXES, TABLE_SUFFIXES, open_file
from propensity.tables.overlap import group_exports
from propensity.tables.table import Table


@dataclass(frozen=True)
class DataFile:
    """One file of a source."""

    path: Path
    folders: dict[str, str]  # the `key=value` folders between the source's path and the file
    is_parquet: bool
    delta: DeltaEntry | None = None

    @property
    def partition(self) -> dict[str, str]:
        """The columns that have one value for the whole file, and are not in it."""
        return self.folders | self.delta.partition if self.delta else self.folders

    @property
    def is_plain_parquet(self) -> bool:
        """Whether any reader of Parquet would get the right rows from it."""
        return self.is_parquet and (not self.delta or (self.delta.is_as_stored and self.partition == self.folders))

    def open(self, label: str, source: Place) -> Table:
        if not self.is_parquet:
            return open_file(self.path, label, source)
        from propensity.tables.parquet import ParquetFile

        table = ParquetFile(self.path, label)
        return DeltaFile(table, self.delta) if self.delta else table


def open_files(source: Place, root: Path, files: Sequence[DataFile] | None = None) -> Table:
    """`files` are those to read, if not all of the source's."""
    files = files or data_files(source.location, root)
    if [file.path for file in files] == [root / _portable(source.location, root)]:
        return files[0].open(source.label, source)
    return FileSet(files, source, root)


def _portable(path: str, root: Path) -> Path:
    """A spec written on Windows has backslashes, and should work on the server too."""
    return Path(path if (root / path).exists() else path.replace("\\", "/")).expanduser()


def source_files(path: str, root: Path) -> list[Path]:
    return [file.path for file in data_files(path, root)]


def data_files(path: str, root: Path) -> list[DataFile]:
    given = _portable(path, root)
    full = root / given
    if listing.is_file(full):
        return [DataFile(full, {}, _is_parquet(full))]
    named, inside = _matches(given, root)
    entries: dict[Path, DeltaEntry] = {}
    tables = lakes.delta_folders(named | inside, path)
    for table in tables:
        entries |= live_files(table, path)
    # A Delta table may have files under names that would otherwise be hidden.
    inside |= {file for file in entries if file.is_relative_to(full)}
    files = []
    for file in sorted(named | inside):
        if file not in entries and any(map(file.is_relative_to, tables)):
            continue
        is_parquet = _is_parquet(file)
        if is_parquet or file in named or file.suffix.lower() in TABLE_SUFFIXES:
            files.append(DataFile(file, _folder_values(file, full), is_parquet, entries.get(file)))
        else:
            lakes.refuse_unread_part(file, file_label(file, root))
    if files:
        return files
    if tables or (full / LOG_FOLDER).is_dir():
        raise InputError(f"{path}: the Delta table has no rows there. Check the path, and the job that fills it.")
    if full.is_dir():
        raise InputError(f"{path}: this folder holds no CSV, xlsx or Parquet file. Check the path.")
    neighbours = sorted(file.name for file in full.parent.glob("*") if file.suffix.lower() in TABLE_SUFFIXES)
    advice = suggestion(full.name, neighbours) if neighbours else "Check the path."
    raise InputError(f"{path}: no such file (looked for {full}). {advice}")


def _matches(given: Path, root: Path) -> tuple[set[Path], set[Path]]:
    """The files that a folder or a glob names itself, and those inside the folders that it names."""
    matches = [root / given]
    if not matches[0].is_dir():
        spelt_out = set(given.parts)
        matches = listing.matching(
            given, root, lambda match: not any(map(lakes.is_work_folder, set(match.parts) - spelt_out))
        )
    named = {match for match in matches if _is_visible(match.name) and listing.is_file(match)}
    inside = set()
    for match in set(matches) - named:
        for folder, names in listing.walk(match, _is_visible):
            inside |= {folder / name for name in names if listing.is_file(folder / name)}
    return named, inside


def _is_parquet(file: Path) -> bool:
    """Hive, Trino and Redshift give their files no suffix."""
    if file.suffix.lower() in TABLE_SUFFIXES:
        return file.suffix.lower() in PARQUET_SUFFIXES
    try:
        with file.open("rb") as content:
            return content.read(4) == b"PAR1"
    except OSError:  # whoever goes on to read it says so
        return False


def file_label(file: Path, root: Path) -> str:
    """For messages."""
    return file.relative_to(root).as_posix() if file.is_relative_to(root) else str(file)


def _is_visible(name: str) -> bool:
    """Spark's markers, Excel's lock files and unfinished writes are not data."""
    return not name.startswith((".", "_", "~$")) or (name.startswith("_") and "=" in name)


def _folder_values(file: Path, source_path: Path) -> dict[str, str]:
    fixed = 0
    for part in source_path.parts:
        if glob.has_magic(part):
            break
        fixed += 1
    pairs = (part.split("=", 1) for part in file.parent.parts[fixed:] if "=" in part)
    return {key: "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}


class FileSet(Table):
    """Several files with the same columns, one after another. Partition folders become columns."""

    def __init__(self, files: Sequence[DataFile], source: Place, root: Path) -> None:
        super().__init__(source.label)
        self._files, self._source, self._root = files, source, root
        first, partition = self._open(files[0])
        self.separator = first.separator
        self.columns = [*first.columns, *(key for key in partition if first.lookup(key) is None)]

    def _open(self, file: DataFile) -> tuple[Table, dict[str, str]]:
        return file.open(file_label(file.path, self._root), self._source), file.partition

    @property
    def distinct_columns(self) -> list[str]:
        first, _ = self._open(self._files[0])
        return [name for name in self.columns if name in first.distinct_columns or name not in first.columns]

    def parts(self) -> Sequence[Table]:
        """One for each export. A Delta table is one, whatever its files are called."""
        by_path = {file.path: file for file in self._files}
        exports = group_exports(by_path)
        if len(exports) == 1 or self._files[0].delta:
            return [self]
        return [FileSet([by_path[path] for path in paths], self._source, self._root) for paths in exports]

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
