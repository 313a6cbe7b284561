"""Telling octwave's own pictures from scans, where its output folders lie among them."""

import os
from pathlib import Path

from octwave.io.formats import scan_stem

PICTURE_FOLDERS = ("masks", "layers", "probabilities", "dicom", "gradcam")
_FIGURES = ("examples.png", "confusion.png", "detection.png")


def is_result(path: Path) -> bool:
    """Whether a file, or a folder read as a stack, is a mask, a label or a figure of any run of octwave."""
    if path.name in PICTURE_FOLDERS and os.path.isdir(path):  # noqa: PTH112, as Path raises on a long name
        path = next(path.iterdir(), path)
    folder = path.parent
    if folder.name in PICTURE_FOLDERS and os.path.lexists(folder.parent / "results" / f"{owner(path)}.json"):
        return True
    if path.name == "contact_sheet.png" or (path.name in _FIGURES and os.path.lexists(folder / "scores.csv")):
        return True
    # MONAI Label's labels lie beside its own hidden folder.
    return any(each.name == "labels" and os.path.lexists(each.with_name(".octwave")) for each in path.parents)


def owner(file: Path) -> str:
    """The name of the result to which one of a batch's files belongs."""
    return scan_stem(file).removesuffix(".seg").removesuffix(".sr")
