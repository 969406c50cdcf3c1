"""The first files of a workspace: the company's skeleton, and a product made from one labelled table."""

import filecmp
import re
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from propensity.dataset.from_table import find_roles
from propensity.dataset.target import read_labels
from propensity.specs.errors import InputError
from propensity.specs.loading import inline, validate
from propensity.specs.product import LabelledTable, Product
from propensity.store.layout import COMPANY_FILE, Layout, check_name
from propensity.tables.atomic import atomic_file, copy_privately, write_text
from propensity.tables.files import open_files, source_files
from propensity.tables.typed import TypedReader

PRODUCT_FILE = """\
table:
{table}
# Columns that are not known before the contact, such as the length of the call.
exclude: {exclude}

# Keep at least 90% of sales. Or choose by lift: 3, top: 5000, share: 0.2 or profit: true.
cutoff: {{recall: 0.9}}
"""


@dataclass(frozen=True)
class NewTable:
    """A labelled table as the command's options describe it."""

    product: Product
    spec: LabelledTable
    keys: list[str]  # those that the options set, in the order to write them
    exclude: list[str]
    first_file: Path


def describe_table(options: dict[str, Any], exclude: tuple[str, ...]) -> NewTable:
    settings = {key: str(value) for key, value in options.items() if value is not None}
    product = validate(Product, {"table": settings, "exclude": list(exclude)}, "init")
    assert product.table is not None
    first_file = source_files(product.table.location, Path.cwd())[0]
    return NewTable(product, product.table, list(settings), list(exclude), first_file)


def name_product(root: Path, table: NewTable, wanted: str | None) -> str:
    """After the table's file, or a DataFrame's target, unless a name is `wanted`. It must be new to the workspace."""
    stem = table.spec.target if table.spec.is_frame else table.first_file.name.split(".")[0]
    name = check_name(wanted or re.sub(r"[^\w-]+", "-", stem).strip("-"), "product")
    if name.lower() in map(str.lower, Layout(root).spec_files("products")):
        raise InputError(
            f"{product_file(root, name)}: is there already. Edit it, or name another product with --product."
        )
    return name


def product_file(root: Path, name: str) -> Path:
    return root / "products" / f"{name}.yaml"


def check_table(table: NewTable) -> list[str]:
    """Whatever would stop the build and can be seen from the header and the target stops `init` instead."""
    opened = open_files(table.spec, Path.cwd())
    roles = find_roles(opened, table.spec, table.product, "the command")
    outcomes = opened.read([roles.target])[roles.target]
    labels = read_labels(TypedReader(opened, table.spec), roles.target, outcomes, table.spec.positive)
    notes = [f"{len(labels):,} rows, {labels.true_count:,} responses, {len(roles.features):,} columns to learn from."]
    if roles.id is None:
        notes.append("With no id, lists name customers by row number. If the table has one, add `id:` under `table:`.")
    return [*notes, *opened.notes]


def bring_in(root: Path, table: NewTable, product: str) -> str:
    """The path for the spec. One file is copied in, so that the workspace can be moved; a folder stays put."""
    original = Path(table.spec.location).expanduser().resolve()
    if original.is_relative_to(root.resolve()) and not table.spec.is_frame:
        return original.relative_to(root.resolve()).as_posix()
    if not original.is_file():
        return original.as_posix()
    file_name = f"{product}.parquet" if table.spec.is_frame else table.first_file.name
    copy = root / "data" / file_name
    attempt = 1
    while copy.exists() and not filecmp.cmp(copy, original, shallow=False):
        attempt += 1
        copy = root / "data" / str(attempt) / file_name
    with atomic_file(copy) as draft:
        copy_privately(original, draft)
    return copy.relative_to(root).as_posix()


def write_product(root: Path, name: str, table: NewTable, path: str) -> Path:
    settings = table.spec.model_dump(exclude_unset=True) | {"path": path}
    lines = "".join(f"  {key}: {inline(settings[key])}\n" for key in table.keys)
    write_text(product_file(root, name), PRODUCT_FILE.format(table=lines, exclude=inline(table.exclude)))
    return product_file(root, name)


def write_skeleton(root: Path) -> list[Path]:
    """The files written: none if the workspace has its company file."""
    (root / "products").mkdir(parents=True, exist_ok=True)
    if (root / COMPANY_FILE).exists():
        return []
    write_text(root / COMPANY_FILE, (files("propensity.scaffold") / "skeleton.yaml").read_text(encoding="utf-8"))
    return [root / COMPANY_FILE]
