"""What the formula of a `custom_loss` can use besides arithmetic, `**` and comparisons.

The names are NumPy's. Each function is accurate over the whole number line, and so are its
derivatives. Outside a formula they take numbers and NumPy arrays. `Expr` is the type of a formula's
prediction and target, for annotations.

>>> from losskit import ops
>>> ops.softplus(-40.0)
4.248354255291589e-18
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from losskit._expr.graph import Expr as Expr
from losskit._expr.graph import StandIn, as_bool
from losskit._expr.numbers import compute

__all__ = [
    "abs",
    "clip",
    "exp",
    "expm1",
    "log",
    "log1p",
    "maximum",
    "minimum",
    "sigmoid",
    "softplus",
    "sqrt",
    "tanh",
    "where",
]

_Values: TypeAlias = Expr | ArrayLike


def _apply(op: str, *arguments: Any) -> Expr:
    for argument in arguments:
        if isinstance(argument, StandIn):
            return argument.applied(op, *arguments)
    if op == "where" and np.ndim(arguments[0]) == 0:
        arguments = as_bool(arguments[0]), *arguments[1:]
    return compute(op, *map(_as_floats, arguments))


def _as_floats(given: Any) -> Any:
    """Python's numbers stay as they are, so that they do not widen an array."""
    if isinstance(given, int | float):
        return given if isinstance(given, bool) else float(given)
    array = np.asarray(given)
    return array if array.dtype.kind == "f" else array.astype(float)


def where(condition: _Values, if_true: _Values, if_false: _Values) -> Expr:
    """Choose for each element. An infinity or NaN on the side not chosen leaves no trace."""
    return _apply("where", condition, if_true, if_false)


def minimum(a: _Values, b: _Values) -> Expr:
    """The smaller of two. At a tie, each gets half of the gradient."""
    return _apply("minimum", a, b)


def maximum(a: _Values, b: _Values) -> Expr:
    """The larger of two. At a tie, each gets half of the gradient."""
    return _apply("maximum", a, b)


def clip(x: _Values, low: _Values | None, high: _Values | None) -> Expr:
    """`x`, limited to the range from `low` to `high`. Its gradient at either end is 1."""
    return _apply("clip", x, -np.inf if low is None else low, np.inf if high is None else high)


def abs(x: _Values) -> Expr:
    """|x|. Its gradient at 0 is 0."""
    return _apply("abs", x)


def sqrt(x: _Values) -> Expr:
    """The square root, or NaN below 0."""
    return _apply("sqrt", x)


def exp(x: _Values) -> Expr:
    """e^x."""
    return _apply("exp", x)


def expm1(x: _Values) -> Expr:
    """e^x - 1, which keeps its digits near 0."""
    return _apply("expm1", x)


def log(x: _Values) -> Expr:
    """The natural logarithm, or NaN below 0."""
    return _apply("log", x)


def log1p(x: _Values) -> Expr:
    """ln(1 + x), which keeps its digits near 0."""
    return _apply("log1p", x)


def tanh(x: _Values) -> Expr:
    """The hyperbolic tangent."""
    return _apply("tanh", x)


def sigmoid(x: _Values) -> Expr:
    """1 / (1 + e^-x). For 1 - sigmoid(x), which rounds to 0, write sigmoid(-x)."""
    return _apply("sigmoid", x)


def softplus(x: _Values) -> Expr:
    """ln(1 + e^x), without overflow. -ln sigmoid(x) is softplus(-x)."""
    return _apply("softplus", x)
