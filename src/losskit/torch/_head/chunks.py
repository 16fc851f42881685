"""Cut the tokens that count into chunks, and make each chunk's logits in one reused buffer."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from losskit.torch import _context, _rules
from losskit.torch._cpu.memory import on_huge_pages
from losskit.torch._head import onednn
from losskit.torch._head.call import HeadCall

# GPUs need thousands of tokens in a product to reach their full speed.
_DEFAULT_MEMORY = {"cpu": 256 << 20}
_DEFAULT_ACCELERATOR_MEMORY = 2 << 30
# The rest is left for blocks of the weight's gradient, and for the products' own scratch.
_CHUNK_SHARE = 7 / 8
# With no row kernel, this much of that goes to the fallback's temporaries instead.
_FALLBACK_SHARE = 3 / 8
# They come to at most this many copies of a row of logits, in float32 or wider.
_FALLBACK_COPIES = 32
# Bytes for each entry of a chunk's input: its copy, its gradient, and their widened forms.
_BYTES_PER_FEATURE = 16
_SMALLEST_PADDED = 32


class Chunk(NamedTuple):
    # The tokens' positions, as a slice or a tensor of indices.
    tokens: Any
    logits: Tensor
    # With rows of zeros after the tokens'.
    padded_input: Tensor
    padded_logits: Tensor


def new_tensor(like: Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    tensor = like.new_empty(shape, dtype=dtype)
    return on_huge_pages(tensor) if tensor.is_cpu else tensor


def working_memory(call: HeadCall, device: torch.device) -> int:
    return call.head.working_memory or _DEFAULT_MEMORY.get(device.type, _DEFAULT_ACCELERATOR_MEMORY)


def fallback_rows(call: HeadCall, device: torch.device, classes: int) -> int:
    """How many rows PyTorch's operators may take at a time."""
    memory = int(working_memory(call, device) * _FALLBACK_SHARE)
    return max(memory // _fallback_bytes(call, classes), 1)


def _fallback_bytes(call: HeadCall, classes: int) -> int:
    return _FALLBACK_COPIES * max(call.head.dtype.itemsize, 4) * classes


class Chunks:
    def __init__(
        self, call: HeadCall, layer: tuple[Tensor, Tensor, Any], counts: Tensor, has_kernel: bool
    ) -> None:
        head, (self._input, weight, bias) = call.head, layer
        self._scale, self.weight = head.logit_scale, weight.to(head.dtype)
        self._bias = None if bias is None else bias.to(head.dtype)
        # Finding the tokens that count makes the host wait, which a CUDA graph cannot.
        self._mask = counts if _context.is_capturing(counts) else None
        self._kept = _positions_of(counts) if self._mask is None else None
        self._tokens = len(counts if self._kept is None else self._kept)
        self.memory = working_memory(call, weight.device)
        # Every process of a group has to cut alike.
        classes = len(weight) if call.shard is None else call.shard.widest
        each = classes * head.dtype.itemsize + weight.shape[1] * _BYTES_PER_FEATURE
        room, reserved = int(self.memory * _CHUNK_SHARE), 0
        if not has_kernel:
            whole_row = classes if call.shard is None else call.shard.all_classes
            reserved = _fallback_bytes(call, whole_row)
            room -= reserved * fallback_rows(call, weight.device, whole_row)
        most = head.chunk_tokens or room // max(each, 1)
        if most < 1:
            raise _rules.InputError(
                f"working_memory is {self.memory:,} bytes, but one token needs "
                f"{int((each + reserved) / _CHUNK_SHARE) + 1:,}"
            )
        self.count = -(-self._tokens // most)
        self._size = size = -(-self._tokens // max(self.count, 1))
        # oneDNN keeps code for every shape that it has met, so the counts of kept tokens, which
        # differ at each step, are rounded up to one of eight heights for each power of two.
        self._is_padded = weight.is_cpu and self._kept is not None and size > _SMALLEST_PADDED
        self._height = (
            min(size + -size % (1 << size.bit_length() - 4), most) if self._is_padded else size
        )

    def __iter__(self) -> Iterator[Chunk]:
        if not self.count:
            return
        size, weight, scale = self._size, self.weight, self._scale
        buffer = new_tensor(weight, (self._height, len(weight)), weight.dtype)
        for start in range(0, self._tokens, size):
            tokens: Any = slice(start, start + size)
            tokens = tokens if self._kept is None else self._kept[tokens]
            input = self._input[tokens].to(weight.dtype)
            rows = len(input)
            if self._mask is not None:
                input = torch.where(self._mask[tokens, None], input, 0)
            if self._is_padded:
                input = functional.pad(input, (0, 0, 0, self._height - rows))
            logits = buffer[: len(input)]
            if onednn.is_faster(weight, len(input)):
                onednn.fill_logits(logits, input, weight, self._bias, scale)
            else:
                start_from, beta = (logits, 0) if self._bias is None else (self._bias, scale)
                torch.addmm(start_from, input, weight.T, beta=beta, alpha=scale, out=logits)
            logits[rows:] = 0
            yield Chunk(tokens, logits[:rows], input, logits)


def _positions_of(counts: Tensor) -> Tensor | None:
    """None stands for all."""
    positions = counts.nonzero()[:, 0]
    return None if len(positions) == len(counts) else positions
