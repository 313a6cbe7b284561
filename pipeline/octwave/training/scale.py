"""What a segmenter takes from its data about its input: the pixel size, and how far its band reaches."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from octwave.bundle.trained import TrainedModel
from octwave.data.cases import Case
from octwave.data.cohort import Cohort
from octwave.data.datasets import pixel_mm
from octwave.inference.layers import fluid_regions
from octwave.inference.model import LayerFinder
from octwave.io import Scan
from octwave.runtime.errors import InputError
from octwave_transforms.band import MARGINS_MM, estimated_pixel_mm

SAMPLE = 16  # scans


def inherited_pixel_size(
    given: Sequence[float] | None,
    pretrained: str | Path | None,
    cohort: Cohort,
    layer_finder: LayerFinder | None = None,
) -> Sequence[float] | None:
    """The size to resample to: the given one, or else the pretrained model's, or else the scans' median.

    Without a `layer_finder` a missing spacing cannot be estimated. The pretrained model's size is then kept
    only if every scan has a spacing, and there is no median.
    """
    inherited = TrainedModel(pretrained).components.get("resample_to") if pretrained else None
    if given or not layer_finder:
        return given or (inherited if all(case.footprint for case in cohort.cases) else None)
    return inherited or _median_pixel_size(cohort.part("train").cases, layer_finder)


def _median_pixel_size(cases: Sequence[Case], layer_finder: LayerFinder) -> list[float]:
    sizes = []
    for case in cases[:: max(len(cases) // SAMPLE, 1)]:
        scan = case.scan()
        layers = layer_finder(scan.pixels[len(scan.pixels) // 2])["layers"]
        sizes += [_pixel_size(scan, layers)] if (layers[0] >= 1).any() else []
    if not sizes:
        raise InputError("no retina was found in the training scans; check them, or give --use_layers false")
    return np.median(sizes, axis=0).clip(0.0005, 0.1).round(5).tolist()


def _pixel_size(scan: Scan, layers: torch.Tensor) -> np.ndarray:
    known = np.array(pixel_mm(scan.spacing))
    return np.where(known > 0, known, estimated_pixel_mm(layers))


def band_margins(cohort: Cohort, layer_finder: LayerFinder | None) -> list[float]:
    """The band's margins, widened for any class that is outlined in the vitreous or the choroid."""
    beyond = [(0.0, 0.0), *(_reaches(cohort, layer_finder) if layer_finder else ())]
    # One scan with wrong layers should not widen the band for all.
    return (MARGINS_MM + np.quantile(beyond, 0.98, axis=0).clip(0)).round(3).tolist()


def _reaches(cohort: Cohort, layer_finder: LayerFinder) -> Iterator[tuple[float, float]]:
    """For each B-scan with classes that may lie anywhere, how far they reach above the ILM and below BM."""
    free = {value for value, region in enumerate(fluid_regions(cohort.classes), 1) if region is None}
    for case in (case for case in cohort.cases if case.labels & free):
        scan = case.scan()
        for bscan, labels in zip(scan.pixels, case.mask(scan), strict=True):
            rows, columns = np.nonzero(np.isin(labels, list(free)))
            if not rows.size:
                continue
            layers = layer_finder(bscan)["layers"]
            ilm, _, bm = layers.numpy()[:, columns]
            if np.isfinite(ilm).any():
                axial = _pixel_size(scan, layers)[0]
                yield axial * np.nanmax(ilm - rows), axial * np.nanmax(rows - bm)
