"""The one kernel of all pointwise losses."""

import triton
import triton.language as tl

from losskit._gpu.arguments import from_bits, is_saved, rescaling, revised, scales, store_rounded

BLOCK, WARPS = 2048, 8


@triton.jit
def _load(pointers: tl.tensor, inside: tl.tensor, is_whole: tl.tensor) -> tl.tensor:
    """A mask would narrow every load, unless the size happens to be a multiple of 16."""
    if is_whole:  # noqa: SIM108
        values = tl.load(pointers)
    else:
        values = tl.load(pointers, inside, 0)
    return values


@triton.jit
def _store(pointers: tl.tensor, values: tl.tensor, inside: tl.tensor, is_whole: tl.tensor) -> None:
    if is_whole:
        store_rounded(pointers, values, None)
    else:
        store_rounded(pointers, values, inside)


@triton.jit
def _load_spread(
    array: tl.tensor, run: tl.tensor, length: tl.tensor, places: tl.tensor, inside: tl.tensor
) -> tl.tensor:
    """Each of `length` numbers stands for `run` places in turn, and then they start again."""
    if run is not None:
        places = places // run % length
    return tl.load(array + places, inside, 0)


@triton.jit
def _power_of_two(number: tl.tensor) -> tl.tensor:
    """The normal float32 power of two nearest below a float64's size, and its inverse."""
    exponent = (number.to(tl.int64, bitcast=True) >> 52 & 2047) - 1023
    exponent = tl.minimum(tl.maximum(exponent, -126), 126)
    power, inverse = (1023 + exponent) << 52, (1023 - exponent) << 52
    return power.to(tl.float64, bitcast=True), inverse.to(tl.float64, bitcast=True)


@triton.jit
def pointwise(
    prediction: tl.tensor,
    target: tl.tensor,
    weight: tl.tensor,
    parameter: tl.tensor,
    losses: tl.tensor,
    gradient: tl.tensor,
    upstream: tl.tensor,
    expected: tl.tensor,
    latest: tl.tensor,
    divisor: tl.tensor,
    fraction: tl.tensor,
    size: tl.tensor,
    weight_run: tl.tensor,
    weight_length: tl.tensor,
    parameter_run: tl.tensor,
    parameter_length: tl.tensor,
    first_option: tl.tensor,
    second_option: tl.tensor,
    FORMULA: tl.constexpr,
    OPTIONS: tl.constexpr,
    PROBABILITIES: tl.constexpr,
    REDUCED: tl.constexpr,
    REAL: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """If `REDUCED`, `losses` gets each block's part of the result. Absent arguments are None."""
    if expected is not None:  # noqa: SIM102
        if is_saved(upstream, expected, latest):
            return
    block = tl.program_id(0)
    # 64-bit only if `size` is, since dividing those is slow.
    places = (block + size * 0) * BLOCK + tl.arange(0, BLOCK)
    inside, is_whole = places < size, block < size // BLOCK
    x = _load(prediction + places, inside, is_whole).to(REAL)
    t = _load(target + places, inside, is_whole).to(REAL)

    first, second = first_option, second_option
    if parameter is not None:
        first = _load_spread(parameter, parameter_run, parameter_length, places, inside).to(REAL)
    elif first_option is not None:
        first = from_bits(first_option, REAL)
    if second_option is not None:
        second = from_bits(second_option, REAL)
    if OPTIONS == 0:
        loss, slope = FORMULA(x, t)
    elif OPTIONS == 1:
        loss, slope = FORMULA(x, t, first)
    else:
        loss, slope = FORMULA(x, t, first, second)
    if PROBABILITIES:
        is_valid = (x >= 0) & (x <= 1) & (t >= 0) & (t <= 1)
        loss, slope = (
            tl.where(is_valid, loss, float("nan")),
            tl.where(is_valid, slope, float("nan")),
        )

    of_loss, of_slope = scales(upstream, divisor, fraction)
    factor = of_slope.to(REAL)
    slope = tl.where(of_slope == 0, 0.0, slope)
    if weight is not None:
        weights = _load_spread(weight, weight_run, weight_length, places, inside).to(REAL)
        if divisor is not None:
            # Weights are brought near 1, so that under a mean only their ratios have to fit.
            lift, inverse = _power_of_two(of_loss * size)
            weights *= lift.to(REAL)
            of_loss, factor = of_loss * inverse, (of_slope * inverse).to(REAL)
        loss, slope = (
            tl.where(weights == 0, 0.0, loss) * weights,
            tl.where(weights == 0, 0.0, slope),
        )
        factor = factor * weights
    if gradient is not None:
        slope *= factor
        if expected is not None:
            saved = _load(gradient + places, inside, is_whole)
            slope = revised(slope, saved, rescaling(upstream, expected))
        _store(gradient + places, slope, inside, is_whole)
    if losses is not None:
        if REDUCED:
            # Fractions cannot overflow.
            mean = tl.sum(tl.where(inside, loss, 0.0) * (1 / BLOCK))
            tl.store(losses + block, mean.to(tl.float64) * BLOCK * of_loss)
        else:
            _store(losses + places, loss, inside, is_whole)
