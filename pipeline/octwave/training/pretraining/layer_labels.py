"""Model-made label maps of the layers in real scans: a teacher's opinion, with a stiff BM."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.interpolate import make_smoothing_spline

from octwave.data.spelling import name_key
from octwave.data.table import Row
from octwave.inference.layers import Boundariesd
from octwave.inference.model import Model
from octwave.io import Spacing, read_mask, read_scan
from octwave.measure.layers import Layers
from octwave_transforms import CleanBorders

VIEWS = ((1, 0.0), (0.7, 0.08), (0.85, -0.08), (1.2, 0.03))
"""Each copy's gamma, and its tilt as a share of the height. The teacher sees it mirrored too."""
MIN_PRESENCE, MIN_CENTRAL_PRESENCE = 0.2, 0.03
WHITE = 240  # of a margin
MIN_FOVEA = 0.3
MAX_DOUBT = 0.2  # of the retina's thickness
STIFFNESS = 1e-6  # of a spline over a scan of width 1
KNOTS = 192


def layer_label(teacher: Model, bscan: np.ndarray, row: Row) -> np.ndarray | None:
    """The regions by the median of the teacher's opinions, or `None` if those are too far apart to teach."""
    cleaned = np.asarray(CleanBorders()(bscan[None]))[0]
    opinions, presence, fovea = _opinions(replace(teacher, postprocessing=Boundariesd(-1)), cleaned)
    across = np.linspace(0, 1, bscan.shape[1])
    # These scans are macular, so a doubt near their centre is disease, and not the disc.
    found = presence > np.where(np.abs(across - 0.5) < 0.25, MIN_CENTRAL_PRESENCE, MIN_PRESENCE)
    ilm, rpe = np.median(opinions[:, :2], axis=0)
    bm = np.quantile(opinions[:, 2], 0.3, axis=0)  # where the teacher errs, it mostly takes the choroid in
    on_bm = bm.astype(int).clip(0, len(bscan) - 1), np.arange(len(bm))
    found &= ndimage.minimum_filter1d(bscan, len(bscan) // 10, axis=0)[on_bm] < WHITE
    if found.mean() < 0.6 or (retina := np.median((rpe - ilm)[found])) <= 0:
        return None
    doubt = opinions.std(axis=0) / retina
    if np.quantile(doubt.max(axis=0)[found], 0.8) > MAX_DOUBT:
        return None
    if name_key(row.get("condition", "")) != "mh":  # only in a macular hole does the ILM dive into a cyst
        roof = ndimage.grey_opening(ilm, len(ilm) // 16)
        ilm = np.where(ndimage.maximum_filter1d(ilm - roof, len(ilm) // 32) > 0.4 * retina, roof, ilm)
    if "outline" in row:
        ilm, rpe = _around(read_mask(row["outline"], read_scan(row["image"]))[0] > 0, ilm, rpe)
    bm = np.maximum(stiff_bruch(rpe / retina, bm / retina, doubt[2], found) * retina, rpe)
    patches = ndimage.label(fovea > max(fovea.max() / 2, MIN_FOVEA))[0]
    is_fovea = (patches > 0) & (patches == patches[fovea.argmax()])
    return Layers(*np.where(found, [ilm, rpe, bm], np.nan)).regions(len(bscan), is_fovea)


def _around(fluid: np.ndarray, ilm: np.ndarray, rpe: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ILM and the RPE, moved apart where outlined IRF or SRF would lie beyond them."""
    top, bottom = fluid.argmax(axis=0), len(fluid) - fluid[::-1].argmax(axis=0)
    is_wet = fluid.any(axis=0)
    return np.where(is_wet, np.minimum(ilm, top), ilm), np.where(is_wet, np.maximum(rpe, bottom), rpe)


def _opinions(teacher: Model, bscan: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each copy's (3, columns) boundaries, and the mean probabilities of layers and of the fovea."""
    (rows, columns), found = bscan.shape, []
    for gamma, tilt in VIEWS:
        slope, margin = tilt * rows / columns, round(abs(tilt) * rows / 2)
        lift = margin - slope * (np.arange(columns) - columns / 2)
        grey = 255 * (bscan / np.float32(255)) ** gamma
        size = rows + 2 * margin, columns
        copy = ndimage.affine_transform(grey, [[1, slope], [0, 1]], (-lift[0], 0), size, order=1)
        for step in (1, -1):
            outputs = teacher.predict(copy[:, ::step], Spacing())
            layers, *marks = (outputs[key].numpy()[..., ::step] for key in ("layers", "presence", "fovea"))
            found.append((layers - lift, *marks))
    opinions, presence, fovea = map(np.array, zip(*found, strict=True))
    return opinions, presence.mean(axis=0), fovea.mean(axis=0)


def stiff_bruch(rpe: np.ndarray, bm: np.ndarray, doubt: np.ndarray, found: np.ndarray) -> np.ndarray:
    """BM as a stiff sheet, held where the RPE lies on it and the teacher is sure. Lengths are in retinas."""
    places = np.flatnonzero(found)[:: max(found.sum() // KNOTS, 1)]
    across, gap = np.linspace(0, 1, len(bm)), bm - rpe
    lifted = (gap - 1.4 * np.quantile(gap[found], 0.2)).clip(0)
    trust = 1 / (1 + (doubt / 0.012) ** 2) * (0.08 + 0.92 * np.exp(-lifted / 0.06))
    sheet, weights = bm, trust
    for _ in range(5):
        own = weights[places] / len(places)
        sheet = make_smoothing_spline(across[places], bm[places], own, STIFFNESS)(across)
        weights = trust / (1 + ((bm - sheet) / np.where(bm > sheet, 0.015, 0.04)) ** 2)
    # Where it is plain to see, BM keeps the ripples that the eye's movement leaves.
    smooth = (ndimage.gaussian_filter1d(each, len(bm) / 200) for each in (weights**2, bm - sheet))
    return sheet + np.multiply(*smooth)
