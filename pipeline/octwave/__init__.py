"""Retinal OCT fluid segmentation and ERM surgery classification, as MONAI bundles."""

import os

# Patient data stays in the building, and so does the fact that it is being worked on.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"
