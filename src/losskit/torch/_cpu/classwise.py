"""The class losses on CPU tensors."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from losskit._call import Call
from losskit._cpu import launch
from losskit._types import Precision
from losskit.torch._cpu.kernel import CpuKernel, Operands
from losskit.torch._cpu.memory import stand_in
from losskit.torch._cpu.screens import outside
from losskit.torch._cpu.teams import team_for
from losskit.torch._definitions import program_for
from losskit.torch._layout import ClassLayout, is_freed
from losskit.torch._tensors import Tensors

# Class weights and normalizers outside this range would push float32 terms out of theirs.
_ORDINARY_SIZES = 2.0**-30, 2.0**30


def class_kernel(call: Call, tensors: Tensors) -> "ClassKernel":
    is_scaled = tensors[3] is not None or tensors[4] is not None
    return (ScaledClassKernel if is_scaled else ClassKernel)(call, tensors)


class ClassKernel(CpuKernel):
    def __init__(self, call: Call, tensors: Tensors, precision: Precision | None = None) -> None:
        layout = ClassLayout(call, tensors)
        self._is_labelled, self._counts = layout.is_labelled, layout.counts
        super().__init__(call, tensors, layout, precision)
        self._count: launch.Run | None = None

    def _views(self, target: Tensor, weight: Any, parameter: Any) -> Operands:
        if parameter is not None:
            parameter = parameter.to(
                torch.float32 if self._precision is np.float32 else torch.float64
            )
        return self._layout.views(target, weight, parameter)

    def _in_slots(self, operands: Operands) -> Operands:
        target, weight, parameter = operands
        return [target, None, weight, parameter] if self._is_labelled else [None, *operands]

    def _prepare(self, arrays: tuple[Any, ...], other: Any = None) -> launch.Run:
        program: Any = other or self._program
        ignore_index = self.call.ignore_index if self._is_labelled else None
        return launch.prepare_classwise(
            program, self._precision, self._counts, arrays, ignore_index, team_for
        )

    def _total_count(self, tensors: Tensors, addresses: Operands) -> float:
        if self._count is None:
            arrays = None, *self._in_slots(self._operands), None, None
            self._count = self._prepare(arrays, program_for(self.call, *tensors[:2], "count"))
        return self._count(1.0, 1.0, None, *self._in_slots(addresses), None, None)


class ScaledClassKernel(ClassKernel):
    """With class weights or a normalizer. It hands a call with extreme ones over to float64."""

    def __init__(self, call: Call, tensors: Tensors) -> None:
        super().__init__(call, tensors)
        self._in_float64: ClassKernel | None = None
        if (weight := tensors[3]) is not None:
            arrays = stand_in(weight.dtype, weight.shape), *[None] * 5
            self._count_extreme = launch.prepare_pointwise(
                outside(*_ORDINARY_SIZES), np.float64, arrays, team_for
            )

    def run(self, tensors: Tensors, upstream: float | None) -> tuple[Tensor, Any]:
        if self._precision is np.float64 or not self._is_extreme(*tensors[3:]):
            return super().run(tensors, upstream)
        self._in_float64 = self._in_float64 or ClassKernel(self.call, tensors, np.float64)
        return self._in_float64.run(tensors, upstream)

    def _is_extreme(self, weight: Any, normalizer: Any) -> bool:
        # A large divisor only shrinks results. Freed tensors are left for `run` to refuse.
        has_divisor = normalizer is not None and not is_freed(normalizer)
        if has_divisor and 0 < normalizer.item() < _ORDINARY_SIZES[0]:
            return True
        if weight is None or is_freed(weight):
            return False
        weight = weight.contiguous()
        return self._count_extreme(1.0, 1.0, weight.data_ptr(), None, None, None, None, None) > 0
