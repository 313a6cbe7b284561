"""Charts of amounts of fluid, and of thickness."""

import datetime
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from PIL import Image

from octwave.measure.change import CST, Trend
from octwave.report.overlays import colour, data_url

_MARKERS = "osD^vP*"


def figure_picture(figure: Figure) -> Image.Image:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def figure_url(figure: Figure) -> str:
    return data_url(figure_picture(figure))


def trend_chart(trend: Trend, classes: Sequence[str], unit: str) -> Figure:
    """A panel for the fluids, and one for the central thickness, for each that the scans have."""
    fluids = [name for name in trend.units if name != CST]
    panels = {f"Fluid ({unit})": fluids, "Central thickness (µm)": [CST] * (CST in trend.units)}
    panels = {label: names for label, names in panels.items() if names} or {"": []}
    figure = Figure(figsize=(9, 1.6 + 2 * len(panels)), dpi=130, layout="constrained")
    for (axes,), (label, names) in zip(
        figure.subplots(len(panels), sharex=True, squeeze=False), panels.items(), strict=True
    ):
        _plot_visits(axes, trend, names, classes)
        axes.set(ylabel=label)
    return figure


def _plot_visits(axes: Axes, trend: Trend, names: Sequence[str], classes: Sequence[str]) -> None:
    results = [visit.result for visit in trend.visits]
    days = date2num(
        [datetime.datetime.combine(each.date, each.time or datetime.time()) for each in results if each.date]
    )
    for day, result in zip(days, results, strict=True):
        if result.status != "ok":
            axes.axvline(day, c="#888888", ls=":", lw=1)
            axes.annotate(
                result.status, (day, 1), xycoords=("data", "axes fraction"), ha="center", va="bottom"
            )
    for name in names:
        known = [
            (day, each)
            for day, visit in zip(days, trend.visits, strict=True)
            if (each := visit.amounts[name])
        ]
        times, amounts = [day for day, _ in known], [amount for _, amount in known]
        index, tint = (
            (0, "#1B2430") if name == CST else (classes.index(name), colour(classes.index(name) + 1))
        )
        axes.plot(
            times,
            [each.value for each in amounts],
            marker=_MARKERS[index % len(_MARKERS)],
            c=tint,
            label=name,
            clip_on=False,
        )
        if amounts and amounts[0].low is not None:
            low, high = np.array([(each.low, each.high) for each in amounts]).T
            axes.fill_between(times, low, high, color=tint, alpha=0.15, lw=0)
    axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2))
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    axes.spines[["top", "right"]].set_visible(False)
    if names and names != [CST]:
        axes.set(ylim=(0, None))
        for text in axes.legend(frameon=False).get_texts():
            text.set_parse_math(False)


def bland_altman(amounts: pd.DataFrame, scores: pd.DataFrame, unit: str) -> Figure:
    """A panel for each class, from each scan's `true` and `found` amount, with the bias and its limits."""
    classes = scores["class"].unique()
    figure = Figure(figsize=(3.4 * len(classes), 3.2), dpi=130, layout="constrained")
    lines = scores.set_index(["metric", "class"]).value
    for axes, name in zip(figure.subplots(1, len(classes), squeeze=False)[0], classes, strict=True):
        own = amounts[amounts["class"] == name]
        axes.scatter((own.found + own.true) / 2, own.found - own.true, s=14, c="#0072B2", alpha=0.6, lw=0)
        for metric, style in (("bias", "-"), ("lower_limit", "--"), ("upper_limit", "--")):
            axes.axhline(lines[metric, name], c="#444444", ls=style, lw=0.8)
        axes.set_title(name, parse_math=False)
        axes.set(xlabel=f"Mean of both ({unit})", ylabel=f"Result minus reference ({unit})")
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def detection_chart(scores: pd.DataFrame, kinds: Mapping[str, str]) -> Figure:
    """A panel for each metric in `kinds`, with each diagnosis's share of scans and its interval."""
    diagnoses = scores["class"].unique()
    figure = Figure(
        figsize=(2.4 * len(kinds) + 1, 0.35 * len(diagnoses) + 1.1), dpi=130, layout="constrained"
    )
    panels = figure.subplots(1, len(kinds), sharey=True, squeeze=False)[0]
    for axes, (metric, kind) in zip(panels, kinds.items(), strict=True):
        own, places = scores[scores.metric == metric], range(len(diagnoses))
        axes.barh(places, own.value, color="#56B4E9")
        axes.hlines(places, own.low, own.high, color="#444444", lw=1)
        axes.set_yticks(places, diagnoses, parse_math=False)
        axes.set_title(kind, parse_math=False)
        axes.set(xlim=(0, 1), ylim=(len(diagnoses) - 0.4, -0.6), xlabel="Share of scans")
        axes.spines[["top", "right"]].set_visible(False)
    return figure
