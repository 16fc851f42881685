"""Prepare kernels for C-contiguous arrays, compiling each variant on first use.

Preparing looks only at the arrays' shapes and types. The result runs on any arrays like those, or
on their addresses. It checks nothing: callers see to shapes and sizes.

Numba takes longer to import than all the rest, so nothing here imports it until a kernel is needed.
"""

import math
from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from losskit._cpu.classwise.plan import plan_for
from losskit._cpu.forking import compiling
from losskit._cpu.threads import ALONE, SHARE_COST, SHARING_COST, Team, team_for
from losskit._expr.program import Bound, Program
from losskit._rows.program import RowProgram
from losskit._types import Array, Precision

# Labels, targets for each class, weights, class weights, and the label to ignore.
Targets: TypeAlias = tuple[Array | None, Array | None, Array | None, Array | None, int | None]
# Takes a mean's divisor, the upstream gradient, and then the arrays in the order in which they were
# described. Returns the total over the divisor.
Run: TypeAlias = Callable[..., float]
# The threads for a job of a given cost.
Teams: TypeAlias = Callable[[int], Team]
# Stands in for the compiler: gives a kernel for a key, a family's name and sample operands.
Kernels: TypeAlias = Callable[[tuple[Any, ...], str, tuple[Any, ...]], Any]

_ITEMSIZE: dict[Precision, int] = {np.float32: 4, np.float64: 8}
# Shares of pointwise jobs start on a cache line, and hold whole vectors.
_SHARE_ALIGNMENT = 64
_BYTE = np.dtype(np.uint8)
_kernels: dict[tuple[Any, ...], Any] = {}


def pointwise(
    bound: Bound[Program],
    precision: Precision,
    prediction: Array,
    target: Array | None = None,
    weight: Array | None = None,
    losses: Array | None = None,
    gradient: Array | None = None,
) -> float:
    """Prepare and run a pointwise program, for its total."""
    arrays = prediction, target, weight, None, losses, gradient
    return prepare_pointwise(bound, precision, arrays)(1.0, 1.0, *arrays)


def classwise(
    bound: Bound[RowProgram],
    precision: Precision,
    counts: tuple[int, int, int],
    prediction: Array | None,
    targets: Targets = (None, None, None, None, None),
    per_sample: Array | None = None,
    per_class: Array | None = None,
) -> float:
    """Prepare and run a row program, for its total."""
    arrays = prediction, *targets[:4], per_sample, per_class
    return prepare_classwise(bound, precision, counts, arrays, targets[4])(1.0, 1.0, *arrays)


def prepare_pointwise(
    bound: Bound[Program],
    precision: Precision,
    arrays: tuple[Any, ...],
    teams: Teams = team_for,
    kernels: Kernels | None = None,
) -> Run:
    """`arrays` holds the prediction, target, weight, parameter, losses and gradient.

    All but the first may be None. Weight and parameter broadcast, and have the prediction's `ndim`.
    """
    prediction, target, weight, parameter, losses, gradient = arrays
    program, uniforms = bound
    size, weight_steps, parameter_steps = prediction.size, None, None
    key: tuple[Any, ...] = (
        program,
        precision,
        prediction.dtype,
        () if target is None else target.dtype,
        () if losses is None else losses.dtype,
        () if gradient is None else gradient.dtype,
    )
    if weight is not None:
        weight_steps = _steps(weight, prediction.shape)
        key += ("weight", weight.dtype, weight_steps is None)
    if parameter is not None:
        parameter_steps = _steps(parameter, prediction.shape)
        key += ("parameter", parameter.dtype, parameter_steps is None)

    cost = program.cost * _ITEMSIZE[precision] >> 2
    alone = size * cost < SHARING_COST
    share = size if alone else SHARE_COST // cost & -_SHARE_ALIGNMENT

    def operands(x: Any, t: Any, weight: Any, parameter: Any, losses: Any, gradient: Any) -> Any:
        return x, t, uniforms, weight, weight_steps, parameter, parameter_steps, losses, gradient

    if kernels or (kernel := _kernels.get(key)) is None:
        kernel = (kernels or _compile)(key, "pointwise", operands(*arrays))
    return lambda divisor, upstream, *given: kernel(
        ALONE if alone else teams(size * cost), size, share, divisor, upstream, operands(*given)
    )


def prepare_classwise(
    bound: Bound[RowProgram],
    precision: Precision,
    counts: tuple[int, int, int],
    arrays: tuple[Any, ...],
    ignore_index: int | None,
    teams: Teams = team_for,
    shard: tuple[int, int, int] | None = None,
    kernels: Kernels | None = None,
) -> Run:
    """`classwise/job.py` lists the arrays, up to its scratch.

    `counts` holds the number of samples, of classes, and of samples that follow the class axis.
    Class weights have the kernel's precision.
    """
    if not counts[0]:
        return lambda divisor, *_: 0.0 if divisor else math.nan
    program, uniforms = bound
    plan = plan_for(program, counts, _ITEMSIZE[precision], shard is not None)
    recipe, sizes, units, share, cost, shared_scratch, own_scratch = plan
    key = (
        recipe,
        precision,
        *[() if array is None else array.dtype for array in arrays],
        ignore_index is None,
    )
    shape = sizes, counts[0], shard, ignore_index, uniforms
    if kernels or (kernel := _kernels.get(key)) is None:
        described = (*arrays, np.empty(0, _BYTE))
        kernel = (kernels or _compile)(key, "classwise", (*shape, described))

    def run(divisor: float, upstream: float, *given: Any) -> float:
        team = ALONE if units <= share else teams(cost)
        scratch = np.empty(shared_scratch + team[1] * own_scratch + _SHARE_ALIGNMENT, _BYTE)
        return kernel(team, units, share, divisor, upstream, (*shape, (*given, scratch)))

    return run


def tally(labels: Array, scores: Array, tables: tuple[Any, ...], *binning: Any) -> None:
    """Add float64 scores to the tables that `_cpu/tally.py` describes, by int64 labels."""
    _call("tally", tables[-1] is None, len(labels), labels, scores, tables, *binning)


def gathered(matrix: Array) -> Array:
    """A contiguous copy, for rows that are contiguous and take whole 4-byte words."""
    source = matrix.view(np.int32)
    (rows, width), copy = source.shape, np.empty_like(matrix, order="C")
    cost = rows * (width + 8)
    share = rows if cost < SHARING_COST else max(SHARE_COST // (width + 8), 1)
    job = source, copy.view(np.int32), width, source.strides[0] // 4
    _call("gather", None, team_for(cost), rows, share, job)
    return copy


def _call(name: str, variant: Any, *arguments: Any) -> None:
    """Run the kernel that has its module's name. Equal variants must mean equal types."""
    if (key := (name, variant)) not in _kernels:
        with compiling:
            from losskit._cpu.compiler import compile_entry

            kernel = getattr(import_module(f"losskit._cpu.{name}"), name)
        _kernels[key] = compile_entry(kernel, arguments)
    _kernels[key](*arguments)


def _compile(key: tuple[Any, ...], family: str, operands: tuple[Any, ...]) -> Any:
    with compiling:
        from losskit._cpu.classwise.kernel import classwise_entry
        from losskit._cpu.compiler import compile_entry
        from losskit._cpu.pointwise import pointwise_entry

    make_entry = pointwise_entry if family == "pointwise" else classwise_entry
    return _kernels.setdefault(
        key, compile_entry(make_entry(*key[:2]), (ALONE, 0, 0, 1.0, 1.0, operands))
    )


def _steps(values: Array, shape: tuple[int, ...]) -> Array | None:
    """How `broadcast.spread` walks `values` to fill `shape`, or None if it has that shape."""
    if values.shape == shape:
        return None
    axes: list[list[int]] = []
    stride = 1
    for own_length, length in zip(reversed(values.shape), reversed(shape), strict=True):
        step = stride if own_length > 1 else 0
        stride *= own_length
        if axes and bool(step) == bool(axes[-1][1]):
            axes[-1][0] *= length
        elif length > 1:
            axes.append([length, step])
    axes += [[1, 0]] * (2 - len(axes))
    return np.array([len(axes), *(number for axis in axes for number in axis)], np.int64)
