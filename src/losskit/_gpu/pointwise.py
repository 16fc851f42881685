"""The one kernel of all pointwise programs."""

from functools import cache
from typing import Any

import triton
import triton.language as tl

from losskit._expr.program import Program
from losskit._gpu import arguments
from losskit._gpu.source import Source

BLOCK, WARPS = 2048, 8


@cache
def pointwise_function(program: Program) -> Any:
    """It returns a tuple of the program's outputs."""
    source = Source("prediction", "target", "parameter")
    source.names |= {node: name for name, node in program.inputs.items()}
    # An output may be a constant.
    outputs = (f"tl.broadcast({source.value(o)}, prediction)[0]," for o in program.kernel_outputs)
    source.line(f"return {' '.join(outputs)}")
    return source.compiled()


@triton.jit
def _load(array: tl.tensor, places: tl.tensor, size: tl.tensor) -> tl.tensor:
    """A mask would narrow every load, so only the last block has one."""
    if tl.program_id(0) < size // places.shape[0]:
        values = tl.load(array + places)
    else:
        values = tl.load(array + places, places < size, 0)
    return values


@triton.jit
def _store(array: tl.tensor, places: tl.tensor, size: tl.tensor, values: tl.tensor) -> None:
    if tl.program_id(0) < size // places.shape[0]:
        arguments.store_rounded(array + places, values, None)
    else:
        arguments.store_rounded(array + places, values, places < size)


@triton.jit
def _load_spread(
    array: tl.tensor, places: tl.tensor, size: tl.tensor, run: tl.tensor, length: tl.tensor
) -> tl.tensor:
    """Each of `length` numbers stands for `run` places in turn, and then they start again."""
    if run is None:
        values = _load(array, places, size)
    else:
        values = tl.load(array + places // run % length, places < size, 0)
    return values


@triton.jit(
    do_not_specialize=["size", "weight_run", "weight_length", "parameter_run", "parameter_length"],
    do_not_specialize_on_alignment=["upstream", "divisor"],
)
def pointwise(
    prediction: tl.tensor,
    target: tl.tensor,
    weight: tl.tensor,
    parameter: tl.tensor,
    losses: tl.tensor,
    gradient: tl.tensor,
    value: tl.tensor,
    record: tl.tensor,
    upstream: tl.tensor,
    divisor: tl.tensor,
    latest: tl.tensor,
    fraction: tl.tensor,
    uniforms: tl.tensor,
    size: tl.tensor,
    weight_run: tl.tensor,
    weight_length: tl.tensor,
    parameter_run: tl.tensor,
    parameter_length: tl.tensor,
    PROGRAM: tl.constexpr,
    REVISED: tl.constexpr,
    REAL: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Absent arguments are None. See `arguments.py` for `value` to `fraction`."""
    if latest is not None:  # noqa: SIM102
        if arguments.is_saved(upstream, record, latest):
            return
    # 64-bit only if `size` is, since dividing those is slow.
    places = (tl.program_id(0) + size * 0) * BLOCK + tl.arange(0, BLOCK)
    x, t = _load(prediction, places, size).to(REAL), _load(target, places, size).to(REAL)
    option = None
    if parameter is not None:
        option = _load_spread(parameter, places, size, parameter_run, parameter_length).to(REAL)
    loss, derivative = PROGRAM(x, t, option, uniforms, REAL)

    actual, total = arguments.read_scaling(record, upstream, divisor, latest)
    of_loss, of_gradient = arguments.scales(actual, total, fraction)
    derivative = tl.where(of_gradient == 0, 0.0, derivative)
    if weight is None:
        factor = of_gradient.to(REAL)
    else:
        weights = _load_spread(weight, places, size, weight_run, weight_length)
        # Weights are brought near 1, so that under a mean only their ratios have to fit.
        lift, inverse = arguments.power_of_two(
            tl.where(total == 1, 1.0, of_loss * size), weights.dtype
        )
        weights, of_loss = arguments.scaled(weights, lift, REAL), of_loss * inverse
        loss, derivative = (
            tl.where(weights == 0, 0.0, loss),
            tl.where(weights == 0, 0.0, derivative),
        )
        factor = (of_gradient * inverse).to(REAL) * weights

    if gradient is not None:
        derivative *= factor
        if latest is not None:
            saved, ratio = _load(gradient, places, size).to(REAL), actual / tl.load(record)
            ratio = tl.full((1,), ratio.to(REAL), REAL)
            derivative = REVISED(derivative, saved, ratio, None, REAL)[0]
        _store(gradient, places, size, derivative)
    if losses is not None:
        _store(losses, places, size, loss if weight is None else loss * weights)
    if value is not None:
        # Dividing first keeps a total within its type if the mean is.
        share = of_loss if REAL == tl.float64 else 1 / BLOCK  # noqa: SIM300
        parts = loss * (share if weight is None else weights * share)
        part = tl.sum(tl.where(places < size, parts, 0.0))
        if REAL != tl.float64:  # noqa: SIM300
            part = part.to(tl.float64) * (of_loss * BLOCK)
        arguments.deliver(part, value, record, actual, total)
