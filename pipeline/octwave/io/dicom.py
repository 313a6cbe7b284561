"""DICOM: multi-frame Ophthalmic Tomography, single frames, and series of them."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from octwave.errors import InputError
from octwave.io.dicom_geometry import Frame, frame_count, place
from octwave.io.geometry import parse_eye
from octwave.io.guard import NotABScanError, check_size, damaged, reading
from octwave.io.intensity import to_display, to_grey
from octwave.io.scan import Layout, Scan

if TYPE_CHECKING:
    from pydicom import Dataset

SUFFIXES = (".dcm", ".dicom")
_TOMOGRAPHY = "1.2.840.10008.5.1.4.1.1.77.1.5.4"
_BSCAN_MODALITIES = {"OPT", "OCT", "OT", "SC", ""}
_UNDEFINED_LENGTH = 0xFFFFFFFF


def has_signature(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"
    return False


def open_dataset(path: Path) -> "Dataset":
    """The file's header. Its pixels are fetched when they are asked for."""
    import pydicom
    from pydicom import uid

    dataset = pydicom.dcmread(path, force=True, defer_size="64 KB")
    if not dataset.file_meta.get("TransferSyntaxUID"):
        is_implicit, _ = dataset.original_encoding
        syntax = uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def read(path: Path) -> list[Scan]:
    return [read_series([path], path)]


def group_series(files: Sequence[Path]) -> tuple[list[list[Path]], list[Path]]:
    """Sort files into series of single B-scans, and the files that are to be read alone.

    A series with a truncated file is no volume: that file stands for it among the latter.
    """
    groups: dict[object, list[Path]] = {}
    truncated = set()
    for file in files:
        key: object = file
        with suppress(InputError), reading(file):
            dataset = open_dataset(file)
            _check_is_bscan(file, dataset)
            if frame_count(dataset) == 1 and dataset.get("SeriesInstanceUID"):
                frame = Frame(file, dataset, 0)
                key = (dataset.SeriesInstanceUID, dataset.Rows, dataset.Columns, _laterality(frame))
                if not _has_all_pixels(file, dataset):
                    truncated.add(file)
        groups.setdefault(key, []).append(file)
    series = [group for group in groups.values() if len(group) > 1 and truncated.isdisjoint(group)]
    alone = truncated.union(group[0] for group in groups.values() if len(group) == 1)
    return series, [file for file in files if file in alone]


def read_series(files: Sequence[Path], source: Path) -> Scan:
    frames: list[Frame] = []
    pictures: list[np.ndarray] = []
    for file in files:
        with reading(file):
            dataset = open_dataset(file)
            _check_is_bscan(file, dataset)
            if not _has_all_pixels(file, dataset):
                raise damaged(file, "it is truncated")
            check_size(source, len(files) * frame_count(dataset), dataset.Rows, dataset.Columns)
            pictures += _decode(file, dataset)
            frames += [Frame(file, dataset, index) for index in range(frame_count(dataset))]

    arrangement, spacing, affine = place(frames)
    stack = np.stack([pictures[index] for index in arrangement.order])
    pictures.clear()
    origins = tuple((frames[index].file, frames[index].index) for index in arrangement.order)
    scan = Scan(
        pixels=to_display(stack),
        source=source,
        format="DICOM",
        spacing=spacing,
        eye=parse_eye(_laterality(frames[0])),
        patient=str(frames[0].dataset.get("PatientID") or "") or None,
        acquired=_acquired(frames[0].dataset),
        layout=Layout(affine=affine, dicom_frames=origins),
    )
    return arrangement.describe(scan)


def _laterality(frame: Frame) -> str | None:
    return (
        frame.dataset.get("ImageLaterality")
        or frame.get("FrameAnatomySequence", "FrameLaterality")
        or frame.dataset.get("Laterality")
    )


def _acquired(dataset: "Dataset") -> date | None:
    for keyword in ("AcquisitionDateTime", "AcquisitionDate", "StudyDate", "ContentDate"):
        with suppress(ValueError):
            return date.fromisoformat(str(dataset.get(keyword))[:8])
    return None


def _check_is_bscan(path: Path, dataset: "Dataset") -> None:
    sop_class = dataset.get("SOPClassUID")
    kind = sop_class.name if sop_class and sop_class.type == "SOP Class" else ""
    modality = dataset.get("Modality") or ""
    if "LOCALIZER" in (dataset.get("ImageType") or ()):
        content = "a localizer"
    elif sop_class == _TOMOGRAPHY:
        return
    elif "Photography" in kind or modality == "OP":
        content = "a fundus photograph"
    elif kind and "Secondary Capture" not in kind:
        content = f"a DICOM {kind.removesuffix(' Storage')} object"
    elif modality not in _BSCAN_MODALITIES:
        content = "of another modality"
    else:
        return
    raise NotABScanError(f"{path} is {content}, not an OCT B-scan. Give the examination's OPT file.")


def _has_all_pixels(path: Path, dataset: "Dataset") -> bool:
    from pydicom.dataelem import RawDataElement

    element = dataset.get_item("PixelData", keep_deferred=True)
    if not isinstance(element, RawDataElement):
        return element is not None
    # pydicom drops compressed pixel data that lacks its end mark, and inflates a deflated file whole.
    if element.length == _UNDEFINED_LENGTH or dataset.file_meta.TransferSyntaxUID.is_deflated:
        return True
    return element.value_tell + element.length <= path.stat().st_size


def _decode(path: Path, dataset: "Dataset") -> list[np.ndarray]:
    from pydicom.pixels import apply_color_lut, get_decoder, iter_pixels
    from pydicom.uid import JPEG2000TransferSyntaxes

    syntax = dataset.file_meta.TransferSyntaxUID
    if not get_decoder(syntax).is_available:
        raise InputError(
            f"{path} is compressed as {syntax.name}, which has no decoder. Export it uncompressed."
        )
    # GDCM, which pydicom prefers, can end the process on a damaged JPEG 2000 stream.
    plugin = "pillow" if syntax in JPEG2000TransferSyntaxes else ""
    pictures = []
    for picture in iter_pixels(dataset, decoding_plugin=plugin):
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            picture = apply_color_lut(picture, dataset)
        elif dataset.PhotometricInterpretation == "MONOCHROME1":
            picture = ~picture if dataset.PixelRepresentation else 2**dataset.BitsStored - 1 - picture
        pictures.append(to_grey(picture[..., :3]) if picture.ndim == 3 else picture)
    del dataset.PixelData
    if len(pictures) < frame_count(dataset):
        raise damaged(path, f"it holds {len(pictures)} of its {frame_count(dataset)} frames")
    return pictures[: frame_count(dataset)]
