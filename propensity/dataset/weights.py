"""A table whose rows were sampled: how many customers each row stands for."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from propensity.dataset.sample import Sample
from propensity.specs.errors import InputError
from propensity.tables import codes
from propensity.tables.typed import TypedReader

# Repeating the heavy rows makes a sample at most this many times as long.
MOST_GROWTH = 4
# Added to `within` for each further copy of a row, so that copies can be told apart.
_COPY_STEP = 2**32


def read_weights(reader: TypedReader, name: str, cells: codes.Cells, needed: pa.Array) -> NDArray[np.float64]:
    """Those of the `needed` rows."""
    weights = reader.numbers(name, cells).cast(pa.float64())
    is_sound = pc.and_(pc.greater(weights, 0), pc.is_finite(weights)).fill_null(False)
    row = pc.index(pc.and_not(needed, is_sound), True).as_py()
    if row >= 0:
        raise InputError(
            f'{reader.table.locate(row)}: a row has no weight above 0 in "{name}". Write how many customers it '
            "stands for, or leave it out with `where:`."
        )
    return np.asarray(weights.filter(needed))


def weights_for_rate(labels: NDArray[np.bool_], base_rate: float) -> NDArray[np.float64]:
    """Those that give the rows this response rate. The class that was not thinned stands for itself."""
    other = labels.sum() / (~labels).sum() * (1 - base_rate) / base_rate
    return np.asarray(np.where(labels, 1, other) / min(other, 1))


def evened_out(sample: Sample, weights: NDArray[np.float64]) -> tuple[Sample, NDArray[np.int64]]:
    """The sample with its rows weighed, and the row that each of the new ones copies.

    The learners count every row once, and only what sampling did to the odds as a whole can be undone afterwards. So
    within each class, heavy rows are repeated and very light ones thinned until all weigh about the same.
    """
    copies = np.zeros(len(sample), np.int64)
    each = np.zeros(len(sample))
    for in_class in (sample.labels, ~sample.labels):
        class_weights = weights[in_class]
        unit = max(class_weights.min(), class_weights.mean() / MOST_GROWTH)
        due = class_weights / unit
        # Rows are in hash order, so rounding their running total thins the light ones at random.
        drawn = np.diff(np.floor(np.cumsum(np.where(due < 1, due, 0)) + 0.5), prepend=0)
        copies[in_class] = np.where(due < 1, drawn, np.round(due))
        each[in_class] = np.where(due < 1, unit, class_weights / np.maximum(copies[in_class], 1))
    rows = np.repeat(np.arange(len(sample)), copies)
    copy = np.arange(len(rows)) - np.repeat(np.cumsum(copies) - copies, copies)
    evened = sample.take(rows)
    each = each[rows]
    class_means = np.where(evened.labels, each[evened.labels].mean(), each[~evened.labels].mean())
    within = evened.within + copy * _COPY_STEP
    return replace(evened, weights=evened.weights * each, within=within, exposures=each / class_means), rows
