"""What each operation means, in NumPy. Constants and options are folded with these."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from losskit._expr.series import SERIES


def _softplus(x: Any) -> Any:
    return np.logaddexp(0, x)


def _sigmoid(x: Any) -> Any:
    decay = np.exp(-np.abs(x))
    return np.where(x > 0, 1, decay) / (1 + decay)


# The operations that every back end's values have as Python operators.
OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "ne": operator.ne,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
}
_MEANINGS: dict[str, Callable[..., Any]] = {
    **OPERATORS,
    **{name: getattr(np, name) for name in ("where", "minimum", "maximum", "clip", "abs")},
    **{name: getattr(np, name) for name in ("sqrt", "exp", "expm1", "log", "log1p", "tanh")},
    "div": np.divide,
    "not": np.logical_not,
    "pow": np.power,
    "magnitude": np.abs,
    **{name: series.__call__ for name, series in SERIES.items()},
    "sigmoid": _sigmoid,
    "sigmoid_derivative": lambda x: _sigmoid(x) * _sigmoid(-x),
    "softplus": _softplus,
    "weighted": lambda weight, x: np.where(weight == 0, 0.0, weight * x),
    "stop_gradient": lambda x: x,
    "with_derivative": lambda value, _x, _derivative: value,
}


def compute(op: str, *arguments: Any) -> Any:
    """`op` of numbers, as a Python float or bool, or of NumPy arrays."""
    with np.errstate(all="ignore"):
        result = np.asarray(_MEANINGS[op](*arguments))
    return result if result.ndim else result.item()
