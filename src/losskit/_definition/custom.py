"""A user's pointwise loss."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from losskit._definition.base import Arguments
from losskit._definition.options import ARRAY, COMMON, Options
from losskit._definition.pointwise import PointwiseLoss
from losskit._expr.graph import Expr, Operand, TraceError, as_number, walk

_EMPTY = inspect.Parameter.empty
# These can make NaN out of numbers, and still have a finite derivative there.
_PARTIAL_FUNCTIONS = {"log", "log1p", "sqrt", "pow"}


@dataclass(eq=False, repr=False)
class CustomLoss(PointwiseLoss):
    """It is traced at every call, so that it follows each function and constant that it uses."""

    is_custom = True

    def __post_init__(self) -> None:
        _check_signature(self.name, [*inspect.signature(self.formula).parameters.values()])
        super().__post_init__()
        self._required = [keyword.name for keyword in self.options if keyword.default is _EMPTY]
        # A default may need a check too, or be an array.
        self._given_defaults = {k.name: k.default for k in self.options if k.default is not _EMPTY}

    def checked(self, given: Mapping[str, Any]) -> Arguments:
        for name in self._required:
            if name not in given:
                raise TypeError(f"{self.name} needs {name}=, which has no default")
        return super().checked({**self._given_defaults, **given})

    def version(self, options: Options) -> object:
        return id(self._trace(options)[0])

    def _trace(self, options: Options) -> tuple[Operand, ...]:
        traced = self._traced_options(options)
        try:
            result = self.formula(*self._inputs, **traced)
        except TraceError:
            # Python may look at an option, as in `if power == 2`. Each value then has its kernel.
            fixed = {n: o for n, o in zip(traced, options, strict=True) if o != ARRAY}
            if not any(isinstance(traced[name], Expr) for name in fixed):
                raise
            result = self._untraced(traced | fixed)
        if not isinstance(result, Expr):
            raise TypeError(
                f"{self.name} returns {result!r}, but must return the loss of one element, "
                "computed from the prediction and the target"
            )
        return (as_number(result),)

    def _untraced(self, options: dict[str, Any]) -> object:
        try:
            return self.formula(*self._inputs, **options)
        except TraceError as error:
            raise error from None

    def _lost_nan(self, output: Operand, value: Operand) -> Operand:
        """A derivative is NaN wherever the loss is."""
        lost = super()._lost_nan(output, value)
        is_partial = any(node.op in _PARTIAL_FUNCTIONS for node in walk([value]))
        return lost | (value != value) if is_partial and output is not value else lost  # type: ignore[operator]


def _check_signature(name: str, parameters: list[inspect.Parameter]) -> None:
    example = "write def loss(prediction, target, *, option=1.0)"
    positional = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
    if len(parameters) < 2 or any(parameter.kind not in positional for parameter in parameters[:2]):
        raise TypeError(f"{name} must take the prediction and the target first: {example}")
    for parameter in parameters[2:]:
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{name} takes {parameter}, but each option needs its name: {example}")
        if parameter.name in (*COMMON, "axis", "ignore_index"):
            raise TypeError(
                f"{name} has an option called {parameter.name}, which is one of losskit's own "
                "arguments: give it another name"
            )
