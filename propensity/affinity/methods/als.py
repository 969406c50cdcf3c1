"""Alternating least squares on implicit feedback (Hu, Koren and Volinsky, 2008), fitted by `implicit`."""

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from pydantic import Field
from scipy import sparse
from threadpoolctl import threadpool_limits

from propensity.affinity.base import Settings
from propensity.affinity.interactions import Interactions, Matrix
from propensity.affinity.methods.factors import FactorModel
from propensity.tables.threads import cores


class AlsSettings(Settings):
    """The settings of `als`."""

    factors: int = Field(32, ge=1, le=1000)
    regularisation: float = Field(2, gt=0, description="Relative to the density of events.")
    confidence: float = Field(3, ge=0, description="How much more an event counts than none.")
    half_life: float = Field(365, gt=0, description="Days before the user's last event at which one counts half.")
    sweeps: int = Field(12, ge=1)


class Als(FactorModel):
    """Factors fitted to every cell, with more confidence where there is more evidence."""

    Options = AlsSettings

    def _fit(self, events: Interactions) -> None:
        # Noise alone gives singular values of about this size, so a penalty in step with it suits any amount of data.
        # The shorter side is capped, or a million users of a few items would be penalised to nothing.
        fewer, more = sorted((self.owned.nnz / known.sum()) ** 0.5 for known in (self.known_users, self.known_items))
        noise = fewer + min(more, 3 * fewer)
        # The library runs its own threads, and warns if BLAS has more than one.
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(
                factors=self._narrowed(self.settings.factors),
                regularization=self.settings.regularisation * noise,
                iterations=self.settings.sweeps,
                num_threads=cores(),
                random_state=self.seed,
            )
            model.fit(sparse.csr_matrix(self._confidence(events)), show_progress=False)
        self._keep(model.user_factors, model.item_factors)

    def _confidence(self, events: Interactions) -> Matrix:
        """Grows with the logarithm of a pair's count, or of its amount in units of the median; fades with age."""
        evidence = np.ones(len(events))
        if events.weights is not None and (positive := events.weights > 0).any():
            evidence = np.nan_to_num(events.weights / np.median(events.weights[positive]), nan=1).clip(0, 1e9)
        if events.times is not None:
            latest = np.full(events.shape[0], -np.inf)
            np.fmax.at(latest, events.users, events.times)
            evidence = evidence * 0.5 ** (np.nan_to_num(latest[events.users] - events.times) / self.settings.half_life)
        matrix = events.totals(evidence)
        matrix.data = 1 + self.settings.confidence * np.log2(1 + matrix.data)
        return matrix
