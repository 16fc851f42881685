"""A loss's options. Each is a keyword of its formula, whose annotation carries its check.

In the formula an option is a traced value. If it is no float, or stands at its default, it is the
constant itself, and whatever it switches off is never compiled.
"""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from functools import partial
from numbers import Real
from typing import Annotated, Any, NamedTuple, TypeAlias, get_args

import numpy as np

from losskit import _checks

Option: TypeAlias = float | bool | str | None
# A loss's checked options, in the order of its formula.
Options: TypeAlias = tuple[Option, ...]

# Stands among the options for the one that is an array, which is called the parameter.
ARRAY = "<array>"
# Arguments of every loss, and of `value_and_grad`.
COMMON = "prediction", "target", "weight", "reduction", "normalizer", "out"


class Rule(NamedTuple):
    # Takes the name and a single value. It returns the value to use, or raises.
    check: Callable[[str, Any], Option]
    # The range of an array's entries, if the option can be an array.
    array_range: tuple[float, float] | None = None
    # A larger value would magnify float32's rounding past the accuracy bounds.
    largest_in_float32: float = math.inf
    # Like the default, these values reach the formula as constants, and get kernels of their own.
    special_cases: tuple[float, ...] = ()
    # Whether it has to be scaled along with the targets.
    has_target_unit: bool = False


def _flag(name: str, value: object) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, not {type(value).__name__}")
    return bool(value)


def _array_only(name: str, value: object) -> None:
    raise TypeError(f"{name} is {value!r}: pass a list with one weight for each class, in order")


def _anything(name: str, value: Any) -> Option:
    """For an option of a user's loss."""
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, (int, np.integer, np.bool_)):
        return value if isinstance(value, int) else value.item()
    if (number := _checks.real(name, value)) != number:
        raise ValueError(f"{name} is nan, but must be a number")
    return number


fraction = partial(_checks.number, high=1.0)
WEIGHTS = 0.0, math.inf
UNCHECKED = Rule(_anything, (-math.inf, math.inf))

Flag: TypeAlias = Annotated[bool, Rule(_flag)]
Fraction: TypeAlias = Annotated[float, Rule(fraction)]
OptionalFraction: TypeAlias = Annotated[float | None, Rule(fraction)]
NonNegative: TypeAlias = Annotated[float, Rule(_checks.number)]
Positive: TypeAlias = Annotated[float, Rule(_checks.positive)]
Distance: TypeAlias = Annotated[float, Rule(_checks.positive, has_target_unit=True)]
# A power multiplies its base's relative error by the exponent.
Exponent: TypeAlias = Annotated[float, Rule(_checks.number, largest_in_float32=16)]
TweediePower: TypeAlias = Annotated[
    float, Rule(partial(_checks.number, low=1.0, high=2.0), special_cases=(1.0, 2.0))
]
# These two take a number, or an array that broadcasts against the prediction.
Fractions: TypeAlias = Annotated[Any, Rule(fraction, (0.0, 1.0))]
Weights: TypeAlias = Annotated[Any, Rule(_checks.number, WEIGHTS)]
ClassWeights: TypeAlias = Annotated[Any, Rule(_array_only, WEIGHTS)]
# These two say how to read the arrays. The front ends see to them, and formulas ignore them.
Axis: TypeAlias = Annotated[int, Rule(_checks.whole_number)]
IgnoreIndex: TypeAlias = Annotated[int | None, Rule(_checks.whole_number)]


def _is_array(value: object) -> bool:
    """A framework's single number counts as one, since it may have a derivative."""
    if value is None or isinstance(value, float | int | str) or callable(value):
        return False
    return (
        value.ndim > 0
        if isinstance(value, (np.ndarray, np.generic))
        else not isinstance(value, Real)
    )


class Keyword(NamedTuple):
    name: str
    default: Any
    rule: Rule

    def is_traced(self, value: Option) -> bool:
        is_number = type(value) in (float, int)
        return is_number and value != self.default and value not in self.rule.special_cases

    def checked(self, value: Any) -> Option:
        if value is None and self.default is None:
            return None
        if self.rule.array_range and _is_array(value):
            return ARRAY
        option = self.rule.check(self.name, value)
        if isinstance(self.default, float) and isinstance(option, str | bool):
            raise TypeError(f"{self.name} must be a single number, not {type(value).__name__}")
        return option


def keywords_of(parameters: Iterable[inspect.Parameter]) -> dict[str, Keyword]:
    found = {}
    for parameter in parameters:
        rules = [rule for rule in get_args(parameter.annotation) if isinstance(rule, Rule)]
        found[parameter.name] = Keyword(parameter.name, parameter.default, (*rules, UNCHECKED)[0])
    return found


def refuse_unknown(loss: str, name: str, known: Mapping[str, Keyword]) -> TypeError:
    if name == "out":
        return TypeError(f"out takes a gradient, so pass it to {loss}.value_and_grad")
    own = f"its own options are {', '.join(known)}" if known else "it has no options of its own"
    close = get_close_matches(name, [*known, *COMMON[2:-1]], 1)
    return TypeError(f"{loss} has no option {name!r}: {f'write {close[0]}=' if close else own}")
