"""Bruch's membrane (BM) across the B-scans of a raster. It is a stiff sheet, and faint under a lifted RPE."""

import numpy as np
from scipy import ndimage

from octwave.measure.layers import Layers

_REACH_MM = 0.55
_NEIGHBOURS = 2  # on each side


def bridged_bruch(layers: Layers, lines: np.ndarray, usable: np.ndarray) -> Layers:
    """The layers, with BM under a lifted RPE as the median of what each B-scan and its neighbours show.

    The eye moves between B-scans, so each neighbour is first laid onto the B-scan where the RPE rests on BM.

    Args:
        lines: Where each B-scan lies, in mm.
    """
    ilm, rpe, bm = layers
    gap, bridged = bm - rpe, bm.copy()
    resting, retina = np.nanquantile(gap[usable], 0.2), np.nanmedian((rpe - ilm)[usable])
    lifted = np.nan_to_num((gap - 1.5 * resting) / (0.08 * retina + 1e-6)).clip(0, 1)
    for own in np.flatnonzero(usable & lifted.any(axis=1)):
        steps = [step for step in range(1, _NEIGHBOURS + 1) if step <= own < len(bm) - step]
        opinions = [
            _laid_onto(bm[other], bm[own], 1.02 - np.maximum(lifted[own], lifted[other]))
            for step in steps
            for other in (own - step, own + step)
            if usable[[own - step, own + step]].all()
            and lines[own + step] - lines[own - step] < 2 * _REACH_MM
        ]
        share = ndimage.maximum_filter1d(lifted[own], len(bm[own]) // 32 + 1)
        bridged[own] += share * (np.median([bm[own], *opinions], axis=0) - bm[own])
    return layers._replace(bm=np.maximum(bridged, rpe))


def _laid_onto(other: np.ndarray, own: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Another B-scan's BM, shifted, tilted and bent to fit this one's. Where it has none, this one's own."""
    is_shared, across = np.isfinite(own - other), np.linspace(-1, 1, len(own))
    if is_shared.mean() < 0.25:
        return own
    motion = np.polyfit(across[is_shared], (own - other)[is_shared], 2, w=weights[is_shared])
    return np.where(is_shared, other + np.polyval(motion, across), own)
