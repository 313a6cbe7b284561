"""A model's chain as a module that PyTorch can trace, for one B-scan."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from monai.utils import convert_to_tensor
from torch import nn

from octwave.inference.layers import Boundariesd
from octwave.inference.postprocess import with_background
from octwave.serving.onnx.steps import Chain, Step
from octwave_transforms import FlattenRetina, ZoomToRetina
from octwave_transforms._base import rescaled
from octwave_transforms.crop import RowCrop

MAX_BAND_SIDE = 16384
Free = Callable[[torch.Tensor], torch.Tensor]
"""Takes the indices that the pixels call for, and gives those to use, whose length is free."""


class BScanModule(nn.Module):
    """Takes (1, rows, columns) to probabilities, or to a layer model's boundaries.

    PyTorch cannot trace a network on a size that depends on the pixels. So the indices that each crop or band
    keeps are both an output and an input, of a free length, and the finished graph joins the two.
    """

    def __init__(self, chain: Chain) -> None:
        super().__init__()
        self.chain = chain
        finders = (step for step in chain.steps if isinstance(step, Chain))
        self.networks = nn.ModuleList([chain.network, *(each.network for each in finders)])

    def forward(
        self, bscan: torch.Tensor, pixel_mm: torch.Tensor, given: list[torch.Tensor]
    ) -> tuple[torch.Tensor, ...]:
        """The result, and the indices that were found. Without `given` ones, those are used."""
        found: list[torch.Tensor] = []

        def free(indices: torch.Tensor) -> torch.Tensor:
            found.append(indices)
            return (given or found)[len(found) - 1]

        return _result(self.chain, bscan, pixel_mm, free), *found


def _result(chain: Chain, pixels: torch.Tensor, pixel_mm: torch.Tensor, free: Free) -> torch.Tensor:
    layers, way_back, (_, height, width) = torch.zeros(0), [], pixels.shape
    for step in chain.steps:
        if isinstance(step, Chain):
            layers = _result(step, pixels, pixel_mm, free)
            continue
        if isinstance(step, ZoomToRetina):
            rows = free(_indices(*(view := step.crop.bounds(pixels)), height))
            pixels, step = pixels.index_select(1, rows), Step(partial(rescaled, size=step.size))
        elif isinstance(step, RowCrop):
            rows = free(_indices(*step.bounds(pixels), pixels.shape[1]))
            step = Step(partial(torch.index_select, dim=1, index=rows), partial(_uncropped, rows))
        elif isinstance(step, FlattenRetina):
            band = step.band(layers, pixels.shape[1], pixel_mm)
            size = [free(_indices(0, side, MAX_BAND_SIDE)).shape[0] for side in band.size.unbind()]
            step = Step(partial(band.cut, size=size), band.restore)
        if step.restore and chain.on_scan_grid:
            way_back.append((step.restore, pixels.shape[1:]))
        pixels = convert_to_tensor(step.apply(pixels), track_meta=False)
    logits = chain.network(pixels[None])[0]
    if isinstance(chain.outputs, Boundariesd):
        return chain.outputs.on_scan_grid(logits, *view, width)[0]
    probabilities = chain.outputs({"pred": logits})["pred"]
    for restore, shape in reversed(way_back):
        probabilities = restore(probabilities, shape)
    if chain.on_scan_grid:
        probabilities = with_background(probabilities[1:])
    return chain.limit({"pred": probabilities, "layers": layers})["pred"] if chain.limit else probabilities


def _indices(start: torch.Tensor | int, stop: torch.Tensor, length: int) -> torch.Tensor:
    indices = torch.arange(length)
    return ((indices >= start) & (indices < stop)).nonzero()[:, 0]


def _uncropped(rows: torch.Tensor, probabilities: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
    """Beyond the kept rows, there is no fluid."""
    wanted = torch.arange(size[0])
    nearest = wanted.clamp(rows[0], rows[-1])
    return probabilities.index_select(1, nearest - rows[0]) * (nearest == wanted)[:, None]
