"""Label maps drawn over B-scans."""

import numpy as np
from matplotlib.colors import to_rgb
from scipy import ndimage

# The Okabe-Ito colours, which stay apart under each kind of colour blindness.
COLOURS = ("#E69F00", "#56B4E9", "#CC79A7", "#009E73", "#F0E442", "#0072B2", "#D55E00")


def colour(value: int) -> str:
    return COLOURS[(value - 1) % len(COLOURS)]


def overlay(bscan: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """An RGB picture in which each class is tinted and outlined."""
    picture = np.repeat(bscan[..., None], 3, axis=2).astype(np.float32)
    for value in np.unique(labels[labels > 0]):
        inside = labels == value
        opacity = np.where(ndimage.binary_erosion(inside), 0.3, 1.0)[inside, None]
        picture[inside] += opacity * (255 * np.array(to_rgb(colour(int(value)))) - picture[inside])
    return picture.round().astype(np.uint8)
