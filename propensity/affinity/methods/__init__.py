"""The methods, and what only they use."""

from typing import Any

from propensity.affinity import registry
from propensity.affinity.base import Method

NAMES = tuple(registry.CLASSES)


def make_method(name: str, seed: int = 0, **settings: Any) -> Method:
    """An unfitted method. Settings may also follow the name, as in `item-knn:similarity=pearson,neighbours=50`."""
    return registry.create(name, seed, settings)
