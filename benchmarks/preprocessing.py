"""Each of the other transforms alone, on a small and on a large B-scan."""

from collections.abc import Iterator
from functools import partial

import torch
from benchmarks.inputs import named, volume
from benchmarks.timing import Row, side_by_side

import octwave_transforms as transforms

SIZES = ((201, 333), (1024, 1536))


def rows() -> Iterator[Row]:
    for size in SIZES:
        bscan = torch.from_numpy(volume((1, *size))[0]).float()
        for transform in (
            transforms.CleanBorders(),
            transforms.NormalizeOCTIntensity(),
            transforms.RetinaCrop(),
            transforms.EnergyCrop(0.5),
            transforms.WaveletDenoise("db2"),
            transforms.DTCWTContextChannels("concatenate"),
            transforms.RandOCTGaussianNoise(80, prob=1),
        ):
            (ours,) = side_by_side(partial(transform, bscan))
            yield Row(f"{type(transform).__name__}, {named(size)}", None, ours)
