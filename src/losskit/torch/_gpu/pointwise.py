"""The pointwise losses on CUDA tensors."""

import math
from typing import Any

import torch
from torch import Tensor

from losskit._gpu.formulas import for_triton
from losskit._gpu.pointwise import BLOCK, WARPS, pointwise
from losskit.torch._formulas import FORMULAS
from losskit.torch._gpu import kernel
from losskit.torch._gpu.verification import Variant
from losskit.torch._layout import Layout
from losskit.torch._loss import Loss, Tensors, mean_is_weighted


class PointwiseKernel(kernel.Kernel):
    def __init__(self, loss: Loss, tensors: Tensors, variant: Variant | None) -> None:
        super().__init__(loss, tensors, Layout(loss, tensors), variant)
        formula = FORMULAS[loss.name]
        self._constants = {
            "FORMULA": for_triton(formula.evaluate),
            "OPTIONS": len(self._options),
            "PROBABILITIES": formula.prediction_is_probability,
            "REDUCED": loss.reduction != "none",
            "REAL": self._real,
            "BLOCK": BLOCK,
            "num_warps": WARPS,
        }

    @property
    def _parts(self) -> int:
        return -(-self._layout.samples // BLOCK)

    def _total_weight(self, tensors: Tensors) -> tuple[Tensor | None, int]:
        weight, samples = tensors[2], self._layout.samples
        if weight is None or not mean_is_weighted(self.loss):
            return None, samples
        return weight.sum(dtype=torch.float64), samples // weight.numel()

    def _launch(
        self,
        input: Tensor,
        operands: list[Any],
        losses: Any,
        gradient: Any,
        scaling: kernel.Scaling,
    ) -> None:
        target = operands[0]
        (weight, *weight_walk), (parameter, *parameter_walk) = (
            _spread(values, target.shape) for values in operands[1:]
        )
        kernel.launch(
            pointwise,
            self._parts,
            *(input, target, weight, parameter, losses, gradient),
            *scaling.arguments(),
            *(self._layout.samples, *weight_walk, *parameter_walk),
            *(*self._options, None, None)[:2],
            **self._constants,
        )


def _spread(values: Tensor | None, shape: torch.Size) -> tuple[Any, int | None, int | None]:
    """The values, and the run and length with which the kernel broadcasts them to `shape`."""
    if values is None or values.shape == shape:
        return values, None, None
    axes = [axis for axis, length in enumerate(values.shape) if length > 1]
    first, stop = (axes[0], axes[-1] + 1) if axes else (0, 0)
    # Only an axis that lies between two of the values' own has to be written out.
    values = values.expand(*values.shape[:first], *shape[first:stop], *values.shape[stop:])
    return values.contiguous(), math.prod(shape[stop:]), values.numel()
