"""What all kernels are given, and how they deliver."""

import struct

import triton
import triton.language as tl

from losskit._formulas.screens import DISAGREES
from losskit._gpu.formulas import for_triton

# As on the CPU, an expected `grad_output` stays within this factor of 1.
_LARGEST_EXPECTED = tl.constexpr(2.0**40)
_disagrees = for_triton(DISAGREES.evaluate)


def as_bits(option: float | None) -> int | None:
    """Triton would round a float to float32."""
    return None if option is None else struct.unpack("q", struct.pack("d", option))[0]


@triton.jit
def from_bits(bits: tl.tensor, REAL: tl.constexpr) -> tl.tensor:
    return tl.cast(bits, tl.int64).to(tl.float64, bitcast=True).to(REAL)


@triton.jit
def is_saved(upstream: tl.tensor, expected: tl.tensor, latest: tl.tensor) -> tl.tensor:
    """Whether the forward pass has written this gradient already. If not, `latest` learns."""
    actual = tl.load(upstream)
    is_right, size = actual == tl.load(expected), tl.abs(actual)
    is_usable = (size * _LARGEST_EXPECTED > 1) & (size < _LARGEST_EXPECTED)
    tl.store(latest, actual, is_usable & ~is_right & (tl.program_id(0) == 0))
    return is_right


@triton.jit
def scales(upstream: tl.tensor, divisor: tl.tensor, fraction: tl.tensor) -> tl.tensor:
    """What multiplies each loss, and each slope, in float64.

    A mean over nothing is NaN, with a gradient of 0.
    """
    of_loss = from_bits(fraction, tl.float64)
    of_slope = of_loss
    if divisor is not None:
        total = tl.load(divisor).to(tl.float64)
        of_loss = tl.where(total == 0, float("nan"), of_loss / total)
        of_slope = tl.where(total == 0, 0.0, of_loss)
    if upstream is not None:
        of_slope *= tl.load(upstream).to(tl.float64)
    return of_loss, of_slope


@triton.jit
def store_rounded(pointers: tl.tensor, values: tl.tensor, mask: tl.tensor) -> None:
    if pointers.dtype.element_ty != tl.float64:
        # Not every GPU narrows float64 to half precision in one step.
        values = values.to(tl.float32)
    tl.store(pointers, values.to(pointers.dtype.element_ty), mask)


@triton.jit
def rescaling(upstream: tl.tensor, expected: tl.tensor) -> tl.tensor:
    """What the saved gradient has to be multiplied by, in float64."""
    return tl.load(upstream).to(tl.float64) / tl.load(expected).to(tl.float64)


@triton.jit
def revised(recomputed: tl.tensor, saved: tl.tensor, ratio: tl.tensor) -> tl.tensor:
    """The recomputed gradient, or the saved one rescaled where the inputs have changed since.

    The limits are those of `rounding_of` and `largest_rescaling` in `torch/_loss.py`.
    """
    stored: tl.constexpr = saved.dtype
    zero, saved = tl.zeros_like(recomputed), saved.to(recomputed.dtype)
    ratio = zero + ratio.to(recomputed.dtype)
    rescaled = saved * ratio
    if stored == tl.float64:
        epsilon, tiny = zero + 3 * 2.0**-52, zero + 2.0**-1022
    elif stored == tl.float16:
        epsilon, tiny = zero + (2.0**-10 + 2.0**-22), zero + 2.0**-24
        rescaled = tl.where(tl.abs(ratio) > 2, float("nan"), rescaled)
    else:
        epsilon, tiny = zero + (2.0**-stored.fp_mantissa_width + 2.0**-22), zero + 2.0**-126
    has_changed = _disagrees(recomputed, saved, ratio, epsilon, tiny, zero + float("inf"))[0] != 0
    is_comparable = (ratio != 0) & (tl.abs(ratio) < float("inf"))
    return tl.where(has_changed & is_comparable, rescaled, recomputed)
