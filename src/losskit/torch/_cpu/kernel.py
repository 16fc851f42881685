"""A loss, made ready for tensors of one shape, type and layout."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from losskit import _checks
from losskit._cpu import launch
from losskit._formulas import Formula
from losskit._formulas.screens import DISAGREES
from losskit._numpy.weights import divisor_of_mean
from losskit.torch import _rules
from losskit.torch._cpu.memory import CPU, on_huge_pages, stand_in
from losskit.torch._cpu.teams import team_for
from losskit.torch._formulas import precision_of
from losskit.torch._layout import Layout, in_order
from losskit.torch._loss import Loss, Tensors, rounding_of

# The target, weight and parameter, as tensors, addresses or stand-ins.
Operands = list[Any]

# `scalar_tensor` raises where a sum of tensors would overflow to infinity.
_LARGEST_FLOAT32 = torch.finfo(torch.float32).max


def agrees(recomputed: Tensor, saved: Tensor, ratio: float) -> bool:
    """Whether one gradient is `ratio` times another of the same layout, up to rounding."""
    described = _flat_stand_in(saved.dtype, saved.numel())
    precision = np.float64 if saved.dtype == torch.float64 else np.float32
    options, arrays = (ratio, *rounding_of(saved.dtype)), (described, described, *[None] * 4)
    run = launch.prepare_pointwise(DISAGREES, precision, options, arrays, team_for)
    return not run(1.0, recomputed.data_ptr(), saved.data_ptr(), *arrays[2:])


@lru_cache(maxsize=256)
def _flat_stand_in(dtype: torch.dtype, size: int) -> launch.Array:
    return stand_in(dtype, (size,))


class Kernel(ABC):
    is_on_device = False
    # The `grad_output` that `_autograd.py` expects next.
    expected: float | None = None

    def __init__(
        self,
        loss: Loss,
        tensors: Tensors,
        layout: Layout,
        precision: launch.Precision | None = None,
    ) -> None:
        input, target = tensors[:2]
        self.loss, self._layout, self._dtype = loss, layout, layout.loss_dtype
        self._options, _ = _rules.kernel_options(loss)
        self._precision = precision or precision_of(loss, input.dtype, target.dtype)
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
        input, normalizer, operands = tensors[0], tensors[4], tensors[1:4]
        _rules.refuse_freed(tensors)
        gradient = None if upstream is None else on_huge_pages(torch.empty_like(input))
        if not self._layout.is_dense:
            # Kernels can work in place, so this copy takes no memory beyond the gradient's.
            copy = on_huge_pages(torch.empty_like(input)) if gradient is None else gradient
            input = copy.copy_(input)
        if not self._is_direct:
            operands = [None if v is None else v.contiguous() for v in self._views(*operands)]  # type: ignore[assignment]
        addresses = [None if tensor is None else tensor.data_ptr() for tensor in operands]

        divisor, losses = 1.0, None
        if normalizer is not None:
            divisor = self._checked_normalizer(tensors, addresses)
        elif self.loss.reduction == "mean":
            divisor = self._divisor(tensors, addresses)
        elif self.loss.reduction == "none":
            losses = on_huge_pages(self._layout.new_losses())

        run = self._runs.get(upstream is None) or self._prepared(upstream is None)
        total = run(
            upstream / divisor if upstream is not None and divisor else 0.0,
            input.data_ptr(),
            *self._in_slots(addresses),
            None if losses is None else losses.data_ptr(),
            None if gradient is None else gradient.data_ptr(),
        )
        if total != total:
            self._refuse(tensors)
        if losses is not None:
            return self._layout.delivered(losses), gradient
        value = total / divisor if divisor else math.nan
        if abs(value) > _LARGEST_FLOAT32 and self._dtype == torch.float32:
            value *= math.inf
        return torch.scalar_tensor(value, dtype=self._dtype, device=CPU), gradient

    def gradient(self, tensors: Tensors, upstream: Tensor) -> Tensor:
        if (scale := upstream.item()) == 0:
            return torch.zeros_like(tensors[0])
        gradient: Tensor = self.run(tensors, scale)[1]
        return gradient

    def _prepared(self, value_only: bool) -> launch.Run:
        losses = stand_in(self._dtype, ()) if self.loss.reduction == "none" else None
        gradient = None if value_only else self._input
        arrays = self._input, *self._in_slots(self._operands), losses, gradient
        return self._runs.setdefault(value_only, self._prepare(arrays))

    def _checked_normalizer(self, tensors: Tensors, addresses: Operands) -> float:
        with _rules.raising():
            normalizer = _checks.number("normalizer", tensors[4].item())
            return divisor_of_mean(
                0 if normalizer else self._divisor(tensors, addresses), normalizer
            )

    def _weight_adder(self, formula: Formula) -> Callable[[int], float]:
        """Adds up the weights at an address, each as often as it is broadcast."""
        weight = self._operands[1]
        arrays = weight, None, None, None, None, None
        run = launch.prepare_pointwise(formula, np.float64, (), arrays, team_for)
        repeats = self._layout.samples // weight.size
        return lambda address: repeats * run(1.0, address, *arrays[1:])

    def _in_slots(self, operands: Operands) -> Operands:
        """The operands as `launch` lists them."""
        return operands

    def _views(self, target: Tensor, weight: Any, parameter: Any) -> Operands:
        return self._layout.views(target, weight, parameter)

    @abstractmethod
    def _prepare(self, arrays: tuple[Any, ...]) -> launch.Run: ...

    @abstractmethod
    def _divisor(self, tensors: Tensors, addresses: Operands) -> float:
        """What a mean divides by."""

    @abstractmethod
    def _refuse(self, tensors: Tensors) -> None:
        """Raise if bad input is the cause of a NaN."""
