"""The bundles that come with octwave, and all that differs between their tasks."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from octwave.bundle import settings
from octwave.phantom import write_cohort
from octwave.runtime.errors import InputError
from octwave.runtime.files import project_folder, read_json

Stage = Literal["train", "evaluate", "inference"]


@dataclass(frozen=True)
class Task:
    """A bundle under `bundles/`.

    Attributes:
        command: The command that runs its models on scans.
        labels: What it learns from: masks of fluid, label maps of the layers' regions, or class names.
        settings: The types of each config's settings.
        bound_to_weights: The settings that a fine-tuning must share with its starting model.
        metrics: The scores by which its models are compared, with their labels. The first decides.
    """

    name: str
    command: str
    labels: Literal["fluids", "regions", "classes"]
    settings: Mapping[Stage, type[settings.Settings]]
    bound_to_weights: tuple[str, ...]
    metrics: Mapping[str, str]

    @property
    def has_masks(self) -> bool:
        return self.labels != "classes"

    def write_phantoms(self, folder: Path) -> Path:
        """Write a simulated data set with the task's kind of labels, and return its manifest."""
        return write_cohort(folder, masks=self.has_masks, regions=self.labels == "regions")

    @property
    def folder(self) -> Path:
        return project_folder("bundles") / self.name

    @property
    def shipped_model(self) -> Path | None:
        return path if (path := self.folder / "model").is_dir() else None

    def config(self, stage: Stage) -> dict[str, Any]:
        return dict(read_json(self.folder / f"{stage}.json"))


SEGMENTATION = Task(
    name="fluid_seg",
    command="segment",
    labels="fluids",
    settings={
        "train": settings.SegmenterSettings,
        "evaluate": settings.EvaluateSettings,
        "inference": settings.SegmentSettings,
    },
    bound_to_weights=("channels", "levels", "threshold", "filters", "pixel_fold"),
    metrics={
        "dice_all_fluid": "Dice",
        "jaccard_all_fluid": "Jaccard",
        "sensitivity_all_fluid": "Sensitivity",
        "fpr_all_fluid": "FPR",
        "patient_dice_all_fluid": "Dice per patient",
    },
)
CLASSIFICATION = Task(
    name="erm_cls",
    command="classify",
    labels="classes",
    settings={
        "train": settings.ClassifierSettings,
        "evaluate": settings.EvaluateSettings,
        "inference": settings.ClassifySettings,
    },
    bound_to_weights=(),
    metrics={"accuracy": "Accuracy", "balanced_accuracy": "Balanced accuracy", "auc": "AUC"},
)
LAYERS = Task(
    name="retina_layers",
    command="segment",
    labels="regions",
    settings={
        "train": settings.LayersSettings,
        "evaluate": settings.EvaluateSettings,
        "inference": settings.SegmentSettings,
    },
    bound_to_weights=("filters", "pixel_fold", "image_size"),
    metrics={"agreement_all_boundaries": "Within 2 rows", "error_all_boundaries": "Boundary error"},
)
TASKS = {task.name: task for task in (CLASSIFICATION, SEGMENTATION, LAYERS)}


def task_named(name: str) -> Task:
    if name not in TASKS:
        raise InputError(f"there is no bundle named {name!r}; use one of {', '.join(TASKS)}")
    return TASKS[name]
