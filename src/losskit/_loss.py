"""The public object that stands for a loss, and the decorators that make one from a formula."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Concatenate, Generic, ParamSpec, Self, get_args, get_origin

import numpy as np
from numpy.typing import ArrayLike

from losskit._definition.base import Definition, Output
from losskit._definition.classwise import ClassLoss
from losskit._definition.custom import CustomLoss
from losskit._definition.domains import NUMBERS, Domain
from losskit._definition.pointwise import PointwiseLoss
from losskit._expr.graph import Expr, StandIn
from losskit._frameworks import front_end_of
from losskit._numpy import classwise, pointwise
from losskit._types import Array, Form, Reduction

_Options = ParamSpec("_Options")
_Formula = Callable[Concatenate[Any, Any, _Options], Any]

_COMMON_ARGUMENTS = """
    weight: The samples' weights, which broadcast. A sample of weight 0 is skipped.
    reduction: "mean", "sum", or "none" for each sample's weighted loss.
    normalizer: Replaces a mean's divisor, which is the total weight of the samples that count.

Returns:
    A float, or an array for "none". PyTorch tensors and JAX arrays give their own kind, which can
    be differentiated. `value_and_grad` and `grad_and_hessian` give the derivatives too."""

_VALUE_AND_GRAD = """`{name}` and its gradient in the prediction, from one pass over the data.

The gradient has the prediction's shape and float type. With `reduction="none"` it is the gradient
of the losses' sum. It is written to `out` if given, which may be the prediction itself. The other
arguments are those of `{name}`."""

_GRAD_AND_HESSIAN = """The first and second derivatives of `{name}`'s weighted sum.

Both have the prediction's shape and float type. For a class loss, the second is the diagonal of the
Hessian. The arguments are those of `{name}`."""


class _Function:
    """A callable that `help()`, `inspect` and `pickle` take for a function of its own."""

    def __init__(self, definition: Definition, method: str = "", doc: str = "") -> None:
        formula = definition.formula
        self.definition, self._method = definition, method
        self._on_arrays = (classwise if definition.has_classes else pointwise).evaluate
        self.__name__ = method or definition.name
        self.__qualname__ = getattr(formula, "__qualname__", definition.name) + f".{method}" * bool(
            method
        )
        self.__module__ = formula.__module__
        self.__doc__ = doc.format(name=definition.name)

    @property
    def __signature__(self) -> inspect.Signature:
        common = [*inspect.signature(self.__call__).parameters.values()][:-2]  # type: ignore[operator]
        own = [*inspect.signature(self.definition.formula).parameters.values()][2:]
        keywords = [
            p.replace(kind=p.KEYWORD_ONLY, annotation=_bare(p.annotation)) for p in common[3:] + own
        ]
        return inspect.Signature(common[:2] + keywords)

    def __get__(self, _instance: object, _owner: type | None = None) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<loss {self.__qualname__}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name where that can be imported, and else with its code, as from a notebook."""
        found: object = None if self.__module__ == "__main__" else sys.modules.get(self.__module__)
        for name in self.__qualname__.split("."):
            found = getattr(found, name, None)
        if found is self:
            return self.__qualname__
        import cloudpickle

        return _unpickled, (cloudpickle.dumps(self.definition.formula), self._method)

    def __deepcopy__(self, _memo: object) -> Self:
        return self

    def _evaluate(
        self,
        form: Form,
        arrays: tuple[Any, Any, Any],
        reduction: str,
        normalizer: object,
        out: object,
        third_argument: object,
        options: dict[str, Any],
    ) -> Any:
        # Type checkers allow no keyword-only argument beside `_Options`, so this stands in.
        if third_argument is not None:
            raise TypeError(f"{self.__qualname__} takes weight= and all its options by name")
        evaluate, (prediction, target, weight) = self._on_arrays, arrays
        is_plain = type(prediction) is type(target) is np.ndarray and weight is normalizer is None
        if options or not is_plain:
            if isinstance(prediction, Expr):
                name = self.definition.name
                raise TypeError(f"inside a formula, write {name}.formula(prediction, target)")
            if front_end := front_end_of(*arrays, normalizer, *options.values()):
                evaluate = front_end.evaluate
        return evaluate(self.definition, form, *arrays, reduction, normalizer, out, options)


class _ValueAndGrad(_Function, Generic[_Options]):
    def __call__(
        self,
        prediction: ArrayLike,
        target: ArrayLike,
        _keywords_only: None = None,
        weight: ArrayLike | None = None,
        reduction: Reduction = "mean",
        normalizer: ArrayLike | None = None,
        out: Array | None = None,
        *_extra: _Options.args,
        **options: _Options.kwargs,
    ) -> tuple[Any, Any]:
        arrays = prediction, target, weight
        return self._evaluate(
            "value_and_grad", arrays, reduction, normalizer, out, _keywords_only, options
        )


class _GradAndHessian(_Function, Generic[_Options]):
    def __call__(
        self,
        prediction: ArrayLike,
        target: ArrayLike,
        _keywords_only: None = None,
        weight: ArrayLike | None = None,
        *_extra: _Options.args,
        **options: _Options.kwargs,
    ) -> tuple[Any, Any]:
        if "reduction" in options or "normalizer" in options:
            raise TypeError(
                "grad_and_hessian differentiates the weighted sum, so it has no reduction"
            )
        arrays = prediction, target, weight
        return self._evaluate(
            "grad_and_hessian", arrays, "sum", None, None, _keywords_only, options
        )


class Loss(_Function, Generic[_Options]):
    """A loss function, with `value_and_grad` and `grad_and_hessian`."""

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        documented = getattr(definition.formula, "func", definition.formula)
        doc = inspect.cleandoc(documented.__doc__ or f"The loss {definition.name}.")
        self.__doc__ = doc + ("" if "\nArgs:\n" in doc else "\n\nArgs:") + _COMMON_ARGUMENTS
        self.value_and_grad = _ValueAndGrad[_Options](definition, "value_and_grad", _VALUE_AND_GRAD)
        self.grad_and_hessian = _GradAndHessian[_Options](
            definition, "grad_and_hessian", _GRAD_AND_HESSIAN
        )

    def formula(
        self, prediction: Expr, target: Expr, *extra: _Options.args, **options: _Options.kwargs
    ) -> Expr:
        """The loss of one element, for use in the formula of another loss. It refuses no value."""
        if self.definition.has_classes:
            raise TypeError(
                f"{self.__name__} needs a sample's classes, but a formula sees one element"
            )
        given = {name: o for name, o in options.items() if not isinstance(o, StandIn)}
        if not self.definition.is_custom:
            self.definition.checked(given)
        result = self.definition.formula(prediction, target, *extra, **options)
        return result[0] if isinstance(result, tuple) else result

    def __call__(
        self,
        prediction: ArrayLike,
        target: ArrayLike,
        _keywords_only: None = None,
        weight: ArrayLike | None = None,
        reduction: Reduction = "mean",
        normalizer: ArrayLike | None = None,
        *_extra: _Options.args,
        **options: _Options.kwargs,
    ) -> Any:
        arrays = prediction, target, weight
        return self._evaluate("value", arrays, reduction, normalizer, None, _keywords_only, options)


def _bare(annotation: object) -> object:
    """Without the check that it carries."""
    is_annotated = get_origin(annotation) is not None and hasattr(annotation, "__metadata__")
    return get_args(annotation)[0] if is_annotated else annotation


def pointwise_loss(
    prediction: Domain = NUMBERS,
    target: Domain = NUMBERS,
    output: Output | None = "linear",
    *,
    short_name: str = "",
    measure: str = "",
    target_at: Mapping[tuple[str, float], Domain] | None = None,
) -> Callable[[_Formula[_Options]], Loss[_Options]]:
    for_trainer: dict[str, Any] = {"short_name": short_name, "measure": measure}
    return lambda formula: Loss(
        PointwiseLoss(formula, prediction, target, output, target_at=target_at or {}, **for_trainer)
    )


def class_loss(
    prediction: Domain = NUMBERS,
    target: Domain = NUMBERS,
    output: Output | None = "softmax",
    *,
    short_name: str = "",
) -> Callable[[_Formula[_Options]], Loss[_Options]]:
    return lambda formula: Loss(
        ClassLoss(formula, prediction, target, output, short_name=short_name)
    )


def custom_loss(formula: _Formula[_Options]) -> Loss[_Options]:
    """Turn the formula of one element's loss into a loss like the built-in ones.

    It gets weights, reductions, derivatives and compiled kernels, for every kind of array.

    >>> from losskit import ops
    >>> @custom_loss
    ... def shortfall(prediction, target, *, penalty=4.0):
    ...     error = prediction - target
    ...     return ops.where(error < 0, penalty, 1.0) * error**2
    >>> shortfall.value_and_grad([1.0, 3.0], [2.0, 2.0], penalty=9, reduction="sum")
    (10.0, array([-18.,   2.]))

    Args:
        formula: A function of the prediction and the target, and of any options by name. It may use
            arithmetic, `**`, comparisons and `losskit.ops`.
    """
    if not callable(formula):
        raise TypeError(f"custom_loss takes a function, not {type(formula).__name__}")
    named = formula.func if isinstance(formula, partial) else formula
    return Loss(CustomLoss(formula, name=getattr(named, "__name__", type(named).__name__)))


def _unpickled(formula: bytes, method: str) -> object:
    import cloudpickle

    loss = custom_loss(cloudpickle.loads(formula))
    return getattr(loss, method) if method else loss
