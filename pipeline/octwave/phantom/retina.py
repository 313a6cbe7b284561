"""A layered macula with fluid, a membrane and speckle. All lengths are in mm."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from octwave.io import Spacing

FLUIDS = ("IRF", "SRF", "PED")
WIDTH_MM = 6.0
DEPTH_MM = 1.1
RPE_MM = 0.025

# Reflectivity by relative depth: nerve fibres, the plexiform and nuclear layers, the ellipsoid zone.
_DEPTHS = (0, 0.03, 0.1, 0.14, 0.22, 0.34, 0.38, 0.47, 0.51, 0.57, 0.62, 0.86, 0.92, 1)
_REFLECTIVITY = (0.5, 0.8, 0.7, 0.42, 0.52, 0.55, 0.3, 0.3, 0.52, 0.5, 0.23, 0.23, 0.85, 0.5)


@dataclass(frozen=True)
class Phantom:
    """Pixels and labels (1 IRF, 2 SRF, 3 PED), both uint8 of shape (B-scans, rows, columns)."""

    pixels: np.ndarray
    labels: np.ndarray
    spacing: Spacing


def simulate(
    seed: int,
    shape: tuple[int, int, int] = (1, 192, 384),
    *,
    fluids: Collection[str] = FLUIDS,
    membrane: bool = False,
    severity: float = 1.0,
) -> Phantom:
    """Simulate a 6 mm raster, or the line through the fovea if `shape` has one B-scan.

    One seed gives one eye, whose fluid grows with `severity`.
    """
    rng = np.random.default_rng(seed)
    bscans, rows, columns = shape
    spacing = Spacing(DEPTH_MM / rows, WIDTH_MM / columns, WIDTH_MM / bscans if bscans > 1 else None)
    y = ((np.arange(bscans) + 0.5) / bscans - 0.5)[:, None, None] * WIDTH_MM
    z = ((np.arange(rows) + 0.5) / rows)[None, :, None] * DEPTH_MM
    x = ((np.arange(columns) + 0.5) / columns - 0.5)[None, None, :] * WIDTH_MM

    def dome(fluid: str, height: float) -> np.ndarray:
        centre_x, centre_y, radius, scale = rng.uniform((-1.3, -0.3, 0.5, 0.5), (1.3, 0.3, 1.2, 1))
        cap = severity - ((x - centre_x) ** 2 + (y - centre_y) ** 2) / radius**2
        return (fluid in fluids) * height * scale * cap.clip(0)

    tilt, curvature, level, thickness = rng.uniform((-0.025, -0.012, 0.72, 0.25), (0.025, 0.003, 0.82, 0.31))
    bruch = level + tilt * x + curvature * (x**2 + y**2)
    rpe_base = bruch - dome("PED", 0.14)
    rpe_top = rpe_base - RPE_MM
    outer = rpe_top - dome("SRF", 0.12)
    swelling = dome("IRF", 0.15)
    pit = rng.uniform(0.07, 0.13) * (0.4 if membrane else 1) * np.exp(-(x**2 + y**2) / 0.3)
    inner = outer - thickness + pit - swelling

    depth = (z - inner) / (outer - inner)
    labels = np.zeros(shape, np.uint8)
    labels[_cysts(rng, x, y, depth, swelling)] = 1
    labels[(z > outer) & (z <= rpe_top)] = 2
    labels[(z > rpe_base) & (z <= bruch)] = 3

    tissue = np.interp(depth, _DEPTHS, _REFLECTIVITY, left=0, right=0)
    tissue[(z > rpe_top) & (z <= rpe_base)] = 1
    vessels = _smooth_noise(rng, shape, (0, rows / 60, columns / 90)) > 0.6
    tissue += (z > bruch) * 0.55 * np.exp(-np.abs(z - bruch) / 0.16) * (1 - 0.6 * vessels)
    tissue = np.where(labels > 0, np.array([0, 0.06, 0.04, 0.12])[labels], tissue)
    if membrane:
        gap = 0.02 + 0.008 * np.sin(rng.uniform(8, 14) * x) + 0.5 * pit
        tissue += 0.9 * np.exp(-(((z - inner + gap) / 0.007) ** 2)) * (np.abs(x) < rng.uniform(1.5, 2.8))
    shadows = _smooth_noise(rng, (bscans, 1, columns), (0, 0, columns / 200)) > 1.9
    tissue *= 1 - 0.45 * shadows * (depth > 0.2)
    return Phantom(_display(rng, tissue), labels, spacing)


def _cysts(
    rng: np.random.Generator, x: np.ndarray, y: np.ndarray, depth: np.ndarray, swelling: np.ndarray
) -> np.ndarray:
    """Ellipsoids in the nuclear layers, each as large as the swelling around it allows."""
    cysts = np.zeros(depth.shape, bool)
    room = np.sqrt(swelling / 0.15)
    for centre_x in np.arange(-2.4, 2.4, 0.32):
        shift, centre_depth, half_width, half_height = rng.uniform(
            (-0.05, 0.4, 0.1, 0.14), (0.05, 0.62, 0.17, 0.26)
        )
        across = ((x - centre_x - shift) / half_width) ** 2 + np.sin(4 * y + 40 * shift * y) ** 2 / 2
        cysts |= across + ((depth - centre_depth) / half_height) ** 2 < room
    return cysts & (depth > 0.12) & (depth < 0.88)


def _smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], sigma: tuple[float, ...]) -> np.ndarray:
    noise = ndimage.gaussian_filter(rng.standard_normal(shape), sigma)
    return noise / noise.std()


def _display(rng: np.random.Generator, tissue: np.ndarray) -> np.ndarray:
    looks, floor, gain = rng.uniform((8, 0.06, 150), (40, 0.2, 200))
    speckled = (ndimage.gaussian_filter(tissue, (0, 0.7, 0.7)) + floor) * rng.gamma(
        looks, 1 / looks, tissue.shape
    )
    return (gain * ndimage.gaussian_filter(speckled, (0, 0.4, 0.5))).clip(0, 255).astype(np.uint8)
