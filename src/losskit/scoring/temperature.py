"""Find the number by which to divide logits for the least log loss.

That loss is convex in the temperature's inverse, `factor`.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from losskit._types import Array
from losskit.scoring.blocks import figures_of
from losskit.scoring.programs import tempered

# Predictions and labels. Each call starts again at the first row.
Rows = Callable[[], Iterable[tuple[Array, Array]]]

_LEAP, _MOST_STEPS = 8.0, 200
# Halley's method cubes the error that is left, and passes over few rows cost nothing.
_FINE_TOLERANCE, _TOLERANCE = 1e-6, 0.07
# With gaps this small, the softmax is as good as flat.
_FLAT = 1e-3


def best_temperature(
    sample: tuple[Array, ...], rows: Rows | None, are_logits: bool
) -> tuple[float, float]:
    """The temperature and its total loss. `rows` is None if the sample is all there is."""
    of_sample = partial(_totals, lambda: [(sample[0], sample[1])], are_logits)
    temperature, loss, factor = _descend(
        of_sample, 1.0, _FINE_TOLERANCE if rows is None else _TOLERANCE
    )
    if rows is not None:
        temperature, loss, _ = _descend(partial(_totals, rows, are_logits), factor, _TOLERANCE)
    return temperature, loss


def _totals(rows: Rows, are_logits: bool, factor: float) -> list[float]:
    totals, program = np.zeros(5), tempered(are_logits)
    for predictions, labels in rows():
        totals += np.einsum("ij->i", figures_of(program, predictions, labels, factor=factor)[0])
    return totals.tolist()


def _descend(
    totals: Callable[[float], list[float]], factor: float, tolerance: float
) -> tuple[float, float, float]:
    """The temperature, its loss, and a finite factor near its inverse."""
    low, high = 0.0, math.inf
    for _ in range(_MOST_STEPS):
        loss, label_gap, mean_gap, variance, skew = totals(factor)
        if label_gap == 0:
            # Every label is on top, so only ties cost anything in the limit.
            is_indifferent = mean_gap == 0 and loss > 0
            return 1.0 if is_indifferent else 0.0, totals(1e150)[0], factor
        slope, proposal = label_gap - mean_gap, math.nan
        if variance > 0:
            newton = -slope / variance
            step = newton / max(1 - newton * skew / variance / 2, 0.5)
            proposal = factor + step
            is_flat = factor * variance < _FLAT * mean_gap
            if is_flat and proposal <= 0:
                return math.inf, loss - factor * (slope - factor * variance / 2), factor
            if abs(slope) <= tolerance * mean_gap and (is_flat or abs(step) < factor / 4):
                gain = step * (slope + step * (variance / 2 - step * skew / 6))
                return 1 / proposal, loss + gain, proposal
        low, high = (low, factor) if slope > 0 else (factor, high)
        if not max(low, factor / _LEAP**2) < proposal < min(high, factor * _LEAP):
            leap = factor / _LEAP if slope > 0 else factor * _LEAP
            proposal = leap if low < leap < high else math.sqrt(low * high)
        factor = proposal
    return 1 / factor, loss, factor
