"""ResNet18 with tunable wavelet units."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import nn

from octwave.networks.filters import FILTERS
from octwave.networks.uwu import UwU

Unit = Literal["pr_relax", "orthlatt", "plain"]


class BasicBlock(nn.Module):
    """A residual block. A wider one also halves the map: with units if it is given any, else by stride."""

    def __init__(self, inputs: int, width: int, make_unit: Callable[[int], UwU] | None = None) -> None:
        super().__init__()
        halves = width != inputs
        stride = 2 if halves and not make_unit else 1
        self.conv1 = nn.Conv2d(inputs, width, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        # Both units sit after a ReLU, so that their own ReLU leaves LL as it is.
        self.unit = make_unit(width) if make_unit else nn.Identity()
        self.shortcut_unit = make_unit(inputs) if make_unit else nn.Identity()
        self.downsample = nn.Sequential()
        if halves:
            self.downsample.extend([nn.Conv2d(inputs, width, 1, stride, bias=False), nn.BatchNorm2d(width)])

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        main = self.bn2(self.conv2(self.unit(self.bn1(self.conv1(features)).relu_())))
        return (main + self.downsample(self.shortcut_unit(features))).relu_()


class UwUResNet18(nn.Module):
    """ResNet18 whose pooling and strides are replaced by tunable wavelet units.

    From "Tunable Wavelet Unit based Convolutional Neural Network in Optical Coherence Tomography
    Analysis Enhancement for Classifying Type of Epiretinal Membrane Surgery". Parameter names are
    those of the usual ResNet18, so its weights load.

    Args:
        num_classes: The number of outputs.
        in_channels: The number of input channels.
        unit: The kind of filter, or `plain` for an ordinary ResNet18.
        taps: The filters' length.
        shared_filter: One filter for the whole network, in place of one for each unit.
        stem_unit: An eighth unit, in place of the first convolution's stride.
    """

    def __init__(
        self,
        num_classes: int = 2,
        *,
        in_channels: int = 1,
        unit: Unit = "pr_relax",
        taps: int = 8,
        shared_filter: bool = False,
        stem_unit: bool = False,
    ) -> None:
        super().__init__()
        wavelets = unit != "plain"
        shared = FILTERS[unit](taps) if wavelets and shared_filter else None

        def make_unit(channels: int) -> UwU:
            return UwU(channels, shared or FILTERS[unit](taps))

        def stage(inputs: int, width: int) -> nn.Sequential:
            halving = make_unit if wavelets and width != inputs else None
            return nn.Sequential(BasicBlock(inputs, width, halving), BasicBlock(width, width))

        stem_unit = stem_unit and wavelets
        self.conv1 = nn.Conv2d(in_channels, 64, 7, 1 if stem_unit else 2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.stem_unit = make_unit(64) if stem_unit else nn.Identity()
        self.pool = make_unit(64) if wavelets else nn.MaxPool2d(3, 2, padding=1)
        self.layer1 = stage(64, 64)
        self.layer2 = stage(64, 128)
        self.layer3 = stage(128, 256)
        self.layer4 = stage(256, 512)
        self.fc = nn.Linear(512, num_classes)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        features = self.pool(self.stem_unit(self.bn1(self.conv1(images)).relu_()))
        features = self.layer4(self.layer3(self.layer2(self.layer1(features))))
        return self.fc(features.mean(dim=(2, 3)))
