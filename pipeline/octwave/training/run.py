"""A training from start to finish: resume, fit, write the model, score it, and track it all."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from monai.engines import SupervisedEvaluator, SupervisedTrainer

from octwave.bundle.config import Resolved
from octwave.bundle.settings import SHIPPED
from octwave.bundle.trained import DEMONSTRATION, ModelCard, TrainedModel
from octwave.bundle.workflow import run_bundle
from octwave.bundle.writing import copy_layers, versions, without_paths, write_card, write_model
from octwave.data.cohort import Cohort
from octwave.data.fingerprints import Fingerprint
from octwave.data.records import Split
from octwave.evaluation.results import OUTPUTS, Evaluation
from octwave.evaluation.scorer import Scorer
from octwave.evaluation.unseen import scored_cohort
from octwave.inference.model import LayerFinder
from octwave.runtime.console import say
from octwave.runtime.files import write_json, write_table
from octwave.runtime.folders import recipe
from octwave.runtime.ranks import leave_group, rank
from octwave.training.handlers import Checkpoints
from octwave.training.tracking import Tracker
from octwave.training.workspace import INCIDENTAL, Workspace

_PLACES = ("data", "output_dir", "bundle_root")


@dataclass(frozen=True)
class Training:
    """A finished training. `evaluations` has one for `val`, and one for `test` if that was scored."""

    model: Path
    card: ModelCard
    evaluations: dict[str, Evaluation]
    mlflow_run_id: str


@dataclass(kw_only=True)
class TrainingRun:
    """Runs the config's trainer, and turns its best weights into a trained bundle.

    Attributes:
        learned: The config's values that come from the data, and that the trained model must keep.
        layer_finder: That of a model which uses the layers. The model gets a copy of its weights.
    """

    trainer: SupervisedTrainer
    evaluator: SupervisedEvaluator
    scorer: Scorer
    cohort: Cohort
    workspace: Workspace
    checkpoints: Checkpoints
    tracker: Tracker
    resolved: Resolved
    learned: dict[str, Any]
    in_channels: int
    layer_finder: LayerFinder | None = None

    def __post_init__(self) -> None:
        pretrained = self.resolved.task.bound_to_weights and self.resolved.settings.pretrained
        self._origin = TrainedModel(pretrained, self.resolved.task) if pretrained else None

    def run(self) -> Training | None:
        """Train. In a distributed training, only the first rank writes and logs, and only it has a result."""
        if rank() == 0:
            return self._lead()
        self._fit()
        return None

    def _lead(self) -> Training:
        folder, config = self.workspace.folder, without_paths(self.resolved.config, self.resolved.task)
        if self._origin:
            config["pretrained"] = SHIPPED if self._origin.is_shipped else self._origin.identity
        if self.layer_finder:
            config["layers"] = None  # the trained model's own copy takes its place
        settings = {name: config[name] for name, _ in self.resolved.settings if name not in _PLACES}
        learning = recipe(config | {"data": self.cohort.fingerprint(), **self._layers()}, INCIDENTAL)
        earlier_id = self.workspace.unfinished().get("mlflow_run_id")
        resumed_id = earlier_id if self.workspace.carries_on(learning) else None
        self._introduce()
        draft = self.workspace.cache / "model"
        with self.tracker.run(resumed_id, settings, self._tags()) as run_id:
            if earlier_id not in (None, run_id):
                self.tracker.end_other(str(earlier_id), "KILLED")
            self.workspace.begin(run_id, learning)
            write_json(folder / "config.json", config)
            self.tracker.log_file(folder / "config.json")
            self._fit()
            self.tracker.log_epochs()
            write_table(folder / "history.csv", pd.DataFrame(self.tracker.history.rows))
            card = self._write_model(draft, config, settings)
            evaluations = self._score(draft, card)
            self._track(draft, card, evaluations)
        self.workspace.publish(draft)  # last, so that a model on disk means that all is done
        say(*(f"{split}: {each.headline()}" for split, each in evaluations.items()))
        say(f"Model: {self.workspace.model}", *([DEMONSTRATION] if card.demonstration else []))
        return Training(self.workspace.model, card, evaluations, run_id)

    def _layers(self) -> dict[str, str]:
        return {"layers": self.layer_finder.trained.identity} if self.layer_finder else {}

    def _introduce(self) -> None:
        folder = self.workspace.folder
        self.cohort.save(folder / "split.csv")
        self.cohort.save_near_pairs(folder / "near_duplicates.csv")
        if self.cohort.simulated:
            say("Training on generated phantoms, as a demonstration. Give --data to train on real scans.")
        sizes = ", ".join(f"{counts['scans']} {split}" for split, counts in self.cohort.counts().items())
        say(f"Scans: {sizes}. Classes: {', '.join(self.cohort.classes)}.", *self.cohort.notes)

    def _tags(self) -> dict[str, str]:
        return {
            "task": self.resolved.task.name,
            "classes": ", ".join(self.cohort.classes),
            "demonstration": str(self.cohort.simulated).lower(),
            "data_fingerprint": self.cohort.fingerprint(),
            **self._layers(),
            "mlflow.note.content": " ".join(self._notes()),
            **{
                f"{split}_{what}": str(n)
                for split, counts in self.cohort.counts().items()
                for what, n in counts.items()
            },
            **{f"version.{package}": number for package, number in versions().items()},
        }

    def _notes(self) -> tuple[str, ...]:
        return (DEMONSTRATION, *self.cohort.notes) if self.cohort.simulated else self.cohort.notes

    def _fit(self) -> None:
        """Train, and validate the kept weights once more, for calibration. This is all that ranks share."""
        epochs_left = self.checkpoints.resume(self.trainer)
        if self.trainer.state.epoch and rank() == 0:
            say(f"Carrying on after epoch {self.trainer.state.epoch}.")
        if epochs_left:
            self.trainer.run()
        self.checkpoints.load_best()
        self.scorer.is_calibrating = True
        self.evaluator.run(self.evaluator.state.best_metric_epoch)
        leave_group()

    def _card(self, settings: dict[str, Any]) -> ModelCard:
        trained, checked = (self.cohort.part(split).present_classes() for split in ("train", "val"))
        credit = self.cohort.credit
        if self._origin and self._origin.card.credit and not credit:
            credit = f"The training site's own scans, after: {self._origin.card.credit}"
        return ModelCard(
            task=self.resolved.task.name,
            classes=self.cohort.classes,
            trained_classes=trained,
            unvalidated=tuple(name for name in trained if name not in checked),
            credit=credit,
            demonstration=self.cohort.simulated,
            notes=self.cohort.notes,
            settings=settings,
            data_fingerprint=self.cohort.fingerprint(),
            counts=self.cohort.counts(),
            best_epoch=self.evaluator.state.best_metric_epoch,
        )

    def _fingerprints(self) -> dict[str, set[Fingerprint]]:
        """A fine-tuned model has also seen what its origin saw."""
        return {
            split: {each for case in self.cohort.part(split).cases for each in case.fingerprints}.union(
                self._origin.fingerprints(split) if self._origin else ()
            )
            for split in ("train", "val")
        }

    def _write_model(self, draft: Path, config: dict[str, Any], settings: dict[str, Any]) -> ModelCard:
        calibrated, facts = self.scorer.calibration()
        card = self._card(settings).model_copy(update=facts)
        if card.ranges:  # a class that is trained on but never scored is one that references leave out
            card.seldom_outlined = tuple(name for name in card.trained_classes if name not in card.ranges)
        learned = self.learned | calibrated
        write_model(draft, self.resolved.task, config, learned, self.evaluator.network, self._fingerprints())
        if self.layer_finder:
            copy_layers(self.layer_finder.trained.path, draft)
        write_card(draft, card, self.in_channels)
        return card

    def _score(self, draft: Path, card: ModelCard) -> dict[str, Evaluation]:
        """Score the bundle as it was saved, and add the scores to its card."""
        folder, settings = self.workspace.folder, card.settings
        for name in OUTPUTS:  # those of a model that this one replaces
            (folder / "test" / name).unlink(missing_ok=True)
        splits: list[Split] = (
            ["val", "test"] if settings["score_test"] and self.cohort.part("test").cases else ["val"]
        )
        same = {name: settings[name] for name in ("device", "precision")}
        evaluations: dict[str, Evaluation] = {
            split: run_bundle(
                self.resolved.task,
                "evaluate",
                model=draft,
                data=folder / "split.csv",
                cohort=scored_cohort(TrainedModel(draft), self.cohort.part(split).cases, split),
                output_dir=folder / split,
                quiet=True,
                **same,
            )
            for split in splits
        }
        card.scores = {split: each.card_scores() for split, each in evaluations.items()}
        write_card(draft, card, self.in_channels)
        return evaluations

    def _track(self, model: Path, card: ModelCard, evaluations: dict[str, Evaluation]) -> None:
        for split, evaluation in evaluations.items():
            prefix = "best_val" if split == "val" else split
            values = {f"{prefix}_{name}": value for name, value in evaluation.values(intervals=True).items()}
            self.tracker.log_metrics({**values, "best_epoch": card.best_epoch}, card.best_epoch)
        if self.tracker.log_pictures or not self.cohort.has_masks:  # a confusion matrix shows no scan
            self.tracker.log_file(evaluations["val"].figure)
        self.tracker.log_model(model)
