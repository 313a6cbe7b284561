"""The retina's three boundaries in a scan, and the label map of the regions between them."""

from typing import NamedTuple

import numpy as np

BOUNDARIES = ("ILM", "RPE", "BM")
REGIONS = ("retina", "RPE to BM", "below BM", "fovea")
"""The values 1 to 4 of a label map. 0 is above the ILM, or an A-scan without layers. `fovea` is optional."""
RETINA, RPE_TO_BM, BELOW_BM, FOVEA = range(1, 5)
FOVEA_RADIUS_MM = 0.5


class Layers(NamedTuple):
    """The depth of each boundary as (B-scans, columns), in rows from the top edge of the picture.

    A boundary at 10 lies between the tenth row and the eleventh. All three are NaN in an A-scan that has
    none, and one that lies beyond the frame stands on its edge.

    Attributes:
        ilm: The inner limiting membrane.
        rpe: The top of the retinal pigment epithelium.
        bm: Bruch's membrane.
    """

    ilm: np.ndarray
    rpe: np.ndarray
    bm: np.ndarray

    @classmethod
    def of_regions(cls, regions: np.ndarray) -> "Layers":
        """The boundaries in a label map, whose last two axes are rows and columns."""
        ordered = np.maximum.accumulate(np.where(regions == FOVEA, RETINA, regions), axis=-2)
        has_layers = ((ordered == RETINA) | (ordered == RPE_TO_BM)).any(axis=-2)
        depths = [(ordered < region).sum(axis=-2) for region in (RETINA, RPE_TO_BM, BELOW_BM)]
        return cls(*np.where(has_layers, depths, np.nan))

    @property
    def is_upside_down(self) -> bool:
        return bool(np.nansum(self.bm - self.ilm) < 0)

    def turned(self, height: int) -> "Layers":
        """The same boundaries in a picture of `height` rows that is turned upside down."""
        return Layers(*(height - depth for depth in self))

    def regions(self, height: int, fovea: np.ndarray | None = None) -> np.ndarray:
        """The label map. `fovea` marks the A-scans whose retina gets the value `FOVEA`."""
        if self.is_upside_down:
            return self.turned(height).regions(height, fovea)[..., ::-1, :]
        centres = np.arange(height, dtype=np.float32)[:, None] + 0.5
        regions = np.zeros((*self.ilm.shape[:-1], height, self.ilm.shape[-1]), np.uint8)
        for depth in self:
            regions += centres >= depth[..., None, :]
        if fovea is not None:
            regions[(regions == RETINA) & fovea[..., None, :]] = FOVEA
        return regions

    def thickness(self, height: int) -> np.ndarray:
        """From the ILM to BM in rows, or NaN where either lies beyond a frame of `height` rows."""
        top, bottom = np.minimum(self.ilm, self.bm), np.maximum(self.ilm, self.bm)
        return np.where((top >= 1) & (bottom <= height - 1), bottom - top, np.nan)

    def gaps(self) -> np.ndarray:
        """The A-scans without layers that have some on both sides, as in a shadow or the disc."""
        found = np.isfinite(self.bm)
        from_left, from_right = (
            np.logical_or.accumulate(found, -1),
            np.logical_or.accumulate(found[..., ::-1], -1),
        )
        return ~found & from_left & from_right[..., ::-1]
