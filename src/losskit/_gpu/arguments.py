"""What all kernels are given, and how they deliver.

A loss is multiplied by `fraction` and divided by `divisor`, and its gradient is multiplied by
`upstream` too. A reduced loss leaves a float64 `record` of `upstream`, the divisor and each
program's part. A lone program also stores the `value`. Given `latest`, a kernel revises the
gradient that was saved with `record`.
"""

import struct
from typing import TypeAlias

import numpy as np
import triton
import triton.language as tl

from losskit._types import Precision

Number: TypeAlias = tuple[float, float]

# Where the programs' parts start in a record.
FIRST_PART = tl.constexpr(2)
# As on the CPU, an expected `grad_output` stays within this factor of 1.
_LARGEST_EXPECTED = tl.constexpr(2.0**40)


def as_number(value: float, precision: Precision) -> Number:
    """The float32 nearest to `value` and what that lacks, or the halves of a float64's bits.

    Triton rounds floats to float32, and compiles anew for integers of another size or alignment.
    So each half travels in the middle of an odd 64-bit integer.
    """
    if precision is np.float64:
        low, high = struct.unpack("<II", struct.pack("<d", value))
        return 2**40 + 2 * high + 1, 2**40 + 2 * low + 1
    with np.errstate(over="ignore"):
        rounded = float(np.float32(value))
    return rounded, value - rounded if np.isfinite(rounded) else 0.0


@triton.jit
def number(given: tl.tensor, REAL: tl.constexpr) -> tl.tensor:
    if REAL == tl.float64:  # noqa: SIM300
        bits = (given[0] >> 1 << 32) | (given[1] >> 1 & 0xFFFFFFFF)
        result = bits.to(tl.float64, bitcast=True)
    else:
        result = tl.cast(given[0], tl.float32)
    return result


@triton.jit
def is_saved(upstream: tl.tensor, record: tl.tensor, latest: tl.tensor) -> tl.tensor:
    """Whether the forward pass has written this gradient already. If not, `latest` learns."""
    actual = tl.load(upstream).to(tl.float64)
    is_right, size = actual == tl.load(record), tl.abs(actual)
    is_usable = (size * _LARGEST_EXPECTED > 1) & (size < _LARGEST_EXPECTED)
    tl.store(latest, actual, is_usable & ~is_right & (tl.program_id(0) == 0))
    return is_right


@triton.jit
def read_scaling(
    record: tl.tensor, upstream: tl.tensor, divisor: tl.tensor, latest: tl.tensor
) -> tl.tensor:
    """`upstream` and the divisor, in float64."""
    factor, total = tl.full((), 1, tl.float64), tl.full((), 1, tl.float64)
    if upstream is not None:
        factor = tl.load(upstream).to(tl.float64)
    if latest is not None:
        total = tl.load(record + 1)
    elif divisor is not None:
        total = tl.load(divisor).to(tl.float64)
    return factor, total


@triton.jit
def scales(factor: tl.tensor, total: tl.tensor, fraction: tl.tensor) -> tl.tensor:
    """What multiplies each loss, and each gradient.

    A mean over nothing is NaN, with a gradient of 0.
    """
    of_loss = number(fraction, tl.float64) / total
    return tl.where(total == 0, float("nan"), of_loss), tl.where(total == 0, 0.0, of_loss) * factor


@triton.jit
def power_of_two(size: tl.tensor, FOR: tl.constexpr) -> tl.tensor:
    """The power of two nearest below a float64's size, and its inverse.

    Both are normal in float32, unless they are `FOR` float64.
    """
    limit: tl.constexpr = 1022 if FOR == tl.float64 else 126  # noqa: SIM300
    exponent = (size.to(tl.int64, bitcast=True) >> 52 & 2047) - 1023
    exponent = tl.minimum(tl.maximum(exponent, -limit), limit)
    power, inverse = (1023 + exponent) << 52, (1023 - exponent) << 52
    return power.to(tl.float64, bitcast=True), inverse.to(tl.float64, bitcast=True)


@triton.jit
def scaled(weights: tl.tensor, power: tl.tensor, REAL: tl.constexpr) -> tl.tensor:
    """Weights times a `power_of_two` for their type."""
    if weights.dtype == tl.float64:
        result = (weights * power).to(REAL)
    else:
        result = weights.to(REAL) * power.to(REAL)
    return result


@triton.jit
def store_rounded(pointers: tl.tensor, values: tl.tensor, mask: tl.tensor) -> None:
    if pointers.dtype.element_ty != tl.float64:
        # Not every GPU narrows float64 to half precision in one step.
        values = values.to(tl.float32)
    tl.store(pointers, values.to(pointers.dtype.element_ty), mask)


@triton.jit
def deliver(
    part: tl.tensor, value: tl.tensor, record: tl.tensor, factor: tl.tensor, total: tl.tensor
) -> None:
    program = tl.program_id(0)
    tl.store(record, factor, program == 0)
    tl.store(record + 1, total, program == 0)
    tl.store(record + FIRST_PART + program, part)
    store_rounded(value, part, tl.num_programs(0) == 1)
