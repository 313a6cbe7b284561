"""The labelled scans on which a trained model can fairly be scored."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from octwave.bundle.trained import DEMONSTRATION, ModelCard, TrainedModel
from octwave.data.cases import Case, open_cases
from octwave.data.classes import in_classes
from octwave.data.cohort import Cohort, class_names
from octwave.data.fingerprints import near_pairs
from octwave.data.problems import label_problems, patient_leaks
from octwave.data.records import Record, lists_masks, read_records
from octwave.data.spelling import name_key
from octwave.evaluation.detection import DetectionScorer
from octwave.evaluation.segmentation import SegmentationScorer
from octwave.io.options import ReadingOptions
from octwave.runtime.errors import InputError, raise_problems


def unseen_cohort(
    trained: TrainedModel, data: Path | None, split: str, reading: ReadingOptions | None = None
) -> Cohort:
    """The rows of `data` to score. The model's training images are refused unless `split` is `train`.

    The split `auto` is the test rows where the data has splits, and all rows otherwise.
    """
    if data is None:
        raise InputError("--data is missing; give a manifest or a folder with the reference labels")
    labels = trained.task.labels
    records = read_records(data, masks=labels == "regions" or (labels == "fluids" and lists_masks(data)))
    if split != "all":
        raise_problems(patient_leaks(records))
    return scored_cohort(trained, open_cases(rows_of_split(records, split, data), reading), split)


def scored_cohort(trained: TrainedModel, cases: Sequence[Case], split: str) -> Cohort:
    """The cases in the model's classes, with what a reader of their scores should know."""
    card = trained.card
    spellings = {name_key(name): name for name in card.classes}
    cases = [replace(case, label=spellings.get(name_key(str(case.label)), case.label)) for case in cases]
    has_diagnoses = trained.task.has_masks and isinstance(cases[0].label, str)
    classes = class_names(cases) if has_diagnoses else card.classes
    cases = [in_classes(case, classes) for case in cases]
    raise_problems(label_problems(cases, classes))
    (copies, lookalikes), (chose_model, _) = (seen_cases(cases, trained, part) for part in ("train", "val"))
    if copies and split != "train":
        raise InputError(
            f"the model was trained on {len(copies)} of these scans, such as {copies[0].origin}; "
            "remove them, or give --data the split.csv of the training"
        )
    notes = [DEMONSTRATION] if card.demonstration else []
    if copies:
        notes.append("The model was trained on these scans, so the scores say nothing about new ones.")
    if lookalikes:
        notes.append(
            f"{len(lookalikes)} scan(s) are near-identical to training images, which flatters the scores."
        )
    if chose_model:
        notes.append(f"{len(chose_model)} scan(s) helped to choose the model, so the scores are optimistic.")
    if not cases[0].patient:
        notes.append("The data has no patient ids, so scores may be optimistic and intervals too narrow.")
    if len(classes) > 1 and any(case.is_on_off for case in cases):
        notes.append(
            f"Masks that are only on or off are taken to show {classes[0]}. If they show all fluid, "
            "only the scores of all fluid hold."
        )
    cohort = Cohort(cases, classes)
    for name in _not_outlined(card, cohort):
        notes.append(
            f"No reference mask shows {name}, so it is taken as not outlined, and is left out of all fluid."
            if cohort.has_masks
            else f"{name} is not validated."
        )
    return replace(cohort, notes=tuple(notes))


def fluid_scorer(trained: TrainedModel, cohort: Cohort) -> SegmentationScorer | DetectionScorer:
    """Score overlap where the labels are masks, and detection where they are diagnoses."""
    card = trained.card
    scored = [name for name in card.trained_classes if name not in _not_outlined(card, cohort)]
    if cohort.has_masks:
        return SegmentationScorer(cohort, scored, card.ranges)
    values = {name: [card.classes.index(name) + 1] for name in card.trained_classes}
    together = {" or ".join(scored): [value for name in scored for value in values[name]]}
    return DetectionScorer(cohort, together | values)


def _not_outlined(card: ModelCard, cohort: Cohort) -> list[str]:
    shown = cohort.present_classes() if cohort.has_masks else ()
    return [name for name in card.seldom_outlined if name not in shown]


def rows_of_split(records: list[Record], split: str, data: Path) -> list[Record]:
    if split == "all" or (split == "auto" and not records[0].split):
        return records
    wanted = "test" if split == "auto" else split
    if chosen := [record for record in records if record.split == wanted]:
        return chosen
    raise InputError(f"{data} has no {wanted} rows; choose others with --split val or --split all")


def seen_cases(cases: Sequence[Case], trained: TrainedModel, split: str) -> tuple[list[Case], list[Case]]:
    """The cases with a B-scan that is in the model's split, and those with only a near-identical one."""
    known = trained.fingerprints(split)
    owners = [(number, each) for number, case in enumerate(cases) for each in case.fingerprints]
    digests = {each.digest for each in known}
    same = {number for number, each in owners if each.digest in digests}
    near = {owners[index][0] for index, _ in near_pairs([each for _, each in owners], known)}
    return [cases[number] for number in sorted(same)], [cases[number] for number in sorted(near - same)]
