"""From a network's outputs to a label map, or to class probabilities."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.config import NdarrayOrTensor
from monai.data import MetaTensor
from monai.transforms import Compose, Transform
from monai.utils import convert_to_numpy
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from octwave.measure.fluid import bounding_box

TOUCHING = np.ones((3, 3), bool)


class Probabilitiesd(Transform):
    """Turn the logits under `pred` into probabilities.

    Args:
        temperature: Divides the logits, to calibrate them.
        untaught: Channels that no training label showed. They get no probability.
    """

    def __init__(self, temperature: float = 1.0, untaught: Sequence[int] = ()) -> None:
        self.temperature = temperature
        self.untaught = list(untaught)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        # Softmax is several times faster across planes than within channels-last pixels.
        logits = data["pred"].contiguous() / self.temperature
        if self.untaught:
            logits[self.untaught] = -torch.inf
        return {**data, "pred": logits.softmax(dim=0)}


def on_scan_grid(maps: NdarrayOrTensor, image: MetaTensor, preprocessing: Compose) -> torch.Tensor:
    """Take maps back through the geometry that `preprocessing` gave `image`. Beyond a crop they are 0.

    MONAI's `Invertd` changes the transforms while it runs, so threads cannot share it.
    """
    return preprocessing.inverse({"image": MetaTensor(maps).copy_meta_from(image)})["image"].as_tensor()


class OnScanGridd(Transform):
    """Take a segmenter's probabilities, under `pred`, back to the scan's own grid."""

    def __init__(self, preprocessing: Compose) -> None:
        self.preprocessing = preprocessing

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        probabilities = on_scan_grid(data["pred"], data["image"], self.preprocessing)
        return {**data, "pred": with_background(probabilities[1:])}


def with_background(fluids: torch.Tensor) -> torch.Tensor:
    """The fluids' probabilities, after that of the background, which is all that they leave."""
    return torch.cat([(1 - fluids.sum(dim=0, keepdim=True)).clamp(min=0), fluids])


class FluidMaskd(Transform):
    """Add `mask`, the label map of the probabilities under `pred`, without specks.

    A pixel is fluid where all fluids together are likelier than not, even if the kind is in doubt.

    Args:
        min_pixels: The smallest lesion that counts. It is added as `min_lesion_px`.
    """

    def __init__(self, min_pixels: int = 12) -> None:
        self.min_pixels = min_pixels

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        fluids = convert_to_numpy(data["pred"])[1:]
        wet = fluids.sum(axis=0) > 0.5
        mask = np.zeros(wet.shape, np.uint8)
        if box := bounding_box(wet):
            mask[wet] = fluids[:, wet].argmax(axis=0) + 1
            mask[box] = without_specks(mask[box], self.min_pixels)
        return {**data, "mask": mask, "min_lesion_px": self.min_pixels}


def without_specks(labels: np.ndarray, min_pixels: int) -> np.ndarray:
    """The label map without smaller lesions. One that touches other fluid joins that fluid."""
    kept = np.zeros_like(labels)
    for value in np.unique(labels[labels > 0]):
        found = labels == value
        lesions = ndimage.label(found, TOUCHING)[0][found]
        kept[found] = value * (np.bincount(lesions)[lesions] >= min_pixels)
    # Growing outwards from the lesions that stay never leaves a new speck.
    rows, columns = np.nonzero((labels > 0) & (kept == 0))
    padded = np.pad(kept, 1)
    windows = sliding_window_view(padded, (3, 3))
    while (neighbours := windows[rows, columns].max(axis=(1, 2))).any():
        padded[rows + 1, columns + 1] = neighbours
        rows, columns = rows[neighbours == 0], columns[neighbours == 0]
    return padded[1:-1, 1:-1]
