"""The one loop behind every pointwise loss."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from losskit._cpu.broadcast import STRETCH, spread, stretch_buffer
from losskit._cpu.compiler import jitable
from losskit._cpu.expressions import emit
from losskit._cpu.mean import mean_of, scales_for
from losskit._cpu.simd.basics import FloatType, lane_count, smaller
from losskit._cpu.simd.bridge import lanewise
from losskit._cpu.simd.pointer import first_lanes
from losskit._cpu.simd.subnormals import restore_mode, start_flushing
from losskit._cpu.simd.vector import Vector, as_vector, select
from losskit._cpu.threads.sharing import share_out
from losskit._expr.graph import Expr, from_difference, walk
from losskit._expr.program import Program


@lanewise
def _lanes(precision: FloatType) -> int:
    """Four registers at a time, since one formula's long chain of steps would leave units idle."""
    return 4 * lane_count(precision)


class PointwiseJob(NamedTuple):
    """Absent arrays are None, and the code for them is never generated."""

    program: Program
    precision: FloatType
    # What multiplies the gradient, and each part of the total.
    gradient_scale: Any
    total_scale: Any
    prediction: Any
    target: Any
    uniforms: Any
    # Each is None or an array, with the `steps` of its broadcast if it has one. `parameter` is the
    # option that differs from element to element.
    weight: Any
    weight_steps: Any
    parameter: Any
    parameter_steps: Any
    # The program's two outputs.
    losses: Any
    gradient: Any


def pointwise_entry(program: Program, precision: type[np.floating[Any]]) -> Callable[..., float]:
    def pointwise(
        team: Any, size: int, share: int, divisor: float, upstream: float, operands: Any
    ) -> float:
        job = pointwise_job(program, precision, scales_for(divisor, upstream), operands)
        return mean_of(share_out(team, pointwise_block, job, size, share), divisor)

    return pointwise


@lanewise
def pointwise_job(program: Program, precision: Any, scales: Any, operands: Any) -> PointwiseJob:
    return PointwiseJob(program, precision, *scales, *operands)


@jitable
def pointwise_block(job: PointwiseJob, start: int, stop: int, _worker: int) -> float:
    """Write the losses and gradients of a range of elements, and return their total loss.

    An input outside the formula's domain makes the loss NaN.
    """
    precision, lanes = job.precision, _lanes(job.precision)
    weight_buffer = stretch_buffer(job.weight, job.weight_steps, precision)
    parameter_buffer = stretch_buffer(job.parameter, job.parameter_steps, precision)
    total, mode = 0.0, _start_flushing(job)
    while start < stop:
        end = smaller(start + STRETCH, stop)
        weight = spread(job.weight, job.weight_steps, weight_buffer, precision, start, end)
        parameter = spread(
            job.parameter, job.parameter_steps, parameter_buffer, precision, start, end
        )
        sums = _zeros(job)
        while start + lanes <= end:
            sums = _add_vector(sums, job, weight, parameter, start, None)
            start += lanes
        if start < end:
            sums = _add_vector(sums, job, weight, parameter, start, end - start)
            start = end
        total += _sum_of(sums, job)
    restore_mode(mode)
    return total


@lanewise
def _start_flushing(job: PointwiseJob) -> Any:
    return start_flushing(job.gradient_scale) if job.program.flushes else None


@lanewise
def _zeros(job: PointwiseJob) -> Any:
    return as_vector(job.gradient_scale.builder, 0, np.float64, lane_count(job.precision))


@lanewise
def _sum_of(sums: Vector, job: PointwiseJob) -> Any:
    total = sums.fold(Vector.__add__)
    return total if job.precision == np.float64 else total * (4 * job.total_scale)


@lanewise
def _add_vector(
    sums: Vector, job: PointwiseJob, weights: Any, parameters: Any, at: Any, count: Any
) -> Any:
    precision, lanes = job.precision, _lanes(job.precision)
    arrays = {"prediction": job.prediction, "target": job.target, "parameter": parameters}
    stored = {
        node: (arrays[name] + at).load(lanes, count) for name, node in job.program.inputs.items()
    }
    known = {node: _converted(node, values, precision) for node, values in stored.items()}
    wanted = job.program.kernel_outputs[: 1 if job.gradient is None else 2]
    known |= _integer_differences(walk(wanted), stored, known)
    loss, *gradient = emit(
        wanted, as_vector(sums.builder, 0, precision, lanes), job.uniforms, known
    )

    # Quarters of float32 losses can be added in fours, and their float64 total cannot overflow.
    factor, part = job.gradient_scale, job.total_scale if precision == np.float64 else 0.25
    if weights is not None:
        # In float64, so that under a mean only the weights' ratios have to fit float32.
        weight = (weights + at).load(lanes, count).astype(np.float64)
        loss, *gradient = (select(weight == 0, 0.0, output) for output in (loss, *gradient))
        factor, part = (weight * factor).astype(precision), weight * part

    if job.losses is not None:
        (job.losses + at).store(loss if weights is None else loss * weight, count)
    if job.gradient is not None:
        (job.gradient + at).store(gradient[0] * factor, count)
    if count is not None:
        loss = select(first_lanes(count, lanes), loss, 0.0)
    # Widening costs as much as a cheap formula, so the four registers are added up first.
    step, parts = lane_count(precision), loss * part
    a, b, c, d = (parts.shuffle(range(n, n + step)) for n in range(0, lanes, step))
    return sums + ((a + b) + (c + d))


def _converted(node: Expr, stored: Vector, precision: FloatType) -> Vector:
    if node.bounds == (0, 1) and stored.dtype.kind != "f":
        # Comparing 64-bit integers is much faster than converting them. 2 is out of range.
        return select(stored == 1, 1.0, (stored != 0).astype(precision) * 2)
    return stored.astype(precision)


def _integer_differences(
    nodes: list[Expr], stored: dict[Expr, Vector], converted: dict[Expr, Vector]
) -> dict[Expr, Vector]:
    """A difference of inputs keeps the digits that 64-bit integers lose in float64.

    Times in nanoseconds are such numbers.
    """

    def lost(node: Any) -> Any:
        whole = stored[node]
        if whole.dtype.kind == "f" or whole.dtype.itemsize < 8 or node.bounds == (0, 1):
            return 0.0
        # Without its last 11 bits, any such integer is a float64.
        return (
            (whole & -2048).astype(np.float64) - converted[node] + (whole & 2047).astype(np.float64)
        )

    inputs = {node.name: node for node in stored}
    rules = {node: rule for node in nodes if (rule := from_difference(node))}
    if not rules or converted[x := inputs["prediction"]].dtype != np.float64:
        return {}
    if not isinstance(rest := lost(x) - lost(t := inputs["target"]), Vector):
        return {}
    return {node: rule((converted[x] - converted[t]) + rest) for node, rule in rules.items()}
