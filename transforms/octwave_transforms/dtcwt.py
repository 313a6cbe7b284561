"""The dual-tree complex wavelet transform of a B-scan, on pytorch-wavelets."""

import math
import warnings
from dataclasses import dataclass
from functools import cache

import torch

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "pkg_resources is deprecated")
    from pytorch_wavelets import DTCWTForward, DTCWTInverse

DIRECTIONS = 6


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
        spread = self.highs[0].abs().flatten()
        # Painted borders and black padding hold no noise, and would pull the median to zero.
        noisy = spread[spread > 1e-4 * spread.max()]
        return float(noisy.median()) / 0.6745 if len(noisy) else 0.0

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
        keep = torch.eye(1 + DIRECTIONS, device=self.low.device)
        low = keep[:, 0, None, None, None] * self.low
        highs = [keep[:, None, 1:, None, None, None] * high for high in self.highs]
        with torch.autocast(low.device.type, enabled=False):
            images = inverse((low, highs))[:, 0, : self.size[0], : self.size[1]]
        return images[:1], images[1:]
