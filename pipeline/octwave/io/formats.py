"""The registry: which reader takes which file."""

from collections.abc import Callable
from pathlib import Path

from octwave.io import dicom, pictures, volumes
from octwave.io.scan import Scan

Reader = Callable[[Path], list[Scan]]

READERS: dict[str, Reader] = {
    suffix: family.read for family in (pictures, volumes, dicom) for suffix in family.SUFFIXES
}


def known_suffix(path: Path) -> str:
    return next((suffix for suffix in READERS if path.name.lower().endswith(suffix)), "")


def reader_for(path: Path) -> Reader | None:
    if suffix := known_suffix(path):
        return READERS[suffix]
    return dicom.read if path.name != "DICOMDIR" and dicom.has_signature(path) else None


def is_scan_file(path: str | Path) -> bool:
    """Whether a file is meant to be a scan, sound or not. Only a name that leaves it open costs a read."""
    path = Path(path)
    return not path.name.startswith(".") and reader_for(path) is not None


def scan_stem(path: str | Path) -> str:
    """The name without its format's extension: `a.b.nii.gz` gives `a.b`, and a DICOM UID stays whole."""
    path = Path(path)
    name = path.resolve().name if path.name in ("", "..") else path.name
    return name if path.is_dir() else name[: len(name) - len(known_suffix(path))]
