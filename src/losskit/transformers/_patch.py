"""Wraps a model's own `forward`. Hooks would not do, since PEFT calls `forward` directly."""

# mypy: allow-untyped-calls

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import torch
from torch import nn
from transformers import PreTrainedModel

from losskit import _checks
from losskit.transformers._deferred import Call
from losskit.transformers._head import deferring
from losskit.transformers._private import CAN_DEFER

Model = TypeVar("Model", bound=nn.Module)


def patch(model: Model, *, working_memory: int | None = None) -> Model:
    """Make `model` compute its loss with `linear_cross_entropy`, in place, and return it.

    It may be wrapped by PEFT, DDP or `torch.compile`. Calls with labels return logits that are
    computed when first read, and other calls are unchanged. A model whose loss cannot be fused
    keeps that loss, and warns once. `working_memory` is `linear_cross_entropy`'s, in bytes.
    """
    inner = _language_model(model)
    if working_memory is not None:
        working_memory = _checks.count("working_memory", working_memory)
    attributes = vars(inner)
    if "_losskit" not in attributes:
        names = list(inspect.signature(inner.forward).parameters)
        position = names.index("labels") if "labels" in names else None
        attributes["_losskit"] = _State(
            attributes.get("forward"), attributes.get("_original_forward"), position
        )
        attributes["forward"] = _Forward(inner)
    attributes["_losskit"].is_active = True
    attributes["_losskit"].working_memory = working_memory
    return model


def unpatch(model: Model) -> Model:
    """Undo `patch`, in place, and return the model."""
    attributes = vars(_language_model(model))
    if "_losskit" in attributes:
        # If something has since wrapped our forward, that has to stay, and passes calls through.
        attributes["_losskit"].is_active = False
        if isinstance(attributes.get("forward"), _Forward):
            del attributes["forward"]
            if (previous := attributes.pop("_losskit").previous) is not None:
                attributes["forward"] = previous
    return model


def _language_model(model: Any) -> PreTrainedModel:
    for module in model.modules() if isinstance(model, nn.Module) else ():
        if isinstance(module, PreTrainedModel):
            return module
    raise TypeError(
        f"model must be a Transformers model or a module that wraps one, not {type(model).__name__}"
        ". For other models, call losskit.torch.linear_cross_entropy"
    )


@dataclass
class _State:
    previous: Callable[..., Any] | None
    # If `previous` is Accelerate's wrapper for mixed precision, the forward that it wraps.
    unprepared: Callable[..., Any] | None
    labels_position: int | None
    working_memory: int | None = None
    is_active: bool = True
    has_warned: bool = False


class _Forward:
    """Acts as a bound method, which is what Accelerate expects, but also survives pickling."""

    def __init__(self, model: PreTrainedModel) -> None:
        self.__self__ = model

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _run(self.__self__, *args, **kwargs)

    @property
    def __func__(self) -> Callable[..., Any]:
        return _unbound(type(self.__self__).forward)

    # Accelerate unwraps a model by following this, and binding the function that it ends at.
    __wrapped__ = __func__

    @property
    def __signature__(self) -> inspect.Signature:
        # Trainer and `generate` choose what to pass by it.
        return inspect.signature(type(self.__self__).forward.__get__(self.__self__))


@cache
def _unbound(original: Callable[..., Any]) -> Callable[..., Any]:
    def forward(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return _run(self, *args, **kwargs)

    # Not `functools.wraps`: Accelerate strips off every wrapper that has a `__wrapped__`.
    forward.__signature__ = inspect.signature(original)  # type: ignore[attr-defined]
    return forward


def _run(model: Any, /, *args: Any, **kwargs: Any) -> Any:
    state = getattr(model, "_losskit", None)
    if state is not None and state.is_active and CAN_DEFER:
        position = state.labels_position
        is_positional = position is not None and position < len(args)
        if (args[position] if is_positional else kwargs.get("labels")) is not None:
            return _run_fused(model, state, args, kwargs)
    return _run_original(model, state, args, kwargs)


def _run_original(model: Any, state: _State | None, args: Any, kwargs: Any) -> Any:
    if state is not None and state.previous is not None:
        if state.unprepared is not None and "_original_forward" not in vars(model):
            return state.unprepared(*args, **kwargs)
        return state.previous(*args, **kwargs)
    return type(model).forward(model, *args, **kwargs)


@torch.compiler.disable(recursive=False)
def _run_fused(model: Any, state: _State, args: Any, kwargs: Any) -> Any:
    call = Call(state.working_memory)
    with deferring(model, call):
        output = _run_original(model, state, args, kwargs)
    if (call.is_read or not call.is_fused) and not state.has_warned:
        state.has_warned = True
        warnings.warn(
            f"losskit cannot fuse the loss of {type(model).__name__}, because {call.obstacle}. "
            "The model keeps its own loss, which holds all the logits.",
            stacklevel=2,
        )
    return output
