"""A scan's en-face maps, kept on disk so that a batch's memory stays flat."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from octwave.measure.fluid import FluidMap
from octwave.measure.geometry import Footprint
from octwave.runtime.files import replacing


@dataclass(frozen=True)
class Maps:
    """Each fluid from the front, and the retina's `thickness` in rows, which is NaN where it is unknown."""

    fluids: dict[str, FluidMap]
    footprint: Footprint | None
    thickness: np.ndarray | None = None

    def save(self, path: Path) -> None:
        each = self.fluids.values()
        arrays: dict[str, Any] = {
            "classes": list(self.fluids),
            "pixels": [one.pixels for one in each],
            "spread": [one.spread for one in each],
            "factors": np.array([one.factor for one in each], float),
        }
        if self.thickness is not None:
            arrays["thickness"] = self.thickness
        if self.footprint:
            arrays |= {name: value for name, value in vars(self.footprint).items() if value is not None}
        with replacing(path) as draft:
            np.savez_compressed(draft, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Maps":
        with np.load(path) as file:
            factors = [None if np.isnan(factor) else float(factor) for factor in file["factors"]]
            each = map(FluidMap, file["pixels"], file["spread"], factors)
            footprint = None
            if "x" in file:
                along, across = (
                    tuple(file[name].tolist()) if name in file else None for name in ("along", "across")
                )
                footprint = Footprint(float(file["axial"]), file["x"], file.get("lines"), along, across)
            return cls(
                dict(zip(file["classes"].tolist(), each, strict=True)), footprint, file.get("thickness")
            )
