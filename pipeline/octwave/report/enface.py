"""En-face thickness maps, laid out for a page with the ETDRS grid over them."""

from dataclasses import dataclass

import numpy as np

from octwave.measure.maps import Maps
from octwave.measure.results import Segmentation
from octwave.report.overlays import data_url, thickness_picture

MAP_ROWS = 256
_PLACES = {"superior": (0, -1), "inferior": (0, 1), "nasal": (1, 0), "temporal": (-1, 0)}  # for OD


@dataclass(frozen=True)
class EnFace:
    """One class's map in fundus view. `box` is its left, top, width and height, in mm if `has_grid`."""

    picture: str
    scale: str
    thickest: str
    box: tuple[float, float, float, float]
    has_grid: bool


def en_face(result: Segmentation, maps: Maps, name: str, value: int) -> EnFace:
    pixels, footprint = maps.thickness[name].pixels, maps.footprint
    has_grid = footprint is not None and footprint.y is not None
    x, y = np.array([-3.0, 3.0]), np.linspace(-3, 3, len(pixels) + 1)
    if footprint and footprint.y is not None:
        x, y = footprint.x, footprint.y
    if result.first_bscan == "inferior":  # superior is up
        pixels, y = pixels[::-1], -y[::-1]
    # Even rows, so that unevenly spaced B-scans are drawn where they lie.
    rows = np.searchsorted(y, y[0] + (np.arange(MAP_ROWS) + 0.5) / MAP_ROWS * (y[-1] - y[0])) - 1
    peak, axial = int(pixels.max()), result.spacing.axial
    return EnFace(
        picture=data_url(thickness_picture(pixels[rows] / max(peak, 1), value)),
        scale=data_url(thickness_picture(np.linspace(0, 1, 64)[None], value)),
        thickest=f"{1000 * peak * axial:.0f} µm" if axial else f"{peak} px",
        box=(float(x[0]), float(y[0]), float(x[-1] - x[0]), float(y[-1] - y[0])),
        has_grid=has_grid,
    )


def side_directions(result: Segmentation) -> dict[str, tuple[int, int]]:
    """Which way on the page each side of the retina lies, for the sides that are known."""
    mirror = -1 if result.eye == "OS" else 1
    return {
        side: (mirror * x, y) for side, (x, y) in _PLACES.items() if (result.eye if x else result.first_bscan)
    }
