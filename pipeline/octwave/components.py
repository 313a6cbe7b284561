"""The names that a bundle config may use, beside those of `octwave.networks` and `octwave_transforms`.

Stored models refer to these names and their arguments, so they are part of the model format. Each is imported
on first use, so that inference does not wait for the libraries of training.
"""

from importlib import import_module
from typing import Any

_BY_MODULE = {
    "bundle.workflow": "resolve_settings run",
    "bundle.trained": "TrainedModel load_weights",
    "data.channels": "augmenting_before_channels channel_count channel_transform",
    "data.cohort": "load_cohort",
    "data.datasets": "LoadBScand bscan_sampler cached_dataset class_weights dataset_items",
    "networks.precision": "AutocastInferer place",
    "networks.pretrained": "start_from_imagenet",
    "inference.attention": "Attention",
    "inference.batches": "ClassifyBatch SegmentBatch",
    "inference.layers": "Boundariesd FindLayersd WithinLayersd fluid_regions",
    "inference.model": "LayerFinder Model",
    "inference.postprocess": "FluidMaskd OnScanGridd Probabilitiesd",
    "evaluation.classification": "ClassificationScorer",
    "evaluation.layers": "LayersScorer",
    "evaluation.results": "EvaluationRun",
    "evaluation.segmentation": "SegmentationScorer",
    "evaluation.unseen": "fluid_scorer unseen_cohort",
    "training.distributed": "SameStatistics join own_items replicated shared_batches",
    "training.handlers": "Checkpoints EarlyStop EpochSeeder History WeightAverage",
    "training.optimization": "FluidLoss LayersLoss WithReconstructionLoss warm_cosine",
    "training.pretraining.mixture": (
        "AllowingUnoutlinedPED MarkUnoutlinedPEDd layers_cohort mixed_cohort source_sampler"
    ),
    "training.run": "TrainingRun",
    "training.tracking": "Tracker",
    "training.scale": "band_margins inherited_pixel_size",
    "training.transfer": "start_from_segmenter",
    "training.workspace": "Workspace",
    "serving.stock_app": "LabelReplyd ReadRequestd",
}
_MODULES = {name: module for module, names in _BY_MODULE.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"octwave.components has no {name}")
    return getattr(import_module(f"octwave.{_MODULES[name]}"), name)
