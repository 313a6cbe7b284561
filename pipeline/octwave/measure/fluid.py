"""The measurements of one kind of fluid in a scan. Tables and pages follow from the fields of `Fluid`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from octwave.measure.etdrs import DISCS, SECTORS, Region
from octwave.measure.geometry import Footprint
from octwave.measure.uncertainty import Factors, count_spread, spread_per_ascan

_IN_ONE_BSCAN = np.pad(np.ones((1, 3, 3), bool), ((1, 1), (0, 0), (0, 0)))


class Quantity(BaseModel):
    """A measurement, with its 90% range where the model has been calibrated."""

    value: float
    low: float | None = None
    high: float | None = None

    @classmethod
    def exact(cls, value: float | None) -> "Quantity | None":
        """A value that has no range, if it is known."""
        return None if value is None else cls(value=value)

    @classmethod
    def around(cls, value: float, spread: float, factor: float | None) -> "Quantity":
        if factor is None:
            return cls(value=value)
        return cls(value=value, low=max(value - factor * spread, 0), high=value + factor * spread)


@dataclass(frozen=True)
class FluidMap:
    """One class as (B-scans, columns) maps of its pixels in each A-scan, and of their spread."""

    pixels: np.ndarray
    spread: np.ndarray
    factor: float | None

    def total(self, weights: np.ndarray | float = 1.0) -> Quantity:
        return Quantity.around(
            float((self.pixels * weights).sum()), float((self.spread * weights).sum()), self.factor
        )


def bounding_box(found: np.ndarray) -> tuple[slice, ...] | None:
    """The smallest box around the true pixels, if there are any."""
    box: list[slice] = []
    for _ in range(found.ndim):
        hits = np.flatnonzero(found.reshape(len(found), -1).any(axis=1))
        if not hits.size:
            return None
        box.append(slice(hits[0], hits[-1] + 1))
        found = np.asarray(found[box[-1]].any(axis=0))
    return tuple(box)


def count_lesions(found: np.ndarray, floors: np.ndarray | None = None) -> int:
    """Count the regions of a (B-scans, rows, columns) map.

    With `floors`, the row of BM in each A-scan, regions of neighbouring B-scans are one lesion if they
    overlap at the same height above it. Without, each B-scan stands alone.
    """
    if not (box := bounding_box(found)):
        return 0
    regions, count = ndimage.label(found[box], _IN_ONE_BSCAN)
    if floors is None:
        return int(count)
    shifts = np.rint(np.nan_to_num(np.diff(floors[box[0], box[2]], axis=0))).astype(int)
    pairs = [np.zeros(0, int)]
    for own, following, shift in zip(regions[:-1], regions[1:], shifts, strict=True):
        rows, columns = np.nonzero(own)
        moved = rows + shift[columns]
        met = following[moved.clip(0, len(own) - 1), columns] * ((moved >= 0) & (moved < len(own)))
        pairs.append(np.unique((own[rows, columns].astype(int) * (count + 1) + met)[met > 0]))
    ends = np.divmod(np.concatenate(pairs), count + 1)
    links = coo_array((np.ones(len(ends[0])), ends), (count + 1, count + 1))
    return int(connected_components(links, directed=False)[0]) - 1  # the background is one of them


def relative_errors(probability: np.ndarray, found: np.ndarray, true: np.ndarray) -> dict[str, float]:
    """By how many spreads a B-scan's amount and count miss the reference; `Factors` are quantiles."""
    lesions, spread = count_lesions(found[None]), spread_per_ascan(probability, found.sum(axis=0))
    return {
        "amount": abs(int(found.sum()) - int(true.sum())) / float(spread.sum()),
        "count": abs(lesions - count_lesions(true[None])) / count_spread(lesions),
    }


@dataclass(frozen=True, eq=False)
class Outline:
    """One class in one scan, as a measurement gets it.

    Attributes:
        mask: (B-scans, rows, columns), true in the class's pixels. Unusable B-scans are left out.
        map: The class from the front, with unusable B-scans bridged.
        footprint: Where the A-scans lie, if the spacing is known.
        floors: The row of BM in each of the mask's A-scans, if the B-scans are neighbours in a raster.
    """

    mask: np.ndarray
    map: FluidMap
    footprint: Footprint | None
    factors: Factors
    floors: np.ndarray | None

    @property
    def raster(self) -> Footprint | None:
        """The footprint, if the distances between B-scans are known too."""
        return self.footprint if self.footprint and self.footprint.y is not None else None


@dataclass(frozen=True)
class Measurement:
    """A field's heading on a page, and its function. That gives `None` for what cannot be known."""

    heading: str
    measure: Callable[[Outline], Quantity | float | None]
    is_count: bool = False


def _pixels(outline: Outline) -> Quantity:
    return outline.map.total()


def _area(outline: Outline) -> Quantity | None:
    return outline.map.total(outline.footprint.pixel_mm2) if outline.footprint else None


def _volume(outline: Outline) -> Quantity | None:
    return outline.map.total(outline.raster.voxel_nl()) if outline.raster else None


def _enface_area(outline: Outline) -> float | None:
    return float(outline.raster.ascan_mm2()[outline.map.pixels > 0].sum()) if outline.raster else None


def _lesions(outline: Outline) -> Quantity:
    count = count_lesions(outline.mask, outline.floors)
    found = Quantity.around(count, count_spread(count), outline.factors.count)
    if found.low is None or found.high is None:
        return found
    return Quantity(value=count, low=math.ceil(found.low - 1e-9), high=math.floor(found.high + 1e-9))


class Fluid(BaseModel):
    """One class's measurements. What cannot be known is `None`.

    Attributes:
        mm2: The area within the B-scans, summed over them.
        enface_mm2: The area of retina that has the fluid, seen from the front.
        lesions: Connected regions, followed across the B-scans of a raster at their height above BM.
        etdrs_nl: The volume in each of the nine sectors, and in the central 1, 3 and 6 mm.
    """

    px: Annotated[Quantity | None, Measurement("Pixels", _pixels, is_count=True)] = None
    mm2: Annotated[Quantity | None, Measurement("Area in B-scans (mm²)", _area)] = None
    nl: Annotated[Quantity | None, Measurement("Volume (nL)", _volume)] = None
    enface_mm2: Annotated[float | None, Measurement("Area from the front (mm²)", _enface_area)] = None
    lesions: Annotated[Quantity | None, Measurement("Lesions", _lesions, is_count=True)] = None
    etdrs_nl: dict[str, Quantity | None] = dict.fromkeys([*SECTORS, *DISCS])

    @classmethod
    def of(cls, outline: Outline, grid: Mapping[str, Region]) -> "Fluid":
        values: dict[str, Any] = {name: each.measure(outline) for name, each in MEASUREMENTS.items()}
        voxel_nl = outline.raster.voxel_nl() if outline.raster else 0
        regions = {
            name: outline.map.total(voxel_nl * each.share)
            for name, each in grid.items()
            if each.is_measurable
        }
        return cls(**values, etdrs_nl=cls().etdrs_nl | regions)

    def quantity(self, name: str) -> Quantity | None:
        """A measurement as a `Quantity`, also if it has no range."""
        value = getattr(self, name)
        return Quantity(value=value) if isinstance(value, float) else value


MEASUREMENTS = {
    name: each
    for name, field in Fluid.model_fields.items()
    for each in field.metadata
    if isinstance(each, Measurement)
}
