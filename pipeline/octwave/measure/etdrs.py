"""The ETDRS grid: circles of 1, 3 and 6 mm round the fovea, with the rings split on the diagonals."""

import math
from dataclasses import dataclass

import numpy as np

from octwave.io import Eye
from octwave.io.scan import Direction
from octwave.measure.geometry import Footprint
from octwave.measure.unseen import Sampling

RINGS = {"inner": (0.5, 1.5), "outer": (1.5, 3.0)}
SIDES = ("superior", "nasal", "inferior", "temporal")
SECTORS = ("central", *(f"{ring}_{side}" for ring in RINGS for side in SIDES))
DISCS = {"central_1mm": 0.5, "central_3mm": 1.5, "central_6mm": 3.0}
MIN_COVERAGE = 0.95
"""A usual 20 degree scan is a little under 6 mm wide, and covers 98% of an outer sector."""

_SAMPLES_PER_SLAB = 16


@dataclass(frozen=True)
class Region:
    """A part of the grid.

    Attributes:
        share: How much of each A-scan lies in the region.
        coverage: How much of the region the usable B-scans scanned.
        in_sight: How much of it lies on a usable B-scan, or close enough to one to be bridged.
    """

    share: np.ndarray
    coverage: float
    in_sight: float

    @property
    def is_measurable(self) -> bool:
        """Whether enough of it is in sight for an amount of fluid."""
        return self.in_sight >= MIN_COVERAGE

    def without(self, unseen: np.ndarray, areas: np.ndarray) -> "Region":
        """The region, where the A-scans marked as `unseen` count as not scanned."""
        weights = self.share * areas
        seen = 1 - float(weights[unseen].sum() / weights.sum()) if weights.any() else 1
        return Region(self.share, self.coverage * seen, self.in_sight * seen)


def side_directions(footprint: Footprint, eye: Eye | None) -> dict[str, Direction]:
    """Which way each side of the retina lies in the fundus view, for the sides that are known."""
    sides = {"superior": (0.0, -1.0), "inferior": (0.0, 1.0)}
    if eye:
        nasal = 1.0 if eye == "OD" else -1.0
        sides |= {"nasal": (nasal, 0.0), "temporal": (-nasal, 0.0)}
    return {side: direction for side, direction in sides.items() if footprint.knows(direction)}


def regions(footprint: Footprint, eye: Eye | None, sampling: Sampling) -> dict[str, Region]:
    """The discs, and the sectors that can be named."""
    assert footprint.y is not None
    # B-scans may be a quarter of a millimetre apart, so a slab can straddle a boundary.
    steps = (np.arange(_SAMPLES_PER_SLAB) + 0.5) / _SAMPLES_PER_SLAB
    y = (footprint.y[:-1, None] + np.diff(footprint.y)[:, None] * steps)[:, :, None]
    x = (footprint.x[:-1] + footprint.x[1:]) / 2
    radius, areas = np.hypot(x, y), footprint.ascan_mm2()
    is_in_sight = sampling.is_in_sight(y)

    def region(inside: np.ndarray, area_mm2: float) -> Region:
        in_sight = ((inside & is_in_sight).mean(axis=1) * areas).sum(axis=1) / area_mm2
        coverage = min(float(in_sight[sampling.usable].sum()), 1.0)
        return Region(inside.mean(axis=1), coverage, float(in_sight.sum()))

    right, down = (x * per_x + y * per_y for per_x, per_y in footprint.axes.T)
    is_sideways = np.abs(right) >= np.abs(down)
    sides = {
        side: is_sideways & (right * to_right >= 0) if to_right else ~is_sideways & (down * to_down > 0)
        for side, (to_right, to_down) in side_directions(footprint, eye).items()
    }
    found = {name: region(radius < reach, math.pi * reach**2) for name, reach in DISCS.items()}
    found["central"] = found["central_1mm"]
    for ring, (near, far) in RINGS.items():
        in_ring, quarter = (radius >= near) & (radius < far), math.pi * (far**2 - near**2) / 4
        found |= {f"{ring}_{side}": region(in_ring & on_side, quarter) for side, on_side in sides.items()}
    return found
