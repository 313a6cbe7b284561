"""The dual-tree complex wavelet transform of a B-scan, on pytorch-wavelets."""

import math
import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch.nn.functional import conv2d, pad

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "pkg_resources is deprecated")
    from pytorch_wavelets import DTCWTForward, DTCWTInverse
    from pytorch_wavelets.dtcwt.transform_funcs import INV_J2PLUS
    from pytorch_wavelets.dwt.lowlevel import mode_to_int
    from pytorch_wavelets.utils import symm_pad_1d

DIRECTIONS = 6
_SYMMETRIC = mode_to_int("symmetric")


@cache
def _banks(levels: int, device: torch.device) -> tuple[DTCWTForward, DTCWTInverse]:
    return DTCWTForward(J=levels).to(device), DTCWTInverse().to(device)


@dataclass(frozen=True)
class Bands:
    """One image's sub-bands.

    Attributes:
        low: (rows, columns), the low-pass of the two trees, interleaved.
        highs: For each level, finest first, (directions, rows, columns, real and imaginary).
        size: The image's own size; the transform pads an odd one.
    """

    low: torch.Tensor
    highs: list[torch.Tensor]
    size: tuple[int, int]

    @classmethod
    def of(cls, image: torch.Tensor, levels: int) -> "Bands":
        forward, _ = _banks(levels, image.device)
        with torch.autocast(image.device.type, enabled=False):
            low, highs = forward(image[None, None])
        return cls(low[0, 0], [high[0, 0] for high in highs], (image.shape[0], image.shape[1]))

    def magnitudes(self, level: int = 0) -> torch.Tensor:
        return torch.hypot(*self.highs[level].unbind(-1))

    def noise_level(self) -> float:
        """The noise's deviation in a finest coefficient: the median absolute deviation over 0.6745."""
        spread = self.highs[0][:, ::2, ::2].abs().cpu().numpy()  # a quarter of them is plenty
        # Painted borders and black padding hold no noise, and would pull the median to zero.
        noisy = spread[spread > 1e-4 * spread.max()]
        return float(np.median(noisy)) / 0.6745 if len(noisy) else 0.0

    def shrunk(self, threshold: float | None) -> "Bands":
        """Soft-threshold the complex magnitudes. `None` takes the mean magnitude of the noise."""
        if threshold is None:
            threshold = math.sqrt(math.pi / 2) * self.noise_level()
        gains = [
            (1 - threshold / self.magnitudes(level).clamp_(min=1e-20)).clamp_(min=0)
            for level in range(len(self.highs))
        ]
        highs = [high * gain[..., None] for high, gain in zip(self.highs, gains, strict=True)]
        return Bands(self.low, highs, self.size)

    def parts(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The inverse transform of the low-pass alone, and of each direction alone.

        The inverse is linear, so that of any set of bands is a sum of these.
        """
        _, inverse = _banks(len(self.highs), self.low.device)
        with torch.autocast(self.low.device.type, enabled=False):
            images = _finest_inverse(inverse, self._finest_low_passes(inverse), self.highs[0])
        images = images[:, : self.size[0], : self.size[1]]
        directions = images[-DIRECTIONS:]
        return images[:1], directions + images[1:-DIRECTIONS] if len(self.highs) > 1 else directions

    def _finest_low_passes(self, bank: DTCWTInverse) -> torch.Tensor:
        """Undo the deeper levels: for the low-pass alone and, if there are any, for each direction alone."""
        if len(self.highs) == 1:
            return self.low[None]
        keep = torch.eye(1 + DIRECTIONS, device=self.low.device)
        lows = (keep[:, 0, None, None] * self.low)[None]
        for level in range(len(self.highs) - 1, 0, -1):
            highs = (keep[:, 1:, None, None, None] * self.highs[level])[None]
            lows = INV_J2PLUS.apply(lows, highs, bank.g0a, bank.g1a, bank.g0b, bank.g1b, 2, -1, _SYMMETRIC)
            # The forward transform added a line on each side where a size was no multiple of four.
            rows, columns = (2 * size for size in self.highs[level - 1].shape[1:3])
            top, left = (lows.shape[2] - rows) // 2, (lows.shape[3] - columns) // 2
            lows = lows[:, :, top : top + rows, left : left + columns]
        return lows[0]


def _finest_inverse(bank: DTCWTInverse, lows: torch.Tensor, high: torch.Tensor) -> torch.Tensor:
    """Undo level one for each low-pass and each direction apart, in one separable pass.

    A direction lies in just one of the real bands LH, HH and HL, so it needs one filter down and one
    across. A full inverse for each would spend six filters, mostly on zeros.
    """
    count, rows, columns = lows.shape
    real, imaginary = (high.permute(1, 2, 0, 3) / math.sqrt(2)).unbind(-1)
    sign = high.new_tensor([1, 1, 1, -1, -1, -1])
    planes = lows.new_empty(rows, columns, count + DIRECTIONS)
    planes[..., :count] = lows.permute(1, 2, 0)
    planes[0::2, 0::2, count:], planes[0::2, 1::2, count:] = real, imaginary
    planes[1::2, 0::2, count:], planes[1::2, 1::2, count:] = sign * imaginary, -sign * real

    g0, g1 = bank.g0o.flatten(), bank.g1o.flatten()
    margin = len(g0) // 2
    g1 = pad(g1, (margin - len(g1) // 2,) * 2)
    down = torch.stack([g0] * count + [g1, g1, g0, g0, g1, g1])
    across = torch.stack([g0] * count + [g0, g1, g1, g1, g1, g0])
    for axis, size in enumerate((rows, columns)):
        planes = planes.index_select(axis, torch.as_tensor(symm_pad_1d(size, margin), device=planes.device))
    images = conv2d(planes[None].permute(0, 3, 1, 2), down[:, None, :, None], groups=len(down))
    return conv2d(images, across[:, None, None, :], groups=len(across))[0]
