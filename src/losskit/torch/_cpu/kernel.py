"""A loss, made ready for tensors of one shape, type and layout."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from losskit import _checks
from losskit._call import Call, checked_divisor
from losskit._cpu import launch
from losskit._expr.functions import function
from losskit._types import Precision
from losskit.torch import _rules
from losskit.torch._cpu.memory import CPU, on_huge_pages, stand_in
from losskit.torch._cpu.teams import team_for
from losskit.torch._definitions import precision_of, program_for
from losskit.torch._layout import Layout, in_order
from losskit.torch._tensors import Tensors

# The target, weight and parameter, as tensors, addresses or stand-ins.
Operands = list[Any]

# `scalar_tensor` raises where a sum of tensors would overflow to infinity.
_LARGEST_FLOAT32 = torch.finfo(torch.float32).max


class CpuKernel(ABC):
    is_on_device = False
    # The `grad_output` that `_autograd.py` expects next.
    expected: float | None = None

    def __init__(
        self,
        call: Call,
        tensors: Tensors,
        layout: Layout,
        precision: Precision | None = None,
    ) -> None:
        input, target = tensors[:2]
        self.call, self._layout, self._dtype = call, layout, layout.loss_dtype
        self._program = program_for(call, input, target)
        self._divisor_source = call.divisor_source(tensors[2] is not None, layout.is_labelled)
        self._precision = precision or precision_of(call, input.dtype, target.dtype)
        self.reads_inference = any(t is not None and t.is_inference() for t in tensors)
        self._input = stand_in(input.dtype, in_order(input, layout.order).shape)
        views = self._views(*tensors[1:4])
        self._is_direct = all(
            view is None or (view.is_contiguous() and view.data_ptr() == given.data_ptr())
            for view, given in zip(views, tensors[1:4], strict=True)
        )
        self._operands: Operands = [
            None if v is None else stand_in(v.dtype, v.shape) for v in views
        ]
        self._runs: dict[bool, launch.Run] = {}

    def run(self, tensors: Tensors, upstream: float | None) -> tuple[Tensor, Any]:
        """The loss, and its gradient times `upstream` unless that is None."""
        input, normalizer = tensors[0], tensors[4]
        _rules.refuse_freed(tensors)
        gradient = None if upstream is None else on_huge_pages(torch.empty_like(input))
        if not self._layout.is_dense:
            # Kernels can work in place, so this copy takes no memory beyond the gradient's.
            copy = on_huge_pages(torch.empty_like(input)) if gradient is None else gradient
            input = copy.copy_(input)
        operands = tensors[1:4] if self._is_direct else self._dense_operands(tensors)
        addresses = [None if tensor is None else tensor.data_ptr() for tensor in operands]

        divisor, losses = 1.0, None
        if normalizer is not None:
            divisor = self._checked_normalizer(tensors, addresses)
        elif self.call.reduction == "mean":
            divisor = self._divisor(tensors, addresses)
        elif self.call.reduction == "none":
            losses = on_huge_pages(self._layout.new_losses())

        run = self._runs.get(upstream is None) or self._prepared(upstream is None)
        value = run(
            divisor,
            upstream or 0.0,
            input.data_ptr(),
            *self._in_slots(addresses),
            None if losses is None else losses.data_ptr(),
            None if gradient is None else gradient.data_ptr(),
        )
        if value != value:
            _rules.refuse_values(self.call, tensors)
        if losses is not None:
            return self._layout.delivered(losses), gradient
        if abs(value) > _LARGEST_FLOAT32 and self._dtype == torch.float32:
            value *= math.inf
        return torch.scalar_tensor(value, dtype=self._dtype, device=CPU), gradient

    def gradient(self, tensors: Tensors, upstream: Tensor) -> Tensor:
        if (scale := upstream.item()) == 0:
            return torch.zeros_like(tensors[0])
        gradient: Tensor = self.run(tensors, scale)[1]
        return gradient

    def mean_divisor(self, tensors: Tensors) -> float:
        operands = self._dense_operands(tensors)
        return self._divisor(tensors, [None if t is None else t.data_ptr() for t in operands])

    def _dense_operands(self, tensors: Tensors) -> Operands:
        return [None if view is None else view.contiguous() for view in self._views(*tensors[1:4])]

    def _prepared(self, value_only: bool) -> launch.Run:
        losses = stand_in(self._dtype, ()) if self.call.reduction == "none" else None
        gradient = None if value_only else self._input
        arrays = self._input, *self._in_slots(self._operands), losses, gradient
        return self._runs.setdefault(value_only, self._prepare(arrays))

    def _checked_normalizer(self, tensors: Tensors, addresses: Operands) -> float:
        with _rules.raising():
            normalizer = _checks.number("normalizer", tensors[4].item())
            return checked_divisor(
                0 if normalizer else self._divisor(tensors, addresses), normalizer
            )

    def _divisor(self, tensors: Tensors, addresses: Operands) -> float:
        """What a mean divides by."""
        if self._divisor_source == "samples":
            return float(self._layout.samples)
        total = 0.0 if addresses[1] is None else self._total_weight(addresses[1])
        if total != total and self.call.definition.has_classes:
            _rules.refuse_weights_of_a_mean(tensors[2])
        return total if self._divisor_source == "weights" else self._total_count(tensors, addresses)

    @cached_property
    def _total_weight(self) -> Callable[[int], float]:
        """Adds up the weights at an address, each as often as it is broadcast."""
        weight = self._operands[1]
        # PyTorch's pointwise losses take weights of either sign.
        program = function("valid_weight" if self.call.definition.has_classes else "identity")
        arrays = weight, None, None, None, None, None
        run = launch.prepare_pointwise(program, np.float64, arrays, team_for)
        repeats = self._layout.samples // weight.size
        return lambda address: repeats * run(1.0, 1.0, address, *arrays[1:])

    def _total_count(self, tensors: Tensors, addresses: Operands) -> float:
        raise NotImplementedError

    def _in_slots(self, operands: Operands) -> Operands:
        """The operands as `launch` lists them."""
        return operands

    def _views(self, target: Tensor, weight: Any, parameter: Any) -> Operands:
        return self._layout.views(target, weight, parameter)

    @abstractmethod
    def _prepare(self, arrays: tuple[Any, ...]) -> launch.Run: ...
