"""Results as DICOM objects in their source's study: a Segmentation and a measurement report."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from octwave.io.guard import reading
from octwave.io.readers.dicom import open_dataset
from octwave.io.readers.dicom_geometry import Frame, has_patient_geometry
from octwave.io.scan import Scan
from octwave.io.writers import marked, on_source_grid
from octwave.runtime.errors import InputError
from octwave.runtime.files import replacing
from octwave.runtime.quiet import quiet

if TYPE_CHECKING:
    from pydicom import Dataset
    from pydicom.sr.coding import Code

_MAKER = "octwave"
_LONG_STRING = 64  # characters
_SUBFIELDS = {
    "central": "57109-1",
    **{
        "inner_superior": "57110-9",
        "inner_nasal": "57111-7",
        "inner_inferior": "57112-5",
        "inner_temporal": "57113-3",
    },
    **{
        "outer_superior": "57114-1",
        "outer_nasal": "57115-8",
        "outer_inferior": "57116-6",
        "outer_temporal": "57117-4",
    },
}
"""The LOINC codes of the macular grid, from DICOM's CID 4285."""
# The standard lets these be empty but not absent; anonymisers remove them all the same.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)


def write_dicom_seg(
    mask: np.ndarray,
    scan: Scan,
    classes: Sequence[str],
    path: str | Path,
    *,
    model: str,
    unvalidated: Collection[str] = (),
) -> Path:
    """Write (B-scans, rows, columns) labels as a Segmentation; `classes` names labels 1, 2 and so on.

    Raises:
        InputError: The source is not DICOM, or does not place its frames in the patient.
    """
    import highdicom
    from pydicom.sr.codedict import codes

    sources = _sources(scan, "SEG")
    frames = [Frame(file, sources[file], index) for file, index in scan.layout.dicom_frames]
    if not has_patient_geometry(frames):
        raise InputError(
            f"{scan.source} lacks the geometry for a DICOM SEG: a frame of reference, pixel spacing, and "
            "each B-scan's own position and orientation. Use the mask file, or a DICOM SR, which needs none."
        )
    if mask.max() > len(classes):
        raise ValueError(f"the mask holds label {mask.max()}, but only {len(classes)} classes are named")
    # `sources` follows the scan's order of files, so only the frames within one file need sorting.
    stored = on_source_grid(mask, scan)[np.argsort([frame.index for frame in frames], kind="stable")]

    with _building(scan, "SEG"):
        algorithm = highdicom.AlgorithmIdentificationSequence(
            name=_label(model), family=codes.DCM.ArtificialIntelligence, version=version(_MAKER)
        )
        segments = [
            highdicom.seg.SegmentDescription(
                segment_number=number,
                segment_label=_label(marked(name, unvalidated)),
                segmented_property_category=codes.SCT.MorphologicallyAbnormalStructure,
                segmented_property_type=_finding(name),
                algorithm_type="AUTOMATIC",
                algorithm_identification=algorithm,
                anatomic_regions=[codes.SCT.Retina],
            )
            for number, name in enumerate(classes, start=1)
        ]
        segmentation = highdicom.seg.Segmentation(
            source_images=list(sources.values()),
            pixel_array=stored,
            segmentation_type="BINARY",
            segment_descriptions=segments,
            device_serial_number="none",
            **_new_series(901, "segmentation"),
        )
    return _save(segmentation, Path(path))


def write_dicom_sr(
    measurements: Mapping[str, Mapping[str, float | None]],
    scan: Scan,
    path: str | Path,
    *,
    model: str,
    unvalidated: Collection[str] = (),
) -> Path:
    """Write each class's values as a TID 1500 report. Unknown ones are left out.

    A fluid has `area_mm2` and `volume_nl`. The retina has `macular_volume_mm3`, and its thickness in µm under
    each sector's name or, for a line, under `line_centre`.

    Raises:
        InputError: The source is not DICOM, or no value is known.
    """
    from highdicom import UID, sr
    from pydicom.sr.codedict import codes

    sources = list(_sources(scan, "SR").values())
    quantities = _quantities()
    if all(values.get(key) is None for values in measurements.values() for key in quantities):
        raise InputError(f"{scan.source} has no area or volume to put in a DICOM SR. Give --spacing.")

    with _building(scan, "SR"):
        side = {"OD": codes.SCT.Right, "OS": codes.SCT.Left, None: None}[scan.eye]
        caveat = sr.QualitativeEvaluation(_finding("Validation"), _finding("Not validated"))
        groups = [
            sr.MeasurementsAndQualitativeEvaluations(
                tracking_identifier=sr.TrackingIdentifier(uid=UID(), identifier=marked(name, unvalidated)),
                finding_type=_finding(name),
                finding_sites=[sr.FindingSite(codes.SCT.Retina, laterality=side)],
                algorithm_id=sr.AlgorithmIdentification(name=model, version=version(_MAKER)),
                measurements=[
                    sr.Measurement(name=quantity, value=float(value), unit=unit)
                    for key, (quantity, unit) in quantities.items()
                    if (value := values.get(key)) is not None
                ],
                qualitative_evaluations=[caveat] if name in unvalidated else None,
                source_images=[sr.SourceImageForMeasurementGroup.from_source_image(s) for s in sources],
            )
            for name, values in measurements.items()
            if any(values.get(key) is not None for key in quantities)
        ]
        device = sr.DeviceObserverIdentifyingAttributes(uid=UID(), name=_MAKER)
        content = sr.MeasurementReport(
            observation_context=sr.ObservationContext(
                observer_device_context=sr.ObserverContext(codes.DCM.Device, device)
            ),
            procedure_reported=codes.SCT.ImagingProcedure,
            imaging_measurements=groups,
        )
        report = sr.ComprehensiveSR(
            evidence=sources, content=content, is_complete=True, **_new_series(902, "measurements")
        )
    return _save(report, Path(path))


def _quantities() -> dict[str, tuple["Code", "Code"]]:
    """The concept and the unit of each value that a report can hold."""
    from pydicom.sr.codedict import codes
    from pydicom.sr.coding import Code

    def grid(code: str, name: str) -> Code:
        return Code(code, "LN", f"Macular grid.{name.replace('_', ' ').replace('central', 'center')} by OCT")

    um = Code("um", "UCUM", "micrometer")
    return {
        "area_mm2": (codes.SCT.Area, codes.UCUM.SquareMillimeter),
        "volume_nl": (codes.SCT.Volume, Code("nL", "UCUM", "nanoliter")),
        **{name: (grid(code, f"{name} subfield thickness"), um) for name, code in _SUBFIELDS.items()},
        "macular_volume_mm3": (grid("57118-2", "total volume"), Code("uL", "UCUM", "microliter")),
        "line_centre": (_finding("Mean thickness of a line's central 1 mm, ILM to BM"), um),
    }


def _sources(scan: Scan, kind: str) -> dict[Path, "Dataset"]:
    if not scan.layout.dicom_frames:
        raise InputError(
            f"{scan.source} is not DICOM, which a DICOM {kind} must refer to. Export it as DICOM."
        )
    sources = {}
    for file in dict(scan.layout.dicom_frames):
        with reading(file):
            sources[file] = dataset = open_dataset(file)
            dataset.decode()
            for keyword in _MAY_BE_EMPTY:
                dataset.setdefault(keyword, "")
    return sources


@contextmanager
def _building(scan: Scan, kind: str) -> Iterator[None]:
    try:
        with quiet():  # highdicom's warnings quote the patient's name
            yield
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{scan.source} lacks valid attributes that a DICOM {kind} must copy, such as its UIDs. "
            "Export it again as standard DICOM."
        ) from error


def _label(text: str) -> str:
    return text.replace("\\", "/")[-_LONG_STRING:]


def _finding(name: str) -> "Code":
    """Class names come from the model, so they are coded in a private scheme."""
    from pydicom.sr.coding import Code

    return Code(_label(name), "99OCTWAVE", _label(name))


def _new_series(number: int, content: str) -> dict[str, Any]:
    from highdicom import UID

    return {
        "series_instance_uid": UID(),
        "series_number": number,
        "series_description": f"{_MAKER} {content}, research use only",
        "sop_instance_uid": UID(),
        "instance_number": 1,
        "manufacturer": _MAKER,
        "manufacturer_model_name": _MAKER,
        "software_versions": version(_MAKER),
        "specific_character_set": "ISO_IR 192",
    }


def _save(dataset: "Dataset", path: Path) -> Path:
    with replacing(path) as partial, quiet():
        dataset.save_as(partial)
    return path
