"""What the transforms share: tensor helpers, and the base classes of the dictionary transforms."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.data import MetaTensor, get_track_meta
from monai.transforms import InvertibleTransform, MapTransform, Randomizable
from monai.utils import TraceKeys, convert_to_tensor
from torch.nn.functional import interpolate


def float_pixels(img: NdarrayOrTensor) -> torch.Tensor:
    """Return the image as a plain float32 tensor, which may share its memory."""
    pixels: torch.Tensor = convert_to_tensor(img, dtype=torch.float32, track_meta=False)
    if pixels.ndim != 3:
        raise ValueError(f"expected a (channels, rows, columns) image, got shape {tuple(pixels.shape)}")
    return pixels


def with_meta(pixels: torch.Tensor, source: NdarrayOrTensor) -> torch.Tensor:
    """Return the pixels with the source's metadata and history, so that earlier steps stay invertible."""
    if not get_track_meta() or torch.compiler.is_exporting():
        return pixels
    result = MetaTensor(pixels)
    return result.copy_meta_from(source) if isinstance(source, MetaTensor) else result


def traced(
    transform: InvertibleTransform, pixels: torch.Tensor, source: NdarrayOrTensor, **more: Any
) -> torch.Tensor:
    """Return the pixels as `with_meta` does, and record the source's size and `more` for the inverse."""
    result = with_meta(pixels, source)
    if isinstance(result, MetaTensor):
        transform.push_transform(result, orig_size=tuple(source.shape[1:]), extra_info=more)
    return result


def mirrored(positions: torch.Tensor, length: int) -> torch.Tensor:
    """Reflect positions that lie beyond the ends of an axis into it, as many times as it takes."""
    period = positions.new_full((), 2 * length)  # a tensor, as the ONNX exporter needs for a free length
    positions = positions % period
    return torch.minimum(positions, period - 1 - positions)


def resample(pixels: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
    """Resize a channel-first image by bilinear interpolation."""
    return interpolate(pixels[None], size=tuple(size), mode="bilinear")[0]


def rescaled(pixels: torch.Tensor, size: Sequence[int], *, labels: bool = False) -> torch.Tensor:
    """Resize a channel-first image, averaging where it shrinks, or with `labels` a label map."""
    mode = "nearest-exact" if labels else "bilinear"
    return interpolate(pixels[None], tuple(size), mode=mode, antialias=not labels)[0]


def double_size(pixels: torch.Tensor) -> torch.Tensor:
    return resample(pixels, (2 * pixels.shape[1], 2 * pixels.shape[2]))


class RestorableTransform(InvertibleTransform):
    """An invertible transform whose inverse needs only the input's size, so an exported graph can hold it."""

    @abstractmethod
    def restore(self, maps: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
        """Take maps on the output's grid back to the grid of an input of this size."""

    def inverse(self, data: torch.Tensor) -> torch.Tensor:
        size = self.pop_transform(data)[TraceKeys.ORIG_SIZE]
        return with_meta(self.restore(float_pixels(data), size), data)


class DictTransform(MapTransform):
    """A dictionary transform that applies an array transform to each key."""

    def __init__(self, keys: KeysCollection, transform: Any, allow_missing_keys: bool = False) -> None:
        MapTransform.__init__(self, keys, allow_missing_keys)
        self.transform = transform

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return self.apply(data)

    def apply(self, data: Mapping[Hashable, Any], *args: Any, **kwargs: Any) -> dict[Hashable, Any]:
        """Return a copy of `data` with each key transformed. Other arguments go to the array transform."""
        return {
            **data,
            **{key: self.transform(data[key], *args, **kwargs) for key in self.key_iterator(data)},
        }


class InvertibleDictTransform(DictTransform, InvertibleTransform):
    """The dictionary form of an invertible array transform."""

    def inverse(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{key: self.transform.inverse(data[key]) for key in self.key_iterator(data)}}


class RandDictTransform(DictTransform, Randomizable):
    """The dictionary form of a random array transform. All keys get the same draw."""

    def set_random_state(self, seed: int | None = None, state: np.random.RandomState | None = None) -> Self:
        self.transform.set_random_state(seed, state)
        return self

    def randomize(self, data: Mapping[Hashable, Any]) -> None:
        if keys := list(self.key_iterator(data)):
            self.transform.randomize(float_pixels(data[keys[0]]))

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        self.randomize(data)
        return self.apply(data, randomize=False)
