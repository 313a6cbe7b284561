"""Reading label maps, in the forms that drawing tools save them."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from octwave.errors import InputError
from octwave.io import pictures, volumes
from octwave.io.formats import reader_for
from octwave.io.guard import reading
from octwave.io.scan import Scan
from octwave.io.scans import existing, files_by_reader

if TYPE_CHECKING:
    from PIL.Image import Image

_WHITES = (255, 65535)
_RINGING = 24  # grey levels
_SAVE_AS_LABELS = "Save it as a grey or palette PNG, or as NIfTI, holding class numbers."


def read_mask(path: str | Path, scan: Scan | None = None, *, colours: set[int] | None = None) -> np.ndarray:
    """Read uint8 labels as (B-scans, rows, columns), from a picture, a folder of them, or a volume.

    Given its `scan`, a mask gets that scan's axes and must have its size. Without one, a volume's
    axes are told from its own header. Pass one set of `colours` for all masks of a data set, so that
    two paints are not both read as class 1.
    """
    path = existing(path)
    with reading(path):
        if not path.is_dir() and reader_for(path) is volumes.read:
            values = _orient(volumes.load(path), scan)
        else:
            values = _read_pictures(path, set() if colours is None else colours)
        labels = _to_labels(values, path)
    return np.require(labels if scan is None else _fit(labels, scan, path), requirements=["C", "W"])


def _source_shape(scan: Scan) -> tuple[int, ...]:
    panel = scan.layout.panel
    return (len(scan.pixels), *panel.picture_shape) if panel else scan.pixels.shape


def _orient(volume: volumes.Volume, scan: Scan | None) -> np.ndarray:
    if scan is None:
        return volume.array.transpose(volume.axes())
    like_scan = _in_scan_order(volume, scan).transpose(scan.layout.axes)
    if like_scan.shape != _source_shape(scan):
        with suppress(InputError):  # then the sizes are what to report
            return volume.array.transpose(volume.axes())
    return like_scan


def _in_scan_order(volume: volumes.Volume, scan: Scan) -> np.ndarray:
    """Undo a viewer's flips and swaps of axes, where the two headers show the very same box in space."""
    from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation

    if scan.layout.affine is None or volume.layout.affine is None or not np.linalg.det(scan.layout.affine):
        return volume.array
    to_scan = np.linalg.solve(scan.layout.affine, volume.layout.affine)
    orientation = io_orientation(to_scan)
    if np.isnan(orientation).any():
        return volume.array
    is_same_box = np.allclose(to_scan @ inv_ornt_aff(orientation, volume.array.shape), np.eye(4), atol=0.01)
    return apply_orientation(volume.array, orientation) if is_same_box else volume.array


def _fit(labels: np.ndarray, scan: Scan, path: Path) -> np.ndarray:
    if labels.shape != _source_shape(scan):
        found, wanted = (" x ".join(map(str, shape)) for shape in (labels.shape, _source_shape(scan)))
        raise InputError(
            f"{path} is {found} (B-scans x rows x columns) but its scan {scan.source} is {wanted}. "
            "Save the mask on the scan's own grid."
        )
    return scan.layout.from_source(labels)


def _read_pictures(path: Path, colours: set[int]) -> np.ndarray:
    files = files_by_reader(path)[pictures.read] if path.is_dir() else [path]
    if not files or reader_for(files[0]) is not pictures.read:
        raise InputError(f"{path} is not in a mask format. {_SAVE_AS_LABELS}")
    slices = []
    known = set(colours)
    for file in files:
        with reading(file):
            slices += [_page_values(page, file, colours) for page in pictures.pages(file)]
    if len(colours) > 1 and colours != known:
        found = "another colour than the masks before it" if known else "several colours"
        raise InputError(f"{path} has {found}, and colours name no classes. {_SAVE_AS_LABELS}")
    return pictures.stack_slices(slices, path)


def _page_values(page: "Image", file: Path, colours: set[int]) -> np.ndarray:
    """A page's numbers or, if it is in colour, where it is painted; its paints are added to `colours`."""
    if file.suffix.lower() in (".jpg", ".jpeg"):
        return _threshold(np.asarray(page.convert("L")), file)
    if page.mode == "P":
        return _palette_labels(page, file)
    if page.mode in ("1", "L") or page.mode[0] in "IF":
        return np.asarray(page)
    rgba = np.asarray(page.convert("RGBA"))
    opaque = rgba[..., 3] > 0
    rgb = rgba[..., :3] * opaque[..., None]
    if not rgb.any() and not opaque.all():
        return opaque  # black paint on a transparent layer
    if (rgb == rgb[..., :1]).all():
        return rgb[..., 0]
    packed = rgb @ np.array([1 << 16, 1 << 8, 1])
    colours.update(np.unique(packed[packed > 0]).tolist())
    return packed > 0


def _palette_labels(page: "Image", path: Path) -> np.ndarray:
    """The indices, unless a tool that reduced the colours has put the black background at another than 0."""
    indices = np.asarray(page)
    counts = np.bincount(indices.ravel())
    commonest, palette = int(counts.argmax()), page.getpalette() or []
    if commonest == 0 or any(palette[3 * commonest : 3 * commonest + 3]) or not any(palette[:3]):
        return indices
    if np.count_nonzero(counts) > 2:
        raise InputError(f"{path} has its background at palette index {commonest}, not 0. {_SAVE_AS_LABELS}")
    return indices != commonest


def _threshold(grey: np.ndarray, path: Path) -> np.ndarray:
    """Undo JPEG's ringing round a mask of two levels."""
    if grey.min() == grey.max():
        return grey > _RINGING
    level = np.median(grey[grey > grey.max() / 2])
    # Ringing changes from pixel to pixel, whereas a third level fills whole patches.
    between = (grey > _RINGING) & (np.abs(grey - level) > _RINGING)
    has_third_level = np.lib.stride_tricks.sliding_window_view(between, (4, 4)).all(axis=(2, 3)).any()
    if level <= _RINGING or has_third_level:
        raise InputError(f"{path} is a JPEG that is not plainly of two levels. {_SAVE_AS_LABELS}")
    return grey > level / 2


def _to_labels(values: np.ndarray, path: Path) -> np.ndarray:
    if values.dtype.kind == "f" and not all(np.allclose(v, np.rint(v), rtol=0, atol=1e-3) for v in values):
        raise InputError(f"{path} holds fractional values, not class numbers. Round or threshold it.")
    low, high = round(float(values.min())), round(float(values.max()))
    if high in _WHITES and all(((v == 0) | (v == high)).all() for v in values):
        return (values > 0).astype(np.uint8, order="C")
    if low < 0 or high > 255:
        raise InputError(f"{path} holds values from {low} to {high}. Number its classes from 0 to 255.")
    return (np.rint(values) if values.dtype.kind == "f" else values).astype(np.uint8, order="C")
