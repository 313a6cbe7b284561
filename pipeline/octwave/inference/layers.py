"""The layers as steps of a model: from a network's outputs to boundaries, and what they allow of fluid."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from monai.utils import convert_to_tensor
from torch.nn.functional import avg_pool1d, interpolate, pad

from octwave.data.spelling import name_key
from octwave.inference.postprocess import with_background
from octwave.measure.layers import RETINA, RPE_TO_BM
from octwave.networks.boundaries import LayerOutputs

_REGION_OF = {"irf": RETINA, "srf": RETINA, "ped": RPE_TO_BM}
_SHORTEST_RUN = 9  # of the network's columns


class Boundariesd(Transform):
    """Turn the logits under `pred` into profiles across the scan, by the `view` that `ZoomToRetinad` added.

    `layers` is (3, columns), with NaN in an A-scan that has none. `presence` is each A-scan's probability
    of having layers, and `fovea` that of lying in the central millimetre.

    Args:
        min_presence: How likely an A-scan's layers must be.
    """

    def __init__(self, min_presence: float = 0.5) -> None:
        self.min_presence = min_presence

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        start, stop, _, columns = data["view"].tolist()
        logits = convert_to_tensor(data["pred"], track_meta=False).cpu()
        layers, presence, fovea = self.on_scan_grid(logits, start, stop, columns)
        return {**data, "layers": layers, "presence": presence, "fovea": fovea}

    def on_scan_grid(
        self, logits: torch.Tensor, start: Any, stop: Any, columns: int
    ) -> tuple[torch.Tensor, ...]:
        outputs = LayerOutputs.of(logits)
        depths = start + outputs.boundaries() * ((stop - start) / logits.shape[1])
        edges = pad(outputs.presence.sigmoid()[None], (_SHORTEST_RUN // 2,) * 2, "replicate")
        profiles = torch.cat([depths, avg_pool1d(edges, _SHORTEST_RUN, 1), outputs.fovea.sigmoid()[None]])
        depths, presence, fovea = interpolate(profiles[None], columns, mode="linear")[0].split([3, 1, 1])
        is_present = presence > self.min_presence
        return depths.where(is_present, torch.nan), presence[0], (fovea * is_present)[0]


class FindLayersd(Transform):
    """Add the `layers` and the `fovea` of the B-scan under `image`, as `Boundariesd` gives them.

    Whether its borders are cleaned is up to the steps before this one.
    """

    def __init__(self, finder: Callable[..., Mapping[Any, torch.Tensor]]) -> None:
        self.finder = finder

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **self.finder(np.asarray(data["image"])[0], clean_borders=False)}


def fluid_regions(classes: Sequence[str]) -> list[int | None]:
    """The region in which each class can lie, or `None` for one whose name says nothing of that."""
    return [_REGION_OF.get(name_key(name)) for name in classes]


class WithinLayersd(Transform):
    """Take each fluid's probability, under `pred`, away wherever the `layers` do not allow it.

    It adds its `regions` as `fluid_regions`.

    Args:
        regions: For each fluid, 1 for the retina, 2 for RPE to BM, or `None` for anywhere.
    """

    def __init__(self, regions: Sequence[int | None]) -> None:
        self.regions = regions

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        if "layers" not in data:  # an overlay has replaced the preprocessing
            return dict(data)
        probabilities = data["pred"]
        depths = torch.arange(probabilities.shape[1], device=probabilities.device)[:, None] + 0.5
        layers = data["layers"].to(probabilities.device)
        allowed = {
            each: (depths >= layers[each - 1]) & (depths < layers[each]) for each in set(self.regions) if each
        }
        fluids = [
            each * allowed[region] if region else each
            for each, region in zip(probabilities[1:].unbind(), self.regions, strict=True)
        ]
        return {**data, "pred": with_background(torch.stack(fluids)), "fluid_regions": self.regions}
