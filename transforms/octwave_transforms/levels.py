"""The two grey levels that make B-scans comparable: the background, and the peak of an A-scan."""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import avg_pool2d

BLOCK = 4
"""The side in pixels of the blocks over which speckle is averaged out."""


class Levels(NamedTuple):
    background: float
    peak: float

    def at(self, share: float) -> float:
        """The grey level that lies `share` of the way from the background to the peak."""
        return self.background + share * (self.peak - self.background)


def block_means(bscan: torch.Tensor) -> np.ndarray:
    return avg_pool2d(bscan[None], BLOCK, ceil_mode=True)[0].cpu().numpy()


def grey_levels(blocks: np.ndarray) -> Levels:
    """Levels that do not move with the amount of background, from a B-scan's block means.

    The peak is the median over A-scans of their brightest block. The background is the darkest
    common level, leaving out black padding.
    """
    peak = float(np.median(blocks.max(axis=0)))
    black = np.abs(blocks) <= 0.02 * abs(peak)
    signal = blocks if black.all() or _vitreous_is_black(blocks, black, peak) else blocks[~black]
    background = float(np.percentile(signal, 4))
    for _ in range(2):
        background = float(np.median(signal[signal <= background + 0.1 * abs(peak - background)]))
    return Levels(background, peak)


def _vitreous_is_black(blocks: np.ndarray, black: np.ndarray, peak: float) -> bool:
    """Whether black reaches down to the retina, as it does when a device clips its noise."""
    first_lit = (~black).argmax(axis=0)
    just_below = blocks[np.minimum(first_lit + 1, len(blocks) - 1), np.arange(blocks.shape[1])]
    return bool(black[0].mean() > 0.5 and np.median(just_below) > 0.4 * peak)
