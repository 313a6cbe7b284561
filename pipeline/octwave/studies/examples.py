"""The scans on which a study shows every arm. They are chosen by their labels, before any result exists."""

from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import BaseModel

from octwave.bundle.tasks import LAYERS
from octwave.data.cases import Case
from octwave.data.cohort import Cohort
from octwave.inference.attention import Attention
from octwave.inference.model import Model
from octwave.io import Scan
from octwave.measure.layers import Layers
from octwave.report.overlays import data_url, grey, heat_overlay, overlay

COUNT = 3
PICTURE_PX = (480, 320)


class Example(BaseModel):
    picture: str
    caption: str


def choose_examples(validation: Cohort) -> list[Case]:
    """Scans with little, middling and much fluid, or one scan of each of a few classes."""
    if validation.has_masks:
        cases = sorted(
            (case for case in validation.cases if case.labels), key=lambda case: max(_wet_px(case))
        )
    else:
        cases = list({case.label: case for case in validation.cases}.values())
    places = dict.fromkeys(int((n + 0.5) / COUNT * len(cases)) for n in range(COUNT))
    return [cases[place] for place in places]


def draw_reference(case: Case) -> Example:
    scan, index = _shown(case)
    if isinstance(case.label, str):
        return _example(grey(scan.pixels[index]), case.label)
    labels = case.mask(scan)[index]
    return _example(overlay(scan.pixels[index], labels), f"{np.count_nonzero(labels):,} px")


def draw_result(case: Case, model: Model) -> Example:
    scan, index = _shown(case)
    bscan = scan.pixels[index]
    outputs = model.predict(bscan, scan.spacing)
    if model.trained.task == LAYERS:
        return _example(overlay(bscan, Layers(*outputs["layers"].numpy()).regions(len(bscan))), "regions")
    if isinstance(case.label, Path):
        return _example(overlay(bscan, outputs["mask"]), f"{np.count_nonzero(outputs['mask']):,} px")
    winner = int(outputs["pred"].argmax())
    caption = f"{model.card.classes[winner]}, {outputs['pred'][winner]:.0%}"
    attention = Attention(model.network, model.preprocessing)  # type: ignore[arg-type]
    if not attention.has_layer:
        return _example(grey(bscan), caption)
    heat = attention(bscan, winner)
    return _example(Image.fromarray(heat_overlay(bscan, heat)), caption)


def _wet_px(case: Case) -> list[int]:
    return [sum(counts.values()) for counts in case.fluid]


def _shown(case: Case) -> tuple[Scan, int]:
    """The scan, and the index of its wettest B-scan, or else of the centre one."""
    index = int(np.argmax(_wet_px(case))) if case.fluid else case.shape[0] // 2
    return case.scan(), index


def _example(picture: Image.Image, caption: str) -> Example:
    picture.thumbnail(PICTURE_PX)
    return Example(picture=data_url(picture, "jpeg"), caption=caption)
