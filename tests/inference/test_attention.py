import numpy as np
import pytest
import torch
from monai.transforms import Compose
from scipy import ndimage

from octwave.data.datasets import LoadBScand
from octwave.inference.attention import Attention
from octwave.networks import UwU
from octwave.networks.filters import PRRelaxFilter


@pytest.mark.parametrize("taps", [2, 8])
def test_the_heat_lies_on_what_raised_the_score(taps):
    units = torch.nn.Sequential(*(UwU(1, PRRelaxFilter(taps)) for _ in range(3)))
    brightness = torch.nn.Sequential(units, torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()).eval()
    bscan = np.zeros((96, 160), np.float32)
    bscan[24:48, 80:104] = 1
    heat = Attention(brightness, Compose([LoadBScand()]), layer="0")(bscan, 0)
    assert ndimage.center_of_mass(heat) == pytest.approx(ndimage.center_of_mass(bscan), abs=5)
