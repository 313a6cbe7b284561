"""The tunable wavelet unit, which halves a feature map and keeps its detail."""

import torch
from torch import nn

from octwave.networks.dwt import dwt


class UwU(nn.Module):
    """Wavelet transform, ReLU, and a 1x1 mix of the four bands (Eq. 13).

    The mix starts by passing LL through at unit gain, so that pretrained features keep their meaning.
    """

    def __init__(self, channels: int, low_pass: nn.Module) -> None:
        super().__init__()
        self.low_pass = low_pass
        self.mix = nn.Conv2d(4 * channels, channels, 1, bias=False)
        with torch.no_grad():
            self.mix.weight.zero_()[:, :channels, 0, 0] = torch.eye(channels) / 2

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.mix(dwt(features, self.low_pass()).relu_())
