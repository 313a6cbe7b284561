"""Whether a B-scan is usable, from its layers. A network finds no fluid in a blank picture, too."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from octwave.io.scan import MIN_SIDE_PX

MIN_RETINA = 0.3  # of the A-scans; a short line through the disc has half
_NEIGHBOURHOOD = 15  # B-scans
_MIN_SIGNAL = 0.4  # of the neighbours'
_MAX_BLANK, _MAX_BLANK_AT_SIDES = 0.04, 0.12  # of the A-scans


class Assessment(NamedTuple):
    """A B-scan on its own.

    Attributes:
        issue: Why it is not usable, if it is not.
        signal: By how many grey levels its RPE outshines its background.
        blank: For each A-scan, whether it has neither layers nor other tissue, as the disc has.
    """

    issue: str | None
    signal: float = 0
    blank: np.ndarray = np.zeros(0, bool)


def assess(bscan: np.ndarray, layers: np.ndarray) -> Assessment:
    """Judge a B-scan by its (3, columns) boundaries."""
    found = np.isfinite(layers[0])
    if min(bscan.shape) < MIN_SIDE_PX:
        return Assessment("it is too small")
    if found.mean() < MIN_RETINA:
        return Assessment("it shows no upright retina" if np.ptp(bscan) else "it is blank")
    if np.mean(layers[0, found] < 1) > 0.5:
        return Assessment("its surface is above the frame")
    background = np.percentile(bscan[::4, ::4][:, found[::4]], 25)
    on_rpe = bscan[(layers[1, found] + 1).astype(int).clip(max=len(bscan) - 1), found]
    signal, blank = float(np.median(on_rpe) - background), ~found
    if blank.any():
        brightest = ndimage.uniform_filter(bscan[:, blank].astype(np.float32), (12, 9)).max(axis=0)
        blank[blank] = brightest < background + 0.25 * signal
    return Assessment(None, signal, blank)


def volume_issues(bscans: Sequence[Assessment]) -> list[str | None]:
    """Why each B-scan is not usable, also where only its neighbours show that a lid was closing."""
    issues = [each.issue for each in bscans]
    usable = [index for index, reason in enumerate(issues) if not reason]
    if len(usable) < 3:
        return issues
    signal, blank = np.array([bscans[n].signal for n in usable]), np.array([bscans[n].blank for n in usable])
    is_dim = signal < _MIN_SIGNAL * ndimage.median_filter(signal, _NEIGHBOURHOOD, mode="mirror")
    # A margin is blank in the neighbours too, though margins differ in width.
    lost = blank & (ndimage.uniform_filter1d(blank * 1.0, _NEIGHBOURHOOD, axis=0, mode="mirror") < 0.5)
    margins = np.logical_and.accumulate(blank, 1) | np.logical_and.accumulate(blank[:, ::-1], 1)[:, ::-1]
    is_blank = (lost.mean(axis=1) > _MAX_BLANK_AT_SIDES) | ((lost & ~margins).mean(axis=1) > _MAX_BLANK)
    for index, dim, partly in zip(usable, is_dim, is_blank, strict=True):
        issues[index] = (
            "it is far dimmer than the others" if dim else "part of it is blank" if partly else None
        )
    return issues
