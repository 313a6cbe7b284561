"""The work of one round: split the labelled scans, fine-tune the served model, and compare the two."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import AliasChoices, BaseModel, Field, PositiveInt
from scipy.cluster.hierarchy import DisjointSet

from octwave.bundle.tasks import SEGMENTATION
from octwave.bundle.trained import ModelCard, TrainedModel
from octwave.bundle.workflow import run_bundle
from octwave.data.cases import Case, lookalikes, open_cases
from octwave.data.records import Record, Split, parse_split
from octwave.data.spelling import ALL_FLUID, patient_key, score_name
from octwave.data.splits import USUAL_FOLDS
from octwave.evaluation.results import Evaluation
from octwave.evaluation.unseen import seen_cases
from octwave.io import Scan, read_mask
from octwave.io.options import ReadingOptions
from octwave.io.scan import Layout
from octwave.io.writers import write_nifti
from octwave.label_app.folders import pixel_digest, read_state
from octwave.runtime.console import say
from octwave.runtime.errors import InputError
from octwave.runtime.files import write_json, write_table

JOB_FILE, RESULT_FILE, PROBLEM_FILE = "job.json", "outcome.json", "problem.txt"
COPIES_PREFIX = "scans-"
_INHERITED = ("use_layers", "clean_borders", "crop_to_retina", "image_size", "patch_size", "min_lesion_px")
_COPIES_READING = ReadingOptions(bscan_axis=2)  # the copies have the default `Layout`
_SCORES = {"dice_all_fluid": "Dice of all fluid", "dice_class_mean": "mean Dice of the classes"}


class RoundSettings(BaseModel, allow_inf_nan=False):
    """All that a client may set for a round. `None` stands for the bundle's default.

    None of them is text, since a bundle config would run text as code.
    """

    epochs: PositiveInt | None = Field(None, validation_alias=AliasChoices("epochs", "max_epochs"))
    bscans_per_epoch: Annotated[int, Field(gt=0, le=10**6)] | None = None
    batch_size: Annotated[int, Field(gt=0, le=256)] | None = None
    learning_rate: Annotated[float, Field(gt=0, le=1)] | None = None
    keep_classes: bool = True


class LabelledScan(BaseModel):
    """A scan with a submitted label. `split` is what the studies' manifest says, if anything."""

    image: str
    source: Path
    series: int
    digest: str
    label: Path
    patient: str | None
    split: str
    former_digest: str | None = None


class RoundJob(BaseModel):
    """What the server hands to a round. `ledger` is the file that keeps each patient's side of the split."""

    served: Path
    scans: list[LabelledScan]
    ledger: Path
    reading: ReadingOptions
    device: str
    settings: RoundSettings


class RoundResult(BaseModel):
    """What a round hands back. `served` and `new` are the two models' scores on the validation scans."""

    accepted: bool
    verdict: str
    served: dict[str, float]
    new: dict[str, float]
    counts: dict[str, dict[str, int | None]]
    notes: list[str]
    mlflow_run_id: str


def fine_tune(job: RoundJob, folder: Path) -> RoundResult:
    """Run a round in `folder`, with the bundle's own evaluation and training."""
    served = TrainedModel(job.served)
    with TemporaryDirectory(prefix=COPIES_PREFIX, dir=folder) as copies:
        manifest, outlined = _write_data(job, served, Path(copies), folder)
        shared = {"data": manifest, "device": job.device, **_COPIES_READING.model_dump(exclude_unset=True)}
        before = run_bundle(
            SEGMENTATION,
            "evaluate",
            model=served.path,
            split="val",
            output_dir=folder / "val_served",
            quiet=True,
            **shared,
        )
        training = run_bundle(
            SEGMENTATION,
            "train",
            pretrained=served.path,
            classes=served.card.classes,
            output_dir=folder,
            run_name=f"label {folder.name}",
            **{name: value for name, value in served.card.settings.items() if name in _INHERITED},
            **job.settings.model_dump(exclude={"keep_classes"}, exclude_none=True),
            **shared,
        )
    old, new = _scores(before, outlined), _scores(training.evaluations["val"], outlined)
    lost = lost_classes(served.card, training.card) if job.settings.keep_classes else []
    accepted, verdict = decide(old, new, lost)
    notes = list(training.card.notes)
    if 0 < (unknown := sum(not scan.patient for scan in job.scans)) < len(job.scans):
        notes.append(f"{unknown} scan(s) have no patient id, so each counts as one. Use manifest.csv.")
    return RoundResult(
        accepted=accepted,
        verdict=verdict,
        served=old,
        new=new,
        counts=training.card.counts,
        notes=notes,
        mlflow_run_id=training.mlflow_run_id,
    )


def lost_classes(served: ModelCard, new: ModelCard) -> list[str]:
    """The validated classes that the new model would not report, as no training label showed them."""
    return [
        name for name in served.trained_classes if name not in (*new.trained_classes, *served.unvalidated)
    ]


def decide(old: dict[str, float], new: dict[str, float], lost: list[str]) -> tuple[bool, str]:
    """Whether the new model is served, and the message that says why."""
    changes = ", ".join(f"{title} {old[name]:.3f} to {new[name]:.3f}" for name, title in _SCORES.items())
    if any(new[name] < old[name] for name in _SCORES):
        return False, f"The served model stays, since the new one validates worse: {changes}."
    if lost:
        return False, (
            f"The served model stays, since no training label shows {' or '.join(lost)} and the new one "
            f"would not report it ({changes}). Submit such a label, or train with keep_classes off."
        )
    return True, f"The new model is now served: {changes}."


def _scores(evaluation: Evaluation, outlined: list[str]) -> dict[str, float]:
    """The scores that decide. An `outlined` class that the model does not report scores 0."""
    values = evaluation.values()
    everything, *each = (values.get(score_name("dice", name), 0.0) for name in (ALL_FLUID, *outlined))
    return dict(zip(_SCORES, (everything, float(np.mean(each))), strict=True))


def _write_data(job: RoundJob, served: TrainedModel, copies: Path, folder: Path) -> tuple[Path, list[str]]:
    """Write the round's data and split. Return its manifest, and the classes that validation shows."""
    say(f"Reading {len(job.scans)} labelled scans.")
    read = lru_cache(maxsize=1)(job.reading.read)
    cases = open_cases([_copy(scan, job, read, copies) for scan in job.scans], _COPIES_READING)
    groups = split_groups(job.scans, cases, served, job.ledger)
    has_ids = any(scan.patient for scan in job.scans)
    rows = [
        {
            "image": cases[member].image,
            "label": cases[member].label,
            "patient": f"patient_{number}" if has_ids else "",
            "split": group.split,
        }
        for number, group in enumerate(groups, 1)
        for member in group.members
        if group.split != "test"
    ]
    write_table(copies / "manifest.csv", pd.DataFrame(rows))
    sides = [
        (job.scans[n].image, job.scans[n].patient, group.split) for group in groups for n in group.members
    ]
    write_table(folder / "scans.csv", pd.DataFrame(sides, columns=["id", "patient", "split"]))
    shown = {value for group in groups if group.split == "val" for value in group.classes}
    return copies / "manifest.csv", [name for n, name in enumerate(served.card.classes, 1) if n in shown]


def _copy(labelled: LabelledScan, job: RoundJob, read: Callable[[Path], list[Scan]], copies: Path) -> Record:
    """Copy a scan and its label, which may change during the round or be one of several in a file."""
    scans = read(labelled.source)[labelled.series :]
    if not scans or pixel_digest(scans[0]) != labelled.digest:
        raise InputError(f"{labelled.source} has just changed; train again")
    mask = read_mask(labelled.label, scans[0])
    plain = replace(job.reading.completed(scans[0]), layout=Layout())
    image, label = (copies / kind / f"{labelled.image}.nii" for kind in ("images", "labels"))
    for path, stack in ((image, plain.pixels), (label, mask)):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_nifti(stack, plain, path)
    return Record(image, label, labelled.image)


@dataclass
class PatientGroup:
    """The scans of one patient, with any that look like copies of them, by their place in the job."""

    members: list[int]
    classes: frozenset[int | str]
    split: Split | None


def split_groups(
    scans: Sequence[LabelledScan], cases: Sequence[Case], served: TrainedModel, ledger: Path
) -> list[PatientGroup]:
    """Split the scans by patient. Those in the `ledger` keep their side, and new ones are added to it."""
    sides: dict[str, Split] = read_state(ledger)
    seen = {case.image for found in seen_cases(cases, served, "train") for case in found}
    linked = DisjointSet(range(len(scans)))
    firsts: dict[str, int] = {}
    same_patient = [(firsts.setdefault(key, n), n) for n, scan in enumerate(scans) for key in _keys(scan)]
    for pair in (*same_patient, *lookalikes(cases)):
        linked.merge(*pair)
    groups = []
    for members in sorted(map(sorted, linked.subsets()), key=lambda members: scans[members[0]].digest):
        earlier = {sides.get(key) for n in members for key in _keys(scans[n])}
        was_trained_on = "train" in earlier or any(cases[n].image in seen for n in members)
        split = _side({_listed_split(scans[n]) for n in members}, was_trained_on, "val" in earlier)
        groups.append(PatientGroup(members, frozenset().union(*(cases[n].labels for n in members)), split))
    _assign_new(groups)
    for group in groups:
        if group.split in ("train", "val"):
            sides |= {key: group.split for n in group.members for key in _keys(scans[n])}
    write_json(ledger, sides)
    return groups


def _keys(scan: LabelledScan) -> list[str]:
    digests = [f"scan {digest}" for digest in (scan.digest, scan.former_digest) if digest]
    return [*digests, *([f"patient {patient_key(scan.patient)}"] if scan.patient else [])]


def _listed_split(scan: LabelledScan) -> Split | None:
    if not (split := parse_split(scan.split)) and scan.split:
        raise InputError(
            f"the manifest gives {scan.image} the split {scan.split!r}; write train, val or test"
        )
    return split


def _side(listed: Collection[Split | None], was_trained_on: bool, has_validated: bool) -> Split | None:
    """A patient's side, if it is decided. One who was trained on never validates, whatever is `listed`."""
    if "test" in listed:
        return "test"
    if was_trained_on:
        return "train"
    if has_validated or "val" in listed:
        return "val"
    return "train" if "train" in listed else None


def _assign_new(groups: list[PatientGroup]) -> None:
    """Give the new groups a side, so that about a fifth validate. Training gets each class first."""

    def side(split: Split) -> list[PatientGroup]:
        return [group for group in groups if group.split == split]

    def shown(split: Split) -> set[int | str]:
        return {value for group in side(split) for value in group.classes}

    for group in sorted(groups, key=lambda group: -len(group.classes)):
        if group.split is None:
            if group.classes and shown("train") and not shown("val") and group.classes <= shown("train"):
                group.split = "val"
            else:
                is_due = USUAL_FOLDS * (len(side("val")) + 1) <= len(side("train")) + len(side("val")) + 1
                group.split = "val" if is_due and group.classes <= shown("train") else "train"
    if not (shown("train") and shown("val")):
        raise InputError(
            "training needs fluid in the labels of one patient to learn from, and the same kind in those of "
            "a patient whom the model never learned from, to validate with; submit labels of more patients"
        )
