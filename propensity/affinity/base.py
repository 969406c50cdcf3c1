"""What every method offers. A method supplies a fit and raw scores; the rest is written here, once."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from scipy import sparse
from threadpoolctl import threadpool_limits

from propensity.affinity import storage
from propensity.affinity.interactions import Codes, Days, Floats, Interactions, Matrix, unit_rows
from propensity.affinity.kernels import best_columns, blocks
from propensity.specs.fields import Spec
from propensity.tables.threads import cores

Metric = Literal["cosine", "dot"]


class Settings(Spec):
    """The settings that every method takes."""

    round: bool = Field(False, description="Round each predicted rating to the nearest one that was ever given.")


class Method(ABC):
    """A code outside the fitted shape, such as -1, is an unknown user or item.

    Fitted on ratings, a method that `predicts_ratings` scores on their scale. Otherwise a higher score means a
    likelier event, and a user or item with no events is scored by the item's share of users.
    """

    Options: ClassVar[type[Settings]] = Settings
    predicts_ratings: ClassVar[bool] = False
    uses_attributes: ClassVar[bool] = False

    def __init__(self, name: str, settings: Any, seed: int) -> None:
        self.name = name
        self.settings = settings
        self.seed = seed

    @abstractmethod
    def _fit(self, events: Interactions) -> None: ...

    @abstractmethod
    def raw_pairs(self, users: Codes, items: Codes, times: Days | None = None) -> Floats:
        """Scores for codes inside the shape, before any clipping, rounding or fallback."""

    @abstractmethod
    def raw_grid(self, users: Codes, items: Codes) -> Floats: ...

    def item_vectors(self) -> Matrix:
        """A row for each item, dense or sparse. Without factors, an item is who has it or how they rated it."""
        return (self.owned if self.centred is None else self.centred).T.tocsr()

    def history_weights(self, items: Codes) -> Floats:
        """For each of these items, what every item adds to its score, where a score is such a sum over a user's history."""
        raise NotImplementedError(f"{self.name} cannot score a history that it was not fitted on")

    def _link(self, raw: Floats) -> Floats:
        """From raw scores of implicit feedback to the scale that users see, in the same order."""
        return raw

    def fit(self, interactions: Interactions) -> Self:
        events = interactions.with_blanks()
        self._remember(events, events.owned())
        if len(events):
            with threadpool_limits(cores()):
                self._fit(events)
        return self

    def _remember(self, events: Interactions, owned: Matrix) -> None:
        self.owned = owned
        self.centred: Matrix = None  # ratings less their user and item means, for the methods that keep them
        owners = np.bincount(owned.indices, minlength=owned.shape[1])
        self.known_users = np.diff(owned.indptr) > 0
        self.known_items = owners > 0
        self.popularity = (owners / max(self.known_users.sum(), 1)).astype(np.float32)
        for known, features in ((self.known_users, events.user_features), (self.known_items, events.item_features)):
            if self.uses_attributes and features is not None and owned.nnz:
                known |= np.diff(features.indptr) > 0
        ratings = events.ratings if self.predicts_ratings and len(events) else None
        self.levels = None if ratings is None else np.unique(ratings)
        self.mean = 0.0 if ratings is None else float(ratings.mean(dtype=np.float64))

    def score_pairs(self, users: ArrayLike, items: ArrayLike, times: Days | None = None) -> Floats:
        users, items = self._codes(users, 0), self._codes(items, 1)
        if len(users) != len(items):
            raise ValueError(f"{len(users)} users cannot be paired with {len(items)} items")
        if not self.owned.nnz:
            return np.zeros(len(users), np.float32)
        return self._finished(self.raw_pairs(users, items, times), users, items)

    def score_grid(self, users: ArrayLike, items: ArrayLike) -> Floats:
        """Every user's score for every item: float32, [len(users), len(items)]."""
        users, items = self._codes(users, 0), self._codes(items, 1)
        grid = np.zeros((len(users), len(items)), np.float32)
        if self.owned.nnz:
            with threadpool_limits(cores()):
                for block in blocks(len(users), len(items)):
                    grid[block] = self._finished(self.raw_grid(users[block], items), users[block, None], items)
        return grid

    def top(self, users: ArrayLike, count: int = 10) -> tuple[Codes, Floats]:
        """Each user's best items that they do not have, and the scores. Where too few remain: -1 and NaN."""
        users = self._codes(users, 0)

        def scores(block: slice, catalogue: Codes) -> Floats:
            # Raw scores still tell apart the items that clipping or rounding would make equal.
            grid = self.raw_grid(users[block], catalogue)
            if self.levels is None:
                grid[~self.known_users[users[block]]] = self.popularity[catalogue]
            grid[self.owned[users[block]][:, catalogue].nonzero()] = -np.inf
            return grid

        items, raw = self._best(len(users), count, scores)
        finished = self._finished(np.nan_to_num(raw), users[:, None], items)
        return items, np.where(items < 0, np.float32(np.nan), finished)

    def similar(self, items: ArrayLike, count: int = 10, metric: Metric = "cosine") -> tuple[Codes, Floats]:
        """Each item's nearest others, padded like `top`. An unknown item gets the most popular, scored 0."""
        items = self._codes(items, 1)
        vectors = self.item_vectors() if self.owned.nnz else self.owned.T.tocsr()
        if metric == "cosine":
            vectors = unit_rows(vectors) if sparse.issparse(vectors) else unit_vectors(vectors)
        across = vectors.T.tocsr() if sparse.issparse(vectors) else vectors.T

        def scores(block: slice, catalogue: Codes) -> Floats:
            grid = vectors[items[block]] @ across
            grid = grid.toarray() if sparse.issparse(grid) else grid
            grid[~self.known_items[items[block]]] = 0
            grid[np.arange(len(grid)), items[block]] = -np.inf
            return grid[:, catalogue]

        return self._best(len(items), count, scores)

    def save(self, path: Path) -> None:
        """One .npz file of plain arrays."""
        storage.save(self, path)

    @staticmethod
    def load(path: Path) -> Method:
        return storage.load(path)

    def catalogue(self) -> Codes:
        """The items that can be recommended, most popular first: that is how ties break."""
        order = np.argsort(-self.popularity, kind="stable").astype(np.int32)
        return order[self.known_items[order]]

    def _best(self, rows: int, count: int, scores: Callable[[slice, Codes], Floats]) -> tuple[Codes, Floats]:
        catalogue = self.catalogue()
        items = np.full((rows, count), -1, np.int32)
        values = np.full((rows, count), np.nan, np.float32)
        with threadpool_limits(cores()):
            for block in blocks(rows if len(catalogue) else 0, len(self.popularity)):
                columns, best = best_columns(scores(block, catalogue), count)
                items[block, : best.shape[1]] = np.where(best > -np.inf, catalogue[columns], -1)
                values[block, : best.shape[1]] = np.where(best > -np.inf, best, np.nan)
        return items, values

    def _codes(self, given: ArrayLike, axis: int) -> Codes:
        codes = np.asarray(given)
        blank = self.owned.shape[axis] - 1
        return np.where((codes >= 0) & (codes < blank), codes, blank).astype(np.int32)

    def _finished(self, raw: Floats, users: Codes, items: Codes) -> Floats:
        known_user, known_item = self.known_users[users], self.known_items[items]
        if self.levels is None:
            return np.where(known_user & known_item, self._link(raw), self.popularity[items])
        ratings = np.where(known_user | known_item, raw.clip(self.levels[0], self.levels[-1]), np.float32(self.mean))
        if self.settings.round:
            return self.levels[np.searchsorted((self.levels[1:] + self.levels[:-1]) / 2, ratings)]
        return ratings


def unit_vectors(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-20)
