"""Several methods together, with weights searched on held-out events and the members then fitted on all of them."""

from dataclasses import replace

import numpy as np
from pydantic import Field
from scipy import optimize

from propensity.affinity.base import Method, Settings
from propensity.affinity.interactions import Array, Codes, Days, Floats, Interactions, Matrix
from propensity.affinity.kernels import best_columns
from propensity.affinity.methods import make_method
from propensity.affinity.quality import TOP, list_quality, new_items
from propensity.affinity.splits import folds
from propensity.specs.errors import InputError

RATING_MEMBERS = "fm+fm>item-knn+svdpp+item-knn"
RANKING_MEMBERS = "ease+als+item-knn+popular"
FOLDS = 10  # one of them is held out
FEWEST_HELD_OUT = 30
SEARCH_CELLS = 10_000_000
SEARCH_USERS = 5000
SEARCH_STEPS = (0.5, 0.25, 0.1)


class BlendSettings(Settings):
    """The settings of `blend`."""

    members: str | None = Field(None, description="Joined by +. In a>b, b is fitted to the errors of a.")


class MethodBlend(Method):
    """A weighted sum of other methods' scores."""

    Options = BlendSettings
    predicts_ratings = True
    uses_attributes = True

    def _fit(self, events: Interactions) -> None:
        written = self.settings.members or (RANKING_MEMBERS if events.ratings is None else RATING_MEMBERS)
        chains = [[name.strip() for name in chain.split(">")] for chain in written.split("+")]
        # A chain is its first method and then a correction for each further one. Chains that start alike share fits.
        stages = list(dict.fromkeys(tuple(chain[: end + 1]) for chain in chains for end in range(len(chain))))
        held_out = folds(events, FOLDS, self.seed) == 0
        starts = np.array([len(stage) == 1 for stage in stages])
        weights = starts / starts.sum()
        self.offset = 0.0
        if events.ratings is not None:
            # With too little to search on, the members that predict ratings share equally.
            weights = weights * [make_method(stage[0]).predicts_ratings for stage in stages]
            weights, self.offset = (weights / weights.sum(), 0.0) if weights.any() else (weights, self.mean)
        if held_out.sum() >= FEWEST_HELD_OUT:
            trial = self._fitted(stages, events.take(~held_out))
            test = events.take(held_out)
            weights = _ranking_weights(trial, test, self.seed) if test.ratings is None else self._regress(trial, test)
        used = [stage for stage, weight in zip(stages, weights, strict=True) if weight > 0] or stages[:1]
        self.members = self._fitted(used, events)
        self.weights = {">".join(stage): float(weights[stages.index(stage)]) for stage in used}
        if events.ratings is None:
            self.known_users = np.any([member.known_users[:-1] for member in self.members], axis=0)
        self.known_items = np.any([member.known_items[:-1] for member in self.members], axis=0)

    def _fitted(self, stages: list[tuple[str, ...]], events: Interactions) -> list[Method]:
        fitted: dict[tuple[str, ...], Method] = {}

        def fit(stage: tuple[str, ...]) -> Method:
            if stage not in fitted:
                method = make_method(stage[-1], self.seed)
                given = events
                if len(stage) > 1:
                    earlier = [fit(stage[:end]) for end in range(1, len(stage))]
                    if events.ratings is None or not all(member.predicts_ratings for member in (*earlier, method)):
                        raise InputError(
                            f'Method "blend": the cascade "{">".join(stage)}" needs ratings, and methods that '
                            "predict them. Join these members with + instead."
                        )
                    so_far = sum(member.raw_pairs(events.users, events.items, events.times) for member in earlier)
                    given = replace(events, ratings=events.ratings - so_far)
                fitted[stage] = method.fit(given)
            return fitted[stage]

        return [fit(stage) for stage in stages]

    def _regress(self, members: list[Method], test: Interactions) -> Array:
        assert test.ratings is not None
        columns = [_pairs(member, test.users, test.items, test.times) for member in members]
        scores = np.column_stack(columns).astype(np.float64)
        ratings = test.ratings.astype(np.float64)
        weights, _ = optimize.nnls(scores - scores.mean(axis=0), ratings - ratings.mean())
        self.offset = float(ratings.mean() - scores.mean(axis=0) @ weights)
        return weights

    def raw_pairs(self, users: Codes, items: Codes, times: Days | None = None) -> Floats:
        return self._weighted([_pairs(member, users, items, times) for member in self.members])

    def raw_grid(self, users: Codes, items: Codes) -> Floats:
        return self._weighted([_grid(member, users, items) for member in self.members])

    def _weighted(self, scores: list[Floats]) -> Floats:
        weighted = (weight * score for weight, score in zip(self.weights.values(), scores, strict=True))
        return sum(weighted, np.full_like(scores[0], self.offset))

    def item_vectors(self) -> Floats | Matrix:
        """Those of the member with the greatest weight that is not a correction."""
        ranks = [(">" not in name, weight) for name, weight in self.weights.items()]
        return self.members[ranks.index(max(ranks))].item_vectors()[:-1]


def _pairs(member: Method, users: Codes, items: Codes, times: Days | None) -> Floats:
    """Ratings are blended before they are clipped; other scores after their fallback to popularity."""
    return (member.score_pairs if member.levels is None else member.raw_pairs)(users, items, times)


def _grid(member: Method, users: Codes, items: Codes) -> Floats:
    return (member.score_grid if member.levels is None else member.raw_grid)(users, items)


def _ranking_weights(members: list[Method], test: Interactions, seed: int) -> Array:
    """Start from the best member, and move towards any other for as long as that raises NDCG."""
    users, wanted = new_items(test, members[0].owned)
    catalogue = members[0].catalogue()
    rows = np.random.default_rng(seed).permutation(len(users))[: min(SEARCH_USERS, 1 + SEARCH_CELLS // len(catalogue))]
    grids = np.stack([member.score_grid(users[rows], catalogue) for member in members])
    owned = members[0].owned[users[rows]][:, catalogue].nonzero()
    # What counts is a member's scale among the items that it ranks highest.
    scales = np.array([best_columns(grid, 10 * TOP)[1].std(axis=1).mean() for grid in grids]) + 1e-12

    def ndcg(shares: Array) -> float:
        scores = np.tensordot((shares / scales).astype(np.float32), grids, 1)
        scores[owned] = -np.inf
        return list_quality(catalogue[best_columns(scores, TOP)[0]], wanted[rows])[f"ndcg_at_{TOP}"]

    alone = np.eye(len(members))
    best = max(alone, key=ndcg)
    for step in SEARCH_STEPS:
        best = max([best, *((1 - step) * best + step * other for other in alone)], key=ndcg)
    return best / scales / (best / scales).sum()
