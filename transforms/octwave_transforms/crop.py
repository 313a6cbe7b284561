"""Invertible crops to the rows that matter."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.transforms import Crop
from scipy import ndimage

from octwave_transforms._base import InvertibleTwin, float_pixels
from octwave_transforms.levels import BLOCK, block_means, grey_levels


class _RowCrop(Crop):
    @abstractmethod
    def rows(self, img: NdarrayOrTensor) -> slice:
        """The rows to keep."""

    def __call__(self, img: Any, rows: slice | None = None, lazy: bool | None = None) -> torch.Tensor:  # type: ignore[override]
        # A view would keep the whole scan alive in a cache.
        return super().__call__(img, (rows or self.rows(img), slice(None)), lazy=False).clone()


class EnergyCrop(_RowCrop):
    """Keep the rows from the first to the last whose energy exceeds `mean - a * std`.

    A row's energy is the sum of its absolute values (Eq. 1 of the ERM paper). A larger `a` keeps more
    rows, and a flat image comes back whole. It can cut fluid, so segment with `RetinaCrop`.

    Example:
        >>> scan = torch.zeros(1, 10, 4)
        >>> scan[:, 3:7] = 1
        >>> tuple(EnergyCrop(a=0.5)(scan).shape)
        (1, 4, 4)
    """

    def __init__(self, a: float = 0.5) -> None:
        super().__init__()
        self.a = a

    def rows(self, img: NdarrayOrTensor) -> slice:
        energy = float_pixels(img).abs().sum(dim=(0, 2), dtype=torch.float64)
        kept = torch.nonzero(energy > energy.mean() - self.a * energy.std(correction=0))
        return slice(int(kept[0]), int(kept[-1]) + 1) if len(kept) else slice(None)


class RetinaCrop(_RowCrop):
    """Keep the rows from the first to the last that hold any tissue, and `margin` more on each side.

    Fluid lies between layers of tissue, so it is inside the crop even where its own rows are dark.

    Example:
        >>> scan = torch.zeros(1, 200, 64)
        >>> scan[:, 80:120] = 1
        >>> tuple(RetinaCrop(margin=8)(scan).shape)
        (1, 56, 64)
    """

    def __init__(self, margin: int = 32) -> None:
        super().__init__()
        self.margin = margin

    def rows(self, img: NdarrayOrTensor) -> slice:
        blocks = block_means(float_pixels(img)[0])
        # Wider than a grain of speckle, but narrow enough for the top of a steep dome.
        brightest = ndimage.uniform_filter1d(blocks, 4, axis=1).max(axis=1)
        tissue = np.flatnonzero(brightest > grey_levels(blocks).at(0.25))
        if not tissue.size:
            return slice(None)
        first, last = int(tissue[0]) * BLOCK, int(tissue[-1] + 1) * BLOCK
        return slice(max(first - self.margin, 0), min(last + self.margin, img.shape[1]))


class _RowCropd(InvertibleTwin):
    def __init__(
        self, keys: KeysCollection, crop: _RowCrop, source_key: Hashable | None, allow_missing_keys: bool
    ) -> None:
        super().__init__(keys, crop, allow_missing_keys)
        self.source_key = source_key or self.keys[0]

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        rows = self.transform.rows(data[self.source_key])
        return {**data, **{key: self.transform(data[key], rows) for key in self.key_iterator(data)}}


class EnergyCropd(_RowCropd):
    """Dictionary twin of `EnergyCrop`. Every key gets the rows of `source_key`, by default the first."""

    def __init__(
        self,
        keys: KeysCollection,
        a: float = 0.5,
        *,
        source_key: Hashable | None = None,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, EnergyCrop(a), source_key, allow_missing_keys)


class RetinaCropd(_RowCropd):
    """Dictionary twin of `RetinaCrop`. Every key gets the rows of `source_key`, by default the first."""

    def __init__(
        self,
        keys: KeysCollection,
        margin: int = 32,
        *,
        source_key: Hashable | None = None,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, RetinaCrop(margin), source_key, allow_missing_keys)
