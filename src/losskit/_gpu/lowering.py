"""Rewrite a row program in the operations that `source.py` knows."""

import math
from typing import Any

from losskit._expr.graph import (
    Expr,
    Level,
    Operand,
    apply,
    evaluate,
    is_constant,
    is_op,
    leaf,
    level_of,
    rebuilt,
    walk,
)
from losskit._expr.lowering import Rules, lowered, precise_log_by_log1p
from losskit._rows.program import FOR_ROW_KERNELS, Outputs, RowProgram
from losskit._rows.reductions import IS_LABEL, at_label
from losskit.ops import where

LOG2_E = math.log2(math.e)
# What multiplies a sample's gradient.
FACTOR = leaf("factor", "factor", Level.SAMPLE)

# `online.py` looks for these two.
_KEPT = "is_max", "weighted"
_RULES: Rules = {
    **{op: rule for op, rule in FOR_ROW_KERNELS.items() if op not in _KEPT},
    "precise_log": precise_log_by_log1p,
    "exp_origin": lambda top: top,
    "exp_unit": lambda _origin: 1.0,
}


def lowered_rows(program: RowProgram, is_quick: bool) -> Outputs:
    return program.named(lowered(program.outputs, _QUICK_RULES if is_quick else _RULES))


def gradient_of(per_class: Operand, is_quick: bool) -> list[Operand]:
    """The entries to store. If the label's differs, it comes second, and no loop looks for it."""
    entries = [per_class * FACTOR]
    if IS_LABEL in set(walk(entries)):
        # Sums over the classes still need the label.
        known: dict[Expr, Operand] = {n: n for n in walk(entries) if n.level < Level.CLASS}
        entries = [*evaluate(entries, rebuilt, known | {IS_LABEL: False}), at_label(entries[0])]
    return lowered(entries, _QUICK_RULES if is_quick else _RULES)


def _split(x: Any) -> tuple[Operand, Operand]:
    """A factor that varies from class to class, and one that does not."""
    if level_of(x) < Level.CLASS:
        return 1.0, x
    if x.op == "where" and is_constant(x.args[1], 0):
        own, shared = _split(x.args[2])
        if level_of(shared) == Level.UNIFORM:
            return where(x.args[0], 0.0, own), shared
    return x.args if x.op == "mul" and level_of(x.args[1]) < Level.CLASS else (x, 1.0)


def _gathered(a: Operand, b: Operand) -> Operand | None:
    """Factors that all classes share are multiplied out ahead of the loop."""
    (own_a, shared_a), (own_b, shared_b) = _split(a), _split(b)
    product = (own_a * own_b) * (shared_a * shared_b)
    is_same = is_op(product, "mul") and product.args[0] is a and product.args[1] is b  # type: ignore[union-attr]
    return None if is_same or level_of(product) < Level.CLASS else product


def _unscaled(x: Any, factor: Operand = 1.0) -> tuple[Expr, Operand]:
    if is_op(x, "mul") and level_of(x.args[1]) == Level.UNIFORM:
        return _unscaled(x.args[0], factor * x.args[1])
    return x, factor


def _sigmoids(x: Expr, factor: Operand) -> tuple[Expr, Expr]:
    """Those of |factor * x| and its negative."""
    odds = apply("exp2", abs(x) * (apply("abs", factor) * -LOG2_E))
    # A division would spend five instructions on ranges that cannot occur here.
    likelier = apply("rsqrt", (1 + odds) * (1 + odds))
    return likelier, odds * likelier


def _tanh(x: Expr) -> Expr:
    x, factor = _unscaled(2 * x)
    likelier, other = _sigmoids(x, factor)
    return apply("with_sign", likelier - other, x) * where(factor < 0, -1.0, 1.0)


def _shifted_exp(x: Any, top: Expr, _shifted: Expr) -> Expr:
    """Its last argument is the exponent to base 2."""
    if is_op(x, "where") and is_constant(x.args[1], -math.inf):
        own, cap = _split(x.args[2])
        if is_op(own, "with_sign"):
            # A capped logit is rounded anyway, so one fused step loses little more.
            exponent = where(x.args[0], -math.inf, own * (cap * LOG2_E) - top * LOG2_E)
            return apply("quick_shifted_exp", x, top, exponent)
    return apply("quick_shifted_exp", x, top, (x - top) * LOG2_E)


# For half-precision logits computed in float32. Their differences are exact, which keeps the
# exponential within 4e-6. `tanh` is within 2e-7 absolutely, which is what matters in a soft cap.
_QUICK_RULES: Rules = {
    **_RULES,
    "mul": _gathered,
    "shifted_exp": _shifted_exp,
    "sigmoid_derivative": lambda x: math.prod(_sigmoids(*_unscaled(x))),
    "tanh": _tanh,
}
