"""Differentiate a graph, forwards from one input."""

from functools import partial
from typing import Any

from losskit import ops
from losskit._expr.extras import weighted
from losskit._expr.graph import Expr, Operand, apply, evaluate, is_constant

_CONSTANT = {"stop_gradient", "lt", "le", "eq", "ne", "and", "or", "not"}


def derivative(output: Operand, x: Expr) -> Operand:
    """At a kink of `abs`, `minimum` or `maximum`, this is the mean of both sides."""
    return _derivative(output, x, one_sided=False)


def one_sided_derivative(output: Operand, x: Expr) -> Operand:
    """For second derivatives, which would square the mean of a kink's sides, and so lose it."""
    return _derivative(output, x, one_sided=True)


def _derivative(output: Operand, x: Expr, one_sided: bool) -> Operand:
    if not isinstance(output, Expr):
        return 0.0
    return evaluate([output], partial(_tangent, one_sided), {x: 1.0})[0]


def _times(tangent: Operand, factor: Operand) -> Operand:
    return 0.0 if is_constant(tangent, 0) else factor * tangent


def _minus(a: Operand, b: Operand) -> Operand:
    return -b if is_constant(a, 0) else a - b


def _tangent(one_sided: bool, node: Expr, *given: Operand) -> Operand:
    tangents = [t if isinstance(a, Expr) else 0.0 for a, t in zip(node.args, given, strict=True)]
    if node.op in _CONSTANT or all(is_constant(tangent, 0) for tangent in tangents):
        return 0.0
    args: Any = (*node.args, None, None)
    a, b, c = args[:3]
    da, db, dc = (*tangents, 0.0, 0.0)[:3]
    match node.op:
        case "add":
            return da + db
        case "sub":
            return _minus(da, db)
        case "neg":
            return -da
        case "mul":
            return _times(da, 2 * a) if a is b else _times(da, b) + _times(db, a)
        case "weighted":
            return weighted(da, b) + (0.0 if is_constant(db, 0) else weighted(a, db))
        case "div":
            return _minus(da, _times(db, node)) / b
        case "where":
            return ops.where(a, db, dc)
        case "abs":
            negative = ops.where(a < 0, -da, da if one_sided else 0.0)
            return negative if one_sided else ops.where(a > 0, da, negative)
        case "magnitude":
            return ops.where(a > 0, da, -da)
        case "minimum" | "maximum":
            low, high = (a, b) if node.op == "minimum" else (b, a)
            tie = da if one_sided else 0.5 * (da + db)
            return ops.where(low < high, da, ops.where(high < low, db, tie))
        case "clip":
            return ops.where(a > c, dc, ops.where(a < b, db, da))
        case "with_derivative":
            return _times(db, c)
        case "pow" if isinstance(b, float) and b >= 1:
            return b * a ** (b - 1) * da
        # These two are finite where their derivative is not, so a tangent of 0 has to win.
        case "sqrt":
            return weighted(da, 0.5 / node)
        case "pow":
            of_base = weighted(da, weighted(b, apply("pow", a, b - 1)))
            return of_base + weighted(db, weighted(node, ops.log(a)))
        case "exp" | "expm1":
            return ops.exp(a) * da
        case "exp_remainder":
            return ops.expm1(a) * da
        case "log":
            return da / a
        case "log1p":
            return da / (1 + a)
        case "softplus":
            return ops.sigmoid(a) * da
        case "sigmoid":
            return apply("sigmoid_derivative", a) * da
        case "sigmoid_derivative":
            return -node * ops.tanh(0.5 * a) * da
        case "tanh":
            # 1 - tanh^2 would round to 0.
            return apply("sigmoid_derivative", 2 * a) * (4 * da)
    raise NotImplementedError(f"{node.op} has no derivative")
