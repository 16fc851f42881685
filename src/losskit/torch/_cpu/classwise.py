"""Cross-entropy on CPU tensors."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from losskit._cpu import launch
from losskit._cpu.classwise.plan import Program
from losskit._formulas.count import WEIGHT
from losskit._formulas.screens import OUTSIDE
from losskit.torch import _rules
from losskit.torch._cpu.kernel import Kernel, Operands
from losskit.torch._cpu.memory import stand_in
from losskit.torch._cpu.teams import team_for
from losskit.torch._layout import ClassLayout, is_freed
from losskit.torch._loss import Loss, Tensors

# Class weights and normalizers outside this range would push float32 terms out of theirs.
_ORDINARY_SIZES = 2.0**-30, 2.0**30


def class_kernel(loss: Loss, tensors: Tensors) -> "ClassKernel":
    is_scaled = tensors[3] is not None or tensors[4] is not None
    return (ScaledClassKernel if is_scaled else ClassKernel)(loss, tensors)


class ClassKernel(Kernel):
    def __init__(
        self, loss: Loss, tensors: Tensors, precision: launch.Precision | None = None
    ) -> None:
        layout = ClassLayout(loss, tensors)
        self._is_labelled, self._counts = layout.is_labelled, layout.counts
        super().__init__(loss, tensors, layout, precision)

    def _views(self, target: Tensor, weight: Any, parameter: Any) -> Operands:
        if parameter is not None:
            parameter = parameter.to(
                torch.float32 if self._precision is np.float32 else torch.float64
            )
        return self._layout.views(target, weight, parameter)

    def _in_slots(self, operands: Operands) -> Operands:
        target, weight, parameter = operands
        return [target, None, weight, parameter] if self._is_labelled else [None, *operands]

    def _prepare(self, arrays: tuple[Any, ...], program: Program = "cross_entropy") -> launch.Run:
        options = self._options if program == "cross_entropy" else ()
        job = program, self._precision, options, self._counts
        ignore_index = self.loss.ignore_index if self._is_labelled else None
        return launch.prepare_classwise(*job, arrays, ignore_index, None, team_for)

    @cached_property
    def _census(self) -> launch.Run:
        return self._prepare((None, *self._in_slots(self._operands), None, None), "census")

    @cached_property
    def _total_weight(self) -> Callable[[int], float]:
        return self._weight_adder(WEIGHT)

    def _divisor(self, tensors: Tensors, addresses: Operands) -> float:
        labels, weight, class_weight = addresses
        total: float = self._layout.samples
        if weight is not None and (total := self._total_weight(weight)) != total:
            _rules.refuse_weights_of_a_mean(tensors[2])
        if self._is_labelled:
            return self._census(1.0, None, labels, None, weight, class_weight, None, None)
        return total

    def _refuse(self, tensors: Tensors) -> None:
        if self._is_labelled:
            labels, weight = tensors[1:3]
            # A sample of weight 0 is skipped, whatever its label.
            labels = labels if weight is None else labels * (weight != 0)
            _rules.refuse_bad_labels(labels, self._counts[1], self.loss.ignore_index)


class ScaledClassKernel(ClassKernel):
    """With class weights or a normalizer. It hands a call with extreme ones over to float64."""

    def __init__(self, loss: Loss, tensors: Tensors) -> None:
        super().__init__(loss, tensors)
        self._in_float64: ClassKernel | None = None
        if (weight := tensors[3]) is not None:
            arrays = stand_in(weight.dtype, weight.shape), *[None] * 5
            self._count_extreme = launch.prepare_pointwise(
                OUTSIDE, np.float64, _ORDINARY_SIZES, arrays, team_for
            )

    def run(self, tensors: Tensors, upstream: float | None) -> tuple[Tensor, Any]:
        if self._precision is np.float64 or not self._is_extreme(*tensors[3:]):
            return super().run(tensors, upstream)
        self._in_float64 = self._in_float64 or ClassKernel(self.loss, tensors, np.float64)
        return self._in_float64.run(tensors, upstream)

    def _is_extreme(self, weight: Any, normalizer: Any) -> bool:
        # A large divisor only shrinks results. Freed tensors are left for `run` to refuse.
        has_divisor = normalizer is not None and not is_freed(normalizer)
        if has_divisor and 0 < normalizer.item() < _ORDINARY_SIZES[0]:
            return True
        if weight is None or is_freed(weight):
            return False
        weight = weight.contiguous()
        return self._count_extreme(1.0, weight.data_ptr(), None, None, None, None, None) > 0
