"""Loops compiled by numba."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(loop: Callable[..., Any], fastmath: set[str] | bool = False) -> Any:
    """It releases the GIL. The machine code is kept for later runs, if there is anywhere to keep it."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    try:
        return njit(cache=True, **options)(loop)
    except RuntimeError:  # neither the install nor the home folder can be written
        return njit(**options)(loop)


def vectorised(loop: Callable[..., Any]) -> Any:
    """Sums may be reordered, which lets the compiler use vector instructions. They still repeat from run to run."""
    return compiled(loop, fastmath={"reassoc", "contract"})
