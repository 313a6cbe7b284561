"""From a network's outputs to a label map, or to class probabilities."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from scipy import ndimage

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
        logits = data["pred"] / self.temperature
        if self.untaught:
            logits[self.untaught] = -torch.inf
        return {**data, "pred": logits.softmax(dim=0)}


class FluidMaskd(Transform):
    """Add `mask`, the label map of the probabilities under `pred`, without specks.

    A pixel is fluid where all fluids together are likelier than not, even if the kind is in doubt.

    Args:
        min_pixels: The smallest lesion that counts. A smaller patch inside other fluid joins that fluid.
    """

    def __init__(self, min_pixels: int = 12) -> None:
        self.min_pixels = min_pixels

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        fluids = np.asarray(data["pred"].cpu())[1:]
        wet = fluids.sum(axis=0) > 0.5
        mask = np.zeros(wet.shape, np.uint8)
        for box in ndimage.find_objects(wet.view(np.uint8)):
            mask[box] = self._without_specks(wet[box] * (fluids[:, *box].argmax(axis=0) + 1))
        return {**data, "mask": mask}

    def _without_specks(self, labels: np.ndarray) -> np.ndarray:
        kept = np.zeros_like(labels)
        for value in np.unique(labels[labels > 0]):
            lesions, _ = ndimage.label(labels == value, TOUCHING)
            is_large = np.bincount(lesions.ravel()) >= self.min_pixels
            kept[is_large[lesions] & (lesions > 0)] = value
        # Growing outwards from the lesions that stay never leaves a new speck.
        specks = (labels > 0) & (kept == 0)
        while specks.any():
            neighbours = ndimage.maximum_filter(kept, 3)
            joined = specks & (neighbours > 0)
            if not joined.any():
                break
            kept[joined] = neighbours[joined]
            specks &= ~joined
        return kept
