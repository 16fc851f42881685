"""Give a loss function its `value_and_grad`."""

from collections.abc import Callable
from inspect import cleandoc
from typing import Any, ParamSpec, Protocol, TypeVar, cast

_Parameters = ParamSpec("_Parameters")
_Fused = TypeVar("_Fused", bound=Callable[..., Any])
_Fused_co = TypeVar("_Fused_co", bound=Callable[..., Any], covariant=True)

_SHARED_HELP = """

`weight` weighs the samples, and a weight of 0 skips one. `reduction` is "mean" or "sum" for a
float, or "none" for an array of losses. A mean divides by the total weight of the samples that
count, or by `normalizer`. `value_and_grad` takes the same arguments and adds the gradient."""

_FUSED_HELP = """`{name}` and its gradient in the prediction, from one pass over the data.

The gradient has the prediction's shape and float type. With `reduction="none"` it is the gradient
of the losses' sum. It is written to `out` if given, which may be the prediction itself."""


class Loss(Protocol[_Parameters, _Fused_co]):
    __name__: str

    def __call__(self, *args: _Parameters.args, **kwargs: _Parameters.kwargs) -> Any: ...

    @property
    def value_and_grad(self) -> _Fused_co: ...


def with_gradient(
    fused: _Fused,
) -> Callable[[Callable[_Parameters, Any]], Loss[_Parameters, _Fused]]:
    """Both stay plain functions, so that calls are quick and `help()` shows real signatures."""

    def attach(loss: Callable[_Parameters, Any]) -> Loss[_Parameters, _Fused]:
        loss.__doc__ = cleandoc(loss.__doc__ or "") + _SHARED_HELP
        fused.__doc__ = _FUSED_HELP.format(name=loss.__name__)
        fused.__name__, fused.__qualname__ = "value_and_grad", f"{loss.__name__}.value_and_grad"
        loss.value_and_grad = fused  # type: ignore[attr-defined]
        return cast(Loss[_Parameters, _Fused], loss)

    return attach
