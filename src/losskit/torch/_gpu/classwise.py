"""The class losses on CUDA tensors, and the row kernels of the linear head."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import triton.language as tl
from torch import Tensor

from losskit._call import Call
from losskit._expr.program import Bound
from losskit._gpu import rows
from losskit._gpu.arguments import as_number
from losskit._gpu.classwise import classwise
from losskit._gpu.tiles import Shape, shape_for
from losskit._rows.program import RowProgram
from losskit._types import Precision
from losskit.torch._definitions import precision_of, program_for
from losskit.torch._gpu.kernel import REAL, GpuKernel, Results, uniforms_of
from losskit.torch._gpu.launch import Launcher
from losskit.torch._gpu.revision import revision_function
from losskit.torch._gpu.verification import Variant
from losskit.torch._layout import ClassLayout
from losskit.torch._tensors import HALF_TYPES, Tensors

# float32 holds class numbers up to this.
_MOST_FLOAT32_CLASSES = 2**24
# For a count that reads no class.
_SAMPLES_ONLY = Shape(1024, 1, 1, False, "short", 4)


@dataclass
class _Rows:
    """All that a launch takes besides tensors."""

    dtype: torch.dtype
    precision: Precision
    # Samples, classes and the distance between a sample's classes.
    counts: tuple[int, int, int]
    shape: Shape
    ignore_index: int | None
    # None unless other processes hold more classes.
    first_class: int | None
    all_classes: int

    @property
    def programs(self) -> int:
        return self.shape.programs(self.counts[0], self.counts[2])

    def launcher(
        self,
        bound: Bound[RowProgram] | None,
        count: Bound[RowProgram] | None = None,
        *,
        phase: int | None = None,
        repeats: int = 1,
        revises: bool = False,
    ) -> Launcher:
        shape, real = self.shape, REAL[self.precision]
        is_quick = self.dtype in HALF_TYPES and self.precision is np.float32
        fixed = (
            as_number(1 / repeats, np.float64),
            *(each and uniforms_of(each, self.precision) for each in (bound, count)),
            *(*self.counts, self.first_class, self.all_classes, self.ignore_index),
            bound and rows.row_function(bound.program, shape.extent, is_quick, phase),
            count and rows.count_function(count.program, shape.extent),
            revision_function(self.dtype) if revises else None,
            *(real, tl.float64 if shape.extent.startswith("long") else real),
            *(shape.rows, shape.lanes, shape.width, shape.is_across),
            shape.extent.endswith("ragged"),
        )
        return Launcher(classwise, self.programs, fixed, num_warps=shape.warps)


def _largest(program: RowProgram, class_weight: Tensor | None) -> Tensor | None:
    if class_weight is None or not rows.weighs_every_class(program):
        return None
    return class_weight.double().nan_to_num(0, 0, 0).abs().max()


class ClassKernel(GpuKernel):
    def __init__(self, call: Call, tensors: Tensors, variant: Variant | None) -> None:
        super().__init__(call, tensors, layout := ClassLayout(call, tensors), variant)
        (samples, classes, inner), dtype = layout.counts, tensors[0].dtype
        shape = shape_for(classes, inner, dtype.itemsize, layout.is_labelled)
        self._rows = _Rows(
            dtype, self._precision, layout.counts, shape, call.ignore_index, None, classes
        )
        self._programs = self._rows.programs
        self._count: Any = None
        if self._divisor_source in ("weights", "counts"):
            self._count = program_for(call, *tensors[:2], "count")
            self._counted = self._rows
            if not rows.counts_classes(self._count.program):
                self._counted = replace(self._rows, counts=(samples, 1, 1), shape=_SAMPLES_ONLY)
            self._counter = self._counted.launcher(None, self._count)
            # A lone program finds the divisor itself, and takes this only for its type, unread.
            self._no_divisor = tensors[0].new_empty((), dtype=torch.float64)

    def _operands(self, tensors: Tensors) -> list[Any]:
        input, target, weight, class_weight = super()._operands(tensors)
        targets = (None, target) if self._layout.is_labelled else (target, None)
        return [input, *targets, weight, class_weight, _largest(self._bound.program, class_weight)]

    def _total_weight(self, tensors: Tensors, operands: list[Any]) -> Tensor:
        if self._programs == 1:
            return self._no_divisor
        parts = self._no_divisor.new_empty(self._counted.programs)
        with self._guard:
            self._counter((*operands, *Results(parts)))
        return parts if len(parts) == 1 else parts.sum()

    def _launcher(self, results: Results) -> Launcher:
        revises = results.latest is not None
        count = None if revises else self._count
        return self._rows.launcher(self._bound, count, repeats=self._repeats, revises=revises)


def run_rows(
    bound: Bound[RowProgram],
    call: Call,
    logits: Tensor,
    targets: tuple[Tensor, Any, Any],
    outputs: tuple[Tensor, Tensor | None],
    place: tuple[int, int, int] | None,
) -> None:
    """As `run` in `_cpu/rows.py`."""
    (tokens, classes), (labels, weights, class_weight) = logits.shape, targets
    if not tokens:
        return
    first_class, all_classes, phase = place or (None, classes, None)
    precision = precision_of(call, logits.dtype, labels.dtype)
    job = _Rows(
        logits.dtype,
        np.float64 if all_classes > _MOST_FLOAT32_CLASSES else precision,
        (tokens, classes, 1),
        shape_for(classes, 1, logits.itemsize),
        *(call.ignore_index, first_class, all_classes),
    )
    class_weight = None if class_weight is None else class_weight.contiguous()
    operands = logits, None, labels, weights, class_weight, _largest(bound.program, class_weight)
    job.launcher(bound, phase=phase)((*operands, *Results(*outputs)))
