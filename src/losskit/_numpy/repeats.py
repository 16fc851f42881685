"""Skip the checks when a small call is of a kind that has passed them before.

They take several times as long as the kernel, and a training loop makes one kind of call again and
again. This serves plain means only: no weights, `normalizer` or `out`.
"""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from losskit._cpu.launch import Array, Rerun
from losskit._numpy.arrays import FLOAT_TYPE

_MOST_KINDS = 256
_known: dict[Hashable, tuple[Rerun, float, np.dtype[Any]]] = {}


def kind_of(settings: Hashable, prediction: Array, target: Array) -> Hashable:
    """Everything but the values, which the kernel checks."""
    return (
        settings,
        prediction.shape,
        prediction.strides,
        prediction.dtype,
        target.shape,
        target.strides,
        target.dtype,
    )


def recorder(
    kind: Hashable, prediction: Array, target: Array, divisor: float
) -> Callable[[Rerun], None] | None:
    """What takes the kernel call for this kind, unless the arrays had to be rearranged for it."""

    def record(rerun: Rerun) -> None:
        if len(_known) >= _MOST_KINDS:
            _known.clear()
        _known[kind] = rerun, divisor, FLOAT_TYPE[prediction.dtype]

    is_direct = prediction.flags.c_contiguous and target.flags.c_contiguous
    return record if kind and divisor and is_direct else None


def repeat(kind: Hashable, prediction: Array, target: Array, with_gradient: bool) -> Any:
    """The result, or None if the call is new or its NaN needs looking into."""
    if (known := _known.get(kind)) is None:
        return None
    rerun, divisor, float_type = known
    gradient = np.empty(prediction.shape, float_type) if with_gradient else None
    if (value := rerun(prediction, target, gradient) / divisor) != value:
        return None
    return (value, gradient) if with_gradient else value
