"""Logits that take no memory until something needs their values.

They are an ordinary part of the autograd graph, so any use of them has the right gradient. Only
`cross_entropy`, during the model's forward pass, takes the short cut past them.
"""

# mypy: allow-untyped-calls

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from losskit.transformers._formula import COPIES, VIEWS, Formula, aten
from losskit.transformers._private import (
    COMPOSITE,
    make_wrapper_subclass,
    return_and_correct_aliasing,
    tree_map_only,
    without_subclasses,
)
from losskit.transformers._recipe import Recipe, View

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_ARITHMETIC = (aten.mul.Tensor, aten.div.Tensor, aten.add.Tensor, aten.tanh.default)


@dataclass
class Call:
    """One forward pass with labels."""

    working_memory: int | None
    is_running: bool = True
    is_fused: bool = False
    is_hooked: bool = False
    # Whether the model itself needs the logits' values after a fused loss.
    is_read: bool = False
    # Why the loss was not fused, if it turns out so.
    obstacle: str = "it has no plain torch.nn.Linear as its output embeddings"


class DeferredLogits(Tensor):
    call: Call
    recipe: Recipe
    formula: Formula | None

    @staticmethod
    def __new__(
        cls: Any, like: Tensor, device: torch.device, call: Call, recipe: Recipe
    ) -> "DeferredLogits":
        self = make_wrapper_subclass(
            cls, like.shape, like.stride(), like.storage_offset(), dtype=like.dtype, device=device
        )
        self.call, self.recipe, self.formula = call, recipe, None
        return self

    def __init__(self, *_: Any) -> None:
        pass

    @classmethod
    @torch.compiler.disable
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with without_subclasses():
            if func is torch.nn.functional.cross_entropy:
                loss = _fused_loss(*args, **kwargs)
                if loss is not None:
                    return loss
            elif func in _NEED_MEMORY:
                args = (_Plain.apply(args[0]), *args[1:])
            elif func is Tensor.register_hook or func is Tensor.retain_grad:
                _notice_hook(*args)
            elif func is torch.autograd.grad:
                tree_map_only(cls, _notice_hook, args[1:2])
            elif func is Tensor.detach_ or func is Tensor.requires_grad_:
                args[0].formula = None
            return func(*args, **(kwargs or {}))

    @classmethod
    @torch.compiler.disable
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # Inference mode hands over operators such as `to` whole.
        if func.has_kernel_for_dispatch_key(COMPOSITE):
            return func.decompose(*args, **kwargs)
        deferred = _defer(func, args, kwargs)
        if deferred is not None:
            return deferred
        plain_args, plain_kwargs = tree_map_only(cls, _values, (args, kwargs))
        result = func(*plain_args, **plain_kwargs)
        if torch.Tag.inplace_view in func.tags and isinstance(args[0], cls):
            args[0].recipe = Recipe(lambda: result)
            args[0].recipe.value()
            return return_and_correct_aliasing(func, args, kwargs, args[0])
        return result


# These read memory with no operator, or hand the values to someone who means to keep them.
_NEED_MEMORY = {
    getattr(Tensor, name)
    for name in (
        *("detach", "numpy", "tolist", "data_ptr", "untyped_storage", "storage", "share_memory_"),
        *("__array__", "__dlpack__", "__repr__", "__format__", "__reduce_ex__", "__deepcopy__"),
    )
}


class _Plain(torch.autograd.Function):
    """The same logits as an ordinary tensor."""

    @staticmethod
    def forward(ctx: Any, logits: DeferredLogits) -> Tensor:
        return _values(logits).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient


def _values(logits: DeferredLogits) -> Tensor:
    if logits.call.is_running and logits.call.is_fused:
        logits.call.is_read, logits.call.obstacle = True, "it also uses its logits in another way"
    with torch.inference_mode(logits.is_inference()), torch.no_grad():
        return logits.recipe.value()


def _meta(logits: DeferredLogits) -> Tensor:
    like = torch.empty(0, dtype=logits.dtype, device="meta")
    return like.set_(like.untyped_storage(), logits.storage_offset(), logits.shape, logits.stride())


def _defer(func: Any, args: Any, kwargs: dict[str, Any]) -> DeferredLogits | None:
    """The operator's result, still not computed, or None if it has to be."""
    logits, *others = args or (None,)
    if not isinstance(logits, DeferredLogits):
        return None
    call = logits.call
    if func is aten.detach.default:
        # Autograd does this to the tensors that it saves.
        with torch.inference_mode(logits.is_inference()):
            return DeferredLogits(logits, logits.device, call, logits.recipe)

    if func in COPIES:
        # These wait after the forward pass too, since Accelerate casts outputs and DDP clones them.
        wanted = {"device": logits.device, "layout": torch.strided, "pin_memory": False}
        if any(kwargs.get(name) not in (None, value) for name, value in wanted.items()):
            return None
        kwargs = {name: value for name, value in kwargs.items() if name not in wanted}
    elif not call.is_running or kwargs or func not in (*VIEWS, *_ARITHMETIC):
        return None
    tensors = [given for given in args if isinstance(given, Tensor)]
    if not all(
        isinstance(given, DeferredLogits)
        and given.call is call
        and given.shape == logits.shape
        and not given.recipe.is_made
        for given in tensors
    ):
        return None

    like = func(*tree_map_only(DeferredLogits, _meta, args), **kwargs)
    if like.dtype not in FLOATS or like.shape[-1:] != logits.shape[-1:]:
        call.obstacle = f"its logits go through {func}"
        return None
    recipe: Recipe
    if func in VIEWS:
        recipe = View(logits.recipe, lambda base: func(base, *others))
    else:
        recipes = tree_map_only(DeferredLogits, lambda given: given.recipe, args)
        recipe = Recipe(lambda: func(*tree_map_only(Recipe, _compute, recipes), **kwargs))
    result = DeferredLogits(like, logits.device, call, recipe)
    if all(map(_formula, tensors)) and (formula := _formula(logits)):
        operands = tree_map_only(DeferredLogits, _formula, tuple(others))
        result.formula = formula.after(func, operands, like.shape)
    return result


def _compute(recipe: Recipe) -> Tensor:
    return recipe.compute()


def _formula(logits: Any) -> Formula | None:
    """The formula, if it still stands for these logits and their gradient."""
    if not isinstance(logits, DeferredLogits) or logits.formula is None:
        return None
    call = logits.call
    # Values that exist may have been edited. A change of grad mode cuts the graph, or means that
    # a custom autograd function has a derivative of its own in mind.
    if not call.is_running or call.is_hooked or logits.recipe.is_made:
        return None
    return logits.formula if logits.formula.grad_enabled == torch.is_grad_enabled() else None


def _fused_loss(
    input: Tensor, target: Tensor, size_average: Any = None, reduce: Any = None, **options: Any
) -> Tensor | None:
    formula = _formula(input)
    if formula is None or not isinstance(input, DeferredLogits):
        return None
    takes_indices = input.ndim == 2 and target.shape == input.shape[:1]
    if not takes_indices or target.dtype != torch.int64 or (size_average, reduce) != (None, None):
        return None
    loss = formula.cross_entropy(target, working_memory=input.call.working_memory, **options)
    input.call.is_fused = True
    dtype = input.dtype
    if torch.is_autocast_enabled(input.device.type):
        dtype = torch.promote_types(dtype, torch.float32)
    # A copy, because models add their other losses to it in place.
    return loss.to(dtype, copy=True)


def _notice_hook(logits: DeferredLogits, hook: Callable[..., Any] | None = None) -> None:
    """The fused loss sends no gradient through the logits, so their hooks would not run."""
    call = logits.call
    module = getattr(getattr(hook, "func", hook), "__module__", None) or ""
    if hook is not None and module.startswith("torch.distributed.fsdp"):
        # FSDP only wants to hear that the head's backward pass begins.
        formula = _formula(logits)
        for operand in formula.fsdp_operands if formula else ():
            operand.register_hook(hook)
    elif call.is_fused:
        raise RuntimeError(
            "the loss was computed without these logits, so they get no gradient from it: call "
            "losskit.transformers.unpatch(model) to see or change that gradient"
        )
    else:
        call.is_hooked = True
        call.obstacle = "a hook asks for the gradient of its logits"
