"""Options that are tracers, such as a scheduled or learned temperature.

Such an option becomes an input of the loss's program, with one value for all samples.
"""

import math
from dataclasses import replace
from functools import lru_cache, wraps
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from losskit._arrays.lowering import OPTION
from losskit._definition.base import Definition
from losskit._definition.options import Keyword
from losskit._expr.graph import Level, leaf

# Every check of a number accepts one of these, and no formula has a special case for them.
_ORDINARY_VALUES = 0.5, 1.5


@lru_cache(maxsize=256)
def with_inputs(loss: Definition, names: tuple[str, ...]) -> Definition:
    """The same loss, reading these options from inputs. The values that a call gives are unused."""
    inputs = {name: leaf("input", OPTION + name, Level.SAMPLE) for name in names}

    @wraps(loss.formula)
    def formula(prediction: Any, target: Any, **options: Any) -> Any:
        return loss.formula(prediction, target, **options | inputs)

    return replace(loss, formula=formula)


def stand_in(keyword: Keyword) -> float:
    """A value that passes the option's check. Raises if the option is no number."""
    for value in _ORDINARY_VALUES:
        if _accepts(keyword, value):
            return value
    raise TypeError(
        f"{keyword.name} cannot be a traced number: pass a Python value, or name it in jax.jit's "
        "static_argnames"
    )


def special_cases(keyword: Keyword) -> tuple[float, ...]:
    """Where the loss has another formula. Those values end the range, as a default can too."""
    if not (cases := keyword.rule.special_cases):
        return ()
    ends = [_limit(keyword, side, np.dtype(np.float64)) for side in (-1, 1)]
    return tuple({*cases, *[keyword.default] * (keyword.default in ends)})


def is_valid(keyword: Keyword, value: Array) -> Array:
    low, high = (_limit(keyword, side, value.dtype) for side in (-1, 1))
    return jnp.logical_and(value >= low, value <= high)


def _accepts(keyword: Keyword, value: float) -> bool:
    try:
        keyword.rule.check(keyword.name, value)
    except (TypeError, ValueError):
        return False
    return True


def _limit(keyword: Keyword, side: float, dtype: np.dtype[Any]) -> float:
    """The last value on that side which the check accepts. Every check's range has such ends."""
    kind = np.finfo(dtype)
    ends = 0.0, kind.smallest_normal, 1 - kind.epsneg, 1.0, 2 - kind.eps, 2.0, kind.max, math.inf
    accepted = [x for end in map(float, ends) for x in (end, -end) if _accepts(keyword, x)]
    return max(accepted, key=lambda x: side * x)
