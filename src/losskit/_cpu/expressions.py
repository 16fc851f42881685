"""Write the instructions for a lowered graph."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from losskit._cpu.simd import elementary
from losskit._cpu.simd.vector import Vector, as_vector, select, sqrt
from losskit._expr.graph import Expr, Level, Operand, evaluate, interval_of
from losskit._expr.numbers import OPERATORS
from losskit._expr.series import SERIES

_ELEMENTARY = {name: getattr(elementary, name) for name in ("exp", "expm1", "log", "log1p")}
_OTHERS: dict[str, Callable[..., Vector]] = {**OPERATORS, "where": select, "abs": abs, "sqrt": sqrt}


class Origin(NamedTuple):
    """A sample's largest logit, and what `relative_exp` takes out of its others."""

    top: Vector
    shift: Vector
    lowest: Vector
    rounder: Vector


def emit(
    outputs: Iterable[Operand], like: Vector, uniforms: Sequence[Vector], known: dict[Expr, Any]
) -> list[Vector]:
    """The outputs, with the lanes of `like`. `known` has the inputs, and gets every new value."""

    def compute(node: Expr, *given: Any) -> Any:
        if node.op == "uniform":
            return uniforms[int(node.name)]
        # Uniforms stay single float64 numbers until they meet a vector.
        single = as_vector(like.builder, 0, np.float64, None)
        kind = single if node.level == Level.UNIFORM else like
        arguments = [_spread(argument, kind) for argument in given]
        bounds = interval_of(node.args[0])
        match node.op:
            case "pow":
                exponent = given[1] if isinstance(given[1], Vector) else single.like(given[1])
                return elementary.power(arguments[0], exponent, bounds)
            case "exp_origin":
                return Origin(
                    elementary.nearest_finite(*arguments), *elementary.exp_origin(*arguments)
                )
            case "precise_log":
                return elementary.precise_log(*arguments)
            case op if op in SERIES:
                return elementary.series(arguments[0], SERIES[op])
            case "exp_unit":
                return elementary.relative_exp(*given[0])
            case "shifted_exp":
                return elementary.relative_exp(arguments[0], *given[1][1:])
        if node.op in _ELEMENTARY:
            return _ELEMENTARY[node.op](*arguments, bounds)
        return _OTHERS[node.op](*arguments)

    return [_spread(value, like) for value in evaluate(outputs, compute, known)]


def _spread(value: Any, like: Vector) -> Any:
    if isinstance(value, Origin):
        return value
    is_condition = isinstance(value, bool) or (isinstance(value, Vector) and value.dtype == bool)
    return as_vector(like.builder, value, bool, like.lanes) if is_condition else like.like(value)
