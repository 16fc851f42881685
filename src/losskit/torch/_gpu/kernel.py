"""A loss, made ready for CUDA tensors of one shape, type and layout."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
import triton.language as tl
from torch import Tensor

from losskit import _checks
from losskit._call import Call
from losskit._expr.program import Bound, Program
from losskit._gpu.arguments import FIRST_PART, Number, as_number
from losskit._types import Precision
from losskit.torch import _context, _rules
from losskit.torch._definitions import precision_of, program_for
from losskit.torch._gpu.launch import Launcher
from losskit.torch._gpu.verification import Variant, guarded
from losskit.torch._head.weights import for_a_mean
from losskit.torch._layout import Layout, beside
from losskit.torch._tensors import Tensors

REAL = {np.float32: tl.float32, np.float64: tl.float64}

# By device and loss. They are never freed, since a CUDA graph may hold their addresses.
_latest_upstream: dict[tuple[torch.device, str], Tensor] = {}


class Results(NamedTuple):
    """The kernels' arguments of these names."""

    losses: Tensor | None = None
    gradient: Tensor | None = None
    value: Tensor | None = None
    record: Tensor | None = None
    upstream: Tensor | None = None
    divisor: Tensor | None = None
    latest: Tensor | None = None


class SavedGradient(NamedTuple):
    gradient: Tensor
    record: Tensor

    @property
    def expected(self) -> Tensor:
        """The `grad_output` for which it was written."""
        return self.record[0]


def uniforms_of(bound: Bound[Program], precision: Precision) -> tuple[Number, ...] | None:
    return tuple(as_number(uniform, precision) for uniform in bound.uniforms) or None


class GpuKernel(ABC):
    is_on_device = True
    _programs: int
    # A factor of a mean's divisor that the host knows.
    _repeats: int = 1

    def __init__(
        self, call: Call, tensors: Tensors, layout: Layout, variant: Variant | None
    ) -> None:
        input, target, weight, _, normalizer = tensors
        self.call, self._layout, self._guard = call, layout, guarded(variant)
        self.reads_inference = any(t is not None and t.is_inference() for t in tensors)
        self._bound: Bound[Any] = program_for(call, input, target)
        self._precision = precision_of(call, input.dtype, target.dtype)
        self._slot = layout.device, call.definition.key
        self._divisor_source = None
        if call.reduction == "mean" and normalizer is None:
            self._divisor_source = call.divisor_source(weight is not None, layout.is_labelled)
        if self._divisor_source == "samples":
            self._repeats = layout.samples
        self._is_direct = all(
            view is None or (view.is_contiguous() and view.data_ptr() == given.data_ptr())
            for view, given in zip(self._views(*tensors[1:4]), tensors[1:4], strict=True)
        )
        self._launchers: dict[object, Launcher] = {}

    def expected(self) -> Tensor | None:
        """The latest `grad_output`."""
        if not self._layout.is_dense:
            return None
        if (latest := _latest_upstream.get(self._slot)) is None:
            with torch.inference_mode(False):
                latest = torch.ones((), dtype=torch.float64, device=self._layout.device)
            if not _context.is_capturing(latest):
                _latest_upstream[self._slot] = latest
        # Another stream could change it between two programs.
        return latest if self._programs == 1 else latest.clone()

    def run(self, tensors: Tensors, expected: Tensor | None) -> tuple[Tensor, SavedGradient | None]:
        """The loss, and its gradient for an expected `grad_output` unless that is None."""
        input, operands = tensors[0], self._operands(tensors)
        if self.call.reduction == "none":
            self._launch("losses", operands, Results(losses := self._layout.new_losses()))
            return self._layout.delivered(losses), None
        gradient = None if expected is None else torch.empty_like(input)
        value, record = map(torch.empty_like, self._like_value_and_record)
        results = Results(None, gradient, value, record, expected, self._divisor(tensors, operands))
        self._launch("value" if gradient is None else "both", operands, results)
        if self._programs > 1:
            value = record[FIRST_PART.value :].sum().to(value.dtype)
        return value, None if gradient is None else SavedGradient(gradient, record)

    def revised(
        self, tensors: Tensors, saved: SavedGradient, upstream: Tensor, remember: bool = True
    ) -> Tensor:
        """The saved gradient, written again if `upstream` was not expected."""
        gradient, record = saved
        upstream = beside(gradient, upstream)
        if not remember or (latest := _latest_upstream.get(self._slot)) is None:
            latest = record.new_empty(())
        results = Results(None, gradient, None, record, upstream, None, latest)
        self._launch(("revised", upstream.dtype), self._operands(tensors), results)
        return gradient

    def gradient(self, tensors: Tensors, upstream: Tensor) -> Tensor:
        gradient, operands = torch.empty_like(tensors[0]), self._operands(tensors)
        upstream, divisor = beside(gradient, upstream), self._divisor(tensors, operands)
        results = Results(gradient=gradient, upstream=upstream, divisor=divisor)
        self._launch(("gradient", upstream.dtype), operands, results)
        return gradient

    @cached_property
    def _like_value_and_record(self) -> tuple[Tensor, Tensor]:
        """`empty_like` is the quickest way to allocate."""
        value = torch.empty((), dtype=self._layout.loss_dtype, device=self._layout.device)
        return value, value.double().expand(FIRST_PART.value + self._programs)

    def _operands(self, tensors: Tensors) -> list[Any]:
        """The input, target, weight and parameter, in dense memory."""
        _rules.refuse_freed(tensors)
        input, *others = tensors[:4]
        if not self._layout.is_dense:
            input = torch.empty_like(input).copy_(input)
        if not self._is_direct:
            others = [None if view is None else view.contiguous() for view in self._views(*others)]
        return [input, *others]

    def _views(self, target: Tensor, weight: Any, parameter: Any) -> list[Any]:
        return self._layout.views(target, weight, parameter)

    def _divisor(self, tensors: Tensors, operands: list[Any]) -> Tensor | None:
        if (normalizer := tensors[4]) is None:
            is_known = self._divisor_source in (None, "samples")
            return None if is_known else self._total_weight(tensors, operands)
        if not normalizer.is_cpu:
            return for_a_mean(normalizer.double())
        with _rules.raising():
            _checks.number("normalizer", normalizer.item())
        return beside(tensors[0], normalizer)

    def _launch(self, purpose: object, operands: list[Any], results: Results) -> None:
        """Launches for one `purpose` have tensors of the same types, and lack the same ones."""
        with self._guard:
            if (launcher := self._launchers.get(purpose)) is None:
                launcher = self._launchers[purpose] = self._launcher(results)
            launcher((*operands, *results))

    @abstractmethod
    def _total_weight(self, tensors: Tensors, operands: list[Any]) -> Tensor:
        """What a mean divides by, besides `_repeats`."""

    @abstractmethod
    def _launcher(self, results: Results) -> Launcher: ...
