"""Run kernels on C-contiguous arrays, compiling each variant on first use.

Numba takes longer to import than all the rest, so nothing here imports it until a kernel is needed.
The kernels check nothing: callers see to shapes and sizes.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from losskit._cpu.classwise.plan import Program, plan_for
from losskit._cpu.forking import compiling
from losskit._cpu.threads import ALONE, SHARE_COST, SHARING_COST, team_for
from losskit._formulas import Formula

Array: TypeAlias = NDArray[Any]
Precision: TypeAlias = type[np.floating[Any]]
Options: TypeAlias = tuple[float | None, ...]
# Labels, shares, weights, class weights, the label to ignore, and the rows' tolerances.
Targets: TypeAlias = tuple[
    Array | None, Array | None, Array | None, Array | None, int | None, tuple[float, float]
]
# An unweighted, unthreaded kernel call again, on another prediction, target and gradient.
Rerun: TypeAlias = Callable[[Array, Array, Array | None], float]

_ITEMSIZE: dict[Precision, int] = {np.float32: 4, np.float64: 8}
# Shares of pointwise jobs start on a cache line, and hold whole vectors.
_SHARE_ALIGNMENT = 64
_BYTE = np.dtype(np.uint8)
_kernels: dict[tuple[Any, ...], Any] = {}


def pointwise(
    formula: Formula,
    precision: Precision,
    prediction: Array,
    target: Array | None = None,
    options: Options = (),
    weight: Array | None = None,
    parameter: Array | None = None,
    gradient_scale: float = 1.0,
    losses: Array | None = None,
    gradient: Array | None = None,
    record: Callable[[Rerun], None] | None = None,
) -> float:
    """The total loss. `weight` and `parameter` broadcast, and have the prediction's `ndim`."""
    size, weight_steps, parameter_steps = prediction.size, None, None
    key: tuple[Any, ...] = (
        formula,
        precision,
        prediction.dtype,
        () if target is None else target.dtype,
        () if losses is None else losses.dtype,
        () if gradient is None else gradient.dtype,
    )
    for option in options:
        key += (option is None,)
    if weight is not None:
        weight_steps = _steps(weight, prediction.shape)
        key += ("weight", weight.dtype.str, weight_steps is None)
    if parameter is not None:
        parameter_steps = _steps(parameter, prediction.shape)
        key += ("parameter", parameter.dtype.str, parameter_steps is None)

    cost = formula.cost * _ITEMSIZE[precision] >> 2
    if size * cost < SHARING_COST:
        team, share = ALONE, size
    else:
        team, share = team_for(size * cost), SHARE_COST // cost & -_SHARE_ALIGNMENT
    operands = (
        prediction,
        target,
        options,
        weight,
        weight_steps,
        parameter,
        parameter_steps,
        gradient_scale,
        losses,
        gradient,
    )
    kernel = _kernels.get(key) or _compile(key, "pointwise", operands)
    if record and team is ALONE:
        record(_pointwise_rerun(kernel, size, operands[2:-1]))
    total: float = kernel(team, size, share, operands)
    return total


def classwise(
    program: Program,
    precision: Precision,
    counts: tuple[int, int, int],
    prediction: Array | None,
    targets: Targets = (None, None, None, None, None, (0.0, 0.0)),
    options: Options = (),
    gradient_scale: float = 1.0,
    per_sample: Array | None = None,
    per_class: Array | None = None,
    record: Callable[[Rerun], None] | None = None,
) -> float:
    """The program's total. `classwise/job.py` describes the arguments.

    `counts` holds the number of samples, of classes, and of samples that follow the class axis.
    Class weights have the kernel's precision.
    """
    if not counts[0]:
        return 0.0
    labels, shares, weight, class_weight, ignore_index, tolerances = targets
    plan = plan_for(program, counts, _ITEMSIZE[precision])
    recipe, sizes, units, share, cost, shared_scratch, own_scratch = plan
    team = ALONE if units <= share else team_for(cost)
    scratch = np.empty(shared_scratch + team[1] * own_scratch + _SHARE_ALIGNMENT, _BYTE)
    # Spelled out, since a loop shows in the time of a small call.
    key = (
        recipe,
        precision,
        () if prediction is None else prediction.dtype,
        () if labels is None else labels.dtype,
        () if shares is None else shares.dtype,
        () if weight is None else weight.dtype,
        () if per_sample is None else per_sample.dtype,
        () if per_class is None else per_class.dtype,
        class_weight is None,
        ignore_index is None,
        *map(type, options),
    )
    arrays = prediction, labels, shares, weight, class_weight, per_sample, per_class, scratch
    operands = (sizes, tolerances, gradient_scale, ignore_index, options, arrays)
    kernel = _kernels.get(key) or _compile(key, "classwise", operands)
    if record and team is ALONE:
        record(_classwise_rerun(kernel, units, operands[:-1], labels is not None, scratch.size))
    total: float = kernel(team, units, share, operands)
    return total


def _pointwise_rerun(kernel: Any, size: int, fixed: tuple[Any, ...]) -> Rerun:
    return lambda prediction, target, gradient: kernel(
        ALONE, size, size, (prediction, target, *fixed, gradient)
    )


def _classwise_rerun(
    kernel: Any, units: int, fixed: tuple[Any, ...], labelled: bool, scratch: int
) -> Rerun:
    def rerun(prediction: Array, target: Array, gradient: Array | None) -> float:
        labels, shares = (target, None) if labelled else (None, target)
        arrays = prediction, labels, shares, None, None, None, gradient, np.empty(scratch, _BYTE)
        return kernel(ALONE, units, units, (*fixed, arrays))

    return rerun


def _compile(key: tuple[Any, ...], family: str, operands: tuple[Any, ...]) -> Any:
    with compiling:
        from losskit._cpu.classwise.kernel import classwise_entry
        from losskit._cpu.compiler import compile_entry
        from losskit._cpu.pointwise import pointwise_entry

    make_entry = pointwise_entry if family == "pointwise" else classwise_entry
    return _kernels.setdefault(key, compile_entry(make_entry(*key[:2]), (ALONE, 0, 0, operands)))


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
