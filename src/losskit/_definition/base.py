"""What all losses have in common: a formula, its options, its domains and its conventions."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

from losskit._definition.domains import NUMBERS, Domain
from losskit._definition.options import ARRAY, Options, keywords_of, refuse_unknown
from losskit._expr.graph import Level, leaf
from losskit._expr.program import Bound, Program, option

# "loss" gives the value and the gradient, and "hessian" the first and second derivatives. "count"
# checks the inputs, and gives each sample's part in a mean's divisor.
Wanted: TypeAlias = Literal["loss", "hessian", "count"]
# What turns a network's last layer into the target's own terms.
Output: TypeAlias = Literal["linear", "sigmoid", "softmax", "exp"]

_LAYOUT_KEYWORDS = {"axis": -1, "ignore_index": None}
# A schedule can give an option a new value at every step.
_MOST_REMEMBERED = 256
_PLAIN_TYPES = frozenset((float, int, bool, str, type(None)))
_serial_numbers = count()
# By key, for operators, which can only be given plain values.
DEFINITIONS: "WeakValueDictionary[str, Definition]" = WeakValueDictionary()


class Arguments(NamedTuple):
    """A loss's own keywords, checked."""

    options: Options
    # The option that is an array, as it was given.
    parameter: Any = None
    axis: int = -1
    ignore_index: int | None = None


@dataclass(eq=False)
class Definition(ABC):
    formula: Callable[..., Any]
    prediction: Domain = NUMBERS
    target: Domain = NUMBERS
    # None if the prediction is nothing that a network's last layer gives, such as a probability.
    output: Output | None = "linear"
    name: str = ""
    # A drop-in takes PyTorch's names and rules for its tensors, and may depart in the next two.
    is_drop_in: bool = False
    checks_target: bool = True
    mean_is_weighted: bool = True
    # A part of `target` that takes its place while an option has a certain value.
    target_at: Mapping[tuple[str, float], Domain] = field(default_factory=dict)
    # For `--loss` and `loss=`. By default the name, without endings such as "_loss".
    short_name: str = ""
    # The figure that `train` judges this loss's models by, where the RMSE would mislead. A
    # "deviance" is twice the loss, and any other figure the loss itself.
    measure: str = ""

    has_classes: ClassVar[bool]
    is_custom: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self.name = self.name or self.formula.__name__
        self.short_name = self.short_name or re.sub("(_loss)?(_with_.*)?$", "", self.name)
        self.keywords = keywords_of([*inspect.signature(self.formula).parameters.values()][2:])
        self.options = tuple(k for k in self.keywords.values() if k.name not in _LAYOUT_KEYWORDS)
        self.defaults = Arguments(tuple(keyword.default for keyword in self.options))
        self._positions = {keyword.name: n for n, keyword in enumerate(self.options)}
        self.constants_fit_float32 = True
        self._programs: dict[object, Any] = {}
        self._seen: dict[object, Arguments] = {}
        self._bound_programs: dict[object, Bound[Any]] = {}
        key = self.name + self._version()
        self.key = f"{key}#{next(_serial_numbers)}" if key in DEFINITIONS else key
        DEFINITIONS[self.key] = self

    def _version(self) -> str:
        """Compilers keep what they make of a key on disk, so a user's formula has to be in it."""
        return ""

    def __repr__(self) -> str:
        return f"<definition of {self.name}>"

    def checked(self, given: Mapping[str, Any]) -> Arguments:
        """The one check of a loss's options, for every front end."""
        options, parameter, layout = list(self.defaults.options), None, dict(_LAYOUT_KEYWORDS)
        for name, value in given.items():
            if name not in self.keywords:
                raise refuse_unknown(self.name, name, self.keywords)
            checked: Any = self.keywords[name].checked(value)
            if name in layout:
                layout[name] = checked
                continue
            if isinstance(checked, str) and checked == ARRAY:
                if parameter is not None:
                    raise TypeError(f"{name} is an array, but only one option of a call can be")
                parameter = value
            options[self._positions[name]] = checked
        return Arguments(tuple(options), parameter, *layout.values())  # type: ignore[arg-type]

    def checked_once(self, given: Mapping[str, Any]) -> Arguments:
        """`checked`, from memory for plain values that it has seen. No compiler can trace this."""
        if not _PLAIN_TYPES.issuperset(types := tuple(map(type, given.values()))):
            return self.checked(given)
        if (arguments := self._seen.get(key := (types, *given.items()))) is None:
            if len(self._seen) >= _MOST_REMEMBERED:
                self._seen.clear()
            arguments = self._seen[key] = self.checked(given)
        return arguments

    def target_domain(self, options: Options) -> Domain:
        for (name, value), domain in self.target_at.items():
            if options[self._positions[name]] == value:
                return domain
        return self.target

    def _traced_options(self, options: Options) -> dict[str, Any]:
        """The options as the formula gets them."""
        traced: dict[str, Any] = {}
        for keyword, value in zip(self.options, options, strict=True):
            if value == ARRAY:
                value = leaf(
                    "input", "parameter", Level.CLASS if self.has_classes else Level.SAMPLE
                )  # type: ignore[assignment]
            elif keyword.is_traced(value):
                value = option(keyword.name)  # type: ignore[assignment]
            traced[keyword.name] = value
        return traced

    def _bound(
        self, key: object, options: Options, program: Callable[[], Program], **more: float
    ) -> Bound[Any]:
        """`key` covers all that the result depends on besides the options."""
        if (bound := self._bound_programs.get((key, options))) is None:
            if len(self._bound_programs) >= _MOST_REMEMBERED:
                self._bound_programs.clear()
            numbers: Any = dict(zip(self._positions, options, strict=True), **more)
            bound = Bound(found := program(), found.uniforms(numbers))
            self._bound_programs[key, options] = bound
        return bound

    def snapshot(self, options: Options) -> "Definition":
        """The loss as its formula stands now. A call keeps to that until its backward pass."""
        return self

    @abstractmethod
    def bind(self, options: Options, wanted: Wanted = "loss", rows: Any = None) -> Bound[Any]:
        """The program for these options, with the values of its uniforms. `rows` is for classes."""
