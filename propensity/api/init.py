"""`init`: a workspace from one labelled table."""

import filecmp
import re
import shutil
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

from propensity.api.results import Initialised
from propensity.dataset.from_table import find_roles
from propensity.dataset.target import read_labels
from propensity.specs.errors import InputError
from propensity.specs.loading import inline, validate
from propensity.specs.product import LabelledTable, Product
from propensity.store.layout import COMPANY_FILE, Layout, check_name
from propensity.tables.atomic import atomic_file, write_text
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


def init(
    root: Path,
    table: str | PathLike[str] | None,
    roles: dict[str, Any],
    exclude: tuple[str, ...],
    product: str | None,
    dialect: dict[str, Any],
) -> Initialised:
    if root.is_file():
        raise InputError(f"{root}: is a file. Name a folder for the workspace.")
    if table is None:
        if exclude or product or any(roles.values()):
            raise InputError("Those options describe a table. Name it with --table FILE.")
        if (root / COMPANY_FILE).exists():
            raise InputError(f"{root}: is a workspace already. Edit its {COMPANY_FILE}, or name another folder.")
        return Initialised(root, _write_skeleton(root))
    if roles["target"] is None:
        raise InputError("Say which column holds the response, with --target COLUMN.")

    given = {key: str(value) for key, value in {"path": table, **roles, **dialect}.items() if value is not None}
    spec = validate(Product, {"table": given, "exclude": list(exclude)}, "init")
    assert spec.table is not None
    sources = source_files(spec.table.label, Path.cwd())
    name = check_name(product or re.sub(r"[^\w-]+", "-", sources[0].name.split(".")[0]).strip("-"), "product")
    spec_file = root / "products" / f"{name}.yaml"
    if name.lower() in map(str.lower, Layout(root).spec_files("products")):
        raise InputError(f"{spec_file}: is there already. Edit it, or name another product with --product.")
    notes = _check_table(spec, spec.table)

    path = _bring_in(Path(spec.table.label), sources, root)
    settings = spec.table.model_dump(exclude_unset=True) | {"path": path}
    lines = "".join(f"  {key}: {inline(settings[key])}\n" for key in given)
    write_text(spec_file, PRODUCT_FILE.format(table=lines, exclude=inline(list(exclude))))
    return Initialised(root, [*_write_skeleton(root), spec_file], name, root / path, notes)


def _check_table(product: Product, spec: LabelledTable) -> list[str]:
    """Whatever would stop the build and can be seen from the header and the target stops `init` instead."""
    table = open_files(spec, Path.cwd())
    roles = find_roles(table, spec, product, "the command")
    labels = read_labels(
        TypedReader(table, spec), roles.target, table.read([roles.target])[roles.target], spec.positive
    )
    notes = [f"{len(labels):,} rows, {labels.true_count:,} responses, {len(roles.features):,} columns to learn from."]
    if roles.id is None:
        notes.append("With no id, lists name customers by row number. If the table has one, add `id:` under `table:`.")
    return [*notes, *table.notes]


def _bring_in(given: Path, sources: list[Path], root: Path) -> str:
    """The path for the spec. One file is copied in, so that the workspace can be moved; a folder stays put."""
    full = given.expanduser().resolve()
    if full.is_relative_to(root.resolve()):
        return full.relative_to(root.resolve()).as_posix()
    if not full.is_file():
        return full.as_posix()
    copy, attempt = root / "data" / sources[0].name, 1
    while copy.exists() and not filecmp.cmp(copy, full, shallow=False):
        attempt += 1
        copy = root / "data" / str(attempt) / sources[0].name
    with atomic_file(copy) as draft:
        shutil.copyfile(full, draft)
    return copy.relative_to(root).as_posix()


def _write_skeleton(root: Path) -> list[Path]:
    written = []
    (root / "products").mkdir(parents=True, exist_ok=True)
    if not (root / COMPANY_FILE).exists():
        write_text(root / COMPANY_FILE, (files("propensity.api") / "skeleton.yaml").read_text(encoding="utf-8"))
        written.append(root / COMPANY_FILE)
    return written
