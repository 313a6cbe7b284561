"""The one type that every reader returns."""

from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Literal

import numpy as np

Eye = Literal["OD", "OS"]
Pattern = Literal["raster", "radial", "circle"]
Side = Literal["superior", "inferior"]


@dataclass(frozen=True)
class Spacing:
    """Distances in mm between rows, columns and B-scans; `None` where the file does not say."""

    axial: float | None = None
    lateral: float | None = None
    slice: float | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Scan:
    """One B-scan or a stack of them. What the file does not give stays `None`.

    Attributes:
        pixels: (B-scans, rows, columns) display intensities from 0 to 255, as uint8, or as float32
            where the file is finer. Row 0 is on the vitreous side, and columns run from left to
            right of the fundus view.
        source: The file or folder that was read.
        series: The scan's place, from 0, in a file of several.
        format: The format's name, for people.
        pattern: How the B-scans lie on the retina. A single line is a raster of one.
        first_bscan: The side of the retina on which B-scan 0 lies.
        positions_mm: Each B-scan's distance from the first, rising, where the file gives positions.
        patient: The file's patient id, never a name.
        acquired: The day of the examination.
    """

    pixels: np.ndarray = field(repr=False)
    source: Path
    series: int = 0
    format: str
    spacing: Spacing = Spacing()
    eye: Eye | None = None
    pattern: Pattern = "raster"
    first_bscan: Side | None = None
    positions_mm: tuple[float, ...] | None = field(default=None, repr=False)
    patient: str | None = field(default=None, repr=False)
    acquired: date | None = None
