"""Undoing how a B-scan was shown or stored: black on white, or upside down. Only the picture can tell."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from octwave.io.scan import MIN_SIDE_PX, Scan

_BLOCK = (4, 8)  # rows and columns over which speckle is averaged out
_VOTERS = 5
_MIN_ASYMMETRY = 0.2
_BLACK, _WHITE = 8, 240


def in_usual_display(scan: Scan) -> Scan:
    """The scan bright on dark, with the vitreous at the top.

    In doubt the scan stays as it is, and the input check flags one that shows no upright retina.
    """
    voters = np.unique((np.arange(_VOTERS) * 2 + 1) * len(scan.pixels) // (2 * _VOTERS))
    blocks = {index: each for index in voters if _shows_layers(each := _block_means(scan.pixels[index]))}
    if _most(map(is_black_on_white, blocks.values())):
        blocks = {index: 255 - each for index, each in blocks.items()}
        note = "The picture is black on white, and was inverted."
        scan = replace(scan, pixels=255 - scan.pixels, notes=(*scan.notes, note))
    if _most(map(_is_upside_down, blocks.values())):
        note = "The picture is upside down, and was turned. Its mask lies as the file does."
        layout = replace(scan.layout, upside_down=True)
        scan = replace(scan, pixels=scan.pixels[:, ::-1].copy(), layout=layout, notes=(*scan.notes, note))
    return scan


def _most(votes: Iterable[object]) -> bool:
    return sum(1 if vote else -1 for vote in votes) > 0


def is_black_on_white(blocks: np.ndarray) -> bool:
    """Whether the ground, which is the larger and the plainer part of a B-scan, is the brighter one."""
    if np.median(blocks) < (blocks.min() + blocks.max()) / 2:
        return False
    inner = np.where(_margins(blocks >= _WHITE) | _margins(blocks <= _BLACK), np.nan, blocks)
    steps, levels = np.abs(np.diff(inner, axis=0)), (inner[1:] + inner[:-1]) / 2
    steps, levels = steps[np.isfinite(steps)], levels[np.isfinite(steps)]
    if not steps.any():
        return False
    darkest, ground, brightest = np.percentile(levels, (1, 50, 99))
    plain, textured = np.percentile(steps, (30, 90))
    contrast = np.median(levels[steps <= plain]) - np.median(levels[steps >= textured])
    return bool(ground - (darkest + brightest) / 2 + contrast > 0)


def _block_means(bscan: np.ndarray) -> np.ndarray:
    if min(bscan.shape) < MIN_SIDE_PX:
        return np.zeros((2, 2))
    (rows, columns), (height, width) = np.floor_divide(bscan.shape, _BLOCK), _BLOCK
    bands = bscan[: rows * height, : columns * width].reshape(rows, height, -1).sum(axis=1, dtype=np.float32)
    return bands.reshape(rows, columns, width) @ np.full(width, 1 / (height * width), np.float32)


def _shows_layers(blocks: np.ndarray) -> bool:
    """Whether neighbouring A-scans are alike, as they are not in noise."""
    profiles = blocks - blocks.mean(axis=0)
    return bool(np.mean(np.diff(profiles, axis=1) ** 2) < 0.6 * np.mean(profiles**2))


def _margins(flat: np.ndarray) -> np.ndarray:
    """The flat blocks that reach the top or the bottom, with the blocks round them that they blur into."""
    margins = np.logical_and.accumulate(flat) | np.logical_and.accumulate(flat[::-1])[::-1]
    for view in (margins, margins.T):
        view[1:] |= view[:-1].copy()
        view[:-1] |= view[1:].copy()
    return margins


def _is_upside_down(blocks: np.ndarray) -> bool:
    """Down an upright A-scan the retina lights up at once, and the choroid fades slowly."""
    inner = np.where(_margins(blocks >= _WHITE), np.nan, blocks)[1:-1]  # a frame line is no surface
    peak = np.median(np.nan_to_num(inner).max(axis=0))
    lit = inner[inner > 0.02 * peak]
    if not lit.size or peak <= (ground := np.percentile(lit, 15)):
        return False
    levels = np.nan_to_num((inner - ground) / (peak - ground))
    smooth = (levels[2:] + levels[1:-1] + levels[:-2]) / 3
    # The clip leaves out the steps between bright layers, and the cube lets the steep ones decide.
    steps = np.diff(smooth.clip(0, 0.4), axis=0) ** 3
    falls_faster = np.median(steps.sum(axis=0)) < 0 and steps.sum() < -_MIN_ASYMMETRY * np.abs(steps).sum()
    # So does an upright retina whose surface is above the frame. But it has no sharp edge below.
    has_surface = np.median((levels[:-2].clip(0, 0.5) - levels[2:].clip(0, 0.5)).max(axis=0)) > 0.3
    return bool(falls_faster and has_surface and np.mean(smooth[0] > 0.4) < 0.35)
