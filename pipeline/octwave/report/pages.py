"""Self-contained HTML pages. Jinja escapes all text, so that what comes from files stays text."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from octwave.bundle.trained import DEMONSTRATION, TrainedModel
from octwave.io import Scan
from octwave.measure.change import CST
from octwave.measure.etdrs import DISCS, SECTORS, side_directions
from octwave.measure.fluid import MEASUREMENTS
from octwave.measure.followup import FollowUp
from octwave.measure.maps import Maps
from octwave.measure.results import SavedClassification, SavedResult, SavedSegmentation
from octwave.report.enface import fluid_map, thickness_map
from octwave.report.overlays import LINE_COLOURS, colour, data_url, grey, label_layer, line_path
from octwave.runtime.files import write_text
from octwave.runtime.version import __version__

UNITS = {"px": "px", "mm2": "mm²", "nl": "nL", "um": "µm"}
MAX_VIEWER_PX = (1024, 640)


def number(value: float | None) -> str:
    """Three significant digits, or the whole number if it has more."""
    if value is None or math.isnan(value):
        return "\N{EN DASH}"
    if value == round(value):
        return f"{value:,.0f}"
    return f"{value:,.{min(max(2 - math.floor(math.log10(abs(value))), 0), 5)}f}"


_TEMPLATES = Environment(
    loader=PackageLoader("octwave.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["number"] = number
_TEMPLATES.globals |= {
    "version": __version__,
    "UNITS": UNITS,
    "MEASUREMENTS": MEASUREMENTS,
    "DEMONSTRATION": DEMONSTRATION,
    "LINE_COLOURS": LINE_COLOURS,
    "CST": CST,
}


def write_page(path: Path, template: str, trained: TrainedModel | None, **content: Any) -> None:
    classes = trained.card.classes if trained else ()
    colours = {name: colour(value) for value, name in enumerate(classes, start=1)}
    about_model = {
        "model": trained,
        "colours": colours,
        "unvalidated": trained.card.unvalidated if trained else (),
    }
    write_text(path, _TEMPLATES.get_template(f"{template}.html").render(**about_model, **content))


def viewer_frame(bscan: np.ndarray, labels: np.ndarray, layers: np.ndarray) -> dict[str, Any]:
    return {
        "scan": data_url(grey(bscan).resize(_viewer_size(*bscan.shape)), "jpeg"),
        "fluid": data_url(label_layer(labels)) if labels.any() else "",
        "lines": [line_path(depths) for depths in layers],
    }


def _viewer_size(rows: int, columns: int) -> tuple[int, int]:
    return min(columns, MAX_VIEWER_PX[0]), min(rows, MAX_VIEWER_PX[1])


def write_segmentation(
    path: Path,
    trained: TrainedModel,
    result: SavedSegmentation,
    scan: Scan,
    frames: list[dict[str, Any]],
    maps: Maps,
) -> None:
    fluid_px = sum((each.pixels.sum(axis=1) for each in maps.fluids.values()), np.zeros(len(frames)))
    classes, has_maps = trained.card.classes, scan.is_volume and maps.thickness is not None
    middle = round(result.fovea[1]) if result.fovea else len(frames) // 2 + 1
    write_page(
        path,
        "segmentation",
        trained,
        result=result,
        scan=scan,
        frames=frames,
        size=_viewer_size(*scan.pixels.shape[1:]),
        start=int(fluid_px.argmax()) if fluid_px.any() else [*result.unusable, middle][0] - 1,
        thickness=thickness_map(result, maps) if has_maps else None,
        maps={
            name: fluid_map(result, maps, name, classes.index(name) + 1) for name in maps.fluids if has_maps
        },
        sides=side_directions(maps.footprint, result.eye) if maps.footprint else {},
        regions=[*SECTORS, *DISCS],
    )


def write_classification(
    path: Path, trained: TrainedModel, result: SavedClassification, scan: Scan, gradcam: np.ndarray | None
) -> None:
    pictures = [
        grey(scan.pixels[result.shown - 1]),
        *([] if gradcam is None else [Image.fromarray(gradcam)]),
    ]
    urls = [data_url(picture, "jpeg") for picture in pictures]
    write_page(path, "classification", trained, result=result, scan=scan, pictures=urls)


def write_trend(path: Path, trained: TrainedModel, eye: FollowUp) -> None:
    from octwave.report.charts import figure_url, trend_chart  # matplotlib is slow to import

    charts = [figure_url(trend_chart(trend, trained.card.classes, UNITS[trend.unit])) for trend in eye.trends]
    write_page(path, "trend", trained, eye=eye, charts=charts)


def write_index(
    folder: Path,
    trained: TrainedModel,
    results: Sequence[SavedResult],
    skipped: Sequence[str],
    eyes: Mapping[Path, FollowUp] | None = None,
    left_out: Mapping[str, Sequence[SavedResult]] | None = None,
) -> None:
    follow_up = {"eyes": eyes or {}, "left_out": left_out or {}}
    write_page(folder / "index.html", "index", trained, results=results, skipped=skipped, **follow_up)
