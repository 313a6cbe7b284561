"""Six DTCWT edge channels, against one forward and six inverse calls of pytorch-wavelets."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import torch
from benchmarks.timing import Row, side_by_side, synchronised
from tests.direct_forms import six_channels

from octwave_transforms import DTCWTEdgeChannels

SIZES = ((496, 768), (1024, 512), (885, 513))
LEVELS = {1: "one level", 2: "two levels"}
THRESHOLDS = {0.05: "given", None: "estimated"}


def rows(device: str = "cpu") -> Iterator[Row]:
    for (height, width), levels, threshold in product(SIZES, LEVELS, THRESHOLDS):
        image = torch.rand(1, height, width, generator=torch.Generator().manual_seed(0)).to(device)
        direct = partial(six_channels, image, levels, threshold)
        fast = partial(DTCWTEdgeChannels(6, levels, threshold), image)
        baseline, ours = side_by_side(*synchronised(device, direct, fast))
        yield Row(
            f"Six-channel DTCWT, {height} x {width}, {LEVELS[levels]}, {THRESHOLDS[threshold]} threshold",
            baseline,
            ours,
            note=f"largest difference {float((fast() - direct()).abs().max()):.0e}",
        )
