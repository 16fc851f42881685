"""The operations of a graph in Triton, for float32 and float64, over the whole number line.

They need nothing of CUDA's own mathematics library that Triton's interpreter lacks.
"""

import math

import triton
import triton.language as tl

_LOG2_E = tl.constexpr(math.log2(math.e))
# ln 2 in two parts. The first is short enough that its product with any exponent is exact.
_LN2_HIGH, _LN2_LOW = tl.constexpr(22713 / 2**15), tl.constexpr(1.4286068203094173e-06)
# e^x is 0 in float32 below this.
_LOWEST = tl.constexpr(-104.0)
_INVERSE_FACTORIALS = tl.constexpr(tuple(1 / math.factorial(n) for n in range(15)))
# As float32.
_BITS_OF_ROOT_HALF = tl.constexpr(0x3F3504F3)


@triton.jit
def _exp_of_sum(x: tl.tensor, small: tl.tensor, CAN_OVERFLOW: tl.constexpr) -> tl.tensor:
    """The hardware's e^x rounds x / ln 2, and so loses up to 60 units in the last place."""
    doublings = tl.floor(x * _LOG2_E + 0.5)
    if CAN_OVERFLOW:
        doublings = tl.minimum(doublings, 127.0)
    remainder = x - doublings * _LN2_HIGH - doublings * _LN2_LOW
    if small is not None:
        remainder += small
    return tl.where(x < _LOWEST, 0.0, tl.exp2(remainder * _LOG2_E) * tl.exp2(doublings))


@triton.jit
def exp(x: tl.tensor, CAN_OVERFLOW: tl.constexpr) -> tl.tensor:
    return tl.exp(x) if x.dtype == tl.float64 else _exp_of_sum(x, None, CAN_OVERFLOW)


@triton.jit
def shifted_exp(x: tl.tensor, top: tl.tensor) -> tl.tensor:
    """e^(x - top), for x up to top."""
    shifted = x - top
    if x.dtype == tl.float64:
        result = tl.exp(shifted)
    else:
        # Knuth's two-sum recovers what the subtraction rounded away.
        back = shifted - x
        result = _exp_of_sum(shifted, (x - (shifted - back)) - (top + back), False)
    return result


@triton.jit
def expm1(x: tl.tensor, CAN_OVERFLOW: tl.constexpr) -> tl.tensor:
    # Taylor's series near 0, where the subtraction would cancel.
    terms: tl.constexpr = 14 if x.dtype == tl.float64 else 7
    series = tl.full(x.shape, _INVERSE_FACTORIALS[terms], x.dtype)
    for power in tl.static_range(terms - 1, 0, -1):
        series = series * x + _INVERSE_FACTORIALS[power]
    return tl.where(tl.abs(x) < 0.35, x * series, exp(x, CAN_OVERFLOW) - 1)


@triton.jit
def polynomial(x: tl.tensor, FLOAT32: tl.constexpr, FLOAT64: tl.constexpr) -> tl.tensor:
    """The coefficients for each type, highest power first."""
    terms: tl.constexpr = FLOAT64 if x.dtype == tl.float64 else FLOAT32
    total = tl.full(x.shape, terms[0], x.dtype)
    for n in tl.static_range(1, len(terms)):
        total = total * x + terms[n]
    return total


@triton.jit
def log(x: tl.tensor) -> tl.tensor:
    if x.dtype == tl.float64:
        result = tl.log(x)
    else:
        normal, doublings = _as_normal(x)
        result = tl.log(normal) - doublings * (1 / _LOG2_E)
    return result


@triton.jit
def log1p(x: tl.tensor, CAN_BE_INFINITE: tl.constexpr) -> tl.tensor:
    rounded = 1 + x
    lost = (x - (rounded - 1)) / rounded
    if CAN_BE_INFINITE:
        lost = tl.where(lost == lost, lost, 0.0)
    return tl.log(rounded) + lost


@triton.jit
def sqrt(x: tl.tensor) -> tl.tensor:
    if x.dtype == tl.float64:
        result = tl.sqrt(x)
    else:
        normal, doublings = _as_normal(x)
        result = tl.sqrt(normal) * tl.where(doublings == 0, 1.0, 2.0**-16)
    return result


@triton.jit
def _as_normal(x: tl.tensor) -> tl.tensor:
    """x times 2^n, and n. The hardware's functions take a subnormal float32 for 0."""
    is_subnormal = tl.abs(x) < 2.0**-126
    return tl.where(is_subnormal, x * 2.0**32, x), tl.where(is_subnormal, 32.0, 0.0)


@triton.jit
def power(
    base: tl.tensor, exponent: tl.tensor, lost: tl.tensor, CAN_BE_NEGATIVE: tl.constexpr
) -> tl.tensor:
    """`lost` is what rounding to float32 took from the exponent."""
    size = tl.abs(base)
    if base.dtype == tl.float64:
        result = tl.exp(tl.log(size) * exponent)
    else:
        result = _float32_power(size, exponent, lost)
    result = tl.where((exponent == 0) | (size == 1), 1.0, result)
    if CAN_BE_NEGATIVE:
        half = exponent * 0.5
        is_odd = tl.floor(half) != half
        is_undefined = (tl.floor(exponent) != exponent) & (size < float("inf"))
        signed = tl.where(is_odd & (tl.floor(exponent) == exponent), -result, result)
        result = tl.where(base < 0, tl.where(is_undefined, float("nan"), signed), result)
    return result


@triton.jit
def _float32_power(size: tl.tensor, exponent: tl.tensor, lost: tl.tensor) -> tl.tensor:
    """The logarithm's absolute error is the result's relative error, so its whole part is exact."""
    normal, doublings = _as_normal(size)
    bits = normal.to(tl.int32, bitcast=True)
    scale = (bits - _BITS_OF_ROOT_HALF) >> 23
    fraction = tl.log2((bits - (scale << 23)).to(tl.float32, bitcast=True))
    whole = scale.to(tl.float32) - doublings
    whole = tl.where(size == 0, float("-inf"), tl.where(size < float("inf"), whole, size))
    rough = exponent * (whole + fraction)

    # The exponent's first 12 bits, whose product with `whole` is exact.
    short = (exponent.to(tl.int32, bitcast=True) & -4096).to(tl.float32, bitcast=True)
    rounded = tl.minimum(tl.floor(rough + 0.5), 127.0)
    remainder = (short * whole - rounded) + (exponent - short + lost) * whole + exponent * fraction
    return tl.where(tl.abs(rough) < 150, tl.exp2(remainder) * tl.exp2(rounded), tl.exp2(rough))


@triton.jit
def with_sign(size: tl.tensor, x: tl.tensor) -> tl.tensor:
    """A float32 with the sign of another."""
    sign = x.to(tl.int32, bitcast=True) & -(2**31)
    return (size.to(tl.int32, bitcast=True) | sign).to(tl.float32, bitcast=True)
