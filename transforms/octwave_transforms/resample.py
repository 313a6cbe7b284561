"""Resampling to the pixel size that a network was trained on."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.transforms import InvertibleTransform
from monai.utils import TraceKeys

from octwave_transforms._base import (
    InvertibleDictTransform,
    float_pixels,
    resample,
    rescaled,
    traced,
    with_meta,
)


class ResampleToPixel(InvertibleTransform):
    """Resample each axis whose pixel size is known, and differs from `target_mm` by over `tolerance`.

    Args:
        target_mm: The axial and lateral pixel size.
        tolerance: A smaller ratio of sizes is left alone, since interpolation blurs small lesions.

    Example:
        >>> tuple(ResampleToPixel((0.004, 0.012))(torch.rand(1, 1024, 512), (0.002, 0.0117)).shape)
        (1, 512, 512)
    """

    def __init__(self, target_mm: Sequence[float], tolerance: float = 1.2) -> None:
        self.target_mm = target_mm
        self.tolerance = tolerance

    def __call__(
        self, img: NdarrayOrTensor, pixel_mm: Sequence[float] = (0, 0), *, labels: bool = False
    ) -> torch.Tensor:
        """Resample an image whose own axial and lateral pixel size is `pixel_mm`, with 0 for unknown."""
        pixels = float_pixels(img)
        size = tuple(map(self._length, pixels.shape[1:], pixel_mm, self.target_mm))
        if size != pixels.shape[1:]:
            pixels = rescaled(pixels, size, labels=labels)
        return traced(self, pixels, img)

    def inverse(self, data: torch.Tensor) -> torch.Tensor:
        size = tuple(self.pop_transform(data)[TraceKeys.ORIG_SIZE])
        return data if size == data.shape[1:] else with_meta(resample(float_pixels(data), size), data)

    def _length(self, length: int, own_mm: float, target_mm: float) -> int:
        factor = own_mm / target_mm if own_mm else 1
        return length if 1 / self.tolerance <= factor <= self.tolerance else max(round(length * factor), 1)


class ResampleToPixeld(InvertibleDictTransform):
    """The dictionary form of `ResampleToPixel`. The pixel size is under `pixel_key`, if it is known.

    The label map under `mask_key`, if any, is resampled to match.
    """

    def __init__(
        self,
        keys: KeysCollection,
        target_mm: Sequence[float],
        tolerance: float = 1.2,
        *,
        pixel_key: Hashable = "pixel_mm",
        mask_key: Hashable | None = "label",
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, ResampleToPixel(target_mm, tolerance), allow_missing_keys)
        self.pixel_key = pixel_key
        self.mask_key = mask_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        pixel_mm = data.get(self.pixel_key, (0, 0))
        result = self.apply(data, pixel_mm)
        if self.mask_key in data:
            mask = data[self.mask_key]
            result[self.mask_key] = self.transform(mask, pixel_mm, labels=True).to(torch.uint8)
        return result
