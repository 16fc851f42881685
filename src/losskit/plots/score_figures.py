"""The figures of a score report."""

from typing import Any

import numpy as np
from bokeh.models import HoverTool, NumeralTickFormatter

from losskit._summary import percent
from losskit._types import Array
from losskit.plots import figures
from losskit.plots.figures import COLOURS, blank_figure, move_legend_below
from losskit.scoring.results import LOSS_STEP, ClassScores, ConfidenceBin, NumberScores, Scores

_MOST_BARS = 50


def charts(scores: Scores) -> list[Any]:
    if isinstance(scores, NumberScores):
        predicted, true = scores.sample
        label = "Rows" if len(true) == scores.rows else f"{len(true):,} evenly spaced rows"
        return [
            figures.predicted_against_true(label, "value", predicted, true),
            _histogram(label, "error", *np.histogram(predicted - true, 40)),
        ]
    found = []
    if isinstance(scores, ClassScores):
        found += [_reliability(scores.reliability), _losses(scores)]
    if scores.confusion is not None:
        classes = list(scores.classes)
        found.append(figures.confusion_matrix("Confusion matrix", classes, scores.confusion))
    return found


def _reliability(bins: list[ConfidenceBin]) -> Any:
    ends = (-0.02, 1.02)
    plot = blank_figure("Reliability", "top probability", "accuracy", x_range=ends, y_range=ends)
    rows, confidence, accuracy = np.array([(b.rows, b.confidence, b.accuracy) for b in bins]).T
    spread = 2 * np.sqrt(confidence * (1 - confidence).clip(0) / rows)
    low, high = (confidence - spread).clip(0), (confidence + spread).clip(0, 1)
    plot.line([0, 1], [0, 1], color="grey", line_dash="dotted", legend_label="calibrated")
    plot.segment(confidence, low, confidence, high, color="#ccc", width=5, legend_label="chance")
    size = 6 + 10 * np.sqrt(rows / rows.max())
    points: dict[str, Any] = {"x": confidence, "y": accuracy, "rows": rows, "size": size}
    points |= {"top": [*map(percent, confidence)], "right": [*map(percent, accuracy)]}
    dots = plot.scatter("x", "y", size="size", source=points, color=COLOURS[0], legend_label="rows")
    tips = [("rows", "@rows{0,0}"), ("top probability", "@top"), ("accuracy", "@right")]
    plot.add_tools(HoverTool(tooltips=tips, renderers=[dots]))
    plot.axis.formatter = NumeralTickFormatter(format="0%")
    move_legend_below(plot, 3)
    return plot


def _losses(scores: ClassScores) -> Any:
    counts = scores.loss_histogram
    used = int(np.flatnonzero(counts)[-1]) + 1
    starts = np.arange(0, used, merged := -(-used // _MOST_BARS))
    label = "loss" + " (the last bar holds all larger ones)" * (used == len(counts))
    edges = np.append(starts, starts[-1] + merged) * LOSS_STEP
    return _histogram("Losses", label, np.add.reduceat(counts, starts), edges)


def _histogram(title: str, label: str, counts: Array, edges: Array) -> Any:
    """On a logarithmic scale, so that a single bad row shows."""
    height = (0.5, 2 * int(counts.max()))
    plot, filled = blank_figure(title, label, "rows", y_axis_type="log", y_range=height), counts > 0
    bars = {"left": edges[:-1][filled], "right": edges[1:][filled], "top": counts[filled]}
    plot.quad("left", "right", "top", 0.5, source=bars, color=COLOURS[0], line_color="white")
    plot.add_tools(HoverTool(tooltips=[("from", "@left"), ("to", "@right"), ("rows", "@top{0,0}")]))
    return plot
