"""Change between the visits of one eye, over the area that all of them cover."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from octwave.measure.fluid import Quantity
from octwave.measure.geometry import Footprint
from octwave.measure.maps import Maps
from octwave.measure.results import Segmentation


@dataclass(frozen=True)
class Trend:
    """One eye's visits in order of date, and each class's amount at each, in `unit`.

    `extent_mm` is the shared area's width and, for volumes, its height.
    """

    visits: list[Segmentation]
    unit: str
    extent_mm: tuple[float, ...]
    amounts: dict[str, list[Quantity]]
    left_out: int

    def rows(self) -> Iterator[dict[str, Any]]:
        for name, amounts in self.amounts.items():
            for index, (visit, amount) in enumerate(zip(self.visits, amounts, strict=True)):
                yield {
                    **visit.model_dump(include={"scan", "series", "patient", "eye", "date"}),
                    "class": name,
                    "validated": name not in visit.unvalidated,
                    "unit": self.unit,
                    **amount.model_dump(),
                    "change": amount.value - amounts[index - 1].value if index else None,
                    "change_from_first": amount.value - amounts[0].value if index else None,
                }


def trends(results: Iterable[Segmentation], folder: Path) -> Iterator[Trend]:
    """A trend for each eye with comparable scans on two or more dates."""
    eyes = defaultdict(list)
    for result in results:
        if result.patient and result.eye and result.date:
            eyes[result.patient.casefold(), result.eye].append(result)
    for scans in eyes.values():
        kinds = defaultdict(list)
        for scan in sorted(scans, key=lambda scan: str(scan.date)):
            if scan.status == "ok":
                kinds[_kind(scan)].append(scan)
        usable = [kind for kind, visits in kinds.items() if len({visit.date for visit in visits}) > 1]
        if usable:
            kind = min(usable, key=lambda kind: ("nl", "mm2", "px").index(kind[0]))
            yield _trend(kinds[kind], kind[0], folder, len(scans) - len(kinds[kind]))


def _kind(result: Segmentation) -> tuple[Any, ...]:
    """Volumes compare with volumes and lines with lines. Pixels compare only on equal grids."""
    fluid = next(iter(result.fluids.values()))
    if fluid.nl:
        return ("nl",)
    if fluid.mm2 and result.shape and result.shape[0] == 1:
        return ("mm2", result.pattern)
    return ("px", result.shape, result.spacing, result.pattern)


def _trend(visits: list[Segmentation], unit: str, folder: Path, left_out: int) -> Trend:
    maps = [Maps.load(folder / str(visit.maps)) for visit in visits]
    footprints = [each.footprint for each in maps if each.footprint]
    weights: list[Any] = [1.0] * len(visits)
    extent: tuple[float, ...] = ()
    if unit != "px":
        across, width = _shared([footprint.x for footprint in footprints])
        weights = [share * each.pixel_mm2 for share, each in zip(across, footprints, strict=True)]
        extent = (width,)
    if unit == "nl":
        along, height = _shared_slabs(footprints, [visit.first_bscan for visit in visits])
        weights = [
            np.outer(y, x) * each.voxel_nl() for y, x, each in zip(along, across, footprints, strict=True)
        ]
        extent = (width, height)
    amounts = {
        name: [each.thickness[name].total(weight) for each, weight in zip(maps, weights, strict=True)]
        for name in maps[0].thickness
    }
    return Trend(visits, unit, extent, amounts, left_out)


def _shared_slabs(footprints: list[Footprint], orders: list[Any]) -> tuple[list[np.ndarray], float]:
    """Where an order is unknown, only the area that is shared either way round counts."""
    edges = [
        np.asarray(each.y) * (-1 if order == "inferior" else 1)
        for each, order in zip(footprints, orders, strict=True)
    ]
    mirrored = [-each for each in edges] if None in orders else []
    shares, height = _shared(edges + mirrored)
    return shares[: len(edges)], height


def _shared(edges: list[np.ndarray]) -> tuple[list[np.ndarray], float]:
    """How much of each cell lies in the interval that all axes span, and that interval's length."""
    start, end = max(each.min() for each in edges), min(each.max() for each in edges)
    return [np.diff(each.clip(start, end)) / np.diff(each) for each in edges], float(end - start)
