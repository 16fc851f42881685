"""Makes a model's head return deferred logits for the length of one call.

The head is looked up each time and left as it was found, so it may be resized, replaced or wrapped
at any time. Hooks and wrappers such as LoRA's run their own code, on the deferred logits.
"""

# mypy: allow-untyped-calls

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from losskit.torch._context import PLAIN_TYPES, is_exported, is_transformed
from losskit.transformers._deferred import FLOATS, Call, DeferredLogits
from losskit.transformers._formula import Formula, Term
from losskit.transformers._recipe import product

_call: ContextVar[Call | None] = ContextVar("call", default=None)


@contextmanager
def deferring(model: Any, call: Call) -> Iterator[None]:
    head = model.get_output_embeddings()
    modules = [] if head is None else list(head.modules())
    layers = [module for module in modules if isinstance(module, nn.Linear)]
    is_sharded = _uses_fsdp([model, *modules])
    classes = max((layer.out_features for layer in layers), default=0)
    replaced = []
    for layer in layers:
        # Where Accelerate places or offloads a layer, it keeps the real forward under this name.
        name = "_old_forward" if "_old_forward" in vars(layer) else "forward"
        is_stock = getattr(getattr(layer, name), "__func__", None) is nn.Linear.forward
        if is_stock and layer.out_features == classes:
            replaced.append((vars(layer), name, vars(layer).get(name)))
            vars(layer)[name] = partial(_forward, layer, is_sharded)
    token = _call.set(call)
    try:
        yield
    finally:
        _call.reset(token)
        call.is_running = False
        for attributes, name, previous in replaced:
            attributes.pop(name, None)
            if previous is not None:
                attributes[name] = previous


def _uses_fsdp(modules: list[nn.Module]) -> bool:
    # Slow to import, and nothing can use it until it is.
    if (fsdp := sys.modules.get("torch.distributed.fsdp")) is None:
        return False
    # Only the private mark shows an FSDP unit around the whole model. Without the mark, reading
    # the logits after such a unit has freed the head raises, and the loss is still right.
    return any(
        isinstance(module, fsdp.FSDPModule | fsdp.FullyShardedDataParallel)
        or getattr(module, "_is_fsdp_managed_module", False)
        for module in modules
    )


@torch.compiler.disable
def _forward(layer: nn.Linear, is_sharded: bool, input: Tensor) -> Tensor:
    call = _call.get()
    weight: Tensor = layer.weight
    bias: Tensor | None = layer.bias
    if call is None or not _can_defer(input, weight, bias):
        return nn.functional.linear(input, weight, bias)
    device = input.device.type
    autocast = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
    dtypes = {
        given.dtype if autocast is None or given.dtype == torch.float64 else autocast
        for given in (input, weight, bias)
        if given is not None
    }
    if len(dtypes) > 1:
        return nn.functional.linear(input, weight, bias)

    # A copy, so that later edits to the hidden states cannot reach the logits.
    input = input.clone(memory_format=torch.contiguous_format)
    operands: tuple[Tensor, ...] = ()
    if is_sharded:
        # FSDP may free the gathered parameters as soon as this returns.
        weight, bias = weight.clone(), None if bias is None else bias.clone()
        operands = tuple(t for t in (input, weight, bias) if t is not None and t.requires_grad)
    logits = _Product.apply(input, weight, bias, dtypes.pop(), call)
    logits.formula = Formula(
        lambda: [Term(input, weight, bias)], autocast, torch.is_grad_enabled(), operands
    )
    if not call.is_hooked:
        call.obstacle = (
            "more than scaling, a soft cap or LoRA lies between its head and "
            "torch.nn.functional.cross_entropy"
        )
    return logits


def _can_defer(input: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    # DeepSpeed, which marks its parameters with `ds_id`, empties them after each layer.
    if is_transformed() or is_exported() or hasattr(weight, "ds_id"):
        return False
    return input.shape[-1:] == weight.shape[1:] and all(
        type(given) in PLAIN_TYPES
        and given.dtype in FLOATS
        and given.device == input.device
        and not given.is_meta
        for given in (input, weight, bias)
        if given is not None
    )


class _Product(torch.autograd.Function):
    """`linear`, deferred. Its backward pass has work only if the logits were used after all."""

    @staticmethod
    def forward(
        ctx: Any, input: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, call: Call
    ) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(input, weight)
        like = torch.empty(*input.shape[:-1], len(weight), dtype=dtype, device="meta")
        return DeferredLogits(like, input.device, call, product(input, weight, bias, dtype))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> tuple[Tensor | None, ...]:
        if gradient is None:
            return (None,) * 5
        input, weight = (saved.to(gradient.dtype) for saved in ctx.saved_tensors)
        rows = gradient.reshape(-1, len(weight))
        needs_input, needs_weight, needs_bias = ctx.needs_input_grad[:3]
        return (
            gradient @ weight if needs_input else None,
            rows.T @ input.reshape(-1, input.shape[-1]) if needs_weight else None,
            rows.sum(0) if needs_bias else None,
            None,
            None,
        )
