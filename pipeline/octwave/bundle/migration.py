"""Trained models of format 1, whose configs name modules that have since moved."""

import json
import re
from typing import Any

from octwave.bundle.tasks import Stage, Task

Config = dict[str, Any]

_RENAMED = {
    "networks.pretrained.start_from": "start_from_imagenet",
    "training.transfer.start_from": "start_from_segmenter",
    "training.transfer.pixel_size": "inherited_pixel_size",
    "data.datasets.items": "dataset_items",
}
_OLD_NAME = re.compile(r"\boctwave\.(?!components\.|networks\.(?!pretrained\.))((?:[a-z_]+\.)+(\w+))")
_MOVED = {
    "train_dataset": ("train", "dataset"),
    "train_loader": ("train", "dataloader"),
    "trainer": ("train", "trainer"),
    "val_dataset": ("validate", "dataset"),
    "evaluator": ("validate", "evaluator"),
}
_ENGINE_ARGUMENTS = {
    ("train", "trainer"): {"handlers": "train_handlers", "inferer": "inferer"},
    ("validate", "evaluator"): {
        "dataloader": "val_data_loader",
        "inferer": "inferer",
        "postprocessing": "postprocessing",
        "key_metric": "key_val_metric",
        "handlers": "val_handlers",
    },
}
# These joined a config to the old workflow. They hold no choice of a user's, and come from today's bundle.
_PLUMBING = {
    *("initialize", "run", "finalize", "workspace", "training"),
    *("trained", "batch", "results", "pre_transforms", "post_transforms"),
}


def from_format_1(stored: Config, task: Task, stage: Stage) -> Config:
    """A stored config in format 2, with the same settings and components."""
    template = task.config(stage)
    if "resolved" in stored:  # a migration was cut short after this file
        return stored
    if stage == "evaluate":  # it was a copy of the bundle's
        return template | {name: stored[name] for name in task.settings[stage].model_fields if name in stored}
    imports = [line for line in stored["imports"] if "octwave.bundle" not in line]
    text = json.dumps({key: value for key, value in stored.items() if key not in {*_PLUMBING, "imports"}})
    text = _OLD_NAME.sub(lambda old: f"octwave.components.{_RENAMED.get(old[1], old[2])}", text)
    for key, place in _MOVED.items():
        text = re.sub(rf"@{key}\b", f"@{'::'.join(place)}", text)
    config = template | json.loads(text) | {"imports": [*template["imports"], *imports]}
    if stage == "train":
        for key, (section, name) in _MOVED.items():
            config[section][name] = config.pop(key)
        for (section, engine), arguments in _ENGINE_ARGUMENTS.items():
            for name, argument in arguments.items():
                config[section][name] = config[section][engine].get(argument, config[section][name])
                config[section][engine][argument] = f"@{section}::{name}"
        if "use_layers" in template:
            config["use_layers"] = False
        config["data"] = config["data"] or template["data"]
        if "taught" in config["scorer"]:
            config["scorer"]["classes"] = config["scorer"].pop("taught")
        if "bscan_axis" in config["cohort"]:
            del config["cohort"]["bscan_axis"]
            config["cohort"]["reading"] = template["cohort"]["reading"]
    elif "attention" in stored["batch"]:
        config["attention"]["layer"] = stored["batch"]["attention"]["layer"]
    return config
