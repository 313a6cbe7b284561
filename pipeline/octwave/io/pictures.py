"""PNG, JPEG, BMP and TIFF: one picture, the pages of a TIFF, or a folder of slices."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from octwave.errors import InputError
from octwave.io.guard import check_size, reading
from octwave.io.intensity import to_display
from octwave.io.scan import Layout, Scan
from octwave.io.screenshot import find_panel

if TYPE_CHECKING:
    from PIL.Image import Image

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
_PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "TIFF")


def pages(path: Path) -> Iterator["Image"]:
    """The pictures in a file, turned as their EXIF orientation says."""
    from PIL import Image, ImageOps

    # Given a path, Pillow maps a raw TIFF into memory and then ignores its orientation.
    with path.open("rb") as file, Image.open(file, formats=_PILLOW_FORMATS) as image:
        count = _page_count(image)
        for index in range(count):
            image.seek(index)
            check_size(path, count, image.height, image.width)
            yield ImageOps.exif_transpose(image)


def _page_count(image: "Image") -> int:
    if image.format != "TIFF":
        return 1  # further frames are previews or animation
    with warnings.catch_warnings():
        # Of a truncated TIFF Pillow only warns, and goes on with fewer pages.
        warnings.filterwarnings("error", "Corrupt EXIF|Truncated File")
        return getattr(image, "n_frames", 1)


def stack_slices(slices: Sequence[np.ndarray], source: Path) -> np.ndarray:
    sizes = sorted({" x ".join(map(str, piece.shape[:2])) for piece in slices})
    if len(sizes) > 1:
        raise InputError(
            f"{source} is not one stack: it holds pictures of {sizes[0]} and of {sizes[1]} pixels. "
            "Take out those that are not its B-scans, or give them as separate files, without --volume."
        )
    return np.stack(slices)


def read_grey(files: Sequence[Path], source: Path) -> np.ndarray:
    """The pages of `files` as one stack of display intensities."""
    slices: list[np.ndarray] = []
    for file in files:
        with reading(file):
            slices += [np.asarray(p if p.mode[0] in "IF" else p.convert("L")) for p in pages(file)]
        check_size(source, len(slices), *slices[0].shape)
    if len({piece.dtype for piece in slices}) > 1:
        slices = [to_display(piece[None])[0] for piece in slices]
    return to_display(stack_slices(slices, source))


def read_stack(files: Sequence[Path], source: Path) -> Scan:
    pixels = read_grey(files, source)
    layout = Layout(panel=find_panel(pixels[len(pixels) // 2]))
    kind = "screenshot" if layout.panel else "picture"
    return Scan(
        pixels=np.ascontiguousarray(layout.from_source(pixels)),
        source=source,
        format=kind if len(pixels) == 1 else f"{kind} stack",
        layout=layout,
    )


def read(path: Path) -> list[Scan]:
    return [read_stack([path], path)]
