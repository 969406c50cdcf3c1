"""Registered models: what a product's is called, and whose it is.

A workspace needs no id for this. It is known by the model versions that it holds, which go wherever it goes.
"""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from propensity.model.files import MANIFEST
from propensity.specs.errors import InputError
from propensity.store.fingerprints import digest
from propensity.store.layout import Layout
from propensity.store.models import Versions
from propensity.tracking.calls import created, is_registered
from propensity.tracking.store import Destination

ALIAS = "champion"
IDENTITY = "propensity_checksum"  # a tag of each version, and of a registered model for its newest
FOLDER = "propensity_folder"


def checksum(versions: Versions, number: int) -> str:
    return digest((versions.path(number) / MANIFEST).read_bytes())


def usual_name(destination: Destination, product: str) -> str:
    prefix = destination.names.prefix
    if not destination.registry.startswith("databricks-uc"):
        return prefix + product
    if not re.fullmatch(r"[^.]+\.[^.]+\.[^.]*", prefix):
        raise InputError(
            "Unity Catalog needs a catalog and a schema. In propensity.yaml, write `mlflow: {prefix: CATALOG.SCHEMA.}`"
        )
    return prefix + re.sub(r"[. ]", "_", product)


def claim_name(client: Any, destination: Destination, versions: Versions, last_used: str | None) -> str:
    """The usual name, unless another workspace has it: then NAME-2, NAME-3 and so on."""
    usual = usual_name(destination, versions.product)
    tags = {IDENTITY: checksum(versions, versions.numbers()[-1]), FOLDER: str(destination.root.resolve())}

    def candidates() -> Iterator[str]:
        # Programs load the name in use, so it is kept even if an earlier one has become free.
        if last_used and last_used != usual and is_registered(client, last_used):
            yield last_used
        yield usual
        yield from (f"{usual}-{number}" for number in count(2))

    def is_taken(name: str) -> bool:
        if not is_registered(client, name) and created(lambda: client.create_registered_model(name, tags)):
            return False
        return not destination.has_private_registry and not _is_ours(client, name, destination.root, versions)

    name = next(name for name in candidates() if not is_taken(name))
    for key, value in tags.items():
        client.set_registered_model_tag(name, key, value)
    return name


def _is_ours(client: Any, name: str, root: Path, versions: Versions) -> bool:
    model = client.get_registered_model(name)
    if IDENTITY in model.tags:
        newest = model.tags[IDENTITY]
        # A copy holds the same versions too. It differs from a move in that the original is still there.
        folder = Path(model.tags.get(FOLDER, root))
        is_copy = _holds(Versions(Layout(folder), versions.product), newest) and not folder.samefile(root)
        return _holds(versions, newest) and not is_copy
    # With no tag, as when an administrator made it, it belongs to whoever holds its champion.
    if ALIAS not in model.aliases:
        return True
    return _holds(versions, client.get_model_version_by_alias(name, ALIAS).tags.get(IDENTITY))


def _holds(versions: Versions, wanted: str | None) -> bool:
    return any(checksum(versions, number) == wanted for number in reversed(versions.numbers()))
