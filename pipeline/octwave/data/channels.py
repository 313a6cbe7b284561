"""The fluid paper's inputs by name, so that each is one setting."""

from collections.abc import Callable
from typing import Any

from monai.transforms import Compose, DeleteItemsd, Identityd, MapTransform

from octwave_transforms import DTCWTContextChannelsd, DTCWTEdgeChannelsd
from octwave_transforms.context_channels import SUBBANDS

EDGE_BASED = {"denoised": 1, "two": 2, "six": 6, "seven": 7}
CHANNEL_COUNTS = {"plain": 1, **EDGE_BASED, "concatenate": 8, "undecimated": 2, **dict.fromkeys(SUBBANDS, 1)}


def channel_transform(name: str, levels: int = 1, threshold: float | None = None) -> MapTransform:
    if name in EDGE_BASED:
        return DTCWTEdgeChannelsd("image", EDGE_BASED[name], levels, threshold)
    if name in SUBBANDS:
        return DTCWTContextChannelsd("image", "separate", band=name, threshold=threshold or 0.0)
    if name in ("concatenate", "undecimated"):
        return DTCWTContextChannelsd("image", name, threshold=threshold or 0.0)  # type: ignore[arg-type]
    return Identityd("image")


def augmenting_before_channels(preprocessing: Compose, augmentation: Compose) -> list[Callable[..., Any]]:
    """Mirroring finished channels would swap their directions, and added speckle would drown them."""
    steps = preprocessing.transforms
    is_dtcwt = (isinstance(step, DTCWTEdgeChannelsd | DTCWTContextChannelsd) for step in steps)
    first = [*is_dtcwt, True].index(True)
    # Scans differ in width, so a batch could not hold their layers.
    return [Compose([*steps[:first], DeleteItemsd(["layers", "fovea"])]), augmentation, *steps[first:]]


def channel_count(name: str) -> int:
    return CHANNEL_COUNTS[name]
