"""For each fold, the features that look best on its training rows alone."""

import numpy as np
from numpy.typing import NDArray

from propensity.model.features import spans
from propensity.training.encoding import Encoded

MOST_FEATURES = 100


def screen(
    encoded: Encoded, labels: NDArray[np.bool_], folds: NDArray[np.int64], channel: str | None, kept: list[str]
) -> tuple[Encoded, NDArray[np.bool_]]:
    """The features that are `kept` or that any fold wants, and by fold and column, which of them it may see."""
    count = folds.max() + 1
    span_of = spans(encoded.features)
    groups = (folds * 2 + labels) * 256
    inside = np.array(
        [np.bincount(groups + column, minlength=count * 512).reshape(count, 2, 256) for column in encoded.bins]
    )
    below = np.cumsum(inside.sum(axis=1, keepdims=True) - inside, axis=3)  # by column, fold, label and cut
    rows = below.sum(axis=2)
    total = below[..., -1:].sum(axis=2)
    rate = below[:, :, 1, -1:] / total
    # The best single split, as a tree would judge it. The added variance stops a handful of rows winning by chance.
    gains = ((below[:, :, 1] - rate * rows) ** 2 / (rate * rows * (1 - rows / total) + 5)).max(axis=2)
    best = np.array([gains[span].max(axis=0) + (np.inf if name == channel else 0) for name, span in span_of.items()])
    sees = dict(zip(span_of, np.argsort(np.argsort(-best, axis=0, kind="stable"), axis=0) < MOST_FEATURES, strict=True))
    wanted = encoded.only(name for name in span_of if name in kept or sees[name].any())
    return wanted, np.array([sees[feature.name] for feature in wanted.features for _ in range(feature.width)]).T
