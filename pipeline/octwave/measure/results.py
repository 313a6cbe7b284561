"""What a model finds in a scan, and what a batch keeps of that."""

import datetime
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, InstanceOf

from octwave.io import Eye, Spacing
from octwave.io.scan import RIGHTWARDS, Direction, Pattern, Side
from octwave.measure.fluid import MEASUREMENTS, Fluid, Quantity
from octwave.measure.fovea import FoveaSource
from octwave.measure.layers import Layers
from octwave.measure.maps import Maps
from octwave.measure.thickness import TABLE_CLASS, Thickness


class Result(BaseModel):
    """A scan's result.

    Attributes:
        series: The scan's place in a file of several, from 0.
        status: A `flagged` result has no finding that depends on what is wrong with the input.
        error: Why the scan is flagged or failed.
        notes: What limits the result, and how to lift it.
    """

    scan: Path
    series: int = 0
    patient: str | None = None
    eye: Eye | None = None
    date: datetime.date | None = None
    time: datetime.time | None = None
    status: Literal["ok", "flagged", "failed"] = "ok"
    error: str | None = None
    notes: list[str] = []


class FluidResult(Result):
    """A scan's fluid and thickness.

    Attributes:
        along: Where the B-scans' columns run in the fundus view, to the right and downwards.
        centre_mm: Where a single line lies on the localizer. Each `format` counts that from its own origin.
        unusable: The B-scans that show no retina, counted from 1.
        fully_seen: No gap between usable B-scans is wide enough to hide a lesion.
        fluids: The measurements of each class that the model was trained on.
        unvalidated: Those classes on which the model was never scored against a reference.
        review: The B-scans most worth a person's look, first to last, counted from 1.
        fovea: The grid's centre as a column and a B-scan, counted from 1.
        fovea_source: Whether that was `given` or `found`, or else is the scan's `centre`.
        coverage: The share of each ETDRS region that the usable B-scans cover.
    """

    shape: tuple[int, int, int] | None = None
    spacing: Spacing = Spacing()
    pattern: Pattern = "raster"
    first_bscan: Side | None = None
    along: Direction | None = RIGHTWARDS
    format: str | None = None
    centre_mm: tuple[float, float] | None = None
    unusable: list[int] = []
    fully_seen: bool = True
    fluids: dict[str, Fluid] = {}
    thickness: Thickness = Thickness()
    unvalidated: tuple[str, ...] = ()
    review: list[int] = []
    fovea: tuple[float, float] | None = None
    fovea_source: FoveaSource | None = None
    coverage: dict[str, float] = {}

    @property
    def extent_mm(self) -> tuple[float, ...]:
        """A volume's width and height, a single B-scan's width, or nothing."""
        (count, _, columns), spacing = self.shape or (0, 0, 0), self.spacing
        if not (spacing.axial and spacing.lateral):
            return ()
        if count > 1 and spacing.slice and self.pattern == "raster":
            return columns * spacing.lateral, count * spacing.slice
        return (columns * spacing.lateral,) if count == 1 else ()

    @property
    def fovea_offset_mm(self) -> float:
        """How far the grid's centre lies from the scan's, or 0 if that is unknown."""
        if not (self.fovea and self.shape):
            return 0
        count, _, columns = self.shape
        steps = np.subtract(self.fovea, ((columns + 1) / 2, (count + 1) / 2))
        return float(np.hypot(*steps * (self.spacing.lateral or 0, self.spacing.slice or 0)))

    @property
    def unit(self) -> str:
        """The unit in which this kind of scan is compared with another."""
        return ("px", "mm2", "nl")[len(self.extent_mm)]


class Segmentation(FluidResult):
    """What `Model.segment` returns.

    Attributes:
        mask: The label map, with 0 for the background and 1, 2, ... for the model's classes.
        probabilities: On request, a map from 0 to 255 for each class.
        layers: The rows of the ILM, the RPE and Bruch's membrane in each A-scan.
        maps: Each class as it is seen from the front.
    """

    mask: InstanceOf[np.ndarray] = Field(exclude=True, repr=False)
    probabilities: InstanceOf[np.ndarray] | None = Field(None, exclude=True, repr=False)
    layers: InstanceOf[Layers] = Field(exclude=True, repr=False)
    maps: InstanceOf[Maps] = Field(Maps({}, None), exclude=True, repr=False)


class Classification(Result):
    """What `Model.classify` returns.

    Attributes:
        bscans: Those whose probabilities were averaged, counted from 1.
        shown: The one round which they were taken, and which a report shows.
    """

    label: str | None = None
    probabilities: dict[str, float | None] = {}
    bscans: list[int] = []
    shown: int = 1

    def class_columns(self) -> dict[str, Any]:
        return {"label": self.label} | {
            f"p_{name.lower()}": p and round(p, 6) for name, p in self.probabilities.items()
        }


class SavedResult(Result):
    """A result in an output folder. Its files are relative to that folder."""

    report: Path | None = None

    def files(self) -> list[Path]:
        values = (value for name, value in self if name != "scan")
        return [
            file
            for value in values
            for file in (value if isinstance(value, list) else [value])
            if isinstance(file, Path)
        ]

    def row(self) -> dict[str, Any]:
        """The scan's line in `summary.csv`."""
        shared = self.model_dump(include={"scan", "series", "patient", "eye", "date", "status", "error"})
        return (
            shared
            | self._findings()
            | {"report": self.report, "notes": " ".join(self.notes), "time": self.time}
        )

    def _findings(self) -> dict[str, Any]:
        return {}


class SavedSegmentation(FluidResult, SavedResult):
    """What `octwave.segment` returns for each scan. Visits are compared from the file `maps`."""

    mask: Path | None = None
    layers: Path | None = None
    maps: Path | None = None
    probabilities: Path | None = None
    dicom: list[Path] = []

    def _findings(self) -> dict[str, Any]:
        amounts = {
            f"{name.lower()}_{unit}": _cell(fluid.quantity(unit), unit)
            for name, fluid in self.fluids.items()
            for unit in MEASUREMENTS
        }
        lists = {"not_validated": ", ".join(self.unvalidated), "review": " ".join(map(str, self.review))}
        column, bscan = (round(each, 2) for each in self.fovea) if self.fovea else (None, None)
        retina = {
            "cst_um": _rounded(self.thickness.cst_um),
            "macular_volume_mm3": _rounded(self.thickness.macular_volume_mm3),
            "fovea_column": column,
            "fovea_bscan": bscan,
            "fovea_source": self.fovea_source,
            "layers": self.layers,
        }
        return {"mask": self.mask} | amounts | lists | retina

    def measurement_rows(self) -> list[dict[str, Any]]:
        """The scan's lines in `measurements.csv`: every measurement with its range."""
        return [
            {"scan": str(self.scan), "series": self.series, "class": name}
            | {"validated": name not in self.unvalidated, "region": region, "unit": unit}
            | {end: _cell(quantity, unit, end) for end in Quantity.model_fields}
            for name, region, unit, quantity in self._measurements()
        ]

    def _measurements(self) -> Iterator[tuple[str, str, str, Quantity | None]]:
        has_grid, thickness = self.unit == "nl", self.thickness
        for name, fluid in self.fluids.items():
            yield from ((name, "scan", unit, fluid.quantity(unit)) for unit in MEASUREMENTS)
            yield from ((name, region, "nl", each) for region, each in fluid.etdrs_nl.items() if has_grid)
        regions = thickness.etdrs_um if has_grid else {"central": thickness.cst_um}
        for region, um in ({"scan": thickness.mean_um} | regions).items():
            yield TABLE_CLASS, region, "um", Quantity.exact(um)
        if has_grid:
            yield TABLE_CLASS, "central_6mm", "mm3", Quantity.exact(thickness.macular_volume_mm3)


class SavedClassification(Classification, SavedResult):
    """What `octwave.classify` returns for each scan."""

    gradcam: Path | None = None

    def _findings(self) -> dict[str, Any]:
        return self.class_columns() | {"gradcam": self.gradcam}


def _cell(quantity: Quantity | None, unit: str, end: str = "value") -> float | None:
    number = getattr(quantity, end, None)
    is_count = unit in MEASUREMENTS and MEASUREMENTS[unit].is_count
    return round(number) if is_count and number is not None else _rounded(number)


def _rounded(number: float | None) -> float | None:
    return None if number is None else float(f"{number:.6g}")
