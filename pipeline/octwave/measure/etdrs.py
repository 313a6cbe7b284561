"""The ETDRS grid: circles of 1, 3 and 6 mm round the fovea, with the rings split on the diagonals."""

import math
from dataclasses import dataclass

import numpy as np

from octwave.io import Eye
from octwave.io.scan import Side
from octwave.measure.geometry import Footprint

RINGS = {"inner": (0.5, 1.5), "outer": (1.5, 3.0)}
SIDES = ("superior", "nasal", "inferior", "temporal")
SECTORS = ("central", *(f"{ring}_{side}" for ring in RINGS for side in SIDES))
DISCS = {"central_1mm": 0.5, "central_3mm": 1.5, "central_6mm": 3.0}
MIN_COVERAGE = 0.95
"""A usual 20 degree scan is a little under 6 mm wide, and covers 98% of an outer sector."""

_MIN_SIGHT_MM = 0.25
_SAMPLES_PER_SLAB = 16


@dataclass(frozen=True)
class Region:
    """`share` is how much of each A-scan lies in the region; `coverage`, how much of it was scanned."""

    share: np.ndarray
    coverage: float


def regions(footprint: Footprint, eye: Eye | None, first_bscan: Side | None) -> dict[str, Region]:
    """The sectors and discs that can be named. Nasal and temporal need the eye, the others the order."""
    assert footprint.y is not None and footprint.lines is not None
    # B-scans may be a quarter of a millimetre apart, so a slab can straddle a boundary.
    steps = (np.arange(_SAMPLES_PER_SLAB) + 0.5) / _SAMPLES_PER_SLAB
    y = (footprint.y[:-1, None] + np.diff(footprint.y)[:, None] * steps)[:, :, None]
    x = (footprint.x[:-1] + footprint.x[1:]) / 2
    radius, areas = np.hypot(x, y), footprint.ascan_mm2()
    # Where B-scans are missing, the slabs beside the gap reach over retina that nobody has seen.
    sight = max(_MIN_SIGHT_MM, float(np.median(np.diff(footprint.lines))))
    is_seen = np.abs(y - footprint.lines[:, None, None]) <= sight

    def region(inside: np.ndarray, area_mm2: float) -> Region:
        seen_mm2 = float(((inside & is_seen).mean(axis=1) * areas).sum())
        return Region(inside.mean(axis=1), min(seen_mm2 / area_mm2, 1.0))

    sides: dict[str, np.ndarray] = {}
    if eye:
        nasal = x if eye == "OD" else -x
        sides |= {"nasal": nasal >= np.abs(y), "temporal": -nasal >= np.abs(y)}
    if first_bscan:
        down = y if first_bscan == "superior" else -y
        sides |= {"superior": -down > np.abs(x), "inferior": down > np.abs(x)}
    found = {name: region(radius < reach, math.pi * reach**2) for name, reach in DISCS.items()}
    found["central"] = found["central_1mm"]
    for ring, (near, far) in RINGS.items():
        in_ring, quarter = (radius >= near) & (radius < far), math.pi * (far**2 - near**2) / 4
        found |= {f"{ring}_{side}": region(in_ring & on_side, quarter) for side, on_side in sides.items()}
    return found
