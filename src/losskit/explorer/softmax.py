"""From logits to probabilities, and the gradient's way back."""

import math
from functools import partial
from typing import Any

import numpy as np

from losskit._types import Array
from losskit.explorer import charts
from losskit.explorer.markup import MINUS, shown, typeset
from losskit.explorer.view import Buttons, Control, Slider, View, true_class_choice
from losskit.lessons.classes import from_logits
from losskit.lessons.summaries import class_grid
from losskit.plots import figures

_REACH, _LARGE = 5, 500
# What a chart has room for: letters in a name, letters in all the names, and figures on its bars.
_LONGEST_NAME, _LONGEST_ROW, _MOST_LABELS = 14, 24, 4
_MARKERS = {"up": "triangle", "down": "inverted_triangle", "none": "dash"}


class Softmax(View):
    name = "softmax"

    def __init__(self, names: list[str]) -> None:
        self._names, self._true = names, 0
        self._start_around(0)
        numbers = "place", "logit", "floor", "p", "push", "push_offset"
        self._bars = charts.source(*numbers, "colour", "marker", "p_text", "push_text")
        shared = {"source": self._bars, "color": "colour"}

        logits = self._chart("1. Logits", "logit", (self._low, self._high))
        logits.vbar("place", width=0.6, bottom="floor", top="logit", **shared)
        probabilities = self._chart("2. Probabilities", "p", (0, 1.1))
        probabilities.vbar("place", width=0.6, top="p", **shared)
        pushes = self._chart("3. Pushes on the logits", f"t {MINUS} p", (-1.25, 1.25))
        pushes.hspan(y=[0], color=charts.GREY)
        pushes.segment("place", 0, "place", "push", width=4, **shared)
        pushes.scatter("place", "push", marker="marker", size=14, **shared)
        if len(names) <= _MOST_LABELS:
            charts.label(probabilities, self._bars, "place", "p", "p_text", y_offset=-3)
            beyond = {"y_offset": "push_offset", "text_baseline": "middle"}
            charts.label(pushes, self._bars, "place", "push", "push_text", **beyond)
        self.charts = [charts.styled(plot, 300) for plot in (logits, probabilities, pushes)]

    def controls(self) -> list[Control]:
        sliders = [
            Slider(name, z, shown(z, 2), self._low, self._high, 0.1, partial(self._move, n))
            for n, (name, z) in enumerate(zip(self._names, self._logits, strict=True))
        ]
        presets = {"Logits near 0": 0, f"Logits near {_LARGE}": _LARGE}
        return [
            *sliders,
            true_class_choice(self._names, self._true, self._choose),
            Buttons("", {"Take one descent step": self._descend}),
            Buttons("Presets", {n: partial(self._start_around, at) for n, at in presets.items()}),
        ]

    def draw(self) -> dict[str, Any]:
        lesson = from_logits(self._logits.copy(), self._true)
        self.charts[0].y_range.update(start=self._low, end=self._high)
        self._bars.data = {
            "place": np.arange(len(self._names)),
            "logit": lesson.logits,
            "floor": np.full(len(self._names), self._centre),
            "p": lesson.probabilities,
            "push": -lesson.gradient,
            "push_offset": np.where(lesson.gradient < 0, -19, 19),
            "colour": [figures.COLOURS[0] if t else charts.GREY for t in lesson.targets],
            "marker": [_MARKERS[push] for push in lesson.pushes],
            "p_text": [f"{p:.2f}" for p in lesson.probabilities],
            "push_text": [typeset(f"{-g:+.2f}") for g in lesson.gradient],
        }
        return {
            "true_name": self._names[self._true],
            "lesson": lesson,
            "rows": class_grid(self._names, lesson, with_logits=True, places=4).rows,
            "loss_before": self._loss_before,
            "offset": self._centre,
        }

    def _start_around(self, centre: int) -> None:
        self._centre, self._low, self._high = centre, centre - _REACH, centre + _REACH
        # The second class leads, so that there is something to learn.
        self._logits: Array = centre + np.array([1.0, 2, -1, 0.5, -2, 1.5, -0.5, -1.5])
        self._logits = self._logits[: len(self._names)]
        self._loss_before: float | None = None

    def _move(self, moved: int, logit: float) -> None:
        self._logits[moved], self._loss_before = logit, None

    def _choose(self, true: int) -> None:
        self._true, self._loss_before = true, None

    def _descend(self) -> None:
        lesson = from_logits(self._logits, self._true)
        self._logits, self._loss_before = lesson.logits - lesson.gradient, lesson.loss
        self._low = min(self._low, math.floor(self._logits.min()))
        self._high = max(self._high, math.ceil(self._logits.max()))

    def _chart(self, title: str, y_label: str, y_range: tuple[float, float]) -> Any:
        plot = charts.chart(title, ("", y_label), (-0.6, len(self._names) - 0.4), y_range)
        names = [
            name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
            for name in self._names
        ]
        plot.xaxis.ticker, plot.xgrid.visible = list(range(len(names))), False
        plot.xaxis.major_label_overrides = dict(enumerate(map(figures.as_text, names)))
        if max(map(len, names)) * len(names) > _LONGEST_ROW:
            plot.xaxis.major_label_orientation = 0.9
        return plot
