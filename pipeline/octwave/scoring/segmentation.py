"""Overlap scores of fluid masks, on each scan's own grid."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from octwave.data.cohort import Cohort
from octwave.scoring.scorer import Scorer, Scores, ratio, score_name

ALL_FLUID = "all fluid"
COUNTS = ["tp", "fp", "fn", "tn"]


def dice(counts: Any) -> Any:
    """Undefined where neither mask has the class, and 0 where only one has."""
    return ratio(2 * counts["tp"], 2 * counts["tp"] + counts["fp"] + counts["fn"])


def overlap_scores(counts: Any) -> dict[str, Any]:
    tp, fp, fn, tn = (counts[name] for name in COUNTS)
    return {
        "dice": dice(counts),
        "jaccard": ratio(tp, tp + fp + fn),
        "sensitivity": ratio(tp, tp + fn),
        "fpr": ratio(fp, fp + tn),
    }


class SegmentationScorer(Scorer):
    """Compares each item's `mask` with its `truth`, for each class and for all fluid together.

    Args:
        cohort: The cases that the items' `case` numbers refer to.
        taught: The classes to score, by default all.
    """

    def __init__(self, cohort: Cohort, taught: Sequence[str] | None = None) -> None:
        self.values = {name: cohort.classes.index(name) + 1 for name in taught or cohort.classes}
        self.names = [ALL_FLUID, *self.values]
        super().__init__(cohort)

    def reset(self) -> None:
        self.rows: list[dict[str, Any]] = []
        self._masks: dict[tuple[int, int], bytes] = {}

    def add(self, item: dict[str, Any]) -> None:
        mask, case, bscan = item["mask"], int(item["case"]), int(item["bscan"])
        truth = np.asarray(item["truth"]).reshape(mask.shape)
        self._masks[case, bscan] = zlib.compress(mask.tobytes(), 1)
        for name in self.names:
            found, true = (
                labels == self.values[name] if name in self.values else labels > 0 for labels in (mask, truth)
            )
            tp, either = np.count_nonzero(found & true), np.count_nonzero(found | true)
            fp = np.count_nonzero(found) - tp
            counts = {"tp": tp, "fp": fp, "fn": either - tp - fp, "tn": mask.size - either}
            self.rows.append({"case": case, "bscan": bscan, "class": name, **counts})

    def mask(self, case: int, bscan: int) -> np.ndarray:
        pixels = zlib.decompress(self._masks[case, bscan])
        return np.frombuffer(pixels, np.uint8).reshape(self.cohort.cases[case].shape[1:])

    def per_scan(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows).groupby(["case", "class"], as_index=False)[COUNTS].sum()

    def statistic(self) -> Callable[[np.ndarray], Scores]:
        scans = self.per_scan()
        wet, called_wet = scans.tp + scans.fn > 0, scans.tp + scans.fp > 0
        scans = scans.assign(wet=wet, dry=~wet, found=wet & called_wet, false_alarm=~wet & called_wet)
        totals = scans.groupby([self.patients[scans.case], "class"]).sum().unstack()
        by_patient = {name: totals[name][self.names].to_numpy(float) for name in totals.columns.unique(0)}
        patient_dice = dice(by_patient)

        def scores(patients: np.ndarray) -> Scores:
            pooled = {name: counts[patients].sum(axis=0) for name, counts in by_patient.items()}
            chosen = patient_dice[patients]
            metrics = {
                **overlap_scores(pooled),
                "patient_dice": ratio(np.nansum(chosen, axis=0), np.isfinite(chosen).sum(axis=0)),
                "false_detection": ratio(pooled["false_alarm"], pooled["dry"]),
                "wet_sensitivity": ratio(pooled["found"], pooled["wet"]),
                "wet_specificity": 1 - ratio(pooled["false_alarm"], pooled["dry"]),
            }
            return {
                (metric, name): row[i] for metric, row in metrics.items() for i, name in enumerate(self.names)
            }

        return scores

    def cases(self) -> pd.DataFrame:
        table, scans = self.identities(), self.per_scan().set_index(["class", "case"])
        for name in self.names:
            counts = scans.loc[name]
            columns = {
                "true_px": counts.tp + counts.fn,
                "found_px": counts.tp + counts.fp,
                **overlap_scores(counts),
            }
            table = table.assign(**{score_name(metric, name): values for metric, values in columns.items()})
        return table
