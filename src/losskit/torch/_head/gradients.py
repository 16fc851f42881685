"""Turn each chunk's gradient of the logits into those of the input, weight and bias.

They are gathered in at least float32, and rounded once, after the upstream gradient is known.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, distributed

from losskit.torch import _context
from losskit.torch._head import onednn
from losskit.torch._head.call import HeadCall, Operands
from losskit.torch._head.chunks import Chunk, Chunks, new_tensor
from losskit.torch._tensors import HALF_TYPES

# The most bytes in a block of classes, in float32. It should stay in the last cache.
_BLOCK_BYTES = 8 << 20


class Gradients:
    def __init__(
        self, call: HeadCall, operands: Operands, chunks: Chunks, wanted: Sequence[bool]
    ) -> None:
        self._shard, self._weight = call.shard, chunks.weight
        self._dtypes = [
            t.dtype if want else None for t, want in zip(operands[:3], wanted, strict=True)
        ]
        self._wide = torch.promote_types(call.head.dtype, torch.float32)
        self._block_bytes = min(_BLOCK_BYTES, chunks.memory // 32)
        # On a CPU a product of bfloat16 comes out as bfloat16.
        self._products_round = (
            _context.backend_of(self._weight) == "numba" and call.head.dtype == torch.bfloat16
        )
        # A sole chunk's product can wait for the upstream gradient, and needs no accumulator.
        self._waits = self._products_round and chunks.count == 1 and self._dtypes[1] in HALF_TYPES
        self._waiting: tuple[Tensor, Tensor] | None = None
        self._is_first = True

        input, weight = operands.input, self._weight
        self._input = input.new_zeros(input.shape, dtype=self._wide) if wanted[0] else None
        self._bias = weight.new_zeros(len(weight), dtype=self._wide) if wanted[2] else None
        self._total = None
        if wanted[1] and not self._waits:
            self._total = new_tensor(weight, weight.shape, self._wide)
            if not chunks.count:
                self._total.zero_()

    def add(self, chunk: Chunk, labels: Tensor, label_gradients: Tensor | None) -> None:
        """`chunk.logits` holds their gradient by now."""
        logit_gradient, input, rows = chunk.padded_logits, chunk.padded_input, len(chunk.logits)
        rests = None
        if self._products_round and label_gradients is not None and len(self._weight):
            labels, rests = self._take_out_labels(chunk.logits, labels, label_gradients)

        if self._input is not None:
            part = self._times_weight(logit_gradient)[:rows]
            if rests is not None:
                part.addcmul_(rests[:, None], self._weight[labels])
            if self._shard is not None:
                distributed.all_reduce(part, group=self._shard.group)
            self._input[chunk.tokens] = part
        if self._bias is not None:
            for block in self._blocks(len(input)):
                self._bias[block] += logit_gradient[:, block].sum(0, dtype=self._wide)
            if rests is not None:
                self._bias.index_add_(0, labels, rests)
        if self._total is not None:
            self._add_to_total(self._total, logit_gradient, input)
            if rests is not None:
                self._total.index_add_(0, labels, rests[:, None] * input[:rows])
        elif self._waits:
            self._waiting = logit_gradient, input.clone()
        self._is_first = False

    def unrounded(self) -> list[Any]:
        if self._waiting is not None:
            logit_gradient, input = self._waiting
            return [self._input, (logit_gradient.T @ input).to(self._wide), self._bias]
        return [self._input, self._total, self._bias]

    def finish(self, scale: Tensor) -> list[Tensor | None]:
        """The gradients times `scale`. This uses up the accumulators."""
        totals = self._input, self._total, self._bias
        found = [
            scaled(total, scale, dtype) for total, dtype in zip(totals, self._dtypes, strict=True)
        ]
        if self._waiting is not None:
            logit_gradient, input = self._waiting
            out = new_tensor(input, self._weight.shape, input.dtype)
            alpha = scale.item()
            found[1] = (
                out.addmm_(logit_gradient.T, input, beta=0, alpha=alpha) if alpha else out.zero_()
            )
        return found

    def _take_out_labels(
        self, logit_gradient: Tensor, labels: Tensor, exact: Tensor
    ) -> tuple[Tensor, Tensor]:
        """What of each label's gradient is left for float32 to add, at this shard's class numbers.

        A label's gradient is as large as all the others together. Keeping it unrounded pays
        for the rounding of each chunk's product. A class that recurs keeps its rounded part in the
        product, where the other tokens' gradients cancel it before that is rounded.
        """
        labels = labels - (0 if self._shard is None else self._shard.first_class)
        is_here = (labels >= 0) & (labels < len(self._weight))
        labels = labels * is_here
        entries = torch.arange(len(labels), device=labels.device), labels
        rounded = logit_gradient[entries]
        if not self._waits:
            _, which, counts = labels.unique(return_inverse=True, return_counts=True)
            logit_gradient[entries] = rounded = torch.where(
                is_here & (counts[which] == 1), 0, rounded
            )
        return labels, torch.where(is_here, exact - rounded, 0).to(self._wide)

    def _times_weight(self, logit_gradient: Tensor) -> Tensor:
        weight = self._weight
        if onednn.is_faster(weight, len(logit_gradient)):
            return onednn.linear(logit_gradient, weight.T)
        if weight.dtype == self._wide or self._products_round:
            return (logit_gradient @ weight).to(self._wide)
        if can_widen_matmul(weight):
            return torch.mm(logit_gradient, weight, out_dtype=self._wide)
        part = logit_gradient.new_zeros(len(logit_gradient), weight.shape[1], dtype=self._wide)
        for block in self._blocks(len(logit_gradient) + weight.shape[1]):
            part.addmm_(logit_gradient[:, block].float(), weight[block].float())
        return part

    def _add_to_total(self, total: Tensor, logit_gradient: Tensor, input: Tensor) -> None:
        beta = 0 if self._is_first else 1
        if onednn.is_faster(self._weight, len(logit_gradient)):
            onednn.add_weight_gradient(total, logit_gradient, input, self._is_first)
        elif input.dtype == self._wide:
            total.addmm_(logit_gradient.T, input, beta=beta)
        elif can_widen_matmul(input):
            torch.addmm(total, logit_gradient.T, input, self._wide, beta=beta, out=total)
        elif self._products_round:
            for block in self._blocks(input.shape[1]):
                product = logit_gradient[:, block].T @ input
                total[block].add_(product) if beta else total[block].copy_(product)
        else:
            # A product in float16 could overflow, and few processors have one.
            for block in self._blocks(len(logit_gradient)):
                total[block].addmm_(logit_gradient[:, block].T.float(), input.float(), beta=beta)

    def _blocks(self, numbers_per_class: int) -> Iterator[slice]:
        size = max(self._block_bytes // (4 * max(numbers_per_class, 1)), 1)
        return (slice(start, start + size) for start in range(0, len(self._weight), size))


def can_widen_matmul(half: Tensor) -> bool:
    """Whether PyTorch takes `out_dtype=torch.float32` for a matmul of this tensor."""
    if not half.is_cuda or torch.version.hip:
        return False
    if half.dtype == torch.float16:
        return not torch.backends.cuda.matmul.allow_fp16_accumulation
    return torch.cuda.get_device_capability(half.device) >= (8, 0)


def scaled(total: Tensor | None, scale: Tensor, dtype: Any) -> Tensor | None:
    """`total * scale` as `dtype`, overwriting `total`. A scale of 0 gives 0, even for NaN."""
    if total is None:
        return None
    if not total.is_cpu:
        out = total if dtype == total.dtype else torch.empty_like(total, dtype=dtype)
        return torch.mul(total, scale, out=out).masked_fill_(scale == 0, 0)
    if (factor := scale.item()) != 1:
        total.mul_(scale) if factor else total.zero_()
    return total if dtype == total.dtype else new_tensor(total, total.shape, dtype).copy_(total)
