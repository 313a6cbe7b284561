"""Finding the B-scan in a viewer's screenshot that shows the fundus beside it."""

import numpy as np

from octwave.io.scan import Panel

_BANDS = 48  # rows are averaged into so many, which removes speckle
_FLAT = 4  # grey levels that JPEG adds to a margin


def find_panel(picture: np.ndarray) -> Panel | None:
    """The B-scan's panel in a (rows, columns) picture, or `None` if it is all B-scan."""
    height, width = picture.shape
    if height < 2 * _BANDS or width < 1.2 * height:
        return None
    bands = np.array([rows.mean(axis=0) for rows in np.array_split(picture, _BANDS)])
    if seam := _fundus_width(bands, height):
        beside = slice(seam, width)
    elif seam := _fundus_width(bands[:, ::-1], height):
        beside = slice(0, width - seam)
    else:
        return None

    # Margins, gutters and the caption bar are parted from the B-scan by lines of one colour.
    rows = _longest_textured_run(picture)
    bottom = rows.start + _longest_textured_run(picture[rows, beside]).stop
    if np.percentile(picture[bottom - 1, beside], 75) > _FLAT:  # cut off, not faded to black
        rows = slice(rows.start, bottom)
    columns = _longest_textured_run(picture[rows, beside].T)
    return Panel(rows, slice(beside.start + columns.start, beside.start + columns.stop), (height, width))


def _fundus_width(bands: np.ndarray, height: int) -> int | None:
    """The column at which a roughly square fundus on the left ends in a straight seam."""
    first, last = height // 2, min(int(1.4 * height), bands.shape[1] - height // 2)
    # A median across columns keeps a seam and drops the thin lines that viewers draw.
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(bands, ((0, 0), (3, 3)), "edge"), 7, axis=1)
    jumps = np.abs(np.diff(np.median(windows[:, first - 1 : last], axis=2), axis=1)).mean(axis=0)
    if jumps.max() < max(6, 8 * np.median(jumps)):
        return None
    seam = first + int(jumps.argmax())

    # A fundus is lit from top to bottom; a B-scan is a bright band on a dark ground.
    fundus = bands[_BANDS // 6 : -_BANDS // 3, seam // 4 : 3 * seam // 4].mean(axis=1)
    ground, band = np.median(np.percentile(bands[:, seam:], (20, 97), axis=0), axis=1)
    is_lit = fundus.min() > max(0.45 * fundus.max(), ground + 5) and fundus.min() < 250
    return seam if is_lit and band > 1.5 * ground + 10 else None


def _longest_textured_run(lines: np.ndarray) -> slice:
    textured = np.ptp(lines, axis=1) > _FLAT
    edges = np.flatnonzero(np.diff(textured, prepend=False, append=False)).reshape(-1, 2).tolist()
    return slice(*max(edges, key=lambda run: run[1] - run[0], default=(0, len(lines))))
