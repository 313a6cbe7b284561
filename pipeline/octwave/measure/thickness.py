"""The retina's thickness from the ILM to Bruch's membrane: by region, and as the macular volume."""

import math
from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel

from octwave.io.scan import Pattern
from octwave.measure.etdrs import DISCS, SECTORS, Region
from octwave.measure.geometry import Footprint

TABLE_CLASS = "retina"
"""The class under which tables list thickness."""
MIN_KNOWN = 0.85
"""The share of a region whose thickness must be known. A mean suffers less from a gap than a sum does."""
UM_PER_MM = 1000


class Thickness(BaseModel):
    """A scan's thickness. What cannot be known is `None`.

    Attributes:
        cst_um: The central subfield thickness. A line has the mean over its central millimetre.
        mean_um: The mean over all A-scans that have layers.
        macular_volume_mm3: The retina's volume within the 6 mm circle.
        etdrs_um: The mean in each of the nine sectors, and in the central 1, 3 and 6 mm.
    """

    cst_um: float | None = None
    mean_um: float | None = None
    macular_volume_mm3: float | None = None
    etdrs_um: dict[str, float | None] = dict.fromkeys([*SECTORS, *DISCS])

    @classmethod
    def of(
        cls, heights: np.ndarray, footprint: Footprint, pattern: Pattern, grid: Mapping[str, Region]
    ) -> "Thickness":
        """From a (B-scans, columns) map of the thickness in rows, which is NaN where it is unknown."""
        um = heights * footprint.axial * UM_PER_MM
        mean = float(np.nanmean(um)) if np.isfinite(um).any() else None
        if not grid:
            has_centre = pattern == "radial" or (pattern == "raster" and len(um) == 1)
            return cls(mean_um=mean, cst_um=_central(um, footprint, pattern) if has_centre else None)
        areas = footprint.ascan_mm2()
        regions = {name: _mean(um, areas * each.share, each.in_sight) for name, each in grid.items()}
        macula = regions["central_6mm"]
        return cls(
            cst_um=regions["central"],
            mean_um=mean,
            macular_volume_mm3=macula and macula / UM_PER_MM * math.pi * DISCS["central_6mm"] ** 2,
            etdrs_um=cls().etdrs_um | regions,
        )


def _central(um: np.ndarray, footprint: Footprint, pattern: Pattern) -> float | None:
    """The central millimetre of a line. On a star's spokes, an A-scan stands for a part of a ring."""
    reach = DISCS["central_1mm"]
    edges = footprint.x.clip(-reach, reach)
    weights = np.diff(edges * np.abs(edges) if pattern == "radial" else edges)
    return _mean(um, np.broadcast_to(weights, um.shape), float(np.ptp(edges)) / (2 * reach))


def _mean(um: np.ndarray, weights: np.ndarray, in_sight: float) -> float | None:
    known = float(weights[np.isfinite(um)].sum())
    if not known or in_sight * known / weights.sum() < MIN_KNOWN:
        return None
    return float(np.nansum(um * weights)) / known
