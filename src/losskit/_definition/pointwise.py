"""Losses of one element, such as the squared error."""

import math
from dataclasses import dataclass
from typing import Any

from losskit import ops
from losskit._definition.base import Definition, Wanted
from losskit._definition.domains import NUMBERS
from losskit._definition.options import Options
from losskit._expr.derivatives import derivative, one_sided_derivative
from losskit._expr.graph import Expr, Level, Operand, as_number, evaluate, leaf, rebuilt
from losskit._expr.program import Bound, Program


@dataclass(eq=False, repr=False)
class PointwiseLoss(Definition):
    """The formula returns the loss, which has to be written so that its derivatives are accurate.

    It may return a hand-written gradient too, and a Hessian, where they are faster. Kernels then
    use those.
    """

    has_classes = False

    def __post_init__(self) -> None:
        super().__post_init__()
        domains = self.prediction, self.target if self.checks_target else NUMBERS
        self._inputs = [
            leaf("input", name, Level.SAMPLE, (domain.low, domain.high))
            for name, domain in zip(("prediction", "target"), domains, strict=True)
        ]

    def bind(self, options: Options, wanted: Wanted = "loss", rows: None = None) -> Bound[Program]:
        """The program has two outputs. Both are NaN for an input outside its domain."""

        def program() -> Program:
            traced = (1.0,) if wanted == "count" else self._trace(options)
            refused = self._refused(options)
            if (key := (wanted, *map(_identity, (refused, *traced)))) not in self._programs:
                outputs = self._outputs(wanted, refused, *traced)
                self._programs[key] = Program(outputs, self.prediction.is_probability)
            return self._programs[key]

        return self._bound(wanted, options, program)

    def _trace(self, options: Options) -> tuple[Operand, ...]:
        result = self.formula(*self._inputs, **self._traced_options(options))
        return tuple(map(as_number, result if isinstance(result, tuple) else (result,)))

    def _refused(self, options: Options) -> Any:
        x, target = self._inputs
        domain = self.target_domain(options) if self.checks_target else NUMBERS
        return self.prediction.excludes(x) | domain.excludes(target)

    def _outputs(
        self,
        wanted: Wanted,
        refused: Any,
        value: Operand,
        gradient: Any = None,
        hessian: Any = None,
    ) -> list[Operand]:
        x = self._inputs[0]
        if wanted == "count":
            return [ops.where(refused, math.nan, 1.0), 0.0]
        first = derivative(value, x) if gradient is None else gradient
        outputs = [value, first]
        if wanted == "hessian":
            one_side = one_sided_derivative(value, x) if gradient is None else gradient
            outputs = [first, one_sided_derivative(one_side, x) if hessian is None else hessian]
        return [ops.where(refused | self._lost_nan(o, value), math.nan, o) for o in outputs]

    def _lost_nan(self, output: Operand, value: Operand) -> Operand:
        """Whether an input is NaN, if `output` would not show that by itself."""
        lost: Any = False
        for given in self._inputs:
            if not _is_nan(evaluate([output], rebuilt, {given: math.nan})[0]):
                lost |= given != given
        return lost


def _is_nan(operand: Operand) -> bool:
    return isinstance(operand, float) and math.isnan(operand)


def _identity(operand: Operand) -> object:
    return id(operand) if isinstance(operand, Expr) else repr(operand)
