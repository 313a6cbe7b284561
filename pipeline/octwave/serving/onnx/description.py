"""What an ONNX file says of itself, so that it can be used without its bundle."""

import json

from octwave.bundle.tasks import LAYERS
from octwave.bundle.trained import METADATA, ModelCard, TrainedModel
from octwave.measure.layers import BOUNDARIES
from octwave.runtime.files import read_json
from octwave.runtime.version import __version__
from octwave.serving.onnx.steps import Chain

_INPUT = (
    "float32 (batch, 1, rows, columns): grey B-scans from 0 to 255, not normalised, with the vitreous at the "
    "top. Each scan of a batch is treated on its own."
)
_PIXEL_SIZE = (
    " The optional input pixel_mm, float32 (2), is the batch's axial and lateral pixel size in mm. "
    "Without it, that is estimated from each picture."
)
_LAYERS = "float32 (batch, 3, columns): each boundary in rows from the top edge, or NaN where there is none."
_MAPS = "float32 (batch, classes, rows, columns): each class's probability, on the input's grid."
_CLASSES = "float32 (batch, classes): each class's calibrated probability. Give a scan's centre B-scan."


def output_names(card: ModelCard) -> tuple[str, ...]:
    return BOUNDARIES if card.task == LAYERS.name else card.outputs


def description(trained: TrainedModel, chain: Chain) -> dict[str, str]:
    """ONNX metadata holds only text, so lists and tables are JSON."""
    card, metadata = trained.card, read_json(trained.path / METADATA)
    entries = {
        "octwave_version": __version__,
        "task": card.task,
        "model": trained.identity,
        **{key: metadata[key] for key in ("description", "intended_use", "data_source")},
        "demonstration": card.demonstration,
        "notes": card.notes,
        "input": _INPUT + _PIXEL_SIZE * chain.takes_pixel_size,
        "output": {"fluids": _MAPS, "regions": _LAYERS, "classes": _CLASSES}[trained.task.labels],
        "classes": output_names(card),
        "untaught": [name for name in card.classes if name not in card.trained_classes],
        "not_validated": card.unvalidated,
        "steps_inside": chain.inside,
        "steps_outside": chain.outside,
    }
    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in entries.items()}
