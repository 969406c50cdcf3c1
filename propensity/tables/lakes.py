"""Folders as Spark, Hive and their like leave them: which files are a table's data, and which are not yet or no longer."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from propensity.specs.errors import InputError
from propensity.tables.delta import LOG_FOLDER

# Like Delta, these keep replaced files beside the live ones. Each is known by a path in its folder.
_UNREAD_FORMATS = {
    "Iceberg": "metadata/*.metadata.json*",
    "Hudi": ".hoodie/hoodie.properties",
    "Paimon": "schema/schema-0",
}
_MARKED_FOLDERS = ("metadata", ".hoodie", "schema")
_TRANSACTION_FOLDER = re.compile(r"base_0\d{6}(_v\d+)?|(delete_)?delta_0\d{6}_0\d{6}(_\w+)?")
# Where jobs keep unfinished attempts, and tables their own records.
_WORK_FOLDER = re.compile(
    r"_+(temporary|temp\b|tmp|task_tmp|scratch|staging|impala_|magic|delta_|change_data|spark_)", re.I
)
_EXPORT = "Export it as plain Parquet, or read it from Spark's catalogue with `bd_name:`."


def is_work_folder(name: str) -> bool:
    return "=" not in name and bool(_WORK_FOLDER.match(name))


def delta_folders(files: Collection[Path], label: str) -> list[Path]:
    """The Delta tables that these files lie in. A table in any other format with a log is refused."""
    folders = {above for folder in {file.parent for file in files} for above in (folder, *folder.parents)}
    for folder in folders:
        if _TRANSACTION_FOLDER.fullmatch(folder.name):
            raise InputError(f"{label}: is a transactional Hive table, which is not read. {_EXPORT}")
    tables = sorted(folder for folder in folders if (folder / LOG_FOLDER).is_dir())
    for folder in folders - set(tables):  # a Delta table may describe itself in the other formats too
        if any((folder / name).is_dir() for name in _MARKED_FOLDERS):
            for name, marker in _UNREAD_FORMATS.items():
                if any(folder.glob(marker)):
                    raise InputError(
                        f"{label}: is part of an Apache {name} table, which is not read: its folder keeps rows that "
                        f"were replaced or deleted. {_EXPORT}"
                    )
    return tables


def refuse_unread_part(file: Path, label: str) -> None:
    """For a file that no reader takes: a README may be passed over, and a part of the table may not."""
    is_part = (not file.suffix and re.search(r"\d", file.name)) or re.match(r"part-\d|\d{6}_\d", file.name)
    is_checksum = file.suffix.lower() in (".crc", ".md5", ".sha256")
    if (is_part or file.suffix.lower() in (".orc", ".avro")) and not is_checksum and file.stat().st_size:
        raise InputError(
            f"{label}: looks like a part of the table, and is not Parquet, CSV or a workbook. Export the table as "
            "Parquet. If the file is not data, move it, or name the others with a pattern such as *.parquet."
        )


def unfinished(partitions: Mapping[Path, Collection[Path]]) -> list[Path]:
    """The partitions that a job is still writing, or died in. Each comes with the folders where that job leaves its marks.

    A job ends by writing _SUCCESS. Its absence says something only in a table whose partitions usually have it.
    """
    unmarked = [name for name, folders in partitions.items() if not _any_holds(folders, "_SUCCESS")]
    if 2 * len(unmarked) <= len(partitions):
        return unmarked
    return [name for name in unmarked if _any_holds(partitions[name], "_temporary/*/*")]


def _any_holds(folders: Collection[Path], pattern: str) -> bool:
    return any(any(folder.glob(pattern)) for folder in folders)
