"""Whether a picture looks like a retinal B-scan. A network finds no fluid in a blank one, too."""

import numpy as np
import torch
from scipy import ndimage

from octwave_transforms import CleanBorders
from octwave_transforms.levels import block_means, grey_levels

MIN_SIDE_PX = 32


def complaint(bscan: np.ndarray) -> str | None:
    """Why the picture is not a usable B-scan, or `None` if it is one."""
    if min(bscan.shape) < MIN_SIDE_PX:
        return "it is too small"
    blocks = block_means(torch.as_tensor(np.asarray(CleanBorders()(bscan[None].astype(np.float32)))[0]))
    levels = grey_levels(blocks)
    if levels.peak - levels.background <= 0.05 * levels.peak:
        return "it is blank"
    scaled = (blocks - levels.background) / (levels.peak - levels.background)
    smooth = ndimage.uniform_filter(scaled, (3, 5))
    # Averaging 15 blocks would leave a quarter of the deviation of pure noise.
    if smooth.std() < 0.55 * scaled.std():
        return "it shows only noise"
    return None if _is_layered(smooth) and _is_a_band(smooth) else "it shows no upright retina"


def _is_layered(smooth: np.ndarray) -> bool:
    """A retina changes far more down an A-scan than from one A-scan to the next."""
    return bool(np.mean(np.diff(smooth, axis=0) ** 2) > 3.2 * np.mean(np.diff(smooth, axis=1) ** 2))


def _is_a_band(smooth: np.ndarray) -> bool:
    """Most A-scans have their peak between darker rows, and its height changes slowly along the scan."""
    peaks, depths = smooth.max(axis=0), smooth.argmax(axis=0)
    above = np.arange(len(smooth))[:, None] < depths
    darkest_above = np.where(above, smooth, np.inf).min(axis=0)
    darkest_below = np.where(above, np.inf, smooth).min(axis=0)
    is_band = (darkest_above < 0.35 * peaks) & (darkest_below < 0.7 * peaks) & (peaks > 0.4)
    return bool(is_band.mean() > 0.6)
