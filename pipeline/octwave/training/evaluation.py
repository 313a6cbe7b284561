"""Scoring a trained model on labelled scans that it has not seen."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from monai.engines import Evaluator

from octwave.bundle import running
from octwave.bundle.trained import DEMONSTRATION, Score, TrainedModel
from octwave.data.cases import Case, open_cases
from octwave.data.cohort import Cohort, label_problems
from octwave.data.fingerprints import near_pairs
from octwave.data.records import Record, read_records
from octwave.data.splits import patient_leaks
from octwave.errors import InputError, raise_problems
from octwave.files import write_json, write_table
from octwave.report.figures import save_examples_or_confusion
from octwave.scoring.scorer import Scorer, score_name

_HEADLINES = {
    "dice_all_fluid": "pooled Dice of all fluid",
    "balanced_accuracy": "balanced accuracy",
    "auc": "AUC",
}


@dataclass(frozen=True)
class Evaluation:
    """`scores` has the columns metric, class, value, low and high; `cases` has a row for each scan."""

    scores: pd.DataFrame
    cases: pd.DataFrame
    notes: tuple[str, ...]
    figure: Path

    def values(self, *, intervals: bool = False) -> dict[str, float]:
        """The scores by names such as `dice_irf`, and on request `dice_irf_low` and `dice_irf_high`."""
        ends = {"value": "", "low": "_low", "high": "_high"} if intervals else {"value": ""}
        rows = self.scores.to_dict("records")
        return {
            score_name(row["metric"], row["class"]) + end: row[key]
            for row in rows
            for key, end in ends.items()
        }

    def headline(self) -> str:
        values = self.values(intervals=True)
        return ", ".join(
            f"{label} {values[name]:.3f} (95% interval {values[f'{name}_low']:.3f} to {values[f'{name}_high']:.3f})"
            for name, label in _HEADLINES.items()
            if name in values
        ).replace(" (95% interval nan to nan)", "")

    def card_scores(self) -> list[Score]:
        table = self.scores.rename(columns={"class": "class_name"}).astype(object)
        return [Score(**row) for row in table.where(table.notna(), None).to_dict("records")]


def unseen_cohort(trained: TrainedModel, data: Path, split: str, bscan_axis: int | None = None) -> Cohort:
    """The rows of `data` to score. Images that the model was trained on are refused unless `split` is `train`.

    The split `auto` is the test rows where the data has splits, and all rows otherwise.
    """
    card = trained.card
    records = read_records(data, masks=card.task == "fluid_seg")
    if split != "all":
        raise_problems(patient_leaks(records))
    spellings: dict[object, str] = {name.casefold(): name for name in card.classes}
    cases = [
        replace(case, label=spellings.get(str(case.label).casefold(), case.label))
        for case in open_cases(_chosen(records, split, data), bscan_axis)
    ]
    raise_problems(label_problems(cases, card.classes))
    (copies, lookalikes), (chose_model, _) = (_seen(cases, trained, part) for part in ("train", "val"))
    if copies and split != "train":
        raise InputError(
            f"the model was trained on {len(copies)} of these scans, such as {copies[0].origin}; remove them, "
            "or give --data the split.csv of the training"
        )
    notes = {
        DEMONSTRATION: card.demonstration,
        "The model was trained on these scans, so the scores say nothing about new ones.": copies,
        f"{len(lookalikes)} scan(s) are near-identical to training images, so the scores may be optimistic.": lookalikes,
        f"{len(chose_model)} scan(s) were used to choose the model, so the scores are optimistic.": chose_model,
        "The data has no patient ids, so the intervals may be too narrow and the scores optimistic.": not cases[
            0
        ].patient,
    }
    return Cohort(cases, card.classes, tuple(note for note, applies in notes.items() if applies))


def _chosen(records: list[Record], split: str, data: Path) -> list[Record]:
    if split == "all" or (split == "auto" and not records[0].split):
        return records
    wanted = "test" if split == "auto" else split
    if chosen := [record for record in records if record.split == wanted]:
        return chosen
    raise InputError(f"{data} has no {wanted} rows; choose others with --split val or --split all")


def _seen(cases: Sequence[Case], trained: TrainedModel, split: str) -> tuple[list[Case], list[Case]]:
    """The cases with a B-scan that is in the model's split, and those with only a near-identical one."""
    known = trained.fingerprints(split)
    owners = [(number, each) for number, case in enumerate(cases) for each in case.fingerprints]
    digests = {each.digest for each in known}
    same = {number for number, each in owners if each.digest in digests}
    near = {owners[index][0] for index, _ in near_pairs([each for _, each in owners], known)}
    return [cases[number] for number in sorted(same)], [cases[number] for number in sorted(near - same)]


def evaluate(evaluator: Evaluator, scorer: Scorer, output_dir: Path, quiet: bool = False) -> Evaluation:
    """Run the config's evaluator, and write its scores, cases and a figure."""
    with running.one_line_errors():
        evaluator.run()
        evaluation = write_evaluation(scorer, output_dir)
    if not quiet:
        print(evaluation.headline(), *evaluation.notes, f"Results: {output_dir}", sep="\n", file=sys.stderr)
    return evaluation


def write_evaluation(scorer: Scorer, output_dir: Path) -> Evaluation:
    figure = save_examples_or_confusion(scorer, output_dir)
    evaluation = Evaluation(scorer.table(), scorer.cases(), scorer.cohort.notes, figure)
    write_table(output_dir / "scores.csv", evaluation.scores)
    write_table(output_dir / "cases.csv", evaluation.cases)
    scores = {
        name: None if pd.isna(value) else value for name, value in evaluation.values(intervals=True).items()
    }
    write_json(output_dir / "scores.json", {"notes": evaluation.notes, **scores})
    return evaluation
