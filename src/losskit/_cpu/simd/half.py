"""The 16-bit float types, to and from float32. Results are rounded to nearest, ties to even."""

import numpy as np
from llvmlite import ir

from losskit._cpu.simd.processor import CONVERTS_FLOAT16, ROUNDS_TO_BFLOAT16
from losskit._cpu.simd.vector import Vector, at_least, at_most, llvm_type, select

_MANTISSA_GAP = 23 - 10
_BIAS_GAP = (127 - 15) << 23
_SIGN, _INFINITY, _NAN, _SMALLEST_NORMAL = 0x8000, 0x7C00, 0x7E00, 0x0400


class _BFloat(ir.Type):  # type: ignore[misc]
    """LLVM has this type, but llvmlite has no name for it."""

    def _to_string(self) -> str:
        return "bfloat"


def from_bfloat16(stored: Vector) -> Vector:
    return (stored.astype(np.int32) << 16).view(np.float32)


def to_bfloat16(number: Vector) -> Vector:
    """Subnormal numbers may flush to 0."""
    number = number.astype(np.float32)
    if ROUNDS_TO_BFLOAT16 and number.lanes:
        rounded = number.builder.fptrunc(number.value, ir.VectorType(_BFloat(), number.lanes))
        return number.holding(rounded).view(np.uint16)
    bits = number.view(np.int32)
    # Rounding could carry a NaN over into the sign.
    carried: Vector = select(number != number, -1, bits + 0x7FFF + ((bits >> 16) & 1))
    return (carried >> 16).astype(np.uint16)


def _halves(lanes: int | None) -> ir.Type:
    return ir.HalfType() if lanes is None else ir.VectorType(ir.HalfType(), lanes)


def from_half(stored: Vector) -> Vector:
    if CONVERTS_FLOAT16:
        halves = stored.builder.bitcast(stored.value, _halves(stored.lanes))
        singles = llvm_type(np.dtype(np.float32), stored.lanes)
        return stored.holding(stored.builder.fpext(halves, singles), np.float32)
    bits = stored.astype(np.int32)
    size = bits & (_SIGN - 1)
    normal = (size << _MANTISSA_GAP) + _BIAS_GAP
    normal = select(size >= _INFINITY, normal + _BIAS_GAP, normal)
    subnormal = (size.astype(np.float32) * 2.0**-24).view(np.int32)
    magnitude: Vector = select(size < _SMALLEST_NORMAL, subnormal, normal)
    return (magnitude | ((bits & _SIGN) << 16)).view(np.float32)


def to_half(number: Vector) -> Vector:
    number = number.astype(np.float32)
    if CONVERTS_FLOAT16:
        halves = number.builder.fptrunc(number.value, _halves(number.lanes))
        return number.holding(halves).view(np.uint16)
    size = at_most(abs(number), 2.0**16)
    exponent = at_least(size, 2.0**-14).view(np.int32) & 0x7F800000
    # Adding a number 2^13 times as large makes the processor round at float16's last place.
    rounder = exponent + (_MANTISSA_GAP << 23)
    mantissa = (size + rounder.view(np.float32)).view(np.int32) - rounder
    # The mantissa's leading 1 lands in the exponent field, so that field starts one lower.
    bits = ((exponent - _BIAS_GAP) >> _MANTISSA_GAP) - _SMALLEST_NORMAL + mantissa
    magnitude: Vector = select(number != number, _NAN, bits)
    return (magnitude | ((number.view(np.int32) >> 16) & _SIGN)).astype(np.uint16)
