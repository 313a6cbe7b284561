"""Augmentations that follow how B-scans really differ: in geometry, contrast, texture and artefacts.

They take normalised B-scans and serve training only, so their results carry no metadata to invert.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.config import NdarrayOrTensor
from monai.transforms import Randomizable, RandomizableTransform, Transform
from torch.nn.functional import avg_pool2d, grid_sample, interpolate

from octwave_transforms._base import RandDictTransform, float_pixels, resample


class RandRetinaView(Randomizable, Transform):
    """Cut a mirrored, zoomed, tilted and bent view of a normalised B-scan, in one resampling.

    Tilt and bend shift whole A-scans up or down, as the eye's position and curvature do, so shadows
    stay vertical. What lies outside the scan is background, 0.

    Args:
        size: The rows and columns of a patch around a point of the retina, or `None` for the whole scan.
        fluid_share: The share of patches that hold a labelled pixel, where the scan has one.
        zoom: Each axis is scaled by up to this factor, either way.
        stretch: The share of that which scales the two axes apart; at 0.5 they vary most freely.
        magnify: The typical scale, around which it varies.
        tilt: The largest slope, in rows per column.
        bend: The largest sag at the view's sides, as a share of its height.
        strength: Scales the zoom, tilt and bend. At 0 a patch is cut as it is, and never mirrored.

    Example:
        >>> scan, mask = torch.rand(1, 64, 64), torch.ones(1, 64, 64)
        >>> view = RandRetinaView((16, 24))
        >>> view.randomize(scan, mask)
        >>> view(scan, randomize=False).shape == view(mask, randomize=False, labels=True).shape == (1, 16, 24)
        True
    """

    def __init__(
        self,
        size: Sequence[int] | None = None,
        *,
        fluid_share: float = 0.5,
        zoom: float = 1.4,
        stretch: float = 0.3,
        magnify: float = 1.0,
        tilt: float = 0.25,
        bend: float = 0.1,
        strength: float = 1.0,
    ) -> None:
        self.size = size
        self.fluid_share = fluid_share
        self.zoom = zoom**strength
        self.stretch = stretch
        self.magnify = magnify
        self.tilt = tilt * strength
        self.bend = bend * strength
        self.strength = strength
        self.grid: torch.Tensor | None = None
        self.mode = "nearest"

    def randomize(self, img: NdarrayOrTensor, mask: NdarrayOrTensor | None = None) -> None:
        """Draw a view of the image. With a mask, `fluid_share` of the patches hold a labelled pixel."""
        self.grid = self._draw_grid(float_pixels(img), None if mask is None else float_pixels(mask))
        # Interpolation smooths speckle, so some views keep it as sharp as a real scan's.
        self.mode = "nearest" if self.R.rand() < 0.3 or not self.strength else "bilinear"

    def __call__(self, img: NdarrayOrTensor, randomize: bool = True, *, labels: bool = False) -> torch.Tensor:
        """Return the view of an image, or with `labels` of a label map, which is never interpolated."""
        if randomize:
            self.randomize(img)
        if self.grid is None:
            raise RuntimeError("no view has been drawn; call randomize() first")
        mode = "nearest" if labels else self.mode
        return grid_sample(float_pixels(img)[None], self.grid, mode, align_corners=False)[0]

    def _draw_grid(self, image: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
        shape = np.array(image.shape[1:])
        size = shape if self.size is None else np.array(self.size)
        overall, apart = self.R.uniform(-1, 1, 2) * math.log(self.zoom) * (1 - self.stretch, self.stretch)
        half = size / 2 / self.magnify * np.exp([overall + apart, overall - apart])
        if self.size is None:
            centre = shape * (0.5 + self.R.uniform(-0.05, 0.05, 2) * self.strength)
        else:
            centre = self._draw_centre(image, mask) + self.R.uniform(-0.6, 0.6, 2) * half
            inset = np.minimum(0.8 * half, shape / 2)
            centre = centre.clip(inset, shape - inset)
        down, across = (torch.linspace(1 / n - 1, 1 - 1 / n, n) for n in size)
        slope, sag = self.R.uniform(-1, 1, 2) * (self.tilt * half[1], 2 * self.bend * half[0])
        rows = centre[0] + half[0] * down[:, None] + slope * across + sag * (across**2 - 1 / 3)
        columns = centre[1] + half[1] * (self.R.choice([-1, 1]) if self.strength else 1) * across
        x, y = (2 / shape[1] * columns - 1).expand_as(rows), 2 / shape[0] * rows - 1
        return torch.stack([x, y], dim=-1)[None].to(image.device)

    def _draw_centre(self, image: torch.Tensor, mask: torch.Tensor | None) -> np.ndarray:
        """Draw a labelled pixel, with rare classes as likely as common ones, or else a pixel of tissue."""
        if mask is not None and self.R.rand() < self.fluid_share:
            labels = mask[0].cpu().numpy()
            labelled = np.flatnonzero(labels > 0)
            if labelled.size:
                values = labels.ravel()[labelled]
                index = self.R.choice(labelled[values == self.R.choice(np.unique(values))])
                return np.array(np.unravel_index(index, labels.shape))
        column = self.R.randint(image.shape[2])
        brightness = image[0, :, column].cpu().double().numpy() ** 2 + 1e-3
        return np.array([self.R.choice(len(brightness), p=brightness / brightness.sum()), column])


class RandRetinaViewd(RandDictTransform):
    """The dictionary form of `RandRetinaView`. Unless `mask_key` is `None`, the mask gets the same view."""

    def __init__(
        self,
        size: Sequence[int] | None = None,
        *,
        fluid_share: float = 0.5,
        zoom: float = 1.4,
        stretch: float = 0.3,
        magnify: float = 1.0,
        tilt: float = 0.25,
        bend: float = 0.1,
        strength: float = 1.0,
        image_key: Hashable = "image",
        mask_key: Hashable | None = "label",
    ) -> None:
        view = RandRetinaView(
            size,
            fluid_share=fluid_share,
            zoom=zoom,
            stretch=stretch,
            magnify=magnify,
            tilt=tilt,
            bend=bend,
            strength=strength,
        )
        super().__init__([image_key], view)
        self.mask_key = mask_key

    def randomize(self, data: Mapping[Hashable, Any]) -> None:
        self.transform.randomize(data[self.keys[0]], None if self.mask_key is None else data[self.mask_key])

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = super().__call__(data)
        if self.mask_key is not None:
            result[self.mask_key] = self.transform(data[self.mask_key], randomize=False, labels=True)
        return result


class RandOCTContrast(Randomizable, Transform):
    """Vary a normalised B-scan's display curve, gain, signal loss across the scan, and speckle.

    Args:
        strength: 1 spans the differences between common exports, and 0 changes nothing.
    """

    def __init__(self, strength: float = 1.0) -> None:
        self.strength = strength
        self.curve = self.offset = self.speckle_std = 0.0
        self.log_gains = torch.zeros(1, 1, 5)
        self.speckle: torch.Tensor | None = None

    def randomize(self, img: NdarrayOrTensor) -> None:
        self.curve, gain, self.offset = self.R.uniform(-1, 1, 3) * (0.4, 0.2, 0.05) * self.strength
        self.log_gains = torch.from_numpy(self.R.normal(gain, 0.12 * self.strength, (1, 1, 5)))
        self.speckle = None
        if self.R.rand() < 0.4:
            size = [int(cells) + 1 for cells in np.divide(img.shape[1:], self.R.uniform(1, 2.5, 2))]
            self.speckle = _white_noise(self.R.randint(2**31), size)
            self.speckle_std = self.R.uniform(0, 0.16) * self.strength

    def __call__(self, img: NdarrayOrTensor, randomize: bool = True) -> torch.Tensor:
        image = float_pixels(img)
        if randomize:
            self.randomize(image)
        # A parabola through 0 and 1 acts as a gamma does, and is defined below the background too.
        result = torch.addcmul(image, image, (1 - image).clamp_(0, 1), value=self.curve)
        gains = interpolate(self.log_gains.to(image), image.shape[2], mode="linear").exp_()
        result.mul_(gains).add_(self.offset)
        if self.speckle is not None:
            result.add_(resample(self.speckle.to(image), image.shape[1:]), alpha=self.speckle_std)
        return result


class RandOCTContrastd(RandDictTransform):
    """The dictionary form of `RandOCTContrast`."""

    def __init__(self, strength: float = 1.0, *, image_key: Hashable = "image") -> None:
        super().__init__([image_key], RandOCTContrast(strength))


class RandOCTTexture(Randomizable, Transform):
    """Make a normalised B-scan smoother, more speckled, or clipped at the background, as devices differ.

    Args:
        prob: The probability of each of the three changes.
    """

    def __init__(self, prob: float = 0.25) -> None:
        self.prob = prob
        self.coarse_size: list[int] | None = None
        self.speckle: torch.Tensor | None = None
        self.speckle_floor = self.speckle_gain = 0.0
        self.black_level: float | None = None

    def randomize(self, img: NdarrayOrTensor) -> None:
        self.coarse_size = self._draw_size(img, 2.2) if self.R.rand() < self.prob else None
        self.speckle = None
        if self.R.rand() < self.prob:
            self.speckle = _white_noise(self.R.randint(2**31), self._draw_size(img, 1.8))
            self.speckle_floor, self.speckle_gain = self.R.uniform((0.02, 0.05), (0.14, 0.3))
        self.black_level = self.R.uniform(-0.05, 0.12) if self.R.rand() < self.prob else None

    def __call__(self, img: NdarrayOrTensor, randomize: bool = True) -> torch.Tensor:
        image = float_pixels(img)
        if randomize:
            self.randomize(image)
        size = image.shape[1:]
        if self.coarse_size is not None:
            coarse = interpolate(image[None], self.coarse_size, mode="bilinear", antialias=True)
            image = resample(coarse[0], size)
        if self.speckle is not None:
            std = self.speckle_floor + self.speckle_gain * image.clamp(0, 1)
            image = torch.addcmul(image, resample(self.speckle.to(image), size), std)
        if self.black_level is not None:
            image = (image - self.black_level).clamp_(min=0) / (1 - self.black_level)
        return image

    def _draw_size(self, img: NdarrayOrTensor, most: float) -> list[int]:
        """Draw a size whose sides are up to `most` times shorter than the image's."""
        return [max(round(side / self.R.uniform(1, most)), 1) for side in img.shape[1:]]


class RandOCTTextured(RandDictTransform):
    """The dictionary form of `RandOCTTexture`."""

    def __init__(self, prob: float = 0.25, *, image_key: Hashable = "image") -> None:
        super().__init__([image_key], RandOCTTexture(prob))


def _white_noise(seed: int, size: Sequence[int]) -> torch.Tensor:
    return torch.randn(1, *size, generator=torch.Generator().manual_seed(seed))


class RandOCTDecoys(Randomizable, Transform):
    """Add dark spaces that are not fluid: a shadow, and the vitreous under a detached membrane.

    They are rare in a small data set, and a network that has not met them outlines them.

    Args:
        prob: The probability of each of the two.
    """

    def __init__(self, prob: float = 0.25) -> None:
        self.prob = prob
        self.membrane: tuple[Any, ...] | None = None
        self.shadow: tuple[Any, ...] | None = None

    def randomize(self, img: NdarrayOrTensor) -> None:
        columns = img.shape[2]
        self.membrane = self.shadow = None
        if self.R.rand() < self.prob and columns > 1:
            anchor = self.R.randint(columns)
            self.membrane = anchor, *self.R.uniform((15, 10, 0.8, 0.15, -10), (120, 120, 3, 0.8, 10))
        if self.R.rand() < self.prob:
            self.shadow = *self.R.uniform((3, 2, 0.4), (30, 25, 0.95)), self.R.randint(columns)

    def __call__(self, img: NdarrayOrTensor, randomize: bool = True) -> torch.Tensor:
        image = float_pixels(img)
        if randomize:
            self.randomize(image)
        if self.membrane is not None:
            image = image + _membrane(image, *self.membrane)
        if self.shadow is not None:
            image = image * _shadow(image, *self.shadow)
        return image


class RandOCTDecoysd(RandDictTransform):
    """The dictionary form of `RandOCTDecoys`."""

    def __init__(self, prob: float = 0.25, *, image_key: Hashable = "image") -> None:
        super().__init__([image_key], RandOCTDecoys(prob))


def _membrane(
    image: torch.Tensor, anchor: int, height: float, reach: float, width: float, brightness: float, gap: float
) -> torch.Tensor:
    """Return a thin arc that rises from the retina's surface at `anchor`, as under vitreous traction."""
    rows, columns = (torch.arange(length).to(image) for length in image.shape[1:])
    in_vitreous = _tissue_above(image) < 1
    lift = height * (1 - torch.exp(-(columns - anchor).abs() / reach)) + gap
    arc = in_vitreous[:, anchor].sum() - lift
    across = (rows[:, None] - arc) / (1 + torch.gradient(arc)[0] ** 2).sqrt()
    return brightness * (1 - (across / (1.5 * width)) ** 2).clamp_(min=0) * in_vitreous


def _shadow(image: torch.Tensor, half_width: float, depth: float, loss: float, centre: int) -> torch.Tensor:
    """Return the share of light that is left under a vessel or a bleed, some way into the tissue."""
    across = torch.sigmoid((half_width - (torch.arange(image.shape[2]).to(image) - centre).abs()) / 2)
    return 1 - loss * across * ((_tissue_above(image) - depth) / 3).clamp_(0, 1)


def _tissue_above(image: torch.Tensor) -> torch.Tensor:
    """Return the signal that each pixel's light has passed through, without the background's noise."""
    return (image[0] - 0.25).clamp_(min=0).cumsum(dim=0)


class RandWrongDisplay(RandomizableTransform):
    """Show a normalised B-scan upside down, on its side or black on white, for a network to refuse.

    Args:
        prob: The probability of doing so.
    """

    def __init__(self, prob: float = 0.04) -> None:
        super().__init__(prob)
        self.fault = ""

    def randomize(self, img: NdarrayOrTensor) -> None:
        super().randomize(None)
        faults = ("upside down", "on its side", "inverted")
        self.fault = self.R.choice(faults, p=(0.7, 0.15, 0.15)) if self._do_transform else ""

    def __call__(self, img: NdarrayOrTensor, randomize: bool = True) -> torch.Tensor:
        image = float_pixels(img)
        if randomize:
            self.randomize(image)
        if self.fault == "on its side":
            return resample(image.transpose(1, 2), image.shape[1:])
        return image.flip(1) if self.fault == "upside down" else 1 - image if self.fault else image


class RandWrongDisplayd(RandDictTransform):
    """The dictionary form of `RandWrongDisplay`. A changed image's label map is emptied."""

    def __init__(
        self, prob: float = 0.04, *, image_key: Hashable = "image", mask_key: Hashable = "label"
    ) -> None:
        super().__init__([image_key], RandWrongDisplay(prob))
        self.mask_key = mask_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = super().__call__(data)
        return result | {self.mask_key: 0 * data[self.mask_key]} if self.transform.fault else result


class RandTurbidFluid(RandomizableTransform):
    """Brighten labelled fluid towards the tissue around it, since data sets mostly hold clear, dark fluid.

    Args:
        prob: The probability of doing so.
        most: The largest share of the contrast that is lost.
    """

    def __init__(self, prob: float = 0.3, most: float = 0.6) -> None:
        super().__init__(prob)
        self.most = most
        self.contrast_loss = 0.0

    def randomize(self, mask: NdarrayOrTensor) -> None:
        super().randomize(None)
        applies = self._do_transform and _fluid_and_rim(mask)[1].any()
        self.contrast_loss = self.R.uniform(0, self.most) if applies else 0.0

    def __call__(  # type: ignore[override]
        self, img: NdarrayOrTensor, mask: NdarrayOrTensor, randomize: bool = True
    ) -> NdarrayOrTensor:
        """Return the image with the mask's fluid brightened, or the image itself if nothing changes."""
        if randomize:
            self.randomize(mask)
        if not self.contrast_loss:
            return img
        image, (fluid, rim) = float_pixels(img), _fluid_and_rim(mask)
        if not rim.any():
            return img
        contrast = (image * rim).sum() / rim.sum() - (image * fluid).sum() / fluid.sum()
        return image + self.contrast_loss * contrast.clamp(min=0) / len(image) * _blurred(fluid, 2)


class RandTurbidFluidd(RandDictTransform):
    """The dictionary form of `RandTurbidFluid`. The label map is under `mask_key`."""

    def __init__(
        self,
        prob: float = 0.3,
        most: float = 0.6,
        *,
        image_key: Hashable = "image",
        mask_key: Hashable = "label",
    ) -> None:
        super().__init__([image_key], RandTurbidFluid(prob, most))
        self.mask_key = mask_key

    def randomize(self, data: Mapping[Hashable, Any]) -> None:
        self.transform.randomize(data[self.mask_key])

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        self.randomize(data)
        return self.apply(data, data[self.mask_key], randomize=False)


def _fluid_and_rim(mask: NdarrayOrTensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the weights of the labelled pixels, and those of the tissue just around them."""
    fluid = float_pixels(mask).clamp(max=1)
    return fluid, _blurred(fluid, 6) * (1 - fluid)


def _blurred(mask: torch.Tensor, reach: int) -> torch.Tensor:
    return resample(avg_pool2d(mask, reach, ceil_mode=True), mask.shape[1:])
