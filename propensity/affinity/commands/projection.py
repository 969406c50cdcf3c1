"""Items laid out on a plane, so that similar ones lie together."""

import numpy as np
from scipy import sparse
from sklearn.manifold import TSNE
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from propensity.affinity.base import Method, unit_vectors
from propensity.affinity.interactions import Codes, Floats, unit_rows
from propensity.tables.threads import cores

FEWEST_ITEMS = 3
DIMENSIONS = 50
PERPLEXITY = 30


def project(method: Method, items: Codes) -> Floats:
    """t-SNE of the items' directions: between vectors of length 1, distance orders pairs as cosine does."""
    vectors = method.item_vectors()[items]
    with threadpool_limits(cores()):
        if sparse.issparse(vectors):
            left, sizes, _ = randomized_svd(unit_rows(vectors), DIMENSIONS, random_state=method.seed)
            vectors = left * sizes
        # A trace of noise parts identical items, and gives a single factor the second dimension that t-SNE needs.
        vectors = np.pad(unit_vectors(vectors), ((0, 0), (0, 1)))
        vectors = vectors + np.random.default_rng(method.seed).normal(0, 1e-4, vectors.shape)
        layout = TSNE(perplexity=min(PERPLEXITY, len(items) / 3), n_jobs=cores(), random_state=method.seed)
        return layout.fit_transform(vectors)
