"""Rewrite a row program in the operations that `source.py` knows."""

import math
from typing import Any

from losskit._expr.graph import Expr, Level, Operand, apply, is_op, level_of
from losskit._expr.lowering import Rules, lowered
from losskit._rows.program import FOR_ROW_KERNELS, Outputs, RowProgram

# `online.py` looks for these two.
_KEPT = "is_max", "weighted"
_RULES: Rules = {
    **{op: rule for op, rule in FOR_ROW_KERNELS.items() if op not in _KEPT},
    "exp_origin": lambda top: top,
    "exp_unit": lambda _origin: 1.0,
}


def lowered_rows(program: RowProgram, is_quick: bool) -> Outputs:
    return program.named(lowered(program.outputs, _QUICK_RULES if is_quick else _RULES))


def _sigmoids(x: Any, factor: Operand = 1.0) -> tuple[Expr, Expr]:
    """Those of |factor * x| and its negative. Uniform factors are multiplied out beforehand."""
    if is_op(x, "mul") and level_of(x.args[1]) == Level.UNIFORM:
        return _sigmoids(x.args[0], factor * x.args[1])
    odds = apply("exp2", abs(x) * (abs(factor) * -math.log2(math.e)))
    # A division would spend five instructions on ranges that cannot occur here.
    likelier = apply("rsqrt", (1 + odds) * (1 + odds))
    return likelier, odds * likelier


def _tanh(x: Expr) -> Expr:
    likelier, other = _sigmoids(x, 2.0)
    return apply("with_sign", likelier - other, x)


# For half-precision logits computed in float32. Their differences are exact, which keeps the
# exponential within 4e-6. `tanh` is within 2e-7 absolutely, which is what matters in a soft cap.
_QUICK_RULES: Rules = {
    **_RULES,
    "shifted_exp": lambda x, top, _shifted: apply("quick_shifted_exp", x, top),
    "sigmoid_derivative": lambda x: math.prod(_sigmoids(x)),
    "tanh": _tanh,
}
