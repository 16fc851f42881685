"""The pointwise losses on CUDA tensors."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from losskit._call import Call
from losskit._gpu.arguments import as_number
from losskit._gpu.pointwise import BLOCK, WARPS, pointwise, pointwise_function
from losskit.torch._gpu.kernel import REAL, GpuKernel, Results, uniforms_of
from losskit.torch._gpu.launch import Launcher
from losskit.torch._gpu.revision import revision_function
from losskit.torch._gpu.verification import Variant
from losskit.torch._layout import Layout
from losskit.torch._tensors import Tensors


class PointwiseKernel(GpuKernel):
    def __init__(self, call: Call, tensors: Tensors, variant: Variant | None) -> None:
        super().__init__(call, tensors, layout := Layout(call, tensors), variant)
        self._programs = -(-layout.samples // BLOCK)
        if self._divisor_source == "weights":
            self._repeats = layout.samples // tensors[2].numel()
        target, *spread = self._views(*tensors[1:4])
        self._walks = [number for values in spread for number in _walk(values, target.shape)]

    def _views(self, target: Tensor, weight: Any, parameter: Any) -> list[Any]:
        target, *spread = super()._views(target, weight, parameter)
        return [target, *(None if t is None else _without_gaps(t, target.shape) for t in spread)]

    def _total_weight(self, tensors: Tensors, operands: list[Any]) -> Tensor:
        total: Tensor = tensors[2].sum(dtype=torch.float64)
        return total

    def _launcher(self, results: Results) -> Launcher:
        fixed = (
            as_number(1 / self._repeats, np.float64),
            uniforms_of(self._bound, self._precision),
            *(self._layout.samples, *self._walks),
            pointwise_function(self._bound.program),
            revision_function(results.gradient.dtype) if results.latest is not None else None,  # type: ignore[union-attr]
            *(REAL[self._precision], BLOCK),
        )
        return Launcher(pointwise, self._programs, fixed, num_warps=WARPS)


def _own_axes(values: Tensor) -> tuple[int, int]:
    axes = [axis for axis, length in enumerate(values.shape) if length > 1]
    return (axes[0], axes[-1] + 1) if axes else (0, 0)


def _without_gaps(values: Tensor, shape: torch.Size) -> Tensor:
    """Only an axis that lies between two of the values' own has to be written out."""
    first, stop = _own_axes(values)
    return values.expand(*values.shape[:first], *shape[first:stop], *values.shape[stop:])


def _walk(values: Tensor | None, shape: torch.Size) -> tuple[int | None, int | None]:
    """The run and the length with which the kernel broadcasts `values` to `shape`."""
    if values is None or values.shape == shape:
        return None, None
    return math.prod(shape[_own_axes(values)[1] :]), values.numel()
