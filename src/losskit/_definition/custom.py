"""A user's pointwise loss."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from losskit._definition.base import Arguments, Definition, Wanted
from losskit._definition.options import ARRAY, COMMON, Options
from losskit._definition.pointwise import PointwiseLoss
from losskit._expr.graph import Expr, Operand, as_number, evaluate, rebuilt, walk
from losskit._expr.program import Bound, Program, digest_of, option
from losskit._expr.witness import Witness

_EMPTY = inspect.Parameter.empty
# These can make NaN out of numbers, and still have a finite derivative there.
_PARTIAL_FUNCTIONS = {"log", "log1p", "sqrt", "pow"}
_FLOAT32 = np.finfo(np.float32)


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
        self._snapshots: dict[Operand, Definition] = {}
        self._is_general: dict[tuple[object, ...], bool] = {}

    def checked(self, given: Mapping[str, Any]) -> Arguments:
        for name in self._required:
            if name not in given:
                raise TypeError(f"{self.name} needs {name}=, which has no default")
        return super().checked({**self._given_defaults, **given})

    def bind(self, options: Options, wanted: Wanted = "loss", rows: None = None) -> Bound[Program]:
        return self.snapshot(options).bind(options, wanted)

    def snapshot(self, options: Options) -> Definition:
        if (value := self._value(options)) not in self._snapshots:
            self._snapshots[value] = _Snapshot(self.formula, name=self.name, value=value)
        return self._snapshots[value]

    def _value(self, options: Options) -> Operand:
        """With the numeric options left open, unless Python looks at them, as in `power == 2`."""
        traced = self._traced_options(options)
        numbers = {
            n: o for n, o in zip(traced, options, strict=True) if o != ARRAY and traced[n] is not o
        }
        if not numbers:
            return self._run(traced)
        try:
            general = self._run(traced)
        except Exception:
            general = None
        if general is not None and self._holds(general, options, traced | numbers):
            return general
        return self._run(traced | numbers)

    def _holds(self, general: Operand, options: Options, given: dict[str, Any]) -> bool:
        """Python can look at an option with no error, as in `isinstance` or `order in {2, 4}`."""
        if (key := (general, *map(type, options))) not in self._is_general:
            known = {option(n): float(o) for n, o in given.items() if type(o) in (int, float)}
            is_same = evaluate([general], rebuilt, known)[0] is self._run(given)
            self._is_general[key] = is_same and not self._hashes_an_option(options)
        return self._is_general[key]

    def _hashes_an_option(self, options: Options) -> bool:
        witness, traced = Witness(), self._traced_options(options)
        try:
            self.formula(
                witness,
                witness,
                **{n: witness if isinstance(o, Expr) else o for n, o in traced.items()},
            )
        except TypeError:
            return True
        return False

    def _run(self, options: dict[str, Any]) -> Operand:
        result = self.formula(*self._inputs, **options)
        if not isinstance(result, Expr | float):
            raise TypeError(
                f"{self.name} returns {result!r}, but must return the loss of one element, "
                "computed from the prediction and the target"
            )
        return as_number(result)


@dataclass(eq=False, repr=False)
class _Snapshot(PointwiseLoss):
    """A user's loss with the graph that its formula gave at one time."""

    value: Operand = 0.0
    is_custom = True

    def __post_init__(self) -> None:
        super().__post_init__()
        constants = [a for node in walk([self.value]) for a in node.args if isinstance(a, float)]
        self.constants_fit_float32 = all(map(_fits_float32, constants))

    def _version(self) -> str:
        return f"@{digest_of([self.value])}"

    def _trace(self, options: Options) -> tuple[Operand, ...]:
        return (self.value,)

    def _lost_nan(self, output: Operand, value: Operand) -> Operand:
        """A derivative is NaN wherever the loss is."""
        lost: Any = super()._lost_nan(output, value)
        is_partial = any(node.op in _PARTIAL_FUNCTIONS for node in walk([value]))
        return lost | (value != value) if is_partial and output is not value else lost


def _fits_float32(constant: float) -> bool:
    """Guards such as 1e-50 and 1 - 1e-12 would turn into the 0 or 1 that they keep away from."""
    if constant == 0 or not math.isfinite(constant):
        return True
    if not float(_FLOAT32.tiny) < abs(constant) < float(_FLOAT32.max):
        return False
    return abs(constant) == 1 or abs(np.float32(constant)) != 1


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
