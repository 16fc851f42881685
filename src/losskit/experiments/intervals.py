"""95% intervals by the jackknife, which leaves out one block of rows at a time.

Rows within a block may depend on each other in any way, so this also serves logs and groups.
`widening` multiplies the variance.
"""

import math

import numpy as np
from scipy.special import stdtrit

from losskit._types import Array

Interval = tuple[float, float]


def variance(replicates: Array) -> float:
    """Of a figure, from its values with each block left out. NaN stands for no value."""
    known = replicates[np.isfinite(replicates)]
    return float((len(known) - 1) * known.var()) if len(known) > 1 else math.nan


def _quantile(replicates: Array) -> float:
    return float(stdtrit(len(replicates) - 1, 0.975))


def of_difference(value: float, replicates: Array) -> Interval | None:
    if len(replicates) < 2:
        return None
    half = _quantile(replicates) * variance(replicates) ** 0.5
    return value - half, value + half


def of_positive(value: float, replicates: Array, widening: float) -> Interval | None:
    """For a loss. It is symmetric in the logarithm, since a few rows can hold most of a loss."""
    if len(replicates) < 2 or not math.isfinite(value):
        return None
    if value == 0:
        return 0.0, 0.0
    factor = math.exp(_quantile(replicates) * (widening * variance(replicates / value)) ** 0.5)
    return value / factor, value * factor


def of_proportion(
    value: float | None, replicates: Array, rows: float, rows_as_one: float, widening: float
) -> Interval | None:
    """Wilson's interval, for as many independent rows as would give the jackknife's variance.

    At 0 and 1 there is no variance to go by, so `rows_as_one` rows count as one.
    """
    if value is None or len(replicates) < 2:
        return None
    spread = variance(replicates)
    if not 0 < value < 1:
        rows = max(rows / rows_as_one, 1)
    elif np.isnan(replicates).any():
        # All the rows lie in one block.
        rows = 1
    elif spread > 0:
        rows = min(rows, value * (1 - value) / (widening * spread))
    pull = _quantile(replicates) ** 2 / rows
    half = math.sqrt(pull * value * (1 - value) + pull**2 / 4)
    low, high = ((value + pull / 2 + side * half) / (1 + pull) for side in (-1, 1))
    return (0.0 if value == 0 else low), (1.0 if value == 1 else high)
