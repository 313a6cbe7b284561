"""Agreement of two measurements of each scan: the intraclass correlation, and Bland-Altman limits."""

from typing import Any

import numpy as np

from octwave.scoring.scorer import ratio


def moments(true: Any, found: Any) -> dict[str, Any]:
    """Terms whose sums over any scans give their `agreement`, so that resampling is a matter of adding."""
    total, difference = found + true, found - true
    return {
        "n": 1,
        "total": total,
        "total_2": total**2,
        "difference": difference,
        "difference_2": difference**2,
    }


def agreement(sums: dict[str, Any]) -> dict[str, Any]:
    """ICC(A,1), for absolute agreement of single measurements, and the bias with its 95% limits."""
    n = sums["n"]
    bias = sums["difference"] / n
    total_variance = ratio(sums["total_2"] - sums["total"] ** 2 / n, n - 1)
    difference_variance = ratio(sums["difference_2"] - n * bias**2, n - 1).clip(0)
    # The mean squares of a two-way analysis of variance with two raters.
    scans, raters, error = total_variance / 2, n * bias**2 / 2, difference_variance / 2
    reach = 1.96 * np.sqrt(difference_variance)
    return {
        "icc": ratio(scans - error, scans + error + 2 * (raters - error) / n),
        "bias": bias,
        "lower_limit": bias - reach,
        "upper_limit": bias + reach,
    }
