"""Retinal OCT fluid segmentation, thickness and ERM surgery classification, as MONAI bundles."""

import os

from octwave.api import (
    classify,
    demo,
    evaluate,
    export,
    inspect,
    label,
    load_model,
    migrate,
    pretrain,
    segment,
    study,
    train,
)
from octwave.runtime.errors import InputError
from octwave.runtime.process import tune_process
from octwave.runtime.version import __version__

# Patient data stays in the building, and so does the fact that it is being worked on.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

__all__ = [
    "InputError",
    "__version__",
    "classify",
    "demo",
    "evaluate",
    "export",
    "inspect",
    "label",
    "load_model",
    "migrate",
    "pretrain",
    "segment",
    "study",
    "train",
    "tune_process",
]
