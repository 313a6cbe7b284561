"""The papers' operations written plainly: the tests' oracle, and the benchmarks' baseline."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
import pytorch_wavelets
import torch
from torch import Tensor, nn

from octwave.networks import UwU


@cache
def dtcwt_banks(levels: int, device: torch.device) -> tuple[nn.Module, nn.Module]:
    return pytorch_wavelets.DTCWTForward(J=levels).to(device), pytorch_wavelets.DTCWTInverse().to(device)


def shrunk_bands(image: Tensor, levels: int, threshold: float | None) -> tuple[Tensor, list[Tensor]]:
    """The library's bands of a (1, rows, columns) image, soft-thresholded. `None` estimates the threshold."""
    forward, _ = dtcwt_banks(levels, image.device)
    low, highs = forward(image[None])
    if threshold is None:
        spread = highs[0][0, 0, :, ::2, ::2].abs().cpu().numpy()
        threshold = math.sqrt(math.pi / 2) * float(np.median(spread[spread > 1e-4 * spread.max()])) / 0.6745
    gains = [(1 - threshold / torch.hypot(*high.unbind(-1)).clamp(min=1e-20)).clamp(min=0) for high in highs]
    return low, [high * gain[..., None] for high, gain in zip(highs, gains, strict=True)]


def reconstruct(low: Tensor, highs: list[Tensor], directions: Sequence[int], size: Sequence[int]) -> Tensor:
    """One call of the library's inverse, with all but the named directions zeroed."""
    _, inverse = dtcwt_banks(len(highs), low.device)
    keep = low.new_tensor([each in directions for each in range(6)])[:, None, None, None]
    return inverse((low, [high * keep for high in highs]))[0, 0, : size[0], : size[1]]


def six_channels(image: Tensor, levels: int, threshold: float | None) -> Tensor:
    low, highs = shrunk_bands(image, levels, threshold)
    return torch.stack([reconstruct(low, highs, [each], image.shape[1:]) for each in range(6)])


def dense_matrix(taps: Tensor, size: int) -> Tensor:
    """Eq. 11: every other row of a Toeplitz matrix."""
    positions = torch.arange(size, device=taps.device)
    tap = positions - positions[::2, None] + len(taps) // 2 - 1
    return taps[tap.clamp(0, len(taps) - 1)] * ((tap >= 0) & (tap < len(taps)))


def dense_dwt(features: Tensor, low: Tensor) -> Tensor:
    """Eq. 12: a matrix on each side, with the two row products shared by the four bands."""
    high = low.flip(0) * (-1) ** torch.arange(len(low), device=low.device)
    rows, columns = features.shape[2:]
    halves = [dense_matrix(taps, rows) @ features for taps in (low, high)]
    right = [dense_matrix(taps, columns).T for taps in (low, high)]
    return torch.cat([half @ matrix for half in halves for matrix in right], dim=1)


class DenseUwU(nn.Module):
    """A unit's own parameters, applied through the dense matrices."""

    def __init__(self, unit: UwU) -> None:
        super().__init__()
        self.low_pass, self.mix = unit.low_pass, unit.mix

    def forward(self, features: Tensor) -> Tensor:
        return self.mix(dense_dwt(features, self.low_pass()).relu_())


def with_dense_units(network: nn.Module) -> nn.Module:
    """The network, with each of its units replaced in place."""
    for name, module in list(network.named_modules()):
        if isinstance(module, UwU):
            network.set_submodule(name, DenseUwU(module))
    return network
