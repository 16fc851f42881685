"""What the formula of a `custom_loss` can use besides arithmetic, `**` and comparisons.

The names are NumPy's. Each function is accurate over the whole number line, and so are its
derivatives. Outside a formula they take numbers and NumPy arrays.

>>> from losskit import ops
>>> ops.softplus(-40.0)
4.248354255291589e-18
"""

from typing import Any

import numpy as np

from losskit._expr.graph import Expr, Operand, apply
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


def _apply(op: str, *arguments: Any) -> Expr:
    for argument in arguments:
        if type(argument) is Expr:
            return apply(op, *arguments)
    return compute(op, *map(np.asarray, arguments))


def where(condition: Operand, if_true: Operand, if_false: Operand) -> Expr:
    """Choose for each element. An infinity or NaN on the side not chosen leaves no trace."""
    return _apply("where", condition, if_true, if_false)


def minimum(a: Operand, b: Operand) -> Expr:
    """The smaller of two. At a tie, each gets half of the gradient."""
    return _apply("minimum", a, b)


def maximum(a: Operand, b: Operand) -> Expr:
    """The larger of two. At a tie, each gets half of the gradient."""
    return _apply("maximum", a, b)


def clip(x: Operand, low: Operand | None, high: Operand | None) -> Expr:
    """`x`, limited to the range from `low` to `high`. Its gradient at either end is 1."""
    return _apply("clip", x, -np.inf if low is None else low, np.inf if high is None else high)


def abs(x: Operand) -> Expr:
    """|x|. Its gradient at 0 is 0."""
    return _apply("abs", x)


def sqrt(x: Operand) -> Expr:
    """The square root, or NaN below 0."""
    return _apply("sqrt", x)


def exp(x: Operand) -> Expr:
    """e^x."""
    return _apply("exp", x)


def expm1(x: Operand) -> Expr:
    """e^x - 1, which keeps its digits near 0."""
    return _apply("expm1", x)


def log(x: Operand) -> Expr:
    """The natural logarithm, or NaN below 0."""
    return _apply("log", x)


def log1p(x: Operand) -> Expr:
    """ln(1 + x), which keeps its digits near 0."""
    return _apply("log1p", x)


def tanh(x: Operand) -> Expr:
    """The hyperbolic tangent."""
    return _apply("tanh", x)


def sigmoid(x: Operand) -> Expr:
    """1 / (1 + e^-x). For 1 - sigmoid(x), which rounds to 0, write sigmoid(-x)."""
    return _apply("sigmoid", x)


def softplus(x: Operand) -> Expr:
    """ln(1 + e^x), without overflow. -ln sigmoid(x) is softplus(-x)."""
    return _apply("softplus", x)
