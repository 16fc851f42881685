"""Make a softmax's sums in the same pass as its maximum.

Each sum is split into the classes at the maximum and the others. A term of the others may be a
weight, times e^shifted, times the shifted logit. Such sums can be corrected when the maximum rises.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, cast

from losskit._expr.extras import weighted
from losskit._expr.graph import (
    REDUCTIONS,
    Expr,
    Level,
    Operand,
    apply,
    evaluate,
    is_constant,
    leaf,
    rebuilt,
    walk,
)
from losskit._gpu.lowering import LOG2_E
from losskit.ops import where

# The maximum, and the same after any soft cap, before they rose.
OLD_TOP, OLD_ORIGIN = (leaf("old", name, Level.SAMPLE) for name in ("top", "origin"))


class _Unsuitable(Exception):
    pass


class OnlineSums:
    def __init__(self, top: Expr, exponential: Expr, sums: Sequence[Expr]) -> None:
        self.top, self._exponential = top, exponential
        self._is_top = apply("is_max", top.args[0], top)
        capped, self.origin = cast(tuple[Expr, Expr], exponential.args[:2])
        self._shifted = capped - self.origin
        # The sums that a kernel keeps, each with its value once the maximum has risen.
        self.corrected: dict[Expr, Operand] = {}
        # The program's sums, in terms of those.
        self.results = {node: self._split(node) for node in sums}

    def _split(self, node: Expr) -> Operand:
        at_top = {self._is_top: True, self._exponential: 1.0}
        top_weight, _ = self._parts(evaluate(node.args, rebuilt, at_top)[0])
        weight, factors = self._parts(evaluate(node.args, rebuilt, {self._is_top: False})[0])
        return self._at_top(top_weight) + self._of_others(weight, *factors)

    def _parts(self, term: Operand) -> tuple[Operand, list[bool]]:
        """The weight, and whether the exponential and the shifted logit multiply it."""
        factors, found = _factors(term), []
        for wanted in (self._exponential, self._shifted):
            position = next((n for n, factor in enumerate(factors) if factor is wanted), None)
            found.append(position is not None)
            factors = [factor for n, factor in enumerate(factors) if n != position]
        if any(map(_needs_reduction, factors)):
            raise _Unsuitable
        is_zero = any(is_constant(factor, 0) for factor in factors)
        return 0.0 if is_zero else reduce(weighted, [1.0, *factors]), found

    def _at_top(self, weight: Operand) -> Operand:
        if is_constant(weight, 0):
            return 0.0
        return self._kept(where(self._is_top, weight, 0.0), lambda _: 0.0)

    def _of_others(self, weight: Operand, has_exponential: bool, has_shifted: bool) -> Operand:
        if is_constant(weight, 0):
            return 0.0
        term, ratio, shift = weight, 1.0, OLD_ORIGIN - self.origin
        if has_exponential:
            term = weighted(weight, self._exponential)
            ratio = apply(self._exponential.op, OLD_ORIGIN, self.origin, shift * LOG2_E)
        others = where(self._is_top, 0.0, term)
        plain = self._kept(others, lambda old: (old + self._at_top(weight)) * ratio)
        if not has_shifted:
            return plain
        fall = weighted(self.corrected[plain], shift)
        others = where(self._is_top, 0.0, weighted(term, self._shifted))
        return self._kept(others, lambda old: old * ratio + fall)

    def _kept(self, terms: Expr, correct: Any) -> Expr:
        node: Expr = apply("sum", terms)
        self.corrected[node] = where(self.top > OLD_TOP, correct(node), node)
        return node


def online_sums(first: Sequence[Expr], second: Sequence[Expr]) -> OnlineSums | None:
    """For the reductions of two passes in a row, if the second can join the first."""
    maxima = [node for node in first if node.op == "max"]
    exponentials = [node for node in walk(second) if node.op.endswith("shifted_exp")]
    if len(maxima) != 1 or len(exponentials) != 1 or any(node.op != "sum" for node in second):
        return None
    capped, origin = exponentials[0].args[:2]
    if _needs_reduction(capped) or any(n.op == "sum" for n in walk([origin])):
        return None
    try:
        return OnlineSums(maxima[0], exponentials[0], second)
    except _Unsuitable:
        return None


def _needs_reduction(operand: Operand) -> bool:
    return any(node.op in REDUCTIONS for node in walk([operand]))


def _factors(term: Any) -> list[Operand]:
    if _needs_reduction(term) and term.op in ("mul", "weighted"):
        return [factor for argument in term.args for factor in _factors(argument)]
    return [term]
