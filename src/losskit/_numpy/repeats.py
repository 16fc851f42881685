"""Skip the checks when a call is of a kind that has passed them before.

They take several times as long as a small kernel, and a training loop makes one kind of call again
and again. This serves plain calls only: no weights, `normalizer` or `out`.
"""

from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

import numpy as np

from losskit._types import Array, Shape

# The reduced loss for a prediction, a target, and two arrays to fill, each of which may be None.
Rerun: TypeAlias = Callable[[Array, Array, Array | None, Array | None], float]
_Result: TypeAlias = tuple[Shape, np.dtype[Any]] | None

_MOST_KINDS = 256
_known: dict[Hashable, tuple[Rerun, _Result, _Result]] = {}


def _layout(prediction: Array, target: Array) -> Hashable:
    """Everything but the values, which the kernel checks."""
    return (
        prediction.shape,
        prediction.strides,
        prediction.dtype,
        target.shape,
        target.strides,
        target.dtype,
    )


def record(
    settings: Hashable,
    prediction: Array,
    target: Array,
    results: tuple[Array | None, Array | None],
    rerun: Rerun,
) -> None:
    """Keep the kernel call for this kind, unless the arrays had to be rearranged for it."""
    if prediction.flags.c_contiguous and target.flags.c_contiguous:
        if len(_known) >= _MOST_KINDS:
            _known.clear()
        first, second = (None if array is None else (array.shape, array.dtype) for array in results)
        _known[settings, _layout(prediction, target)] = rerun, first, second


def repeat(settings: Hashable, prediction: Array, target: Array) -> Any:
    """The result, or None if the call is new or its NaN needs looking into."""
    if (known := _known.get((settings, _layout(prediction, target)))) is None:
        return None
    rerun, first, second = known
    losses = None if first is None else np.empty(*first)
    gradient = None if second is None else np.empty(*second)
    value: Any = rerun(prediction, target, losses, gradient)
    if value != value:
        return None
    value = value if losses is None else losses
    return value if gradient is None else (value, gradient)
