"""Figures made from plain arrays."""

from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from bokeh.models import ColumnDataSource, HoverTool, LinearColorMapper, NumeralTickFormatter
from bokeh.palettes import Blues256, Viridis256
from bokeh.plotting import figure

from losskit._types import Array

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#F0E442", "#000000")
_DASHES = ("solid", "dashed", "dotted")
_MARKERS = ("circle", "square", "triangle", "diamond", "inverted_triangle")
_MOST_POINTS, _MOST_CLASSES, _MAP_PIXELS = 1000, 25, 160


def as_text(text: str) -> str:
    """Bokeh typesets what stands between $$ signs. A zero-width space keeps it text."""
    for opening in ("$$", "\\[", "\\("):
        text = text.replace(opening, "\u200b".join(opening) + "\u200b")
    return text


def blank_figure(title: str, x_label: str, y_label: str, **options: Any) -> Any:
    plot: Any = figure(height=340, sizing_mode="stretch_width", tools="", **options)
    plot.title.text, plot.toolbar_location = as_text(title), None
    plot.xaxis.axis_label, plot.yaxis.axis_label = as_text(x_label), as_text(y_label)
    plot.axis.axis_label_text_font_style, plot.grid.grid_line_alpha = "normal", 0.5
    return plot


def move_legend_below(plot: Any, entries: int) -> None:
    legend = plot.legend[0]
    legend.update(
        ncols=min(entries, 3), border_line_color=None, location="center", padding=0, spacing=12
    )
    plot.add_layout(legend, "below")


def curves(
    title: str,
    labels: tuple[str, str],
    lines: dict[str, tuple[Sequence[float], Sequence[float]]],
    log_axes: str = "",
    goal: float | None = None,
) -> Any:
    """`labels` names the x and y axes, and `log_axes` those of them that are logarithmic."""
    scales = {f"{axis}_axis_type": "log" for axis in log_axes}
    plot = blank_figure(title, *labels, **scales)
    for (name, (x, y)), colour, dash in zip(lines.items(), cycle(COLOURS), cycle(_DASHES)):
        plot.line(
            list(x), list(y), legend_label=name, color=colour, line_dash=dash, width=2.5, name=name
        )
    if goal is not None:
        plot.hspan(y=[goal], color="grey", line_dash="dotted", legend_label="goal")
    if labels[1] == "accuracy":
        plot.yaxis.formatter = NumeralTickFormatter(format="0%")
    tips = [("", "$name"), (labels[0], "@x{0,0}"), (labels[1], "@y")]
    plot.add_tools(HoverTool(tooltips=tips, renderers=plot.renderers[: len(lines)]))
    move_legend_below(plot, len(plot.renderers))
    return plot


def confusion_matrix(title: str, classes: list[str], counts: Array) -> Any:
    """`counts` goes by true class, then predicted class. Shades are shares of the true class."""
    shown = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_MOST_CLASSES])
    title += f", {len(shown)} commonest classes" * (len(shown) < len(classes))
    shares = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))[
        np.ix_(shown, shown)
    ].ravel()
    names = [as_text(classes[n]) for n in shown]
    plot = blank_figure(title, "predicted", "true", x_range=names, y_range=names[::-1])
    cells = ColumnDataSource(
        {
            "true": [name for name in names for _ in names],
            "predicted": names * len(names),
            "count": [f"{count:,}" for count in counts[np.ix_(shown, shown)].ravel()],
            "shade": [Blues256[255 - int(215 * share)] for share in shares],
            "ink": ["white" if share > 0.6 else "black" for share in shares],
        }
    )
    plot.rect("predicted", "true", 1, 1, source=cells, color="shade", line_color="white")
    size = "13px" if len(names) <= 10 else "8px"
    centred = {"text_align": "center", "text_baseline": "middle", "text_font_size": size}
    plot.text("predicted", "true", "count", source=cells, color="ink", **centred)
    plot.xaxis.major_label_orientation = 0.8 if sum(map(len, names)) > 50 else 0
    return plot


def predicted_against_true(title: str, name: str, predicted: Array, truth: Array) -> Any:
    plot, every = (
        blank_figure(title, f"true {name}", f"predicted {name}"),
        1 + len(truth) // _MOST_POINTS,
    )
    ends = [truth.min(), truth.max()]
    plot.line(ends, ends, color="grey", line_dash="dotted")
    plot.scatter(truth[::every], predicted[::every], color=COLOURS[0], alpha=0.6, size=5)
    return plot


def regions(
    title: str,
    axes: Sequence[str],
    answer: Callable[[Array], Array],
    points: Array,
    truth: Array,
    classes: list[str] | None,
) -> Any:
    """A map of `answer`, a class index or a number for each (x, y), under some true points."""
    margin = 0.05 * np.ptp(points, axis=0) + 1e-9
    (left, bottom), (right, top) = points.min(axis=0) - margin, points.max(axis=0) + margin
    plot = blank_figure(title, *axes, x_range=(left, right), y_range=(bottom, top))
    image = _answers_across(plot, answer)
    place = {"x": left, "y": bottom, "dw": right - left, "dh": top - bottom}
    every = 1 + len(truth) // _MOST_POINTS
    (x, y), truth = points[::every].T.copy(), truth[::every]
    if classes is None:
        shades = LinearColorMapper(palette=Viridis256, low=truth.min(), high=truth.max())
        drawn = plot.image([image.astype(np.float32)], color_mapper=shades, **place)
        fill = {"field": "truth", "transform": shades}
        plot.scatter(
            "x",
            "y",
            source={"x": x, "y": y, "truth": truth},
            fill_color=fill,
            line_color="white",
            size=7,
        )
        plot.add_layout(drawn.construct_color_bar(), "right")
        return plot
    palette = [colour for colour, _ in zip(cycle(COLOURS), classes)]
    shades = LinearColorMapper(palette=palette, low=-0.5, high=len(classes) - 0.5)
    plot.image([image.astype(np.int16)], color_mapper=shades, global_alpha=0.25, **place)
    for n, (name, marker) in enumerate(zip(classes[:_MOST_CLASSES], cycle(_MARKERS))):
        own = truth == n
        plot.scatter(
            x[own], y[own], color=palette[n], marker=marker, size=6, legend_label=as_text(name)
        )
    move_legend_below(plot, len(classes))
    return plot


def repaint_regions(plot: Any, answer: Callable[[Array], Array]) -> None:
    """Show other answers on a map of classes that `regions` made."""
    plot.renderers[0].data_source.data = {"image": [_answers_across(plot, answer).astype(np.int16)]}


def _answers_across(plot: Any, answer: Callable[[Array], Array]) -> Array:
    spans = plot.x_range, plot.y_range
    mesh = np.meshgrid(*(np.linspace(span.start, span.end, _MAP_PIXELS) for span in spans))
    return answer(np.column_stack([axis.ravel() for axis in mesh])).reshape(mesh[0].shape)
