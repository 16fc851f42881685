"""Rewrite a graph so that a framework's own derivatives of it are accurate, to any order."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

from losskit._expr.extras import is_finite, stop_gradient
from losskit._expr.graph import Expr, Operand, apply, evaluate, interval_of, level_of, rebuilt, walk
from losskit._expr.lowering import COMPOSITES, Rules, lowered, precise_log_by_log1p
from losskit._expr.program import Program
from losskit.ops import where

# Starts the name of an input that is an option, in which a framework can then differentiate.
OPTION = "option "


def _is_bounded(operand: Operand) -> bool:
    return all(map(math.isfinite, interval_of(operand)))


def _weighted(weight: Operand, x: Operand) -> Operand:
    """A finite `x` stays, since it is the derivative in a weight of 0."""
    return weight * (x if _is_bounded(x) else where((weight == 0) & ~is_finite(x), 0.0, x))


def _ordered(low: Operand, high: Operand, a: Operand, b: Operand) -> Operand:
    """The mean passes a NaN on, and splits the gradient at a tie."""
    return where(low < high, a, where(high < low, b, 0.5 * a + 0.5 * b))


_FUNCTIONS: Rules = {
    "shifted_exp": lambda _logits, _origin, shifted: apply("bounded_exp", shifted),
    "exp_unit": lambda _origin: 1.0,
    "precise_log": precise_log_by_log1p,
}
_RULES: Rules = {
    **COMPOSITES,
    **_FUNCTIONS,
    "minimum": lambda a, b: _ordered(a, b, a, b),
    "maximum": lambda a, b: _ordered(b, a, a, b),
    "weighted": _weighted,
}


@cache
def array_outputs(program: Program, is_differentiated: bool) -> Sequence[Operand]:
    if not is_differentiated:
        return lowered(program.kernel_outputs, _FUNCTIONS)
    outputs = evaluate(program.outputs, _flat_at_zero)
    if any(name.startswith(OPTION) for name in program.inputs):
        outputs = evaluate(outputs, _scaling_finite_values)
    return [_gated(output) for output in lowered(outputs, _RULES)]


def _flat_at_zero(node: Expr, *args: Operand) -> Operand:
    """What is never negative is flat at 0, and a root's infinite derivative must not spoil that."""
    result = rebuilt(node, *args)
    if node.op not in ("sqrt", "pow") or interval_of(args[0])[0] != 0:
        return result
    is_root = node.op == "sqrt" or args[1] < 1
    return where(apply("and", args[0] == 0, is_root), stop_gradient(result), result)


def _scaling_finite_values(node: Expr, *args: Any) -> Operand:
    """A masked logit stays masked at any temperature, so it has no derivative in that."""
    for factor, x in (args, args[::-1]) if node.op == "mul" else ():
        if _is_option(factor) and not _is_option(x) and not _is_bounded(x):
            finite = where(is_finite(x), x, 0.0)
            return where(is_finite(x), finite * factor, x * stop_gradient(factor))
    return rebuilt(node, *args)


def _is_option(operand: Operand) -> bool:
    names = [node.name for node in walk([operand]) if node.level and not node.args]
    return bool(names) and all(name.startswith(OPTION) for name in names)


def _is_singular(node: Expr) -> bool:
    """Whether a partial derivative can be infinite."""
    (low, high), varying = interval_of(node.args[0]), _varying_arguments(node)
    match node.op:
        case "exp" | "expm1":
            return high > 0
        case "log" | "log1p":
            return low <= (0 if node.op == "log" else -1)
        case "mul":
            return len(varying) == 2 and not all(map(_is_bounded, varying))
        case "div":
            lowest, highest = interval_of(node.args[1])
            return node.args[1] in set(varying) and (
                lowest <= 0 <= highest or not _is_bounded(node)
            )
    return node.op in ("sqrt", "pow")


def _varying_arguments(node: Expr) -> list[Expr]:
    if node.is_condition or node.op == "stop_gradient":
        return []
    return [a for a in node.args if isinstance(a, Expr) and a.level and not a.is_condition]


def _gated(output: Operand) -> Operand:
    """Keep the side that a `where` does not choose out of the gradient.

    That side gets a gradient of 0, and 0 times an infinite derivative is NaN. So wherever it reads
    a value that is used elsewhere too, it reads it through a `where` that stops that gradient.
    """
    nodes = walk([output])
    risky: set[Expr] = set()
    for node in nodes:
        if node.args and (_is_singular(node) or risky.intersection(_varying_arguments(node))):
            risky.add(node)

    # The condition under which each node has a part in the output.
    needs: dict[Operand, Operand] = {output: True}

    def need_of(node: Expr, position: int) -> Operand:
        if node.op != "where" or node.args[position] not in risky:
            return needs[node]
        return apply(
            "and", needs[node], node.args[0] if position == 1 else apply("not", node.args[0])
        )

    def edges(node: Expr) -> list[tuple[int, Expr]]:
        varying = set(_varying_arguments(node)) if node in needs else set()
        return [(n, a) for n, a in enumerate(node.args) if isinstance(a, Expr) and a in varying]

    for node in reversed(nodes):
        for position, argument in edges(node):
            need = need_of(node, position)
            is_shared = not argument.args or level_of(need) > argument.level
            needs[argument] = is_shared or apply("or", needs.get(argument, False), need)

    gated: dict[Operand, Operand] = {}
    for node in nodes:
        args = list(node.args)
        for position, argument in edges(node):
            args[position] = value = gated[argument]
            is_broader = needs[argument] is not need_of(node, position)
            if is_broader and needs[node] is not True:
                args[position] = where(needs[node], value, stop_gradient(value))
        gated[node] = rebuilt(node, *args)
    return gated.get(output, output)
