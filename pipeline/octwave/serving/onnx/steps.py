"""What each of a model's transforms becomes in the graph, or why it stays outside."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from monai.inferers import SimpleInferer
from monai.networks.nets import SwinUNETR
from monai.transforms import Compose, Identityd, Resized

import octwave_transforms as transforms
from octwave.data.datasets import LoadBScand
from octwave.inference.layers import Boundariesd, FindLayersd, WithinLayersd
from octwave.inference.model import LayerFinder, Model
from octwave.inference.postprocess import FluidMaskd, OnScanGridd, Probabilitiesd
from octwave.networks.precision import AutocastInferer
from octwave.runtime.errors import InputError
from octwave.serving.onnx.resize import smoothly_resized
from octwave_transforms._base import resample
from octwave_transforms.crop import RowCrop

Restore = Callable[[torch.Tensor, Sequence[int]], torch.Tensor]


@dataclass(frozen=True)
class Step:
    """A change of (channels, rows, columns). `restore` takes maps back to the size that it was given."""

    apply: Callable[[torch.Tensor], torch.Tensor]
    restore: Restore | None = None


@dataclass(frozen=True)
class Chain:
    """A model, sorted into what a graph holds and what it leaves to its user.

    Attributes:
        preprocessing: The model's own transforms that the graph stands for.
        steps: The same, in the form that can be traced. A layer model among them is a chain of its own.
        outputs: What makes probabilities or boundaries of the logits.
        limit: What keeps fluid within the layers, if anything does.
        on_scan_grid: Whether the probabilities are maps, taken back to the input's grid.
        inside: The names of the components that the graph holds.
        outside: For each of the others, what it would have done.
    """

    preprocessing: Compose
    steps: list["AnyStep"]
    network: torch.nn.Module
    outputs: Probabilitiesd | Boundariesd
    limit: WithinLayersd | None
    on_scan_grid: bool
    inside: list[str]
    outside: dict[str, str]

    @property
    def gives_layers(self) -> bool:
        return isinstance(self.outputs, Boundariesd)

    @property
    def takes_pixel_size(self) -> bool:
        return any(isinstance(step, transforms.FlattenRetina) for step in self.steps)


AnyStep = Step | Chain | RowCrop | transforms.ZoomToRetina | transforms.FlattenRetina


def chain_of(model: Model) -> Chain:
    """Types must match exactly, since a subclass may do anything."""
    if type(model.inferer) not in (AutocastInferer, SimpleInferer):
        raise _unknown(model.inferer)
    before, after = _flat(model.preprocessing), _flat(model.postprocessing)
    _check_postprocessing(after)
    if not {Resized, transforms.ZoomToRetinad} & set(map(type, before)):
        _check_any_size(model.network)
    outside = {_name(each): _LEFT_OUT[type(each)](each) for each in before + after if type(each) in _LEFT_OUT}
    held = [each for each in before if type(each) not in (*_LEFT_OUT, LoadBScand, Identityd)]
    finds_layers = FindLayersd in map(type, before)
    return Chain(
        # With no spacing the resampling changes nothing, but the inverse expects its trace.
        preprocessing=Compose([model.without_cleaning().preprocessing]).flatten(),
        steps=[_step(each) for each in held],
        network=model.network,
        outputs=after[0],
        limit=next((each for each in after if type(each) is WithinLayersd and finds_layers), None),
        on_scan_grid=len(after) > 1,
        inside=[_name(each) for each in (*held, model.network, *after) if type(each) not in _LEFT_OUT],
        outside=outside,
    )


_LEFT_OUT: dict[type, Callable[[Any], str]] = {
    transforms.CleanBordersd: lambda _: (
        "Before: paint white wedges, frame lines, black margins and icons in the background's grey."
    ),
    transforms.ResampleToPixeld: lambda step: (
        "Before: if the pixel size is known, and is off by more than a factor of {}, resample to {} mm axial "
        "and {} mm lateral. After: resample back.".format(step.transform.tolerance, *step.transform.target_mm)
    ),
    FluidMaskd: lambda step: (
        "After: a pixel is fluid, of its likeliest kind, where the fluids' probabilities add up to more than "
        f"0.5. Lesions of fewer than {step.min_pixels} pixels are removed."
    ),
}


def _step(transform: Any) -> AnyStep:
    kind = type(transform)
    if kind is FindLayersd and type(transform.finder) is LayerFinder:
        return chain_of(transform.finder.model)
    if kind in (
        transforms.RetinaCropd,
        transforms.EnergyCropd,
        transforms.ZoomToRetinad,
        transforms.FlattenRetinad,
    ):
        return transform.transform
    if kind in (transforms.NormalizeOCTIntensityd, transforms.DTCWTEdgeChannelsd):
        return Step(transform.transform)
    if kind in (transforms.WaveletDenoised, transforms.DTCWTContextChannelsd):
        return Step(transform.transform, transform.transform.restore)
    if kind is Resized and _is_plain_bilinear(transform):
        resize = smoothly_resized if transform.anti_aliasing[0] else resample
        return Step(partial(resize, size=tuple(transform.resizer.spatial_size)), resample)
    raise _unknown(transform)


def _is_plain_bilinear(resized: Resized) -> bool:
    size = resized.resizer.spatial_size
    return (
        (resized.keys[0], resized.mode[0], resized.anti_aliasing_sigma[0]) == ("image", "bilinear", None)
        and not resized.align_corners[0]
        and isinstance(size, Sequence)
        and min(size) > 0
    )


def _check_postprocessing(steps: list[Any]) -> None:
    kinds = set(map(type, steps))
    limit = (WithinLayersd,) if WithinLayersd in kinds else ()
    usual = (Boundariesd,) if Boundariesd in kinds else (Probabilitiesd, OnScanGridd, *limit, FluidMaskd)
    for place, step in enumerate(steps):
        if (type(step),) != usual[place : place + 1]:
            raise _unknown(step)


def _check_any_size(network: torch.nn.Module) -> None:
    """Tracing Swin's windows at a free size runs on for many minutes, so do not wait for it to fail."""
    if any(isinstance(part, SwinUNETR) for part in network.modules()):
        raise InputError(
            f"the model's {_name(network)} chooses its windows by the scan's size, which ONNX cannot follow; "
            "run the model as a bundle, or train one with --image_size"
        )


def _flat(component: Any) -> list[Any]:
    return list(Compose([component]).flatten().transforms)


def _name(component: object) -> str:
    return type(component).__name__


def _unknown(component: object) -> InputError:
    return InputError(
        f"the model's {_name(component)} has no ONNX form as it is configured, and the results would differ "
        "without it; run the model as a bundle, or train one without it"
    )
