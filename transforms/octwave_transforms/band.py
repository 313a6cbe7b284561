"""The retina as a band that is flat on Bruch's membrane (BM), at one pixel size."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.transforms import InvertibleTransform
from monai.utils import TraceKeys
from torch.nn.functional import grid_sample, interpolate, pad

from octwave_transforms._base import InvertibleDictTransform, float_pixels, traced, with_meta
from octwave_transforms.quantiles import quantile

MARGINS_MM = (0.1, 0.16)
_KNOTS = 64  # across the scan, of the curve that is made flat
_ROWS_MULTIPLE = 16
_WIDEST_BLUR = 7
_THIN_RETINA_MM, _THIN_RPE_MM = 0.25, 0.018
_USUAL_WIDTH_MM = 6.5
_USUAL_PIXEL_MM = (0.004, 0.012)


def estimated_pixel_mm(layers: torch.Tensor) -> torch.Tensor:
    """Guess the axial and lateral pixel size from (3, columns) boundaries. It is no basis for a measurement.

    The thinnest part of a retina, and that of its RPE, are each about alike in all eyes. Disease mostly
    thickens them, so the one that suggests the larger pixel is believed. Most scans are about equally wide,
    but a picture that is too narrow for that is taken as a part of one.
    """
    ilm, rpe, bm = layers
    by_retina = _THIN_RETINA_MM / quantile(rpe - ilm, 0.2, ilm >= 1).float().clamp(min=8)
    by_rpe = _THIN_RPE_MM / quantile(bm - rpe, 0.2, ilm >= 1).float().clamp(min=0.1)
    axial = by_rpe.clamp(by_retina, 1.8 * by_retina)
    whole = _USUAL_WIDTH_MM / torch.ones_like(ilm).sum()
    return torch.stack([axial, torch.minimum(whole, (3.2 * axial).clamp(min=0.013))])


class Band(NamedTuple):
    """Where a band lies in its scan.

    Attributes:
        top: The row of its upper edge, at evenly spaced places across the scan.
        step: The scan's rows and columns for each of its own.
        size: Its rows and columns.
    """

    top: torch.Tensor
    step: torch.Tensor
    size: torch.Tensor

    def cut(self, pixels: torch.Tensor, size: Sequence[int], *, labels: bool = False) -> torch.Tensor:
        """The band of an image or a label map. `size` is the band's own, as numbers."""
        if not labels:
            pixels = _averaged(_averaged(pixels, self.step[0]).mT, self.step[1]).mT
        depths = self._top(size[1]) + _centres(size[0])[:, None] * self.step[0]
        return _sampled(pixels, depths, "nearest" if labels else "bilinear")

    def restore(self, maps: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
        """Take maps on the band back to a scan of this size. Beyond the band they are 0."""
        return _sampled(maps, (_centres(size[0])[:, None] - self._top(size[1])) / self.step[0], "bilinear")

    def _top(self, columns: int) -> torch.Tensor:
        return _stretched(self.top, columns)


def _centres(count: int) -> torch.Tensor:
    return torch.arange(count, dtype=torch.float32) + 0.5


def _stretched(knots: torch.Tensor, columns: int) -> torch.Tensor:
    return interpolate(knots[None, None], columns, mode="linear")[0, 0]


def _averaged(pixels: torch.Tensor, width: torch.Tensor) -> torch.Tensor:
    """Average over `width` rows, so that shrinking calms the speckle. An exported graph cannot skip it."""
    if not torch.compiler.is_exporting() and width <= 1:
        return pixels
    reach, rows = _WIDEST_BLUR // 2, pixels.shape[1]
    weights = (width / 2 + 0.5 - torch.arange(-reach, reach + 1).abs()).clamp(0, 1)
    padded = pad(pixels, (0, 0, reach, reach), "replicate")
    parts = (weight * padded[:, n : n + rows] for n, weight in enumerate(weights / weights.sum()))
    return sum(parts, torch.zeros(()))


def _sampled(source: torch.Tensor, depths: torch.Tensor, mode: str) -> torch.Tensor:
    """The source at (rows, columns) depths, whose columns span its whole width."""
    rows, columns, across = (_centres(count) for count in (*source.shape[1:], depths.shape[1]))
    edge = 1 - 1 / (columns[-1] + 0.5)
    x = (2 * across / (across[-1] + 0.5) - 1).clamp(-edge, edge)
    grid = torch.stack([x.expand_as(depths), depths * (2 / (rows[-1] + 0.5)) - 1], dim=-1)
    return grid_sample(source[None], grid[None].to(source.device), mode, align_corners=False)[0]


class FlattenRetina(InvertibleTransform):
    """Shift the A-scans of a normalised B-scan until BM is flat, keep the retina, and resample it.

    A B-scan without layers keeps all its rows.

    Args:
        target_mm: The band's axial and lateral pixel size, to within a tenth. `None` keeps the scan's.
        margins_mm: What is kept above the highest point of the ILM, and below BM.

    Example:
        >>> layers = torch.tensor([[100.0], [160], [170]]).expand(3, 512)
        >>> tuple(FlattenRetina((0.004, 0.012))(torch.rand(1, 496, 512), layers, (0.004, 0.006)).shape)
        (1, 144, 256)
    """

    def __init__(self, target_mm: Sequence[float] | None, margins_mm: Sequence[float] = MARGINS_MM) -> None:
        self.target_mm = target_mm
        self.margins_mm = margins_mm

    def band(self, layers: torch.Tensor, rows: int, pixel_mm: torch.Tensor) -> Band:
        """The band of (3, columns) boundaries. A pixel size of 0 is estimated from them."""
        found, whole = ~layers[0].isnan(), _centres(rows)[-1] + 0.5
        guess = estimated_pixel_mm(layers).where(
            (layers[0] >= 1).any(), torch.tensor(self.target_mm or _USUAL_PIXEL_MM)
        )
        own = pixel_mm.where(pixel_mm > 0, guess)
        target = torch.tensor(self.target_mm) if self.target_mm else own
        # Steps of a fifth leave a scan that is near the target as it is, and a guess steady.
        step = 2 ** (torch.log2(target / own).clamp(-3, 3) * 4).round().div(4)
        layers = layers.where(found, torch.tensor([[0.0], [1], [1]]) * whole)
        found = found | ~found.any()
        across = _centres(layers.shape[1])
        width = across[-1] + 0.5
        # The weights fall slowly enough to carry BM across the disc and into a margin.
        weights = found / (1 + (_centres(_KNOTS)[:, None] - across * (_KNOTS / width)) ** 2) ** 3
        floor = weights @ layers[2] / weights.sum(dim=1)
        highest = ((_stretched(floor, layers.shape[1]) - layers[0]) * found).max()
        above, below = torch.tensor(self.margins_mm) / target[0]
        count = ((highest / step[0] + above + below) / _ROWS_MULTIPLE).ceil() * _ROWS_MULTIPLE
        size = torch.stack([count, (width / step[1]).round().clamp(min=1)]).long()
        return Band(floor - (count - below) * step[0], step, size)

    def __call__(  # type: ignore[override]
        self,
        img: NdarrayOrTensor,
        layers: NdarrayOrTensor,
        pixel_mm: Sequence[float] = (0, 0),
        *,
        labels: bool = False,
    ) -> torch.Tensor:
        """The band of an image whose ILM, RPE and BM are `layers`, in rows, with NaN where it has none."""
        pixels = float_pixels(img)
        band = self.band(torch.as_tensor(layers).float(), pixels.shape[1], torch.tensor(pixel_mm).float())
        return traced(self, band.cut(pixels, band.size.tolist(), labels=labels), img, **band._asdict())

    def inverse(self, data: torch.Tensor) -> torch.Tensor:
        trace = self.pop_transform(data)
        band = Band(**trace[TraceKeys.EXTRA_INFO])
        return with_meta(band.restore(float_pixels(data), trace[TraceKeys.ORIG_SIZE]), data)


class FlattenRetinad(InvertibleDictTransform):
    """The dictionary form of `FlattenRetina`. The label map under `mask_key`, if any, is cut to match.

    The boundaries are under `layers_key`, and the pixel size under `pixel_key` if it is known.
    """

    def __init__(
        self,
        keys: KeysCollection,
        target_mm: Sequence[float] | None,
        margins_mm: Sequence[float] = MARGINS_MM,
        *,
        layers_key: Hashable = "layers",
        pixel_key: Hashable = "pixel_mm",
        mask_key: Hashable | None = "label",
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, FlattenRetina(target_mm, margins_mm), allow_missing_keys)
        self.layers_key = layers_key
        self.pixel_key = pixel_key
        self.mask_key = mask_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        known = data[self.layers_key], data.get(self.pixel_key, (0, 0))
        result = self.apply(data, *known)
        if self.mask_key in data:
            result[self.mask_key] = self.transform(data[self.mask_key], *known, labels=True).to(torch.uint8)
        return result
