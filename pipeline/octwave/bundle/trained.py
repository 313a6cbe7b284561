"""A trained model: a self-contained MONAI bundle."""

import hashlib
import io
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, Field
from torch import nn

from octwave.bundle.migration import from_format_1
from octwave.bundle.references import with_dependencies
from octwave.bundle.settings import SHIPPED
from octwave.bundle.tasks import LAYERS, SEGMENTATION, Stage, Task, task_named
from octwave.data.fingerprints import Fingerprint
from octwave.measure.uncertainty import Factors
from octwave.networks.boundaries import LAYER_OUTPUTS
from octwave.networks.precision import place
from octwave.runtime.errors import InputError
from octwave.runtime.files import read_json, write_bytes, write_json

FORMAT_VERSION = 2
MODEL_KEYS = ("network_def", "network", "preprocessing", "inferer", "postprocessing")
WEIGHTS = Path("models/model.pt")
FINGERPRINTS = Path("models/fingerprints.json")
OWN_LAYERS = Path("models/layers")
"""A fluid model's copy of the layer model that it was trained with."""
METADATA = Path("configs/metadata.json")
DEMONSTRATION = "DEMONSTRATION: this model was trained on simulated scans and says nothing about real ones."


class Score(BaseModel):
    metric: str
    class_name: str
    value: float | None
    low: float | None
    high: float | None


class ModelCard(BaseModel, populate_by_name=True):
    """What octwave knows of a model, kept under `octwave` in its metadata. It names no patient or file.

    Attributes:
        classes: A classifier's outputs, or the names of mask values 1, 2, ...
        trained_classes: The classes that training labels showed.
        unvalidated: The trained classes that no validation label showed.
        seldom_outlined: Classes that reference masks often leave out. They are scored only if some show them.
        credit: Whose data it learned from, where their terms ask for that.
        counts: The number of scans and of patients in each split.
        ranges: For each trained class of a segmenter, the factors of its uncertainty ranges.
        former_identity: A migrated model's identity in format 1.
        migrated_identity: Its identity just after the migration, which tells whether it was edited since.
        scores: The scores on each split but the training one.
    """

    format_version: int = FORMAT_VERSION
    task: str
    classes: tuple[str, ...]
    trained_classes: tuple[str, ...] = Field(validation_alias="taught", serialization_alias="taught")
    unvalidated: tuple[str, ...] = ()
    seldom_outlined: tuple[str, ...] = ()
    credit: str | None = None
    demonstration: bool
    notes: tuple[str, ...]
    settings: dict[str, Any]
    data_fingerprint: str
    counts: dict[str, dict[str, int | None]]
    best_epoch: int
    ranges: dict[str, Factors] = {}
    scores: dict[str, list[Score]] = {}
    former_identity: str | None = None
    migrated_identity: str | None = None

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the network's output channels."""
        names = {"fluids": ("background", *self.classes), "regions": LAYER_OUTPUTS, "classes": self.classes}
        return names[task_named(self.task).labels]

    @property
    def fluids(self) -> tuple[str, ...]:
        """The classes that are measured as fluid."""
        return self.trained_classes if self.task == SEGMENTATION.name else ()


class TrainedModel:
    """The bundle in `path`, which may also be a training's output folder, or `shipped`.

    Args:
        task: The task that the model must have. Without one, `shipped` is the fluid model.
    """

    def __init__(self, path: str | Path, task: Task | None = None) -> None:
        if str(path).lower() == SHIPPED and not (Path(path) / METADATA).exists():
            path = (task if task == LAYERS else SEGMENTATION).folder / "model"
        path = Path(path).expanduser().absolute()
        self.path = path / "model" if (path / "model" / METADATA).is_file() else path
        try:
            card = read_json(self.path / METADATA)["octwave"]
            (self.path / WEIGHTS).stat()
            if not (is_newer := card["format_version"] > FORMAT_VERSION):
                self.card = ModelCard(**card)
        except (OSError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{path} is not a trained model; give --model the model folder of a training"
            ) from error
        if is_newer:
            raise InputError(f"{path} was written by a newer octwave; upgrade to use it")
        self.task = task_named(self.card.task)
        self.require(task or self.task)

    def require(self, task: Task) -> None:
        if task != self.task:
            raise InputError(f"{self.path} is a model of {self.task.name}; give one of {task.name}")

    @property
    def is_shipped(self) -> bool:
        return self.path == self.task.shipped_model

    @cached_property
    def identity(self) -> str:
        """A short hash of all that decides the model's results."""
        content = [(self.path / file).read_bytes() for file in (WEIGHTS, "configs/inference.json")]
        if (self.path / OWN_LAYERS).is_dir():
            content.append(TrainedModel(self.path / OWN_LAYERS).identity.encode())
        decisive = {"classes", "trained_classes", "unvalidated", "demonstration", "ranges"}
        content.append(self.card.model_dump_json(include=decisive, by_alias=True).encode())
        return hashlib.sha256(b"".join(content)).hexdigest()[:12]

    @property
    def lasting_identity(self) -> str:
        """The identity by which MONAI Label's folders know it. An edit changes it, a migration does not."""
        is_as_migrated = self.card.format_version == 1 or self.card.migrated_identity == self.identity
        return self.card.former_identity if self.card.former_identity and is_as_migrated else self.identity

    def fingerprints(self, split: str) -> list[Fingerprint]:
        """Those of the `train` or `val` images."""
        return [Fingerprint(*each) for each in read_json(self.path / FINGERPRINTS)[split]]

    def config(self, stage: Stage) -> dict[str, Any]:
        """One of the model's configs, in today's format."""
        try:
            stored = read_json(file := self.path / f"configs/{stage}.json")
        except ValueError as error:
            raise InputError(f"{file} is damaged ({error}); correct it, or copy the model again") from None
        return from_format_1(stored, self.task, stage) if self.card.format_version == 1 else dict(stored)

    @cached_property
    def components(self) -> dict[str, Any]:
        """The part of its config that is the model's own: its network and transforms, with their settings."""
        config, shared = self.config("inference"), self.task.config("inference")
        own = {
            key: value for key, value in with_dependencies(config, MODEL_KEYS).items() if key not in shared
        }
        return own | {"imports": config["imports"]}

    def migrate(self) -> bool:
        """Rewrite the configs in today's format, for plain MONAI. Tell whether that was needed."""
        if self.card.format_version == FORMAT_VERSION:
            return False
        stages: tuple[Stage, ...] = ("inference", "evaluate", "train")
        configs, metadata = {stage: self.config(stage) for stage in stages}, read_json(self.path / METADATA)
        for stage in stages:  # a user may have edited more than the migration carries over
            if not (copy := self.path / f"configs/format-1/{stage}.json").exists():
                copy.parent.mkdir(exist_ok=True)
                write_bytes(copy, (self.path / f"configs/{stage}.json").read_bytes())
        # The version comes last, so that the model opens even if this is cut short.
        metadata["octwave"]["former_identity"] = self.lasting_identity
        write_json(self.path / METADATA, metadata)
        for stage, config in configs.items():
            write_json(self.path / f"configs/{stage}.json", config)
        metadata["octwave"]["migrated_identity"] = TrainedModel(self.path).identity
        metadata["octwave"]["format_version"] = FORMAT_VERSION
        write_json(self.path / METADATA, metadata)
        return True


def write_tensors(path: Path, content: dict[str, Any]) -> None:
    """Save tensors whole. They go through memory, since torch would report a full disk as its own fault."""
    torch.save(content, buffer := io.BytesIO())
    write_bytes(path, buffer.getbuffer())


def read_weights(model: Path) -> dict[str, torch.Tensor]:
    try:
        return torch.load(model / WEIGHTS, map_location="cpu", weights_only=True)
    except Exception as error:
        raise InputError(f"{model / WEIGHTS} is damaged; copy the model again") from error


def load_weights(network: nn.Module, model: str | Path, device: str) -> nn.Module:
    """The network, ready for inference."""
    model = Path(model)
    try:
        network.load_state_dict(read_weights(model))
    except RuntimeError as error:
        raise InputError(
            f"{model / WEIGHTS} does not fit the network; check what you overrode, or copy the model again"
        ) from error
    return place(network, device).eval()
