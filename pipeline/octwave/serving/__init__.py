"""Models outside octwave's own commands. This module is the MLflow model, which stored runs name."""

import warnings
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from octwave.bundle.trained import DEMONSTRATION
from octwave.inference.model import load_model
from octwave.io.options import ReadingOptions
from octwave.io.writers import on_source_grid
from octwave.measure.results import Result
from octwave.runtime.errors import InputError


class ScanModel:
    """A trained bundle as `mlflow.pyfunc.load_model` gives it."""

    def __init__(self, path: str) -> None:
        self.model = load_model(path)
        if self.model.card.demonstration:
            warnings.warn(DEMONSTRATION, stacklevel=2)

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        """Run a scan, or several: a list of them, or a table with the column `image`.

        A scan is a file, or pixels as (rows, columns) or (B-scans, rows, columns). A segmenter gives each
        scan's mask, a layer model its label map, and a classifier a table with a row for each scan.
        """
        if isinstance(model_input, pd.DataFrame | dict):
            if "image" not in model_input:
                raise InputError(
                    "the table has no column named image; head the column of scans with that word"
                )
            model_input = model_input["image"]
        is_pixels = isinstance(model_input, np.ndarray) and model_input.ndim > 1
        is_one = is_pixels or isinstance(model_input, str | PathLike)
        scans = [model_input] if is_one else model_input
        if not self.model.trained.task.has_masks:
            return pd.DataFrame(map(self._classify, scans))
        masks = [self._segment(each) for each in scans]
        return masks[0] if is_one else masks

    def _segment(self, given: Any) -> np.ndarray:
        scan = ReadingOptions().scan(given)
        _warn_if_flagged(result := self.model.segment(scan))
        mask = on_source_grid(
            result.mask if result.fluids else result.layers.regions(len(scan.pixels[0])), scan
        )
        return mask[0] if len(mask) == 1 and np.ndim(given) != 3 else mask

    def _classify(self, given: Any) -> dict[str, Any]:
        _warn_if_flagged(result := self.model.classify(given))
        return result.class_columns()


def _warn_if_flagged(result: Result) -> None:
    if result.error:
        warnings.warn(f"do not rely on this result; {result.error}", stacklevel=3)


def _load_pyfunc(path: str) -> ScanModel:
    """The model in a run's artifacts. MLflow calls this by its name."""
    return ScanModel(path)
