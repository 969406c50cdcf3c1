"""`init`: a workspace from one labelled table."""

from os import PathLike
from pathlib import Path
from typing import Any

from propensity.api.results import Initialised
from propensity.scaffold.workspace import (
    bring_in,
    check_table,
    describe_table,
    name_product,
    write_product,
    write_skeleton,
)
from propensity.specs.errors import InputError
from propensity.store.layout import COMPANY_FILE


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
        return Initialised(root, write_skeleton(root))
    if roles["target"] is None:
        raise InputError("Say which column holds the response, with --target COLUMN.")

    new_table = describe_table({"path": table, **roles, **dialect}, exclude)
    name = name_product(root, new_table, product)
    notes = check_table(new_table)
    path = bring_in(root, new_table, name)
    spec_file = write_product(root, name, new_table, path)
    return Initialised(root, [*write_skeleton(root), spec_file], name, root / path, notes)
