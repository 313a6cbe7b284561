"""Scores of the retina's boundaries, on each scan's own grid."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from octwave.data.cohort import Cohort
from octwave.data.spelling import score_name
from octwave.evaluation.scorer import Scorer, Scores, ratio
from octwave.measure.layers import BOUNDARIES, Layers

ALL_BOUNDARIES = "all boundaries"
NAMES = (ALL_BOUNDARIES, *BOUNDARIES, "thickness")
TOLERANCE_ROWS = 2


def _scores(counts: Any) -> dict[str, Any]:
    """An A-scan whose layers were missed counts against the agreement, but has no error."""
    return {
        "agreement": ratio(counts["near"], counts["true"]),
        "error": ratio(counts["distance"], counts["both"]),
        "bias": ratio(counts["difference"], counts["both"]),
        "missed": 1 - ratio(counts["both"], counts["true"]),
        "invented": ratio(counts["invented"], counts["none"]),
    }


class LayersScorer(Scorer):
    """Compares each item's `layers` with those of its `truth`, in µm if all scans have a spacing."""

    def __init__(self, cohort: Cohort) -> None:
        sizes = [1000 * case.footprint.axial for case in cohort.cases if case.footprint]
        is_known = len(sizes) == len(cohort.cases)
        self.unit, self._row_sizes = ("um", sizes) if is_known else ("px", [1.0] * len(cohort.cases))
        super().__init__(cohort)

    def finding(self, item: dict[str, Any]) -> tuple[list[dict[str, Any]], np.ndarray]:
        """A row of sums for each boundary, and the boundaries."""
        found, case = np.asarray(item["layers"]), int(item["case"])
        true = np.array(Layers.of_regions(np.asarray(item["truth"])[0]))
        has_layers, ilm_rpe_bm = np.isfinite(true[0]), found - true
        differences = [ilm_rpe_bm, *ilm_rpe_bm[:, None], ilm_rpe_bm[2:] - ilm_rpe_bm[:1]]
        rows = [
            {
                "case": case,
                "bscan": int(item["bscan"]),
                "class": name,
                "true": len(each) * has_layers.sum(),
                "none": len(each) * (~has_layers).sum(),
                "invented": len(each) * (np.isfinite(found[0]) & ~has_layers).sum(),
                "both": np.isfinite(each).sum(),
                "near": (np.abs(each) <= TOLERANCE_ROWS).sum(),
                "distance": np.nansum(np.abs(each)) * self._row_sizes[case],
                "difference": np.nansum(each) * self._row_sizes[case],
            }
            for name, each in zip(NAMES, differences, strict=True)
        ]
        return rows, found

    def layers(self, case: int, bscan: int) -> Layers:
        return Layers(*self.findings[case, bscan][1])

    def per_bscan(self) -> pd.DataFrame:
        return pd.DataFrame([row for rows, _ in self.findings.values() for row in rows])

    def statistic(self) -> Callable[[np.ndarray], Scores]:
        rows = self.per_bscan()
        totals = rows.groupby([self.patients[rows.case], "class"]).sum().unstack()
        by_patient = {name: totals[name][list(NAMES)].to_numpy(float) for name in totals.columns.unique(0)}

        def scores(patients: np.ndarray) -> Scores:
            metrics = _scores({name: counts[patients].sum(axis=0) for name, counts in by_patient.items()})
            return {
                (metric, name): row[number]
                for metric, row in metrics.items()
                for number, name in enumerate(NAMES)
                if name == ALL_BOUNDARIES or metric not in ("missed", "invented")
            }

        return scores

    def cases(self) -> pd.DataFrame:
        table, scans = self.identities(), self.per_bscan().groupby(["class", "case"]).sum()
        for name in NAMES:
            scores = _scores(scans.loc[name])
            columns = {"agreement": scores["agreement"]} | {
                f"{metric}_{self.unit}": scores[metric] for metric in ("error", "bias")
            }
            table = table.assign(**{score_name(metric, name): values for metric, values in columns.items()})
        return table
