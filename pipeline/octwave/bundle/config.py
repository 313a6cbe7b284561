"""A bundle's config, resolved once before anything is built, and building its components."""

import difflib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from monai.bundle import ConfigParser
from pydantic import create_model

from octwave.bundle.references import referenced_keys, with_dependencies
from octwave.bundle.settings import LearnedSettings, Settings, given_path
from octwave.bundle.tasks import Stage, Task
from octwave.bundle.trained import TrainedModel
from octwave.runtime.errors import InputError, checked, fixable_cause, raise_problems, root_cause
from octwave.runtime.folders import is_description

Config = dict[str, Any]


@dataclass(frozen=True)
class Resolved:
    """A config in which every setting has its final, typed value. Components get it as `@resolved`.

    Attributes:
        settings: The values of the settings.
        config: The whole config. One that runs a trained model holds that model's components.
        claims: What its components hold, such as the output folder, to let go if it is resolved again.
    """

    task: Task
    settings: Any
    config: Config = field(repr=False)
    claims: ExitStack = field(default_factory=ExitStack, repr=False, compare=False)

    def parser(self) -> ConfigParser:
        return ConfigParser(self.config | {"resolved": self})


def resolve(config: Mapping[str, Any], task: Task, stage: Stage) -> Resolved:
    """Check a config's keys and settings, and complete it from its trained or pretrained model.

    MONAI accepts a misspelt override silently, and hands `--augment false` over as true text.
    """
    template, kind = task.config(stage), task.settings[stage]
    config = {name: template[name] for name in kind.model_fields if name in template} | dict(config)
    known = set(template)
    if stage == "train":
        raise_problems([*_wrong_in_sections(config, template)])
        config = _for_training(config, template, task)
    else:
        trained = _trained_model(config, task)
        config, kind = _with_model(config, template, trained), _with_own_settings(kind, trained)
        raise_problems([*_without_effect(config, template, trained)])
        known |= trained.config("inference").keys() - task.config("inference").keys()
    raise_problems([*_unknown(config, known, kind), *_not_components(config, template)])
    settings = checked(kind, _values(config, kind.model_fields))
    config |= dict(settings)
    if stage == "train":
        raise_problems(
            [
                f"--{name} cannot be {config[name]!r}: the pretrained model has {theirs!r}; leave it out"
                for name, theirs in config.get("inherited", {}).items()
                if json.dumps(config[name]) != json.dumps(theirs)
            ]
        )
        config["dataset_dir"] = settings.data
    return Resolved(task, settings, config)


def loaded(task: Task, stage: Stage, **given: Any) -> Resolved:
    """One of octwave's own configs, resolved with overrides."""
    parser = ConfigParser(task.config(stage))
    parser.update(given)
    return resolve(parser.get(), task, stage)


@contextmanager
def built(parser: ConfigParser, *keys: str) -> Iterator[list[Any]]:
    """Components, built in this order. One that holds something, such as a folder, lets it go at the end."""
    with ExitStack() as held:
        components = []
        for key in keys:
            components.append(_build(parser, key))
            if isinstance(components[-1], AbstractContextManager):
                held.enter_context(components[-1])
        yield components


def _build(parser: ConfigParser, key: str) -> Any:
    try:
        return parser.get_parsed_content(key)
    except (RuntimeError, ValueError, ImportError) as error:
        if cause := fixable_cause(error):
            raise cause from cause.__cause__
        reason = str(root_cause(error)).strip().partition("\n")[0]
        raise InputError(f"the config's {key} cannot be built ({reason}); check what you overrode") from None


def _values(config: Config, names: Iterable[str]) -> dict[str, Any]:
    """The settings that the config has, with their expressions evaluated. `none` is read first, as `None`."""
    names = [name for name in names if name in config]
    nones = {name: None for name in names if str(config[name]).lower() in ("none", "null")}
    parser = ConfigParser(config | nones)
    return {name: _build(parser, name) for name in names}


def _for_training(config: Config, template: Config, task: Task) -> Config:
    """The config with MONAI's properties as its settings, and with what its pretrained model hands down.

    A setting that depends on another has an expression as its default. So a plain value is a given one.
    """
    if config["dataset_dir"] and config["data"] not in (template["data"], config["dataset_dir"]):
        raise InputError("--dataset_dir is MONAI's name for --data; give only one")
    if isinstance(epochs := config["train"]["trainer"]["max_epochs"], int):
        config["epochs"] = epochs
    if not task.bound_to_weights or not (pretrained := _values(config, ["pretrained"])["pretrained"]):
        return config
    start = TrainedModel(given_path(pretrained), task)
    config["inherited"] = {name: start.card.settings[name] for name in task.bound_to_weights}
    if config["network_def"] == template["network_def"]:
        network = with_dependencies(start.components, ["network_def"])
        config = network | config | {"network_def": network["network_def"]}
    return config


def _trained_model(config: Config, task: Task) -> TrainedModel:
    if not (path := _values(config, ["model"])["model"] or task.shipped_model):
        raise InputError(f"--model is missing; give the model folder that `octwave train {task.name}` wrote")
    return TrainedModel(given_path(path), task)


def _with_model(config: Config, template: Config, trained: TrainedModel) -> Config:
    """The config, with the model's components and settings where it gives none."""
    imports = list(dict.fromkeys([*config["imports"], *trained.components["imports"]]))
    config = trained.components | config | {"model": trained.path, "imports": imports}
    if config.get("layers") and "layers" not in template:
        raise InputError("--layers cannot be given, since this model finds the layers itself")
    if "noise_std" in template:  # an evaluation adds the training's noise, unless it is given another
        given = _values(config, ["noise_std"])["noise_std"]
        if given and "noise_std" not in trained.components:
            raise InputError("--noise_std cannot be given, since this model's preprocessing adds no noise")
        if given is None:
            config["noise_std"] = trained.card.settings.get("noise_std", 0)
    elif config.get("noise_std") != trained.components.get("noise_std"):
        raise InputError("--noise_std adds noise to the scans, and is only for training and evaluation")
    return config


def _with_own_settings(kind: type[Settings], trained: TrainedModel) -> type[Settings]:
    """The settings' types, with those of the training's settings that the model's components still use."""
    fields = trained.task.settings["train"].model_fields | LearnedSettings.model_fields
    own: dict[str, Any] = {
        name: (each.annotation, each)
        for name, each in fields.items()
        if name in trained.components and name not in kind.model_fields
    }
    return create_model(kind.__name__, __base__=kind, **own)


def _unknown(config: Config, known: set[str], kind: type[Settings]) -> Iterator[str]:
    """The keys that have no effect, as nothing refers to them. An overlay refers to its own keys."""
    known = {"initialize", "finalize", "save_execute_config", *known, *kind.model_fields}
    for key in config.keys() - known - referenced_keys(config):
        if not is_description(key):
            close = difflib.get_close_matches(key, kind.model_fields, n=1)
            fix = (
                f"did you mean --{close[0]}?" if close else f"the settings are {', '.join(kind.model_fields)}"
            )
            yield f"unknown setting --{key}; {fix}"


def _without_effect(config: Config, template: Config, trained: TrainedModel) -> Iterator[str]:
    """The model's own keys that were changed, though an overlay has replaced all that used them."""
    used = with_dependencies(config, template.keys() & config.keys())
    for key, own in trained.components.items():
        if key not in used and config[key] != own:
            yield f"--{key} has no effect, since an overlay replaces what uses it; leave it out"


def _wrong_in_sections(config: Config, template: Config) -> Iterator[str]:
    """The keys that the sections `train` and `validate` lack, or that have no effect there."""
    text = json.dumps(config, default=str)
    for section in ("train", "validate"):
        keys, given = [key for key in template[section] if not is_description(key)], config.get(section)
        if not isinstance(given, dict) or not given.keys() >= set(keys):
            yield f"{section} is a section; replace one of its keys, such as {section}::handlers"
            continue
        for key in given.keys() - set(keys):
            if not is_description(key) and not re.search(rf"@({section})?[:#]+{re.escape(key)}\b", text):
                yield f"{section}::{key} has no effect; the keys of {section} are {', '.join(keys)}"


def _not_components(config: Config, template: Config) -> Iterator[str]:
    for key, default in template.items():
        given = config.get(key)
        if isinstance(default, dict) and isinstance(given, str | int | float) and str(given)[:1] not in "@$%":
            yield f"--{key} cannot be {given!r}: it is a component; replace it in an overlay, with a _target_"
