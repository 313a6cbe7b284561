"""Where DICOM frames lie: from patient coordinates, or else from their lines on the localizer."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from octwave.errors import InputError
from octwave.io.geometry import Arrangement, arrange, real_spacing
from octwave.io.scan import Spacing
from octwave.io.volumes import LPS_TO_RAS

if TYPE_CHECKING:
    from pydicom import Dataset

# Facing the patient, their left is to the right, inferior is down and posterior is into the picture.
_LPS_TO_FUNDUS_VIEW = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])


def frame_count(dataset: "Dataset") -> int:
    return int(dataset.get("NumberOfFrames") or 1)


@dataclass(frozen=True)
class Frame:
    file: Path
    dataset: "Dataset" = field(repr=False)
    index: int

    def get(self, group: str, keyword: str) -> Any:
        """An attribute from the frame's own functional group, the shared one, or the top level."""
        own = (self.dataset.get("PerFrameFunctionalGroupsSequence") or [])[self.index : self.index + 1]
        shared = self.dataset.get("SharedFunctionalGroupsSequence") or []
        holders = [item for groups in (*own, *shared) for item in groups.get(group) or ()]
        values = (holder.get(keyword) for holder in (*holders, self.dataset))
        return next((value for value in values if value not in (None, "")), None)

    @property
    def number(self) -> int:
        in_stack = self.get("FrameContentSequence", "InStackPositionNumber")
        if frame_count(self.dataset) > 1:
            return int(in_stack or self.index + 1)
        return int(self.dataset.get("InstanceNumber") or in_stack or 0)


def place(frames: Sequence[Frame]) -> tuple[Arrangement, Spacing, np.ndarray | None]:
    """The frames' arrangement and spacing, and their NIfTI affine where they have patient coordinates."""
    numbered = sorted(range(len(frames)), key=lambda index: frames[index].number)
    frames = [frames[index] for index in numbered]
    pixel = _pixel_spacing(frames)
    width = frames[0].dataset.Columns * pixel.lateral if pixel.lateral else None
    origins, cosines = _planes(frames)

    arrangement = _arrange_on_localizer(frames, width)
    affine = None
    if origins is not None:
        in_patient = _arrange_in_patient(origins, cosines, width or 1)
        # Devices that give no patient coordinates repeat one position, or count frames in steps of 1.
        if in_patient.pattern == "radial" or real_spacing(None, None, in_patient.step).slice:
            if arrangement.first_bscan is None and arrangement.pattern == "raster":
                arrangement = in_patient
            if cosines is not None and in_patient.positions and pixel.axial and pixel.lateral:
                affine = _affine(origins[arrangement.order], cosines[0], pixel.axial, pixel.lateral)

    between = arrangement.step
    if between is None and len(frames) > 1 and arrangement.pattern == "raster":
        between = _stated_step(frames)
    spacing = real_spacing(pixel.axial, pixel.lateral, between)
    arrangement = replace(arrangement, order=[numbered[index] for index in arrangement.order])
    return arrangement, spacing, affine


def has_patient_geometry(frames: Sequence[Frame]) -> bool:
    origins, cosines = _planes(frames)
    if origins is None or cosines is None or not frames[0].dataset.get("FrameOfReferenceUID"):
        return False
    are_parallel = np.allclose(cosines, cosines[0], atol=1e-4)
    are_distinct = len(np.unique(origins, axis=0)) == len(frames)
    return are_parallel and are_distinct and bool(frames[0].get("PixelMeasuresSequence", "PixelSpacing"))


def _planes(frames: Sequence[Frame]) -> tuple[np.ndarray | None, np.ndarray | None]:
    return (
        _vectors(frames, "PlanePositionSequence", "ImagePositionPatient", 3),
        _vectors(frames, "PlaneOrientationSequence", "ImageOrientationPatient", 6),
    )


def _vectors(frames: Sequence[Frame], group: str, keyword: str, length: int) -> np.ndarray | None:
    values = [frame.get(group, keyword) for frame in frames]
    return np.array(values, float) if all(np.shape(value) == (length,) for value in values) else None


def _pixel_spacing(frames: Sequence[Frame]) -> Spacing:
    pairs = _vectors(frames, "PixelMeasuresSequence", "PixelSpacing", 2)
    if pairs is None:
        return Spacing()
    if not np.allclose(pairs, pairs[0], rtol=0.02):
        raise InputError(
            f"{frames[0].file}: its B-scans differ in pixel spacing. Export each scan on its own."
        )
    return real_spacing(*np.median(pairs, axis=0))


def _stated_step(frames: Sequence[Frame]) -> float | None:
    if np.diff([frame.number for frame in frames]).max() > 1:
        return None  # B-scans are missing, so the stated step is not that between these
    # OPT exports commonly give the distance between B-scans as the slice thickness only.
    steps = (
        frames[0].get("PixelMeasuresSequence", key) for key in ("SpacingBetweenSlices", "SliceThickness")
    )
    return next((abs(float(step)) for step in steps if step), None)


def _arrange_on_localizer(frames: Sequence[Frame], width_mm: float | None) -> Arrangement:
    group = "OphthalmicFrameLocationSequence"
    stored = list(range(len(frames)))
    if frames[0].get(group, "OphthalmicImageOrientation") == "NONLINEAR":
        return Arrangement(stored, "circle")
    lines = _vectors(frames, group, "ReferenceCoordinates", 4)
    if lines is None:
        return Arrangement(stored)
    starts, ends = lines[:, [1, 0]], lines[:, [3, 2]]  # stored as row, column
    # The B-scan's own width gives the localizer's scale.
    scale = (width_mm or 1) / np.linalg.norm(ends[0] - starts[0])
    arrangement = arrange(starts * scale, ends * scale)
    return arrangement if width_mm else replace(arrangement, positions=None)


def _arrange_in_patient(origins: np.ndarray, cosines: np.ndarray | None, width_mm: float) -> Arrangement:
    if cosines is None:
        # Positions alone give the distances, but no sides.
        spread = origins[:, np.ptp(origins, axis=0).argmax()]
        distances = np.linalg.norm(origins - origins[spread.argmin()], axis=1)
        starts = np.column_stack([np.zeros_like(distances), distances])
        return replace(arrange(starts, starts + np.array([width_mm, 0])), first_bscan=None)
    along, depth = cosines[:, :3], cosines[0, 3:]
    starts = origins - np.outer(origins @ depth, depth)
    return arrange(starts @ _LPS_TO_FUNDUS_VIEW, (starts + along * width_mm) @ _LPS_TO_FUNDUS_VIEW)


def _affine(origins: np.ndarray, cosines: np.ndarray, axial: float, lateral: float) -> np.ndarray:
    step = (origins[-1] - origins[0]) / (len(origins) - 1)
    affine = np.eye(4)
    affine[:3] = np.column_stack([cosines[:3] * lateral, cosines[3:] * axial, step, origins[0]])
    return LPS_TO_RAS @ affine
