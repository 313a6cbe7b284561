"""The whole recipe. For the layers and then for fluid, a teacher labels real scans for a student."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from octwave.bundle.settings import TrainSettings
from octwave.bundle.tasks import LAYERS, SEGMENTATION, Task
from octwave.bundle.trained import METADATA
from octwave.bundle.workflow import run_bundle
from octwave.data.problems import patient_leaks
from octwave.data.records import manifest_of, read_records
from octwave.inference.model import load_model
from octwave.runtime.errors import InputError, raise_problems
from octwave.training.pretraining.layer_labels import layer_label
from octwave.training.pretraining.sources import (
    NON_RETINAL_EVERY,
    model_label,
    no_fluid,
    octdl_groups,
    training_rows,
    write_labelled,
    write_phantoms,
)

LAYER_PHANTOMS, FLUID_PHANTOMS = 9000, 3000
VAL_PHANTOMS_SHARE = 1 / 60


def pretrain(
    data: Mapping[str, Path], folder: Path, phantoms: int | None, layers_only: bool, settings: dict[str, Any]
) -> Path:
    """Make the models in `folder/layers/student` and `folder/student`. A second call skips finished steps.

    Args:
        data: The manifests of `kermany`, `octdl` and, if it is at hand, `frames`.
    """
    manifests = {}
    for name, path in data.items():
        if not (manifest := manifest_of(path)):
            raise InputError(f"{path} is not a manifest; give --{name} that data set's")
        manifests[name] = manifest
    raise_problems(patient_leaks(read_records(manifests["kermany"], masks=True)))
    groups = octdl_groups(manifests["octdl"])
    shared = {
        name: settings[name] for name in (*TrainSettings.model_fields, "bscans_per_epoch") if name in settings
    }
    layers = _layer_model(manifests, folder / "layers", phantoms or LAYER_PHANTOMS, shared)
    if layers_only:
        return layers

    sources, settings = folder / "sources", {"layers": layers, "data": manifests["kermany"], **settings}
    write_phantoms(sources / "phantoms", range(phantoms or FLUID_PHANTOMS))
    write_labelled(sources / "normal", groups.pop("normal"), no_fluid)
    teacher = _trained(SEGMENTATION, folder, "teacher", **settings)
    label = partial(model_label, load_model(teacher, device=settings.get("device", "auto")))
    for name, rows in groups.items():
        write_labelled(sources / name, rows, label)
    return _trained(SEGMENTATION, folder, "student", pretrained=teacher, **settings)


def _layer_model(
    manifests: Mapping[str, Path], folder: Path, phantoms: int, settings: dict[str, Any]
) -> Path:
    sources, val = folder / "sources", max(round(phantoms * VAL_PHANTOMS_SHARE), 2)
    write_phantoms(sources / "phantoms", range(phantoms + val), regions=True, val=val)
    teacher = _trained(LAYERS, folder, "teacher", **settings)
    # These seeds give pictures without a retina, of which the student sees more than the teacher did.
    seeds = range(NON_RETINAL_EVERY * phantoms - 1, (NON_RETINAL_EVERY + 2) * phantoms, NON_RETINAL_EVERY)
    write_phantoms(sources / "non_retinal", seeds, regions=True)
    label = partial(layer_label, load_model(teacher, device=settings.get("device", "auto")))
    labelled = [
        name for name, each in manifests.items() if write_labelled(sources / name, training_rows(each), label)
    ]
    absent = {f"shares::{name}": 0 for name in ("kermany", "octdl", "frames") if name not in labelled}
    return _trained(LAYERS, folder, "student", pretrained=teacher, **absent, **settings)


def _trained(task: Task, folder: Path, stage: str, **settings: Any) -> Path:
    """The model of the stage `teacher` or `student`, which is trained unless that is done."""
    if not (folder / stage / "model" / METADATA).exists():
        overlays = ("shipped", "teacher") if stage == "teacher" else ("shipped",)
        run_bundle(
            task, "train", *overlays, sources=folder / "sources", output_dir=folder / stage, **settings
        )
    return folder / stage / "model"
