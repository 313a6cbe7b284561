"""The retina on a grid of one size, whatever the size and the shape of the scan's pixels."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from monai.config import NdarrayOrTensor
from monai.transforms import Transform

from octwave_transforms._base import DictTransform, float_pixels, rescaled
from octwave_transforms.crop import RetinaCrop


class ZoomToRetina(Transform):
    """Keep the rows that hold tissue, as `RetinaCrop` does, and resample them to `size`.

    A network that sees this needs no spacing, and gives the same answer for a stretched picture.

    Example:
        >>> tuple(ZoomToRetina((32, 16))(torch.rand(1, 100, 300)).shape)
        (1, 32, 16)
    """

    def __init__(self, size: Sequence[int]) -> None:
        self.size = size
        self.crop = RetinaCrop()

    def __call__(
        self, img: NdarrayOrTensor, rows: slice | None = None, *, labels: bool = False
    ) -> torch.Tensor:
        return rescaled(float_pixels(img)[:, rows or self.crop.rows(img)], self.size, labels=labels)


class ZoomToRetinad(DictTransform):
    """The dictionary form of `ZoomToRetina`. A label map under `mask_key`, if any, is cut to match.

    It adds `view`: the first row kept, the one after the last, and the scan's rows and columns.
    """

    def __init__(
        self, size: Sequence[int], *, image_key: Hashable = "image", mask_key: Hashable | None = "label"
    ) -> None:
        super().__init__([image_key], ZoomToRetina(size))
        self.mask_key = mask_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image = data[self.keys[0]]
        rows = self.transform.crop.rows(image)
        result = self.apply(data, rows)
        result["view"] = torch.tensor([rows.start, rows.stop, *image.shape[1:]])
        if self.mask_key in data:
            result[self.mask_key] = self.transform(data[self.mask_key], rows, labels=True).to(torch.uint8)
        return result
