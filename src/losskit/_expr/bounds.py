"""The interval in which each operation's result lies, unless it is NaN.

Back ends use it to pick cheaper functions, and to leave out guards against infinities.
"""

import math
from typing import TypeAlias

from losskit._expr.numbers import compute

Interval: TypeAlias = tuple[float, float]
UNBOUNDED: Interval = -math.inf, math.inf

_INCREASING = {"add", "minimum", "maximum", "clip", "exp", "expm1", "tanh", "sigmoid", "softplus"}
# A back end may lift a softmax's exponentials by some binary places.
_FIXED = {"bounded_exp": (0.0, 1.0), "shifted_exp": (0.0, 2.0**21), "exp_unit": (1.0, 2.0**21)}
_MOST_CLASSES = 2.0**63
_FIRST_ARGUMENT = {"stop_gradient", "with_derivative", "max", "at_label"}


def bounds_of(op: str, *arguments: Interval) -> Interval:
    (low, high), (lows, highs) = arguments[0], zip(*arguments, strict=True)
    if op in _FIXED:
        return _FIXED[op]
    if op in _FIRST_ARGUMENT:
        return low, high
    if op in _INCREASING or (op in ("sqrt", "log", "log1p") and low >= 0):
        return _hull(compute(op, *lows), compute(op, *highs))
    if op in ("mul", "weighted") or (op == "div" and (lows[1] > 0 or highs[1] < 0)):
        return _hull(*(compute(op, a, b) for a in arguments[0] for b in arguments[1]))
    match op:
        case "neg":
            return -high, -low
        case "sub":
            return _hull(low - highs[1], high - lows[1])
        case "abs" | "magnitude":
            return max(low, -high, 0.0), max(-low, high)
        case "pow" if low >= 0 and lows[1] >= 0 and highs[1] < math.inf:
            return 0.0, compute("pow", max(high, 1.0), highs[1])
        case "pow" if lows[1] == highs[1] and lows[1] % 2 == 0:
            return 0.0, math.inf
        case "where":
            return min(lows[1:]), max(highs[1:])
        case "sum" if low >= 0:
            return 0.0, high * _MOST_CLASSES
    return UNBOUNDED


def _hull(*ends: float) -> Interval:
    return UNBOUNDED if any(map(math.isnan, ends)) else (min(ends), max(ends))
