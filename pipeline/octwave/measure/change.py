"""Change between like scans of one eye, over the area that all of them cover."""

import datetime
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from octwave.io.geometry import direction_name
from octwave.io.scan import RIGHTWARDS
from octwave.measure.fluid import Quantity
from octwave.measure.geometry import Footprint
from octwave.measure.maps import Maps
from octwave.measure.results import SavedSegmentation
from octwave.measure.thickness import TABLE_CLASS

CST = "(central thickness)"  # no class can have this name
_SAME_PLACE_MM = 0.25
Amounts = Mapping[str, Quantity | None]


@dataclass(frozen=True)
class Visit:
    """A scan in a trend, with each class's amount and its change. What cannot be known is `None`.

    Where the scans have a central thickness, `CST` holds it, in µm.
    """

    result: SavedSegmentation
    amounts: Amounts
    change: Mapping[str, float | None]
    change_from_first: Mapping[str, float | None]
    note: str


@dataclass(frozen=True)
class Trend:
    """Like scans of one eye in order of time. `compared` says what their amounts, in `unit`, are of.

    The `borrowed` scans have their rows in a wider trend, and are here only for a smaller scan's change.
    """

    visits: list[Visit]
    unit: str
    compared: str
    borrowed: Sequence[SavedSegmentation] = ()

    @property
    def units(self) -> dict[str, str]:
        return {name: "um" if name == CST else self.unit for name in self.visits[0].amounts}

    def rows(self) -> Iterator[dict[str, Any]]:
        for name, unit in self.units.items():
            for visit in self.visits:
                result, amount = visit.result, visit.amounts[name]
                if any(result is each for each in self.borrowed):
                    continue
                yield {
                    **result.model_dump(include={"scan", "series", "patient", "eye", "date"}),
                    "class": TABLE_CLASS if name == CST else name,
                    "validated": name not in result.unvalidated,
                    "unit": unit,
                    **{end: getattr(amount, end, None) for end in Quantity.model_fields},
                    "change": visit.change[name],
                    "change_from_first": visit.change_from_first[name],
                    "time": result.time,
                    "compared": f"the centre of {self.compared}" if name == CST else self.compared,
                    "status": result.status,
                    "note": visit.note,
                }


def trend(
    own: Sequence[SavedSegmentation], folder: Path, borrowed: Sequence[SavedSegmentation] = ()
) -> Trend:
    """The trend of scans whose `ok` ones are alike. The others get a row without amounts."""
    scans = [*own, *borrowed]
    measured = [scan for scan in scans if scan.status == "ok"]
    maps = [Maps.load(folder / str(scan.maps)) for scan in measured]
    unit = measured[0].unit
    weights, compared = _shared_weights(
        measured[0], [each.footprint for each in maps if each.footprint], len(maps)
    )
    amounts: dict[int, Amounts] = {id(scan): dict.fromkeys(scan.fluids) for scan in scans}
    for scan, each, weight in zip(measured, maps, weights, strict=True):
        amounts[id(scan)] = {
            name: each.fluids[name].total(weight) if fluid.px else None for name, fluid in scan.fluids.items()
        }
    # An eye that fixes beside its fovea has another part of its retina at the scan's centre.
    is_off_centre = any(scan.fovea_offset_mm > _SAME_PLACE_MM for scan in measured)
    misplaced = {id(scan) for scan in measured if is_off_centre and scan.fovea_source == "centre"}
    for scan in scans if any(scan.thickness.cst_um for scan in measured) else ():
        is_known = scan.status == "ok" and id(scan) not in misplaced
        amounts[id(scan)] = {
            **amounts[id(scan)],
            CST: Quantity.exact(scan.thickness.cst_um if is_known else None),
        }

    visits = []
    references: list[list[Amounts]] = []
    for moment in in_order(scans):
        comparable = [amounts[id(scan)] for scan in moment if _is_comparable(scan)]
        has_twin = len(_distinct(comparable)) > 1
        for scan in moment:
            before, first = (
                (references[-1], references[0]) if references and _is_comparable(scan) else ([], [])
            )
            found, note = (
                amounts[id(scan)],
                _note(scan, unit, has_twin=has_twin, is_misplaced=id(scan) in misplaced),
            )
            visits.append(Visit(scan, found, _change(found, before, unit), _change(found, first, unit), note))
        if comparable:
            references.append(comparable)
    return Trend(visits, unit, compared, borrowed)


def _is_comparable(scan: SavedSegmentation) -> bool:
    return scan.status == "ok" and scan.fully_seen


def in_order(scans: Sequence[SavedSegmentation]) -> list[list[SavedSegmentation]]:
    """The scans by moment, earliest first. Those of one day are told apart only if all have a time."""
    untimed = {scan.date for scan in scans if scan.time is None}
    moments: dict[tuple[Any, ...], list[SavedSegmentation]] = {}
    for scan in scans:
        moments.setdefault((scan.date, datetime.time() if scan.date in untimed else scan.time), []).append(
            scan
        )
    return [moments[moment] for moment in sorted(moments)]


def _change(amounts: Amounts, references: Sequence[Amounts], unit: str) -> dict[str, float | None]:
    """Several volumes of one moment are repeats, and count by their mean. Several lines may lie anywhere."""
    references = _distinct(references)
    if len(references) > 1 and unit != "nl":
        references = []
    changes: dict[str, float | None] = {}
    for name, amount in amounts.items():
        earlier = [reference.value for each in references if (reference := each[name])]
        changes[name] = amount.value - fmean(earlier) if amount and earlier else None
    return changes


def _distinct(amounts: Sequence[Amounts]) -> list[Amounts]:
    """The amounts of scans, without those of copied files."""
    return [each for index, each in enumerate(amounts) if each not in amounts[:index]]


def _note(scan: SavedSegmentation, unit: str, *, has_twin: bool, is_misplaced: bool) -> str:
    if scan.status != "ok":
        return f"{scan.status.capitalize()}: {scan.error}."
    if not scan.fully_seen:
        return "Part of this scan was not seen, so any amount is bridged, and no change is taken from it."
    notes = ["Unusable B-scans are bridged from their neighbours."] if scan.unusable else []
    if is_misplaced:
        notes.append(
            "No fovea was found, and at other visits it is off centre, so the thickness is not compared."
        )
    if has_twin:
        later = "is from their mean" if unit == "nl" else "is unknown"
        notes.append(f"No time tells this day's scans apart, so the next change {later}.")
    return " ".join(notes)


def _shared_weights(
    first: SavedSegmentation, footprints: list[Footprint], count: int
) -> tuple[list[Any], str]:
    """For each scan, what a pixel of each A-scan adds to the amount; and what is compared, in words."""
    if first.unit == "px":
        return [1.0] * count, f"whole scans of {' x '.join(map(str, first.shape or ()))} pixels"
    if first.pattern == "circle":
        return [each.pixel_mm2 for each in footprints], f"circles of {np.ptp(footprints[0].x):.3g} mm"
    if first.unit == "mm2":
        along = np.array(first.along or RIGHTWARDS)
        edges = [each.x * np.sign(along @ (each.along or along)) for each in footprints]
        start, end = max(each.min() for each in edges), min(each.max() for each in edges)
        shares = [np.diff(each.clip(start, end)) / np.diff(each) for each in edges]
        weights = [share * each.pixel_mm2 for share, each in zip(shares, footprints, strict=True)]
        return weights, f"{end - start:.3g} mm of {direction_name(first.along or RIGHTWARDS)} lines"
    shares = _shared_area(footprints)
    weights = [share * each.voxel_nl() for share, each in zip(shares, footprints, strict=True)]
    return weights, f"{(shares[0] * footprints[0].ascan_mm2()).sum():.3g} mm² of volumes"


def _shared_area(footprints: list[Footprint]) -> list[np.ndarray]:
    """How much of each A-scan lies inside all the rasters, whichever way each of them runs."""
    # Each side of a raster bounds the area: normal . point <= limit.
    sides = [
        (sign * axis, (sign * np.asarray(edges)).max())
        for each in footprints
        for axis, edges in zip(each.axes, (each.x, each.y), strict=True)
        for sign in (1, -1)
    ]
    # Where an order is unknown, only the area that is shared either way round counts.
    for across in {tuple(each.axes[1]) for each in footprints if each.across is None}:
        sides += [(normal - 2 * (normal @ across) * np.array(across), limit) for normal, limit in sides]
    shares = []
    for each in footprints:
        x, y = (each.x[:-1] + each.x[1:]) / 2, np.asarray(each.y)[:, None]
        low, high = np.full(x.shape, -np.inf), np.full(x.shape, np.inf)
        for normal, limit in sides:
            per_x, per_y = each.axes @ normal
            bound = (limit - per_x * x) / (per_y if abs(per_y) > 1e-9 else 1e-9)
            low, high = (np.maximum(low, bound), high) if per_y < -1e-9 else (low, np.minimum(high, bound))
        shares.append(np.diff(y.clip(low, np.maximum(low, high)), axis=0) / np.diff(y, axis=0))
    return shares
