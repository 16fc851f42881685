"""Operations that the built-in losses use besides those of `losskit.ops`."""

import math

from losskit._expr.graph import Expr, Operand, apply
from losskit._expr.series import Name
from losskit.ops import where


def weighted(weight: Operand, x: Operand) -> Expr:
    """weight * x, where a weight of 0 gives 0 even if x is infinite."""
    return apply("weighted", weight, x)


def stop_gradient(x: Operand) -> Expr:
    """x, with a derivative of 0."""
    return apply("stop_gradient", x)


def with_derivative(value: Operand, x: Operand, derivative: Operand) -> Expr:
    """`value`, whose derivative in a finite `x` is the given one, and has none of its own."""
    return apply("with_derivative", stop_gradient(value), x, stop_gradient(derivative))


def magnitude(x: Operand) -> Expr:
    """|x|, differentiated at 0 as -x is, to go with a `where` on x > 0."""
    return apply("magnitude", x)


def series(name: Name, x: Operand) -> Expr:
    """One of the functions in `series.py`. Beyond -1 and 1 the result means nothing."""
    return apply(name, x)


def precise_log(x: Operand, excess: Operand) -> Expr:
    """ln(x) of a positive, finite x. `excess` is x - 1, from before the rounding of x."""
    return apply("precise_log", x, excess)


def is_finite(x: Operand) -> Expr:
    return apply("abs", x) < math.inf


def tiny_power(base: Expr, exponent: Operand) -> Expr:
    """base ** exponent, with finite derivatives where the base is tiny but so are its own.

    The usual second derivative holds base ** (exponent - 2), which overflows.
    """
    if isinstance(exponent, float) and exponent.is_integer():
        return base**exponent
    inverse = 1 / base
    relative = with_derivative(1.0, base, where(is_finite(inverse), inverse, 0.0))
    return stop_gradient(base) ** exponent * relative**exponent
