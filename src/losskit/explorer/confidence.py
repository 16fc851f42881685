"""What a prediction costs, by the probability that it gives the true class."""

from functools import partial
from typing import Any

import numpy as np

import losskit as lk
from losskit._types import Array
from losskit.explorer import charts
from losskit.explorer.markup import MINUS
from losskit.explorer.view import Buttons, Control, Slider, View, true_class_choice
from losskit.lessons.classes import from_probabilities
from losskit.lessons.summaries import LOSS_NAMES

# Probabilities are kept to the places shown, so the formula on the page can be checked by hand.
_PLACES = 3
# Just above the loss at the least probability short of 0.
_TOP = 7.0


class Confidence(View):
    name = "confidence"

    def __init__(self, names: list[str]) -> None:
        self._names, self._true = names, 0
        # The state is one class's probability, and the proportions in which the others share the
        # rest. So a slider that goes to 1 and back leaves the others as they were.
        self._held, self._probability = 0, 0.85
        self._proportions: Array = np.arange(len(names), 0, -1.0)

        x_label, across = "probability p of the true class", charts.PROBABILITY_RANGE
        both = charts.chart(f"Cross-entropy, {MINUS}ln p", (x_label, "loss"), across, (0, _TOP))
        ceiling = 1.1 * lk.mse(*np.eye(len(names))[:2])
        close_up = charts.chart("MSE, close up", (x_label, "loss"), across, (0, ceiling))
        self._curves = charts.source("p", *LOSS_NAMES)
        self._now = charts.source("p", *LOSS_NAMES, "note")
        for loss, name in LOSS_NAMES.items():
            charts.curve(both, self._curves, "p", loss, loss, legend_label=name)
        for loss in reversed(LOSS_NAMES):
            charts.dot(both, self._now, "p", loss, loss)
        beside = {"text_align": "left", "text_baseline": "top", "x_offset": 14}
        charts.label(both, self._now, "p", "cross_entropy", "note", **beside)
        charts.curve(close_up, self._curves, "p", "mse", "mse")
        charts.dot(close_up, self._now, "p", "mse", "mse")
        self.charts = [charts.styled(plot, 320) for plot in (both, close_up)]

    @property
    def probabilities(self) -> Array:
        (exact,) = _with_share(self._proportions, self._held, np.array([self._probability]))
        # Rounding the running total keeps the sum at 1.
        return np.diff(exact.cumsum().round(_PLACES), prepend=0).round(_PLACES)

    def controls(self) -> list[Control]:
        sliders = [
            Slider(name, p, f"{p:.{_PLACES}f}", 0, 1, 0.01, partial(self._move, n))
            for n, (name, p) in enumerate(zip(self._names, self.probabilities, strict=True))
        ]
        presets = {
            "99% right": lambda: self._move(self._true, 0.99),
            "50% right": lambda: self._move(self._true, 0.5),
            "1% right, 99% wrong": self._be_confidently_wrong,
        }
        return [
            *sliders,
            true_class_choice(self._names, self._true, partial(setattr, self, "_true")),
            Buttons("Presets", dict(presets)),
        ]

    def draw(self) -> dict[str, Any]:
        lesson = from_probabilities(self.probabilities, self._true)
        # MSE also depends on how the wrong classes share the rest, so its curve follows them.
        rows = _with_share(lesson.probabilities, self._true, charts.PROBABILITIES)
        targets = np.broadcast_to(lesson.targets, rows.shape)
        self._curves.data = {
            "p": charts.PROBABILITIES,
            "cross_entropy": lk.cross_entropy_with_probs(rows, targets, reduction="none"),
            "mse": lk.mse(rows, targets, reduction="none").mean(axis=1),
        }
        self._now.data = {
            "p": [lesson.probabilities[self._true]],
            "mse": [lesson.mse],
            **charts.capped_cross_entropy(lesson.loss, _TOP),
        }
        return {"true_name": self._names[self._true], "lesson": lesson, "places": _PLACES}

    def _move(self, moved: int, probability: float) -> None:
        if moved != self._held:
            self._proportions, self._held = self.probabilities, moved
        self._probability = probability

    def _be_confidently_wrong(self) -> None:
        self._proportions = np.eye(len(self._names))[(self._true + 1) % len(self._names)]
        self._held, self._probability = self._true, 0.01


def _with_share(proportions: Array, held: int, shares: Array) -> Array:
    """A distribution for each of `shares`: class `held` has that, and the others the rest."""
    is_other = np.arange(len(proportions)) != held
    others = proportions * is_other if proportions[is_other].any() else is_other
    rows = np.outer(1 - shares, others / others.sum())
    rows[:, held] = shares
    return rows
