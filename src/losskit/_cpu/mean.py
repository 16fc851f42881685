"""Divide a kernel's total, and its gradient, by a mean's divisor."""

import math
from typing import Any

import numpy as np

from losskit._cpu.simd.bridge import lanewise
from losskit._cpu.simd.vector import Vector, select

_EXPONENT_BITS = 0x7FF << 52


def _total_scale(divisor: Vector) -> Vector:
    """A power of two near 1 / divisor. Times this, a total fits float64 if the mean does."""
    power = (divisor.view(np.int64) & _EXPONENT_BITS).view(np.float64)
    return select(divisor > 1, 0.5 / power, 1.0)


@lanewise
def scales_for(divisor: Any, upstream: Any) -> tuple[Vector, Vector]:
    """What multiplies the gradient, and each part of the total."""
    return select(divisor == 0, 0.0, upstream / divisor), _total_scale(divisor)


@lanewise
def mean_of(scaled_total: Any, divisor: Any) -> Any:
    """A mean over nothing is NaN."""
    return select(divisor == 0, math.nan, scaled_total / (divisor * _total_scale(divisor)))
