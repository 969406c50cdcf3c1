"""A fitted method as one file of plain arrays, which loads without running any code."""

import json
from pathlib import Path
from typing import Any, Protocol, runtime_checkable
from zipfile import BadZipFile

import numpy as np
from scipy import sparse

from propensity.affinity import registry
from propensity.affinity.interactions import Array
from propensity.affinity.kernels import parts
from propensity.specs.errors import InputError
from propensity.tables.atomic import atomic_file

FORMAT = 1


@runtime_checkable
class Storable(Protocol):
    """What the registry can create again. Its attributes are saved under their names, so those are part of the format."""

    name: str
    seed: int
    settings: Any


def save(method: Storable, path: Path) -> None:
    arrays: list[Array] = []
    contents = json.dumps({"format": FORMAT, "method": _described(method, arrays)})
    with atomic_file(Path(path)) as draft, draft.open("wb") as file:
        np.savez(file, *arrays, contents=np.array(contents), allow_pickle=False)


def load(path: Path) -> Any:
    try:
        with Path(path).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            contents = json.loads(str(arrays["contents"]))
            if contents["format"] != FORMAT:
                raise InputError(f"{path}: was saved by another version of propensity. Fit the method again.")
            return _restored(contents["method"], arrays)
    except ValueError, KeyError, TypeError, EOFError, BadZipFile:
        raise InputError(f"{path}: is not a whole saved method. Copy it again, or fit the method again.") from None


def _described(value: Any, arrays: list[Array]) -> Any:
    """The value as JSON. Its arrays are appended to `arrays`, and named by their position there."""
    if isinstance(value, Storable):
        state = vars(value) | {"settings": value.settings.model_dump(exclude_unset=True)}
        return {"method": _described(state, arrays)}
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if sparse.issparse(value):
        return {"sparse": _described([*parts(value), *map(int, value.shape)], arrays)}
    if isinstance(value, dict):
        return {"dict": {key: _described(entry, arrays) for key, entry in value.items()}}
    if isinstance(value, list | tuple):
        return [_described(entry, arrays) for entry in value]
    return value


def _restored(value: Any, arrays: Any) -> Any:
    match value:
        case {"method": described}:
            state = _restored(described, arrays)
            method = registry.create(state["name"], state["seed"], state.pop("settings"))
            vars(method).update(state)
            return method
        case {"array": position}:
            return arrays[f"arr_{position}"]
        case {"sparse": described}:
            starts, columns, values, *shape = _restored(described, arrays)
            matrix = sparse.csr_array((values, columns, starts), shape=tuple(shape))
            matrix.check_format()
            return matrix
        case {"dict": entries}:
            return {key: _restored(entry, arrays) for key, entry in entries.items()}
        case list():
            return [_restored(entry, arrays) for entry in value]
    return value
