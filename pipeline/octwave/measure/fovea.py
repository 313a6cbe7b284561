"""The fovea's centre, from each A-scan's probability of lying in the central millimetre."""

from typing import Literal, NamedTuple

import numpy as np
from scipy import ndimage, special

from octwave.io import Scan
from octwave.io.geometry import is_usual
from octwave.measure.layers import FOVEA_RADIUS_MM

FoveaSource = Literal["given", "found", "centre"]
_USUAL_EXTENT_MM = 6.0
_MIN_EVIDENCE = 0.35
_RIVAL_MM, _MAX_RIVAL = 1.2, 0.75
_BLUR_MM = 0.25
_FAINTEST_LOG_ODDS = -5
_CENTRING_STEPS = 5


class Fovea(NamedTuple):
    """The grid's centre as a column and a B-scan, counted from 1, and how it was chosen."""

    column: float
    bscan: float
    source: FoveaSource

    @classmethod
    def of(cls, scan: Scan, probabilities: np.ndarray, given: tuple[float, float] | None = None) -> "Fovea":
        """The given place, or else the one in the (B-scans, columns) map, or else the scan's centre."""
        if given:
            return cls(*given, "given")
        (count, columns), offsets = probabilities.shape, scan.offsets_mm
        lateral = scan.spacing.lateral if is_usual(scan.spacing) else None
        x = np.arange(columns) * (lateral or _USUAL_EXTENT_MM / columns)
        y = np.arange(count) * _USUAL_EXTENT_MM / count if offsets is None else offsets
        found = _peak(probabilities, x, y) if scan.pattern == "raster" else None
        across, down = found or ((x[0] + x[-1]) / 2, (y[0] + y[-1]) / 2)
        column, bscan = (np.interp(mm, axis, np.arange(len(axis))) for mm, axis in ((across, x), (down, y)))
        return cls(float(column) + 1, float(bscan) + 1, "found" if found else "centre")


def _peak(probabilities: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[float, float] | None:
    """The centre of the map's one patch in mm, unless it is faint or has a rival elsewhere."""
    weights = np.exp(-(((y[:, None] - y) / _BLUR_MM) ** 2) / 2)  # B-scans may be unevenly spaced
    # The root, and the log-odds below, let a hint in a diseased B-scan count beside a certainty.
    smooth = weights @ np.sqrt(probabilities) / weights.sum(axis=1, keepdims=True)
    smooth = ndimage.gaussian_filter1d(smooth, _BLUR_MM / (x[1] - x[0]), mode="nearest")
    bscan, column = np.unravel_index(smooth.argmax(), smooth.shape)
    across, down, best = x[column], y[bscan], smooth.max()
    rival = smooth[np.hypot(x - across, y[:, None] - down) > _RIVAL_MM].max(initial=0)
    if best < _MIN_EVIDENCE or rival > _MAX_RIVAL * best:
        return None
    evidence = (special.logit(probabilities.clip(0, 1 - 1e-4)) - _FAINTEST_LOG_ODDS).clip(0)
    for _ in range(_CENTRING_STEPS):
        beyond = np.hypot(x - across, y[:, None] - down) - 1.6 * FOVEA_RADIUS_MM
        weights = evidence * (0.5 - beyond / _BLUR_MM).clip(0, 1)
        across, down = np.average(x, weights=weights.sum(axis=0)), np.average(y, weights=weights.sum(axis=1))
    return float(across), float(down)
