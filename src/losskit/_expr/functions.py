"""The pointwise programs that are no loss: activations, and sums of weights."""

import math
from collections.abc import Callable
from functools import cache

from losskit import ops
from losskit._expr.derivatives import derivative
from losskit._expr.graph import Expr, Level, leaf
from losskit._expr.program import Bound, Program

_X = leaf("input", "prediction", Level.SAMPLE)
_FUNCTIONS: dict[str, Callable[[Expr], Expr]] = {
    "relu": lambda x: ops.where(x <= 0, 0.0, x),
    "tanh": ops.tanh,
    "sigmoid": ops.sigmoid,
    "identity": lambda x: x,
    # A total of these is NaN if a weight is negative or infinite.
    "valid_weight": lambda x: ops.where((x >= 0) & (x < math.inf), x, math.nan),
}


@cache
def chained(name: str) -> Bound[Program]:
    """Its derivative times the target, which is the gradient of its output."""
    upstream = leaf("input", "target", Level.SAMPLE)
    return Bound(Program([upstream * derivative(_FUNCTIONS[name](_X), _X)]))


@cache
def function(name: str) -> Bound[Program]:
    """Its value and its derivative."""
    value = _FUNCTIONS[name](_X)
    return Bound(Program([value, derivative(value, _X)]))
