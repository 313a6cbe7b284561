"""Figures of an evaluation. They name no file or patient, since they may go to MLflow."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from octwave.data.cohort import Cohort
from octwave.data.spelling import ALL_FLUID
from octwave.evaluation.classification import ClassificationScorer
from octwave.evaluation.layers import ALL_BOUNDARIES, LayersScorer
from octwave.evaluation.segmentation import SegmentationScorer, dice
from octwave.measure.layers import Layers
from octwave.report.overlays import LINE_COLOURS, colour, overlay

EXAMPLES_OF_A_KIND = 3
_TITLE: dict[str, Any] = {"fontsize": 10, "loc": "left"}


def confusion_matrix(scorer: ClassificationScorer) -> Figure:
    counts, classes = scorer.confusion(), scorer.cohort.classes
    side = 3 + 0.5 * len(classes)
    figure = Figure(figsize=(side, side), dpi=110, layout="constrained")
    axes = figure.subplots()
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        axes.text(
            column, row, str(count), ha="center", va="center", c="w" if shares[row, column] > 0.5 else "k"
        )
    axes.set_xticks(range(len(classes)), classes, rotation=30, ha="right", parse_math=False)
    axes.set_yticks(range(len(classes)), classes, parse_math=False)
    axes.set(xlabel="Predicted", ylabel="Reference")
    return figure


def examples(scorer: SegmentationScorer) -> Figure:
    """The B-scans with the highest Dice and those with the most wrong pixels, beside their reference."""
    rows = scorer.per_bscan().query("`class` == @name", local_dict={"name": ALL_FLUID})
    rows = rows.assign(dice=dice(rows), wrong=rows.fp + rows.fn)
    figure, panels = _best_and_worst(
        rows, "dice", scorer.cohort, {name: colour(n) for name, n in scorer.values.items()}
    )
    for row, (reference, result) in panels:
        case = scorer.cohort.cases[row.case]
        scan = case.scan()
        result.set_title(
            f"Result, {'no fluid in either' if np.isnan(row.dice) else f'Dice {row.dice:.2f}'}", **_TITLE
        )
        for axes, mask in (
            (reference, case.mask(scan)[row.bscan]),
            (result, scorer.mask(row.case, row.bscan)),
        ):
            axes.imshow(overlay(scan.pixels[row.bscan], mask), aspect="auto")
    return figure


def layer_examples(scorer: LayersScorer) -> Figure:
    """The B-scans whose boundaries agree best and worst, beside their reference."""
    rows = scorer.per_bscan().query("`class` == @name", local_dict={"name": ALL_BOUNDARIES})
    rows = rows.assign(agreement=rows.near / rows.true, wrong=rows.true - rows.near + rows.invented)
    figure, panels = _best_and_worst(rows, "agreement", scorer.cohort, LINE_COLOURS)
    for row, (reference, result) in panels:
        case = scorer.cohort.cases[row.case]
        scan = case.scan()
        true = Layers.of_regions(case.mask(scan)[row.bscan])
        result.set_title(f"Result, {row.wrong:.0f} points off", **_TITLE)
        for axes, layers in ((reference, true), (result, scorer.layers(row.case, row.bscan))):
            axes.imshow(scan.pixels[row.bscan], cmap="gray", aspect="auto")
            for depth, tint in zip(layers, LINE_COLOURS.values(), strict=True):
                axes.plot(depth - 0.5, c=tint, lw=0.8)
    return figure


def _best_and_worst(
    rows: pd.DataFrame, score: str, cohort: Cohort, colours: Mapping[str, str]
) -> tuple[Figure, Iterator[tuple[Any, Any]]]:
    """A figure for the rows with the highest `score` and the most `wrong`, and each one's pair of axes."""
    best = rows.dropna(subset=score).nlargest(min(EXAMPLES_OF_A_KIND, len(rows) // 2), score)
    worst = rows.drop(best.index).nlargest(EXAMPLES_OF_A_KIND, "wrong")
    chosen = pd.concat([best.assign(kind="Best"), worst.assign(kind="Worst")])
    aspects = [np.clip(np.divide(*cohort.cases[case].shape[1:]), 0.25, 1) for case in chosen.case]
    figure = Figure(
        figsize=(10, 4.9 * sum(aspects) + 0.35 * len(chosen) + 0.4), dpi=110, layout="constrained"
    )
    grid = figure.subplots(len(chosen), 2, squeeze=False, height_ratios=aspects)
    for axes in grid.flat:
        axes.set_axis_off()
    for (reference, _), row in zip(grid, chosen.itertuples(), strict=True):
        reference.set_title(f"{row.kind}: case {row.case + 1}, reference", **_TITLE)
    keys = [Patch(color=tint, label=name) for name, tint in colours.items()]
    legend = figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure, zip(chosen.itertuples(), grid, strict=True)
