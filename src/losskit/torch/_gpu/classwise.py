"""Cross-entropy on CUDA tensors, and the row kernels of the linear head."""

from typing import Any

import torch
from torch import Tensor

from losskit._cpu.classwise.plan import Program
from losskit._gpu import classwise
from losskit._gpu.tiles import programs_for, shape_for
from losskit.torch._gpu import kernel
from losskit.torch._gpu.verification import Variant
from losskit.torch._head.weights import balanced, for_a_mean, total_weight
from losskit.torch._layout import ClassLayout
from losskit.torch._loss import Loss, Tensors

# In one pass, each of a lane's steps may add a rounding error to its sum.
_MOST_STEPS = 32


class ClassKernel(kernel.Kernel):
    _layout: ClassLayout

    def __init__(self, loss: Loss, tensors: Tensors, variant: Variant | None) -> None:
        super().__init__(loss, tensors, ClassLayout(loss, tensors), variant)

    @property
    def _parts(self) -> int:
        return self._layout.samples

    def _total_weight(self, tensors: Tensors) -> tuple[Tensor | None, int]:
        _, labels, weight, class_weight, _ = tensors
        if not self._layout.is_labelled:
            if weight is None:
                return None, self._layout.samples
            return for_a_mean(weight).sum(
                dtype=torch.float64
            ), self._layout.samples // weight.numel()
        labels = labels.long()
        if weight is None and class_weight is None:
            return (labels != self.loss.ignore_index).sum(), 1
        return total_weight(labels, weight, class_weight, self.loss.ignore_index), 1

    def _launch(
        self,
        input: Tensor,
        operands: list[Any],
        losses: Any,
        gradient: Any,
        scaling: kernel.Scaling,
    ) -> None:
        target, *weights = operands
        labels, probabilities = (target, None) if self._layout.is_labelled else (None, target)
        if weights[1] is not None:
            if weights[0] is None:
                shape = [self._layout.sample_shape[axis] for axis in self._layout.sample_order]
                weights[0] = input.new_ones(shape, dtype=torch.float64)
            weights = [*balanced(self.loss, labels, weights[0].double(), weights[1])]
        arrays = input, labels, probabilities, *weights, losses, gradient
        settings = self._options, self._real
        _cross_entropy(self.loss, settings, arrays, scaling, self._layout.counts, None)


def run_rows(
    program: Program,
    loss: Loss,
    logits: Tensor,
    targets: tuple[Tensor, Any, Any],
    outputs: tuple[Tensor, Tensor | None],
    place: tuple[int, int, int] | None,
) -> None:
    """As `_cpu/rows.py`, without the report of the label's slope."""
    (tokens, classes), (labels, weights, class_weight) = logits.shape, targets
    options, real = settings = kernel.settings_of(loss, logits, labels)
    if not tokens:
        return
    if program == "head":
        class_weight = None if class_weight is None else class_weight.contiguous()
        arrays = logits, labels, None, weights, class_weight, *outputs
        scaling = kernel.Scaling(None, None, 1)
        _cross_entropy(loss, settings, arrays, scaling, (tokens, classes, 1), place)
        return
    first_class, all_classes, phase = place or (0, classes, None)
    shape = shape_for(classes, 1, logits.itemsize)
    kernel.launch(
        classwise.statistics,
        programs_for(shape, tokens, 1),
        *(logits, labels, outputs[0], tokens, classes, first_class, all_classes, options[2]),
        **{"PHASE": phase, "REAL": real, "ROWS": shape.ROWS, "LANES": shape.LANES},
        num_warps=shape.num_warps,
    )


def _cross_entropy(
    loss: Loss,
    settings: tuple[list[int | None], Any],
    arrays: tuple[Any, ...],
    scaling: kernel.Scaling,
    counts: tuple[int, int, int],
    place: tuple[int, int, int] | None,
) -> None:
    (options, real), (samples, classes, inner) = settings, counts
    first_class, all_classes, phase = place or (0, classes, None)
    shape = shape_for(classes, inner, arrays[0].itemsize)
    is_plain = arrays[1] is not None and not loss.label_smoothing and loss.softcap is None
    is_one_pass = is_plain and place is None and classes <= _MOST_STEPS * shape.LANES
    kernel.launch(
        classwise.cross_entropy,
        programs_for(shape, samples, inner),
        *arrays,
        *scaling.arguments(),
        *(*counts, first_class, all_classes, loss.ignore_index, *options),
        PHASE=phase,
        ONE_PASS=is_one_pass,
        REAL=real,
        # With more registers, too few warps would be left to hide the loads' delay.
        maxnreg=64 if is_one_pass and shape.ROWS == 1 and real.is_fp32() else None,
        **shape._asdict(),
    )
