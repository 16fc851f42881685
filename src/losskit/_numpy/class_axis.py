"""How an array with a class axis lies in memory."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

from losskit import _checks
from losskit._numpy.arrays import Axes
from losskit._types import Shape


class Geometry(NamedTuple):
    axis: int
    # The transposition that makes the array C-contiguous.
    axes: Axes
    sample_shape: Shape
    # The transposition of per-sample arrays that goes with the array's own, and their shape after.
    sample_axes: Axes
    arranged_sample_shape: Shape
    # (samples, classes, samples that follow the class axis in memory)
    counts: tuple[int, int, int]


def geometry_of(shape: Shape, axis: Any, axes: Axes) -> Geometry:
    return _geometry(shape, axis if type(axis) is int else _checks.class_axis(axis, shape), axes)


@lru_cache(maxsize=256)
def _geometry(shape: Shape, axis: int, axes: Axes) -> Geometry:
    axis = _checks.class_axis(axis, shape)
    order = tuple(range(len(shape))) if axes is None else axes
    others = [other for other in order if other != axis]
    inner = math.prod(shape[other] for other in order[order.index(axis) + 1 :])
    arranged_shape = tuple(shape[other] for other in others)
    return Geometry(
        axis,
        axes,
        shape[:axis] + shape[axis + 1 :],
        None if axes is None else tuple(other - (other > axis) for other in others),
        arranged_shape,
        (math.prod(arranged_shape), shape[axis], inner),
    )
