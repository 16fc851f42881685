"""A loss, made ready for CUDA tensors of one shape, type and layout."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch
import triton.language as tl
from torch import Tensor

from losskit import _checks
from losskit._gpu.arguments import as_bits
from losskit.torch import _context, _rules
from losskit.torch._formulas import precision_of
from losskit.torch._gpu.verification import Variant, guarded
from losskit.torch._head.weights import for_a_mean
from losskit.torch._layout import Layout, beside
from losskit.torch._loss import Loss, Tensors

# By device and loss. They are never freed, since a CUDA graph may hold their addresses.
_latest_upstream: dict[tuple[torch.device, str], Tensor] = {}


class Scaling(NamedTuple):
    """The loss is divided by `divisor` and `repeats`, and its gradient multiplied by `upstream`."""

    upstream: Tensor | None
    divisor: Tensor | None
    repeats: int
    # The `upstream` for which the gradient was saved. If it is the same, the kernel does nothing.
    # Otherwise it revises the saved gradient, and stores `upstream` in `latest`.
    expected: Tensor | None = None
    latest: Tensor | None = None

    def arguments(self) -> tuple[Any, ...]:
        """Most GPUs are slow to divide in float64."""
        return self.upstream, self.expected, self.latest, self.divisor, as_bits(1 / self.repeats)


class SavedGradient(NamedTuple):
    gradient: Tensor
    expected: Tensor
    scaling: Scaling


def launch(kernel: Any, programs: int, *arguments: Any, **constants: Any) -> None:
    with torch.cuda.device(arguments[0].device):
        kernel[(programs,)](*arguments, **constants, enable_fp_fusion=True)


def settings_of(loss: Loss, input: Tensor, target: Tensor) -> tuple[list[int | None], Any]:
    """The options as kernels take them, and the type to compute in."""
    is_wide = precision_of(loss, input.dtype, target.dtype) is np.float64
    return [*map(as_bits, _rules.kernel_options(loss)[0])], tl.float64 if is_wide else tl.float32


class Kernel(ABC):
    is_on_device = True

    def __init__(
        self, loss: Loss, tensors: Tensors, layout: Layout, variant: Variant | None
    ) -> None:
        self.loss, self._layout, self._variant = loss, layout, variant
        self.reads_inference = any(t is not None and t.is_inference() for t in tensors)
        self._options, self._real = settings_of(loss, *tensors[:2])
        self._slot = layout.device, loss.name

    def expected(self) -> Tensor | None:
        """A copy of the latest `grad_output`, since that may change before the backward pass."""
        if not self._layout.is_dense:
            return None
        if (latest := _latest_upstream.get(self._slot)) is None:
            latest = torch.ones((), dtype=torch.float32, device=self._layout.device)
            if not _context.is_capturing(latest):
                _latest_upstream[self._slot] = latest
        return latest.clone()

    def run(self, tensors: Tensors, expected: Tensor | None) -> tuple[Tensor, SavedGradient | None]:
        """The loss, and its gradient for an expected `grad_output` unless that is None."""
        scaling = Scaling(expected, *self._divisors(tensors))
        gradient = None if expected is None else torch.empty_like(tensors[0])
        if self.loss.reduction == "none":
            self._run(tensors, losses := self._layout.new_losses(), gradient, scaling)
            return self._layout.delivered(losses), None
        parts = tensors[0].new_empty(self._parts, dtype=torch.float64)
        self._run(tensors, parts, gradient, scaling)
        value = parts.sum().to(self._layout.loss_dtype)
        if gradient is None or expected is None:
            return value, None
        return value, SavedGradient(gradient, expected, scaling)

    def revised(
        self, tensors: Tensors, saved: SavedGradient, upstream: Tensor, remember: bool = True
    ) -> Tensor:
        """The saved gradient, written again if `upstream` was not expected."""
        upstream = beside(saved.gradient, upstream)
        if not remember or (latest := _latest_upstream.get(self._slot)) is None:
            latest = torch.empty_like(saved.expected)
        scaling = saved.scaling._replace(upstream=upstream, expected=saved.expected, latest=latest)
        self._run(tensors, None, saved.gradient, scaling)
        return saved.gradient

    def gradient(self, tensors: Tensors, upstream: Tensor) -> Tensor:
        gradient = torch.empty_like(tensors[0])
        scaling = Scaling(beside(gradient, upstream), *self._divisors(tensors))
        self._run(tensors, None, gradient, scaling)
        return gradient

    def _divisors(self, tensors: Tensors) -> tuple[Tensor | None, int]:
        _rules.refuse_freed(tensors)
        if (normalizer := tensors[4]) is None:
            return self._total_weight(tensors) if self.loss.reduction == "mean" else (None, 1)
        if not normalizer.is_cpu:
            return for_a_mean(normalizer), 1
        with _rules.raising():
            _checks.number("normalizer", normalizer.item())
        return beside(tensors[0], normalizer), 1

    def _run(self, tensors: Tensors, losses: Any, gradient: Any, scaling: Scaling) -> None:
        input, views = tensors[0], self._layout.views(*tensors[1:4])
        if not self._layout.is_dense:
            input = torch.empty_like(input).copy_(input)
        operands = [None if view is None else view.contiguous() for view in views]
        with guarded(self._variant):
            self._launch(input, operands, losses, gradient, scaling)

    @property
    @abstractmethod
    def _parts(self) -> int:
        """How many numbers the kernel leaves of a reduced loss."""

    @abstractmethod
    def _total_weight(self, tensors: Tensors) -> tuple[Tensor | None, int]:
        """Two factors of what a mean divides by."""

    @abstractmethod
    def _launch(
        self, input: Tensor, operands: list[Any], losses: Any, gradient: Any, scaling: Scaling
    ) -> None: ...
