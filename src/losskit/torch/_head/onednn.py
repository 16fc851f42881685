"""The three float32 products, by PyTorch's oneDNN, for processors on which that beats its BLAS.

That BLAS is MKL, which leaves AMD's 512-bit vectors unused, and so runs at half the speed. The
oneDNN operator allocates its result, so it gets a block of classes at a time.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import torch
from torch import Tensor

from losskit._cpu.forking import compiling
from losskit.torch._private import probe

# Smaller products do not repay the code that oneDNN generates for each new shape.
_FEWEST_TOKENS, _FEWEST_WEIGHTS = 64, 1 << 20
# A block's temporaries should stay in the cache.
_BLOCK_BYTES = 4 << 20


def is_faster(weight: Tensor, tokens: int) -> bool:
    is_large = tokens >= _FEWEST_TOKENS and weight.numel() >= _FEWEST_WEIGHTS
    is_plain = weight.is_cpu and weight.dtype == torch.float32 and weight.is_contiguous()
    return is_large and is_plain and bool(torch.backends.mkldnn.enabled) and _suits_processor()


@cache
def _suits_processor() -> bool:
    with compiling:
        from llvmlite.binding import get_host_cpu_name

    backends = torch.backends
    has_both = backends.mkl.is_available() and backends.mkldnn.is_available()
    is_wide = backends.cpu.get_cpu_capability() == "AVX512"
    suits = has_both and is_wide and get_host_cpu_name().startswith("znver")
    return bool(suits) and probe("torch:ops.mkldnn._linear_pointwise") != [None]


def linear(input: Tensor, weight: Tensor, bias: Any = None) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")
    return product


def fill_logits(logits: Tensor, input: Tensor, weight: Tensor, bias: Any, scale: float) -> None:
    input = input.contiguous()
    for block in _blocks(logits, weight):
        product = linear(input, weight[block], None if bias is None else bias[block].contiguous())
        torch.mul(product, scale, out=logits[:, block])


def add_weight_gradient(
    total: Tensor, logit_gradient: Tensor, input: Tensor, is_first: bool
) -> None:
    input = input.contiguous()
    # Either the gradients or the product have to be transposed in memory: whichever is smaller.
    turned = input.T.contiguous() if 2 * len(input) > 3 * input.shape[1] else None
    for block in _blocks(logit_gradient, total):
        if turned is None:
            product = linear(logit_gradient[:, block].T, input.T)
        else:
            product = linear(turned, logit_gradient[:, block].contiguous().T).T
        total[block].copy_(product) if is_first else total[block].add_(product)


def _blocks(logits: Tensor, weight: Tensor) -> Iterator[slice]:
    size = max(_BLOCK_BYTES // (4 * (len(logits) + weight.shape[1])) & -64, 64)
    return (slice(start, start + size) for start in range(0, len(weight), size))
