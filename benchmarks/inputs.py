"""Simulated scans of the sizes that devices write."""

from functools import cache
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image

from octwave.phantom import simulate

DEPTH_MM, LATERAL_MM, RASTER_MM = 1.92, 0.0117, 6.0
TISSUE_SHARE = 0.6
DISTINCT_BSCANS = 16

Shape = tuple[int, int, int]


def named(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))


def volume(shape: Shape, tissue_share: float = TISSUE_SHARE) -> tuple[np.ndarray, np.ndarray]:
    """Pixels and labels of an eye with all three fluids. Rows of vitreous fill the rest of the depth."""
    bscans, rows, columns = shape
    pixels, labels = _distinct(round(tissue_share * rows), columns)
    picked = np.arange(bscans) * DISTINCT_BSCANS // bscans
    deep = np.r_[np.arange(rows - pixels.shape[1]) % 8, : pixels.shape[1]]
    return pixels[picked][:, deep], labels[picked][:, deep]


@cache
def _distinct(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    phantom = simulate(0, (DISTINCT_BSCANS, rows, columns))
    return phantom.pixels, phantom.labels


def write_volume(path: Path, voxels: np.ndarray, *, spacing: bool = True) -> Path:
    bscans, rows, _ = voxels.shape
    steps = [LATERAL_MM, DEPTH_MM / rows, RASTER_MM / bscans] if spacing else [1, 1, 1]
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(voxels.T, np.diag([*steps, 1])), path)
    return path


def write_pictures(folder: Path, count: int) -> Path:
    """B-scans that all differ in size, since a new size is what makes a library's caches grow."""
    folder.mkdir(parents=True)
    bscans = [Image.fromarray(each) for each in volume((DISTINCT_BSCANS, 496, 768))[0]]
    for number in range(count):
        size = 512 + 37 * number % 512, 400 + 13 * number % 97
        bscans[number % len(bscans)].resize(size).save(folder / f"{number}.png", compress_level=1)
    return folder
