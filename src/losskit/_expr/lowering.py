"""Rewrite a graph in the few operations that a back end implements.

Kernels are left with the operators, `where`, `abs`, `sqrt`, `exp`, `expm1`, `log`, `log1p`,
`pow`, `precise_log` and the series.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from losskit._expr.graph import (
    Expr,
    Level,
    Operand,
    apply,
    evaluate,
    is_constant,
    is_op,
    level_of,
    rebuilt,
)
from losskit.ops import exp, expm1, log1p, sqrt, where

# Each takes an operation's arguments. It returns a replacement, or None to keep the operation.
Rules: TypeAlias = Mapping[str, Callable[..., Any]]

_LARGEST_MULTIPLIED_POWER = 16


def lowered(outputs: Iterable[Operand], rules: Rules) -> list[Operand]:
    """The rules also apply to what they produce."""
    done: dict[Expr, Operand] = {}

    def lower(node: Expr, *args: Operand) -> Operand:
        result = rebuilt(node, *args)
        if isinstance(result, Expr) and result.op in rules:
            replacement = rules[result.op](*result.args)
            if replacement is not None:
                return evaluate([replacement], lower, done)[0]
        return result

    return evaluate(outputs, lower, done)


def _by_sign(x: Expr) -> tuple[Expr, Expr]:
    """Whether x is positive, and -|x|. Both take the same side at 0, and x shares them with -x."""
    if is_op(x, "neg"):
        inner: Any = x.args[0]
        return ~(inner > 0), -apply("magnitude", inner)
    return x > 0, -apply("magnitude", x)


def _sigmoids(x: Expr) -> tuple[Expr, Expr]:
    """sigmoid(|x|) and sigmoid(-|x|), each to full relative precision."""
    odds = exp(_by_sign(x)[1])
    likelier = 1 / (1 + odds)
    return likelier, odds * likelier


def _softplus(x: Expr) -> Expr:
    is_positive, exponent = _by_sign(x)
    return where(is_positive, x, 0.0) + log1p(exp(exponent))


def _tanh(x: Expr) -> Expr:
    is_positive, exponent = _by_sign(2 * x)
    negative = expm1(exponent) * _sigmoids(2 * x)[0]
    return where(is_positive, -negative, negative)


def _clip(x: Operand, low: Operand, high: Operand) -> Operand:
    raised = x if is_constant(low, -math.inf) else where(x < low, low, x)
    return raised if is_constant(high, math.inf) else where(raised > high, high, raised)


# A framework's own derivatives of these forms are accurate too, at 0 and in both tails.
COMPOSITES: Rules = {
    "sigmoid": lambda x: where(_by_sign(x)[0], *_sigmoids(x)),
    "sigmoid_derivative": lambda x: math.prod(_sigmoids(x)),
    "softplus": _softplus,
    "tanh": _tanh,
    "clip": _clip,
}


def precise_log_by_log1p(x: Expr, excess: Expr) -> Expr:
    """Below 1 this takes the logarithm of 1 / x, since `log1p` magnifies errors near -1."""
    size = log1p(apply("magnitude", excess / where(excess > 0, 1.0, x)))
    return where(excess > 0, size, -size)


def _extreme(op: str, a: Operand, b: Operand) -> Operand:
    """A NaN on either side stays."""
    if level_of(a) < level_of(b):
        a, b = b, a
    takes_b = b < a if op == "minimum" else a < b
    return where(takes_b if level_of(b) == Level.UNIFORM else takes_b | (b != b), b, a)


def _constant_power(base: Expr, exponent: Operand) -> Operand | None:
    if not isinstance(exponent, float) or abs(exponent) > _LARGEST_MULTIPLIED_POWER:
        return None
    if not (2 * exponent).is_integer():
        return None
    if exponent == -0.5:
        return 1 / sqrt(base)
    if exponent < 0:
        return (1 / base) ** -exponent
    if not exponent.is_integer():
        return base ** (exponent - 0.5) * sqrt(base)
    return base ** (exponent - 1) * base if exponent % 2 else (base * base) ** (exponent / 2)


FOR_KERNELS: Rules = {
    **COMPOSITES,
    "magnitude": abs,
    "minimum": lambda a, b: _extreme("minimum", a, b),
    "maximum": lambda a, b: _extreme("maximum", a, b),
    "pow": _constant_power,
    "weighted": lambda weight, x: where(weight == 0, 0.0, weight * x),
    "stop_gradient": lambda x: x,
    "with_derivative": lambda value, _x, _derivative: value,
    "is_max": lambda x, top: x == top,
}
