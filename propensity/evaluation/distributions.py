"""How far apart two samples are. On big data every p-value is tiny, so decisions rest on the effect sizes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def compare_numbers(before: NDArray[Any], after: NDArray[Any]) -> dict[str, float]:
    """Kolmogorov-Smirnov's distance, and Mann-Whitney's chance that a later value is the larger; with p-values."""
    from scipy import stats  # slow to import, and scoring imports this file

    before, after = before[np.isfinite(before)], after[np.isfinite(after)]
    if not len(before) or not len(after):
        return {}
    before, after = before.astype(np.float64), after.astype(np.float64)
    pairs = len(before) * len(after)
    distance = float(stats.ks_2samp(before, after, method="asymp").statistic)
    ranks = stats.mannwhitneyu(after, before, use_continuity=False, method="asymptotic")
    return {
        "ks": distance,
        "ks_p": float(stats.kstwobign.sf(distance * np.sqrt(pairs / (len(before) + len(after))))),
        "mann_whitney": float(ranks.statistic / pairs),
        "mann_whitney_p": float(np.nan_to_num(ranks.pvalue, nan=1)),  # NaN if every value is the same
    }


def psi(before: NDArray[Any], after: NDArray[Any]) -> float:
    """The population stability index of two sets of counts. Rare levels are pooled, or chance would look like drift."""
    rare = np.maximum(before / before.sum(), after / after.sum()) < 0.01
    earlier, later = (
        np.maximum(np.append(counts[~rare], counts[rare].sum()) / counts.sum(), 1e-4) for counts in (before, after)
    )
    return float((later - earlier) @ np.log(later / earlier))
