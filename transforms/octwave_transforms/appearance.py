"""Augmentation towards other devices and other fluids than a data set holds."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from monai.transforms import Randomizable, Transform
from torch.nn.functional import avg_pool2d, interpolate

from octwave_transforms._base import float_pixels, resample


class RandOCTTextured(Randomizable, Transform):
    """Make a normalised B-scan smoother, more speckled, or clipped at the background, as devices differ.

    Args:
        prob: The chance of each of the three.
        image_key: The image's key.
    """

    def __init__(self, prob: float = 0.25, *, image_key: Hashable = "image") -> None:
        self.prob = prob
        self.image_key = image_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image = float_pixels(data[self.image_key])
        size = image.shape[1:]
        if self.R.rand() < self.prob:
            coarse = interpolate(image[None], self._coarser(size, 2.2), mode="bilinear", antialias=True)
            image = resample(coarse[0], size)
        if self.R.rand() < self.prob:
            generator = torch.Generator().manual_seed(self.R.randint(2**31))
            grains = torch.randn(1, *self._coarser(size, 1.8), generator=generator).to(image)
            floor, growth = self.R.uniform((0.02, 0.05), (0.14, 0.3))
            image = torch.addcmul(image, resample(grains, size), floor + growth * image.clamp(0, 1))
        if self.R.rand() < self.prob:
            black = self.R.uniform(-0.05, 0.12)
            image = (image - black).clamp_(min=0) / (1 - black)
        return {**data, self.image_key: image}

    def _coarser(self, size: Sequence[int], most: float) -> list[int]:
        return [max(round(side / self.R.uniform(1, most)), 1) for side in size]


class RandTurbidFluidd(Randomizable, Transform):
    """Brighten labelled fluid towards the tissue around it. Outlines mostly show clear, dark fluid.

    Args:
        prob: The chance of doing so.
        most: The largest share of the contrast that is lost.
        image_key: The image's key.
        mask_key: The label map's key.
    """

    def __init__(
        self,
        prob: float = 0.3,
        most: float = 0.6,
        *,
        image_key: Hashable = "image",
        mask_key: Hashable = "label",
    ) -> None:
        self.prob = prob
        self.most = most
        self.image_key = image_key
        self.mask_key = mask_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        if self.R.rand() >= self.prob:
            return dict(data)
        image, fluid = float_pixels(data[self.image_key]), float_pixels(data[self.mask_key]).clamp(max=1)
        rim = _blurred(fluid, 6) * (1 - fluid)
        if not rim.any():
            return dict(data)
        contrast = (image * rim).sum() / rim.sum() - (image * fluid).sum() / fluid.sum()
        lift = self.R.uniform(0, self.most) * contrast.clamp(min=0) / len(image)
        return {**data, self.image_key: image + lift * _blurred(fluid, 2)}


def _blurred(mask: torch.Tensor, reach: int) -> torch.Tensor:
    return resample(avg_pool2d(mask, reach, ceil_mode=True), mask.shape[1:])
