"""What Heidelberg's raw formats, .vol and E2E, have in common."""

from contextlib import suppress
from datetime import date, timedelta

import numpy as np

CIRCLE = 2  # the scan pattern's code


def to_display(reflectivity: np.ndarray) -> np.ndarray:
    """The logarithmic curve of the Spectralis viewer's exports. Values above 1 mark unscanned pixels."""
    scanned = np.where((reflectivity > 0) & (reflectivity <= 1.001), reflectivity, 0)
    brightness = (np.log(scanned + 2.44e-4) + 8.3) / 8.285
    return np.rint(255 * brightness.clip(0, 1)).astype(np.uint8)


def day_of(ticks: int) -> date | None:
    """The day of a Windows time stamp, which counts 100 ns from 1601."""
    with suppress(OverflowError):
        return date(1601, 1, 1) + timedelta(microseconds=ticks // 10) if ticks else None
    return None
