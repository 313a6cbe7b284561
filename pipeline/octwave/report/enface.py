"""En-face maps of thickness and of fluid height, laid out for a page with the ETDRS grid over them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import Image

from octwave.measure.maps import Maps
from octwave.measure.results import SavedSegmentation
from octwave.report.overlays import data_url, height_picture, thickness_picture

MAP_ROWS = 256
THICKNESS_SCALE_UM = (150, 600)


@dataclass(frozen=True)
class EnFace:
    """A map of the thickness, or of one fluid.

    Attributes:
        ends: What the two ends of the `scale` stand for.
        figures: The number in each sector, in `unit`.
        box: Its left, top, width and height on the scan's own axes, in mm if `has_grid`.
        turn: The matrix that takes those axes to the fundus view, as SVG writes it.
        reach: How far from the centre it then extends.
        unusable: The top and the height of each unusable B-scan's slab.
    """

    picture: str
    scale: str
    ends: tuple[str, str]
    figures: Mapping[str, float | None]
    unit: str
    box: tuple[float, float, float, float]
    has_grid: bool
    turn: str
    reach: float
    unusable: list[tuple[float, float]]


def thickness_map(result: SavedSegmentation, maps: Maps) -> EnFace:
    """The retina's thickness. With a spacing, all scans share one colour scale."""
    assert maps.thickness is not None
    if maps.footprint:
        values, (low, high), unit = 1000 * maps.footprint.axial * maps.thickness, THICKNESS_SCALE_UM, "µm"
    else:
        values, (low, high), unit = maps.thickness, (0, np.nanmax(maps.thickness, initial=1)), "px"
    ends, figures = (f"{low} {unit}", f"{high:.0f} {unit}"), result.thickness.etdrs_um
    return _laid_out(result, maps, (values - low) / (high - low), thickness_picture, ends, figures, "µm")


def fluid_map(result: SavedSegmentation, maps: Maps, name: str, value: int) -> EnFace:
    """A fluid's height, with its volume in each sector."""
    pixels, footprint = maps.fluids[name].pixels, maps.footprint
    peak = round(float(pixels.max()))
    ends = "0", f"{1000 * peak * footprint.axial:.0f} µm" if footprint else f"{peak} px"
    figures = {region: each.value if each else None for region, each in result.fluids[name].etdrs_nl.items()}
    paint = partial(height_picture, value=value)
    return _laid_out(result, maps, pixels / max(peak, 1), paint, ends, figures, "nL")


def _laid_out(
    result: SavedSegmentation,
    maps: Maps,
    shares: np.ndarray,
    paint: Callable[[np.ndarray], Image.Image],
    ends: tuple[str, str],
    figures: Mapping[str, float | None],
    unit: str,
) -> EnFace:
    footprint = maps.footprint
    has_grid = footprint is not None and footprint.y is not None
    x, y = np.array([-3.0, 3.0]), np.linspace(-3, 3, len(shares) + 1)
    axes = np.diag([1, -1 if result.first_bscan == "inferior" else 1])  # superior is up
    if footprint and footprint.y is not None:
        x, y, axes = footprint.x, footprint.y, footprint.axes
    corners = np.array([(across, down) for across in x[[0, -1]] for down in y[[0, -1]]]) @ axes
    # Even rows, so that unevenly spaced B-scans are drawn where they lie.
    rows = np.searchsorted(y, y[0] + (np.arange(MAP_ROWS) + 0.5) / MAP_ROWS * (y[-1] - y[0])) - 1
    return EnFace(
        picture=data_url(paint(shares[rows].clip(0, 1))),
        scale=data_url(paint(np.linspace(0, 1, 64)[None])),
        ends=ends,
        figures=figures,
        unit=unit,
        box=(float(x[0]), float(y[0]), float(x[-1] - x[0]), float(y[-1] - y[0])),
        has_grid=has_grid,
        turn=" ".join(f"{each:g}" for each in (*axes.ravel(), 0, 0)),
        reach=float(np.abs(corners).max()),
        unusable=[(float(y[number - 1]), float(y[number] - y[number - 1])) for number in result.unusable],
    )
