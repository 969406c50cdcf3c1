"""How far apart two samples are. On big data every p-value is tiny, so decisions rest on the effect sizes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def compare_numbers(before: NDArray[Any], after: NDArray[Any]) -> dict[str, float]:
    """Kolmogorov-Smirnov's distance, and Mann-Whitney's chance that a later value is the larger; with p-values."""
    from scipy.special import kolmogorov, ndtr  # slow to import, and scoring imports this file

    before, after = np.sort(before[np.isfinite(before)]), np.sort(after[np.isfinite(after)])
    if not len(before) or not len(after):
        return {}
    # scipy.stats gives the same, but takes ten times as long, and a build compares every feature several times.
    distinct = np.union1d(before, after)
    earlier_upto, later_upto = (np.searchsorted(values, distinct, side="right") for values in (before, after))
    earlier, later = (np.diff(upto, prepend=0).astype(float) for upto in (earlier_upto, later_upto))
    pairs = len(before) * len(after)
    rows = len(before) + len(after)
    distance = float(np.abs(earlier_upto / len(before) - later_upto / len(after)).max())
    larger = float((later * (earlier_upto - earlier / 2)).sum() / pairs)
    ties = earlier + later
    variance = (rows + 1 - (ties**3 - ties).sum() / (rows * (rows - 1))) / (12 * pairs)
    return {
        "ks": distance,
        "ks_p": float(kolmogorov(distance * np.sqrt(pairs / rows))),
        "mann_whitney": larger,
        "mann_whitney_p": float(2 * ndtr(-abs(larger - 0.5) / np.sqrt(variance))) if len(distinct) > 1 else 1.0,
    }


def psi(before: NDArray[Any], after: NDArray[Any]) -> float:
    """The population stability index of two sets of counts. Rare levels are pooled, or chance would look like drift."""
    rare = np.maximum(before / before.sum(), after / after.sum()) < 0.01
    earlier, later = (
        np.maximum(np.append(counts[~rare], counts[rare].sum()) / counts.sum(), 1e-4) for counts in (before, after)
    )
    return float((later - earlier) @ np.log(later / earlier))
