"""Fits kept in .cache/, so that a later command need not repeat them."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from propensity.store.cache import sweep
from propensity.store.fingerprints import digest
from propensity.tables.atomic import atomic_folder

Arrays = dict[str, NDArray[Any]]


def cached_arrays(cache: Path, inputs: Sequence[object], make: Callable[[], Arrays]) -> Arrays:
    """What `make` gives, or gave for the same `inputs`. Arrays are read from disk only as far as they are used."""
    folder = cache / digest(*inputs, version("propensity"))

    def stored() -> Arrays:
        names = np.load(folder / "names.npy")
        return {str(name): np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in names}

    with suppress(OSError, ValueError, EOFError):
        arrays = stored()
        os.utime(folder)
        return arrays
    arrays = make()
    with suppress(OSError):  # a read-only workspace can still be scored
        sweep(cache)
        with atomic_folder(folder) as draft:
            for name, array in (arrays | {"names": np.array(list(arrays), str)}).items():
                np.save(draft / name, array)
        return stored()
    return arrays
