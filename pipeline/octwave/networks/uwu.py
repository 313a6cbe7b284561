"""The tunable wavelet unit, which halves a feature map and keeps its detail."""

import torch
from torch import nn
from torch.nn.functional import conv2d, pad

from octwave.networks.filters import high_pass


def dwt(features: torch.Tensor, low: torch.Tensor) -> torch.Tensor:
    """One level of the 2D wavelet transform (Eq. 12), as stride-2 correlation with zero padding.

    Maps (N, C, rows, columns) to (N, 4C, rows / 2, columns / 2), rounding up. Channel `c` becomes
    channels `4c` to `4c + 3`: LL, HL, LH and HH in the paper's names.
    """
    _, channels, rows, columns = features.shape
    if rows % 2 or columns % 2:
        features = pad(features, (0, columns % 2, 0, rows % 2))
    pair = torch.stack([low, high_pass(low)])
    margin = len(low) // 2 - 1
    down = pair.repeat(channels, 1)[:, None, :, None]
    across = pair.repeat(2 * channels, 1)[:, None, None, :]
    halves = conv2d(features, down, stride=(2, 1), padding=(margin, 0), groups=channels)
    return conv2d(halves, across, stride=(1, 2), padding=(0, margin), groups=2 * channels)


class UwU(nn.Module):
    """Wavelet transform, ReLU, and a 1x1 mix of the four bands (Eq. 13).

    The mix starts by passing LL through at unit gain, so that pretrained features keep their meaning.
    """

    def __init__(self, channels: int, low_pass: nn.Module) -> None:
        super().__init__()
        self.low_pass = low_pass
        self.mix = nn.Conv2d(4 * channels, channels, 1, bias=False)
        with torch.no_grad():
            self.mix.weight.zero_()[:, ::4, 0, 0] = torch.eye(channels) / 2

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.mix(dwt(features, self.low_pass()).relu_())
