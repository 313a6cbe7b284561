"""What all arms of a study share: the data, its folds, the seeds and the number of steps."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Self

from monai.bundle import ConfigParser
from monai.utils import set_determinism
from pydantic import BaseModel, BeforeValidator, PositiveInt, model_validator

from octwave.bundle.config import built, loaded
from octwave.bundle.references import referenced_keys
from octwave.bundle.tasks import Task
from octwave.data.cases import Case
from octwave.data.cohort import Cohort, other_folds
from octwave.io.options import listed
from octwave.runtime.errors import InputError
from octwave.studies.design import FIXED, SAME_FOR_ALL, SET_BY_STUDY, Design

QUICK = {"epochs": 2, "bscans_per_epoch": 8, "batch_size": 4}
QUICK_SCANS_PER_CLASS = 2


class StudyOptions(BaseModel, coerce_numbers_to_str=True):
    """The study's own settings, as opposed to the bundle's.

    Attributes:
        max_folds: Train only the first so many of the folds. A rerun with more carries on.
        arms: Train only these, and their baselines.
        jobs: How many trainings run side by side.
        quick: A check of the set-up, with a few steps on a few scans.
    """

    folds: PositiveInt = 3
    max_folds: PositiveInt | None = None
    arms: Annotated[tuple[str, ...], BeforeValidator(listed)] | None = None
    jobs: PositiveInt | None = None
    quick: bool = False

    @model_validator(mode="after")
    def _can_be_dealt(self) -> Self:
        if self.folds < 2:
            raise ValueError("--folds must be 2 or more; to train each arm once, give --max_folds 1")
        return self


@dataclass(frozen=True)
class Plan:
    """`shared` holds the bundle's settings for all arms, and `cohorts` the data as each fold splits it."""

    design: Design
    options: StudyOptions
    arms: dict[str, dict[str, Any]]
    shared: dict[str, Any]
    cohorts: list[Cohort]

    @property
    def cohort(self) -> Cohort:
        return self.cohorts[0]

    @property
    def folds(self) -> range:
        return range(len(self.cohorts))

    def settings(self, arm: str, fold: int) -> dict[str, Any]:
        return self.shared | self.arms[arm] | {"fold": fold, "seed": self.shared["seed"] + fold}


def components(task: Task, keys: list[str], **settings: Any) -> list[Any]:
    """Parts of a training, built and checked as for a real one. Nothing is trained or tracked."""
    with TemporaryDirectory() as scratch:
        resolved = loaded(task, "train", **settings, output_dir=Path(scratch))
        set_determinism(resolved.settings.seed)
        with built(resolved.parser(), "workspace", *keys) as (_, *parts):
            return parts


def make_plan(
    design: Design, options: StudyOptions, data: Path | None, given: dict[str, Any], folder: Path
) -> Plan:
    """`given` holds the command's overrides of the bundle. Phantoms or a quick sample go to `folder`."""
    task, arms = design.task, design.chosen(options.arms)
    for key in set(SET_BY_STUDY) & {*given, *design.settings}:
        raise InputError(f"a study sets {key} itself; leave it out")
    known = task.settings["train"].model_fields
    shared: dict[str, Any] = {"experiment": design.name}
    shared |= ({} if data else _evaluated(task, "data")) | design.settings
    shared |= {key: value for key, value in QUICK.items() if options.quick and key in known} | given | FIXED
    shared["data"] = data or task.write_phantoms(folder / "phantoms")
    shared["folds"] = options.folds
    # Some defaults follow other settings, which an arm may change.
    pinned = [key for key in (*SAME_FOR_ALL, "experiment", "log_pictures") if key in known]
    cohort, *values = components(task, ["cohort", *pinned], **shared)
    shared |= dict(zip(pinned, values, strict=True))
    wanted = range(options.folds)[: options.max_folds]
    cohorts = other_folds(cohort, split_seed=shared["split_seed"], folds=options.folds, wanted=wanted)
    if options.quick:
        cohorts = [_sample(cohort)]
        cohorts[0].save(folder / "sample.csv")
        shared |= {"data": folder / "sample.csv", "folds": None}
    return Plan(design, options, arms, shared, cohorts)


def defaults(task: Task) -> dict[str, Any]:
    """The settings as the bundle gives them. One that a pretrained model would change has its plain value."""
    config = task.config("train")
    return {name: config[name] for name in _setting_names(task)} | _evaluated(task, "inherited")


def _evaluated(task: Task, key: str) -> dict[str, Any]:
    """The defaults that depend on `key`, for that key's own default."""
    parser = ConfigParser(config := task.config("train"))
    names = (name for name in _setting_names(task) if key in referenced_keys(config[name]))
    return {name: parser.get_parsed_content(name) for name in names}


def _setting_names(task: Task) -> set[str]:
    return task.settings["train"].model_fields.keys() - {"bundle_root"}


def _sample(cohort: Cohort) -> Cohort:
    """The smallest few training and validation scans of each class."""
    chosen: dict[str, Case] = {}
    for split in ("train", "val"):
        cases = sorted(cohort.part(split).cases, key=lambda case: case.shape[0])
        for label in sorted({label for case in cases for label in case.labels}):
            showing = [case for case in cases if label in case.labels]
            chosen |= {case.origin: case for case in showing[:QUICK_SCANS_PER_CLASS]}
    return Cohort(list(chosen.values()), cohort.classes)
