"""An exported file, run by ONNX Runtime, against the model's own transforms and network."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from octwave.bundle.tasks import LAYERS
from octwave.inference.model import Model
from octwave.io import Spacing
from octwave.phantom import simulate
from octwave.runtime.errors import InputError, one_line
from octwave.serving.onnx.graph import INPUT

TOLERANCE = 1e-3
# (batch, rows, columns), none as traced: odd, even but for a factor of four, and needing no padding.
SHAPES = ((3, 97, 163), (1, 430, 142), (2, 128, 416))


def checked_difference(file: Path, model: Model) -> float:
    """The largest difference of any output, or an error if that is beyond the tolerance."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4  # its errors arrive as exceptions too
    differences = []
    try:
        session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        for batch in _batches():
            (found,) = session.run(None, {INPUT: batch[:, None]})
            for result, bscan in zip(found, batch, strict=True):
                outputs = model.predict(bscan, Spacing())
                if model.trained.task == LAYERS:  # as shares of the picture's height
                    off = (
                        np.nan_to_num(result, nan=-len(bscan))
                        - outputs["layers"].nan_to_num(-len(bscan)).numpy()
                    )
                    differences.append(np.abs(off).max() / len(bscan))
                else:
                    differences.append(np.abs(result - np.asarray(outputs["pred"])).max())
    except Exception as error:
        raise _refusal(one_line(error)) from error
    largest = float(np.max(differences))
    if not largest <= TOLERANCE:  # which NaN is not
        raise _refusal(f"an output differs by {largest:.2g}, and {TOLERANCE} is allowed")
    return largest


def _batches() -> Iterator[np.ndarray]:
    """The scans of a batch differ in anatomy, brightness and noise."""
    random = np.random.default_rng(0)
    for count, *size in SHAPES:
        scans = np.concatenate([simulate(1 + seed, (1, size[0], size[1])).pixels for seed in range(count)])
        place = np.arange(count)[:, None, None]
        varied = scans / (1 + place) + 8 * place * random.standard_normal(scans.shape)
        yield varied.clip(0, 255).round().astype(np.float32)


def _refusal(cause: str) -> InputError:
    return InputError(
        f"the ONNX form of this model failed its check against PyTorch ({cause}), so no file was written; "
        "run the model as a bundle"
    )
