"""Branch-free exponentials and logarithms, good to a few units in the last place.

Each is told the interval in which its argument lies, and leaves out the cases that cannot arise. A
NaN gives a NaN, and exponentials near the smallest normal number may flush to 0.
`tools/fit_polynomials.py` fits the coefficients.
"""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from losskit._cpu.simd.vector import Operand, Vector, at_least, at_most, floor, fma, select
from losskit._expr.bounds import Interval
from losskit._expr.series import Series

_LN2 = math.log(2)
# ln 2 in two parts. The first is short enough that its product with any exponent is exact.
_LN2_HIGH = 22713 / 2**15
_LN2_LOW = 1.4286068203094173e-06


@dataclass(frozen=True)
class _Format:
    integer: type[np.signedinteger[Any]]
    mantissa_bits: int
    bias: int
    # Beyond this size, subtracting the maximum from a logit that matters is exact (Sterbenz).
    exact_subtraction: float
    exp_tail: tuple[float, ...]
    log_tail: tuple[float, ...]

    @property
    def rounder(self) -> float:
        """Adding this rounds to a whole number, and leaves it in the low bits."""
        return 1.5 * 2.0**self.mantissa_bits


# fmt: off
_FORMATS = {
    4: _Format(
        np.int32, 23, 127, 220.0,
        exp_tail=(0.0013926176, 0.008363173, 0.041666556, 0.16666578, 0.5),
        log_tail=(0.2957995, 0.3998878, 0.66666687),
    ),
    8: _Format(
        np.int64, 52, 1023, 1500.0,
        exp_tail=(
            2.5100375832561234e-08, 2.7620075879983367e-07, 2.7557268480310024e-06,
            2.4801521322368692e-05, 0.00019841269863040545, 0.0013888888917196719,
            0.008333333333330065, 0.041666666666624164, 0.16666666666666669, 0.5000000000000001,
        ),
        log_tail=(
            0.14616449685043406, 0.15331721600556042, 0.18182889125261723, 0.2222221113479508,
            0.28571428625975487, 0.39999999999899505, 0.666666666666667,
        ),
    ),
}
# fmt: on

# Binary places by which `relative_exp` lifts its results, so that many terms too small to be
# normal numbers still add up to one that is.
_HEADROOM = 20
# No exponential overflows below this, in either type.
_SAFE_EXPONENT = 80.0
# Logarithms scale larger arguments down by some binary places, so that their inverses are normal.
_HUGE, _HUGE_PLACES = 2.0**100, 16


def _format(x: Vector) -> _Format:
    return _FORMATS[x.dtype.itemsize]


def _polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    """Highest power first. Terms are taken in pairs, which halves the chain of waiting steps."""
    odd = len(coefficients) % 2
    pairs = [fma(x, *coefficients[n : n + 2]) for n in range(odd, len(coefficients), 2)]
    square = x * x
    return reduce(
        lambda total, pair: fma(total, square, pair), [*map(x.like, coefficients[:odd]), *pairs]
    )


def _halving(form: _Format, halvings: Operand) -> tuple[Any, Any]:
    """The two constants with which `_exp_parts` divides its result by 2^halvings."""
    # At the first, the exponent field of the result comes out as 0, and so does the result.
    return (halvings - form.bias) * _LN2, form.rounder + form.bias - halvings


def _exp_parts(x: Vector, lowest: Operand, rounder: Operand) -> tuple[Vector, Vector]:
    """(scale, excess), such that e^x = scale * (1 + excess)."""
    form = _format(x)
    x = at_least(x, lowest)
    rounded = fma(x, 1 / _LN2, rounder)
    doublings = rounded - rounder
    r = fma(doublings, -_LN2_LOW, fma(doublings, -_LN2_HIGH, x))
    scale = (rounded.view(form.integer) << form.mantissa_bits).view(x.dtype)
    return scale, fma(r * r, _polynomial(r, form.exp_tail), r)


def _exp_plus(x: Vector, bounds: Interval, offset: float) -> Vector:
    """e^x + offset."""
    form = _format(x)
    if bounds[1] <= _SAFE_EXPONENT:
        scale, excess = _exp_parts(x, *_halving(form, 0))
        return fma(scale, excess, scale + offset if offset else scale)
    # Half the result always has a finite scale. Doubling it overflows where the result should.
    scale, excess = _exp_parts(at_most(x, (form.bias + 1.25) * _LN2), *_halving(form, 1))
    return 2 * fma(scale, excess, scale + offset / 2 if offset else scale)


def exp(x: Vector, bounds: Interval) -> Vector:
    return _exp_plus(x, bounds, 0.0)


def expm1(x: Vector, bounds: Interval) -> Vector:
    return _exp_plus(x, bounds, -1.0)


def series(x: Vector, terms: Series) -> Vector:
    step = x if terms.has_odd_powers else x * x
    return x * x * _polynomial(step, terms.highest_first(x.dtype.itemsize))


def exp_origin(top: Vector) -> tuple[Vector, Vector, Vector]:
    """What `relative_exp` takes out of numbers up to `top`: a shift, then a power of two.

    Rounding x - top would cost up to 64 units in the last place of float32. So a small `top` is
    taken out as a power of two, and only a large one is subtracted, which is then exact.
    """
    form = _format(top)
    top = nearest_finite(top)
    shift = select(abs(top) < form.exact_subtraction, 0.0, top)
    halvings = fma(top - shift, 1 / _LN2, form.rounder) - (form.rounder + _HEADROOM)
    return shift, *_halving(form, halvings)


def relative_exp(x: Vector, shift: Vector, lowest: Vector, rounder: Vector) -> Vector:
    """e^(x - top) for x <= top, times a factor near 2^20 that depends on `top` alone."""
    scale, excess = _exp_parts(x - shift, lowest, rounder)
    return fma(scale, excess, scale)


def nearest_finite(x: Vector) -> Vector:
    largest = float(np.finfo(x.dtype).max)
    return at_most(at_least(x, -largest), largest)


def _binade(x: Vector) -> tuple[Vector, Vector]:
    """(k, 2^-k), for the whole number k that brings x / 2^k nearest to 1."""
    form = _format(x)
    one = int(np.array(1.0, x.dtype).view(form.integer))
    root_half = int(np.array(math.sqrt(0.5), x.dtype).view(form.integer))
    exponent = (x.view(form.integer) + (one - root_half)) & -(1 << form.mantissa_bits)
    rounder = x.like(form.rounder)
    biased = ((exponent >> form.mantissa_bits) | rounder.view(form.integer)).view(x.dtype)
    return biased - (form.rounder + form.bias), (2 * one - exponent).view(x.dtype)


def _log_near_one(excess: Vector) -> Vector:
    """ln(1 + excess), for 1 + excess between 1 / sqrt(2) and sqrt(2)."""
    s = excess / (2 + excess)
    tail = _polynomial(s * s, _format(s).log_tail)
    # 2 s = excess - s * excess, which keeps the rounding of s out of the leading term.
    return fma(s, fma(s * s, tail, -excess), excess)


def _scaled_down(x: Vector, bounds: Interval) -> tuple[Vector, Vector | None]:
    """x, or a fraction of it, and the binary places that it has lost."""
    if bounds[1] <= _HUGE:
        return x, None
    is_huge = x > _HUGE
    return select(is_huge, x * 2.0**-_HUGE_PLACES, x), select(is_huge, x.like(_HUGE_PLACES), 0.0)


def _with_limits(logarithm: Vector, x: Vector, bounds: Interval, pole: float) -> Vector:
    if bounds[1] > _HUGE:
        logarithm = select(x == math.inf, math.inf, logarithm)
    if bounds[0] <= pole:
        logarithm = select(x == pole, -math.inf, logarithm)
    return select(x < pole, math.nan, logarithm) if bounds[0] < pole else logarithm


def _log_parts(x: Vector, bounds: Interval) -> tuple[Vector, Vector]:
    """(k, rest), such that ln x = k ln 2 + rest, for a finite x above 0."""
    x, lost = _scaled_down(x, bounds)
    lift = _format(x).mantissa_bits
    subnormal = x < float(np.finfo(x.dtype).smallest_normal)
    x = select(subnormal, x * 2.0**lift, x)
    k, inverse = _binade(x)
    k = select(subnormal, k - lift, k)
    return k if lost is None else k + lost, _log_near_one(fma(x, inverse, -1.0))


def log(x: Vector, bounds: Interval) -> Vector:
    k, rest = _log_parts(x, bounds)
    return _with_limits(fma(k, _LN2, rest), x, bounds, 0.0)


def log1p(x: Vector, bounds: Interval) -> Vector:
    scaled, lost = _scaled_down(x, bounds)
    k, inverse = _binade(1 + scaled)
    rest = _log_near_one(fma(scaled, inverse, inverse - 1))
    return _with_limits(fma(k if lost is None else k + lost, _LN2, rest), x, bounds, -1.0)


def precise_log(x: Vector, excess: Vector) -> Vector:
    """ln(x) of a positive normal number, with `excess` in the place of x - 1 near 1."""
    k, inverse = _binade(x)
    return fma(k, _LN2, _log_near_one(select(k == 0, excess, fma(x, inverse, -1.0))))


def power(base: Vector, exponent: Vector, bounds: Interval) -> Vector:
    """`bounds` are the base's. A single exponent may be float64, and is then not rounded."""
    size, size_bounds = abs(base), (0.0, max(bounds[1], -bounds[0]))
    k, rest = _log_parts(size, size_bounds)
    # The logarithm's absolute error is the result's relative error, so it is kept in float64.
    logarithm = _with_limits(fma(k.astype(np.float64), _LN2, rest), size, size_bounds, 0.0)
    logarithm = at_most(at_least(logarithm * exponent, -1e4), 1e4)
    high = logarithm.astype(base.dtype)
    result = exp(high, (-1e4, 1e4)) * (1 + (logarithm - high).astype(base.dtype))
    if bounds[0] < 0:
        parity = exponent - 2 * floor(exponent / 2)
        sign = select(parity == 0, parity.like(1), select(parity == 1, parity.like(-1), math.nan))
        result = select(base < 0, result * base.like(sign), result)
    return select(exponent == 0, 1.0, result)
