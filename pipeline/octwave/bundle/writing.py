"""Writing a trained model: the training's own components, its weights, and its account of itself."""

import shutil
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from torch import nn

from octwave.bundle.references import with_dependencies
from octwave.bundle.tasks import Task, task_named
from octwave.bundle.trained import (
    DEMONSTRATION,
    FINGERPRINTS,
    METADATA,
    MODEL_KEYS,
    OWN_LAYERS,
    WEIGHTS,
    ModelCard,
    write_tensors,
)
from octwave.data.fingerprints import Fingerprint
from octwave.runtime.files import read_json, write_json, write_text
from octwave_transforms.context_channels import SUBBANDS

_LOADED_NETWORK = {
    "_target_": "octwave.components.load_weights",
    "network": "@network_def",
    "model": "$@model or '.'",  # `verify_net_in_out` builds this without the step that finds the model
    "device": "@device",
}


def without_paths(config: Mapping[str, Any], task: Task) -> dict[str, Any]:
    """A training's config in the form that may travel. Folder and file names often identify patients."""
    template = task.config("train")
    kept = {key: "local file" if isinstance(value, Path) else value for key, value in config.items()}
    local = ("data", "dataset_dir", "output_dir", "bundle_root", "resolved", "inherited")
    return {key: template[key] if key in local else value for key, value in kept.items() if key != "_meta_"}


def write_model(
    folder: Path,
    task: Task,
    config: dict[str, Any],
    learned: dict[str, Any],
    network: nn.Module,
    prints: Mapping[str, Iterable[Fingerprint]],
) -> None:
    """Write all of a bundle but its card.

    Args:
        config: The training's config, without paths.
        learned: Values that replace the training's own for inference, such as those taken from its data.
        prints: The fingerprints of the `train` and `val` images.
    """
    inference = task.config("inference")
    components = with_dependencies(config | learned | inference | {"network": _LOADED_NETWORK}, MODEL_KEYS)
    own = {key: value for key, value in components.items() if key not in inference}
    imports = list(dict.fromkeys(inference["imports"] + config["imports"]))
    write_json(folder / "configs/inference.json", inference | own | {"imports": imports})
    write_json(folder / "configs/train.json", config)
    for name in ("evaluate.json", "logging.conf"):
        shutil.copyfile(task.folder / name, folder / "configs" / name)
    # Sorted, so that their order does not tell which belong to one patient.
    write_json(folder / FINGERPRINTS, {split: sorted(each) for split, each in prints.items()})
    weights = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    write_tensors(folder / WEIGHTS, weights)


def copy_layers(layers: Path, folder: Path) -> None:
    """Give the model in `folder` its own copy of a layer model, so that its masks depend on nothing else."""
    for file in (WEIGHTS, METADATA, "configs/inference.json"):
        (folder / OWN_LAYERS / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(layers / file, folder / OWN_LAYERS / file)


PACKAGES = (
    "octwave",
    "monai",
    "torch",
    "numpy",
    "pytorch-ignite",
    "pytorch-wavelets",
    "pywavelets",
    "mlflow",
)
_DENOISED = "the normalised B-scan, denoised by the DTCWT"
_DIRECTIONS = SUBBANDS[:6]
_INPUT_CHANNELS = {
    "plain": ["the normalised B-scan"],
    "denoised": [_DENOISED],
    "two": [_DENOISED, "the inverse DTCWT of d1 to d6"],
    "six": [f"the inverse DTCWT of the low-pass and {band}" for band in _DIRECTIONS],
    "seven": [_DENOISED, *(f"the inverse DTCWT of all directions but {band}" for band in _DIRECTIONS)],
    "concatenate": [f"DTCWT band {band}" for band in SUBBANDS],
    "undecimated": [f"a mosaic of DTCWT bands {', '.join(four)}" for four in (SUBBANDS[:4], SUBBANDS[4:])],
    **{band: [f"DTCWT band {band}"] for band in SUBBANDS},
}


def versions() -> dict[str, str]:
    return {package: version(package) for package in PACKAGES}


def write_card(folder: Path, card: ModelCard, in_channels: int) -> None:
    metadata = read_json(task_named(card.task).folder / "metadata.json")
    contract = metadata["network_data_format"]
    _describe_network(contract["inputs"]["image"], contract["outputs"]["pred"], card, in_channels)
    used = versions()
    metadata |= {
        "monai_version": used["monai"],
        "pytorch_version": used["torch"],
        "numpy_version": used["numpy"],
        "required_packages_version": used,
        "data_source": card.credit
        or ("simulated scans" if card.demonstration else "the training site's own scans"),
        "octwave": card.model_dump(mode="json", by_alias=True),
    }
    if card.settings.get("channels", "plain") != "plain":
        metadata["intended_use"] += " Its DTCWT filters are licensed for research purposes only."
    if card.settings.get("pretrained") == "imagenet":
        metadata["intended_use"] += " It derives from ImageNet, whose terms allow only non-commercial use."
    if card.demonstration:
        metadata["description"] = f"{DEMONSTRATION} {metadata['description']}"
    write_json(folder / METADATA, metadata)
    write_text(folder / "docs/README.md", _readme(metadata, card))


def _describe_network(image: dict[str, Any], pred: dict[str, Any], card: ModelCard, in_channels: int) -> None:
    """Fit the template's account of the network's own input and output to this model."""
    channels, size = card.settings.get("channels", "plain"), card.settings.get("image_size")
    names = _INPUT_CHANNELS[channels]
    if len(names) != in_channels:  # an overlay has replaced the preprocessing
        names = [f"channel {number} of the preprocessing" for number in range(in_channels)]
    if names != _INPUT_CHANNELS["plain"]:
        image["value_range"] = []
    image |= {"num_channels": in_channels, "channel_def": dict(enumerate(names))}
    pred |= {"num_channels": len(card.outputs), "channel_def": dict(enumerate(card.outputs))}
    if size:
        image["spatial_shape"] = [side + side % 2 if channels == "undecimated" else side for side in size]
    if task_named(card.task).has_masks:
        pred["spatial_shape"] = image["spatial_shape"]


def _readme(metadata: dict[str, Any], card: ModelCard) -> str:
    lines = [f"# {metadata['name']}", metadata["description"], metadata["intended_use"]]
    lines += [f"Classes: {', '.join(card.trained_classes)}.", *card.notes, f"Data: {metadata['data_source']}"]
    lines += [
        "With octwave installed, run this from the model's folder. A bundle's config is code, so run only "
        "one from a source that you trust.",
        "    python -m monai.bundle run --config_file configs/inference.json --data SCANS --output_dir OUT",
    ]
    for split, scores in card.scores.items():
        table = pd.DataFrame(score.model_dump() for score in scores).rename(columns={"class_name": "class"})
        text = table.to_string(index=False, float_format="{:.3f}".format, na_rep="")
        scans = card.counts[split]["scans"] or "simulated"  # beside real scans, phantoms are not counted
        lines += [f"## Scores on {scans} {split} scans", f"```\n{text}\n```"]
    return "\n\n".join([*lines, "`low` and `high` bound a 95% interval, from resampling patients."]) + "\n"
