"""An evaluation's tables, figure and page."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from monai.engines import Evaluator

from octwave.bundle.config import Resolved
from octwave.bundle.trained import Score, TrainedModel
from octwave.data.cases import count_patients
from octwave.data.spelling import score_name
from octwave.evaluation.classification import ClassificationScorer
from octwave.evaluation.detection import DetectionScorer
from octwave.evaluation.figures import confusion_matrix, examples, layer_examples
from octwave.evaluation.layers import LayersScorer
from octwave.evaluation.scorer import Scorer
from octwave.evaluation.segmentation import SegmentationScorer
from octwave.inference.model import Model
from octwave.io.writers import marked
from octwave.report.charts import bland_altman, detection_chart, figure_picture, figure_url
from octwave.report.overlays import data_url
from octwave.report.pages import UNITS, write_page
from octwave.runtime.console import say
from octwave.runtime.files import protect_inputs, replacing, write_json, write_table
from octwave.runtime.folders import OutputFolder

OUTPUTS = (
    "report.html",
    "scores.csv",
    "scores.json",
    "cases.csv",
    "examples.png",
    "confusion.png",
    "detection.png",
)
_HEADLINES = {
    "dice_all_fluid": "pooled Dice of all fluid",
    "agreement_all_boundaries": "share of boundaries within 2 rows",
    "balanced_accuracy": "balanced accuracy",
    "auc": "AUC",
}


@dataclass(frozen=True)
class Evaluation:
    """The scores of a model, or of a set of masks.

    Attributes:
        scores: The columns metric, class, value, low and high.
        cases: A row for each scan.
        resamples: A row for each draw of patients. Models scored on the same scans get the same draws.
    """

    scores: pd.DataFrame
    cases: pd.DataFrame
    resamples: pd.DataFrame
    notes: tuple[str, ...]
    figure: Path
    report: Path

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
            f"{label} {values[name]:.3f} "
            f"(95% interval {values[f'{name}_low']:.3f} to {values[f'{name}_high']:.3f})"
            for name, label in _HEADLINES.items()
            if name in values
        ).replace(" (95% interval nan to nan)", "")

    def card_scores(self) -> list[Score]:
        table = self.scores.rename(columns={"class": "class_name"}).astype(object)
        return [Score(**row) for row in table.where(table.notna(), None).to_dict("records")]


@dataclass(kw_only=True)
class EvaluationRun:
    """Runs the config's evaluator, and writes what its scorer found."""

    model: Model
    evaluator: Evaluator
    scorer: Scorer
    resolved: Resolved

    def run(self) -> Evaluation:
        settings = self.resolved.settings
        with OutputFolder(settings.output_dir, "evaluate", OUTPUTS).claimed():
            protect_inputs([settings.data], (settings.output_dir / name for name in OUTPUTS))
            self.evaluator.run()
            return write_evaluation(
                self.scorer, self.model.trained, settings.output_dir, quiet=settings.quiet
            )


def write_evaluation(
    scorer: Scorer,
    trained: TrainedModel | None,
    folder: Path,
    *,
    quiet: bool,
) -> Evaluation:
    resamples = scorer.resamples()
    scores, cohort, unit, agreement = scorer.table(resamples), scorer.cohort, "", None
    found: dict[str, str] = {}
    if isinstance(scorer, SegmentationScorer):
        name, picture, unit = "examples.png", figure_picture(examples(scorer)), UNITS[scorer.unit]
        agreement = figure_url(bland_altman(scorer.per_scan(), scores, unit))
    elif isinstance(scorer, LayersScorer):
        name, picture, unit = "examples.png", figure_picture(layer_examples(scorer)), UNITS[scorer.unit]
    elif isinstance(scorer, DetectionScorer):
        unvalidated = trained.card.unvalidated if trained else ()
        found = {score_name("found", kind): marked(kind, unvalidated) for kind in scorer.kinds}
        name, picture = "detection.png", figure_picture(detection_chart(scores, found))
    else:
        assert isinstance(scorer, ClassificationScorer)
        name, picture = "confusion.png", figure_picture(confusion_matrix(scorer))
    evaluation = Evaluation(
        scores, scorer.cases(), resamples, cohort.notes, folder / name, folder / "report.html"
    )

    write_table(folder / "scores.csv", scores)
    write_table(folder / "cases.csv", evaluation.cases)
    named = {
        name: None if pd.isna(value) else value for name, value in evaluation.values(intervals=True).items()
    }
    write_json(folder / "scores.json", {"notes": cohort.notes, **named})
    with replacing(evaluation.figure) as draft:
        picture.save(draft)
    write_page(
        evaluation.report,
        "evaluation",
        trained,
        scans=len(cohort.cases),
        patients=count_patients(cohort.cases),
        notes=cohort.notes,
        classes=list(scores["class"].unique()),
        scores=scores.set_index(["metric", "class"]).to_dict("index"),
        unit=unit,
        agreement=agreement,
        found=found,
        figure=data_url(picture, "jpeg" if unit else "png"),
    )
    if not quiet:
        lines = evaluation.headline(), *cohort.notes, f"Open {evaluation.report}"
        say(*filter(None, lines))
    return evaluation
