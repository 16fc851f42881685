"""Turn a saved CPU gradient into that for another `grad_output`, a part at a time.

Each part is computed again, so that it is rounded once. If it does not match the saved one, the
inputs have been overwritten, and the saved one is rescaled. Comparing losses would not do: equal
logits cost the same whatever the labels.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from losskit._call import Call
from losskit._cpu import launch
from losskit._types import Array
from losskit.torch import _rules
from losskit.torch._cpu.kernel import CpuKernel
from losskit.torch._cpu.memory import stand_in
from losskit.torch._cpu.screens import disagreement
from losskit.torch._cpu.teams import team_for
from losskit.torch._kernels import kernel_for
from losskit.torch._tensors import Tensors, largest_rescaling, rounding_of

# A part takes memory beside the saved gradient, and a call for each takes time.
_MOST_PARTS, _SMALLEST_PART = 64, 1 << 20
# With fewer samples, a kernel might lay them out, and so round them, in another way.
_FEWEST_SAMPLES = 4


def revised(
    kernel: CpuKernel, tensors: Tensors, saved: Tensor, scale: float, ratio: float
) -> Tensor:
    """For a `grad_output` of `scale`, which is `ratio` times the expected one."""
    call = kernel.call
    axis, parts = _cut(call, saved)
    if parts == 1:
        recomputed = _recomputed(kernel, tensors, saved, scale, ratio)
        return rescaled(saved, ratio) if recomputed is None else recomputed
    if call.reduction == "mean" and tensors[4] is None:
        try:
            divisor = kernel.mean_divisor(tensors)
        except _rules.InputError:
            return rescaled(saved, ratio)
        call, scale = call._replace(reduction="sum"), scale / divisor if divisor else 0.0
    length = saved.shape[axis]
    for start, stop in pairwise(length * n // parts for n in range(parts + 1)):
        own: Any = (*_narrowed(call, tensors, axis, start, stop - start), tensors[4])
        part = saved.narrow(axis, start, stop - start)
        recomputed = _recomputed(kernel_for(call, own), own, part, scale, ratio)
        rescaled(part, ratio) if recomputed is None else part.copy_(recomputed)
        del recomputed
    return saved


def rescaled(saved: Tensor, ratio: float) -> Tensor:
    if abs(ratio) > largest_rescaling(saved.dtype):
        raise RuntimeError(
            "a tensor given to the loss has been modified by an inplace operation, and a float16 "
            "gradient needs it unchanged until backward(): pass a clone"
        )
    return saved.mul_(ratio)


def _cut(call: Call, gradient: Tensor) -> tuple[int, int]:
    """An axis of the samples, the outermost if several will do, and its number of parts."""
    wanted = min(gradient.nbytes // _SMALLEST_PART, _MOST_PARTS)
    class_axis = call.axis % gradient.ndim if call.definition.has_classes else None
    cuts = [
        (min(wanted, gradient.shape[axis] // _FEWEST_SAMPLES), gradient.stride(axis), axis)
        for axis in range(gradient.ndim if wanted > 1 else 0)
        if axis != class_axis
    ]
    parts, _, axis = max([(1, 0, 0), *cuts])
    return axis, parts


def _narrowed(call: Call, tensors: Tensors, axis: int, start: int, length: int) -> Iterator[Any]:
    input, target, weight, parameter, _ = tensors
    has_classes = call.definition.has_classes
    # Counted from the end, as broadcasting does. A sample's own values have no class axis.
    last = axis - input.ndim
    of_samples = last + (has_classes and axis < call.axis % input.ndim)
    axes = (
        last,
        last if target.ndim == input.ndim else of_samples,
        of_samples,
        None if has_classes else last,
    )
    for tensor, own in zip((input, target, weight, parameter), axes, strict=True):
        if tensor is None or own is None or tensor.ndim < -own or tensor.shape[own] == 1:
            yield tensor
        else:
            yield tensor.narrow(own, start, length)


def _recomputed(
    kernel: CpuKernel, tensors: Tensors, saved: Tensor, scale: float, ratio: float
) -> Tensor | None:
    """None if the inputs have changed, which a refusal means too."""
    with suppress(_rules.InputError):
        recomputed: Tensor = kernel.run(tensors, scale)[1]
        if recomputed.stride() != saved.stride():
            saved = torch.empty_like(recomputed).copy_(saved)
        if not math.isfinite(ratio) or _agrees(recomputed, saved, ratio):
            return recomputed
    return None


def _agrees(recomputed: Tensor, saved: Tensor, ratio: float) -> bool:
    """Whether one gradient is `ratio` times another of the same layout, up to rounding."""
    described = _flat_stand_in(saved.dtype, saved.numel())
    precision = np.float64 if saved.dtype == torch.float64 else np.float32
    program, arrays = (
        disagreement(ratio, *rounding_of(saved.dtype)),
        (described, described, *[None] * 4),
    )
    run = launch.prepare_pointwise(program, precision, arrays, team_for)
    return not run(1.0, 1.0, recomputed.data_ptr(), saved.data_ptr(), *arrays[2:])


@lru_cache(maxsize=256)
def _flat_stand_in(dtype: torch.dtype, size: int) -> Array:
    return stand_in(dtype, (size,))
