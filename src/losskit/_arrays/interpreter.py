"""Evaluate a program's outputs on a framework's arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

from losskit._arrays.lowering import array_outputs
from losskit._arrays.namespace import Namespace, Values
from losskit._expr import numbers
from losskit._expr.graph import Expr, evaluate, from_difference, walk
from losskit._expr.program import Bound
from losskit._expr.series import SERIES
from losskit._rows.program import Outputs, RowProgram, is_lookup


class Interpreter:
    """`inputs` are named as the program's are, and class indices are `labels`.

    A sample's own values keep the class axis, with a length of 1. So do the labels. Class weights
    are a vector.
    """

    def __init__(
        self,
        namespace: Namespace,
        bound: Bound[Any],
        inputs: Mapping[str, Values],
        like: Values,
        axis: int | None = None,
    ) -> None:
        self._ns, self._uniforms, self._inputs = namespace, bound.uniforms, inputs
        self._like, self._axis = like, axis
        self.outputs: Sequence[Any] = array_outputs(bound.program, namespace.is_differentiated)
        self._known: dict[Expr, Values] = {}

    @property
    def named(self) -> Outputs:
        """A row program's outputs."""
        return RowProgram.named(self.outputs)

    def __call__(self, output: Any) -> Values:
        """It may have fewer axes than the inputs, if it does not depend on them."""
        if "error" in self._inputs:
            self._know_differences(output)
        return self._as_array(evaluate([output], self._compute, self._known)[0])

    def _know_differences(self, output: Any) -> None:
        """`error` is the exact difference of integers, which lose digits as floats."""
        for node in walk([output]):
            if rule := from_difference(node):
                self._known[node] = rule(self._inputs["error"])

    def _as_array(self, value: Values) -> Values:
        if isinstance(value, bool):
            return self._ns.constant(float(value), self._like) != 0
        return self._ns.constant(value, self._like) if isinstance(value, float) else value

    def _along_classes(self, vector: Values) -> Values:
        assert self._axis is not None
        return vector.reshape([-1] + [1] * (self._like.ndim - 1 - self._axis))

    def _class_index(self) -> Values:
        return self._along_classes(self._ns.indices(self._like.shape[self._axis], self._like))

    def _leaf(self, node: Expr) -> Values:
        if node.op == "uniform":
            return self._uniforms[int(node.name)]
        if node.name == "is_label":
            return self._class_index() == self._inputs["labels"]
        if node.name == "class_index":
            return self._class_index() + self._ns.constant(0, self._like)
        given = self._inputs[node.name]
        is_vector = node.name == "parameter" and self._axis is not None
        return self._along_classes(given) if is_vector else given

    def _compute(self, node: Expr, *arguments: Values) -> Values:
        if not arguments:
            return self._leaf(node)
        if all(isinstance(argument, float | bool) for argument in arguments):
            return numbers.compute(node.op, *arguments)
        if node.op == "div" and not isinstance(arguments[1], float):
            return self._ns.divide(*arguments)
        if node.op in numbers.OPERATORS:
            return numbers.OPERATORS[node.op](*arguments)
        if node.op in ("sum", "max", "is_max", "at_label"):
            return self._reduce(node, arguments[0])
        return self._function(node.op, *arguments)

    def _function(self, op: str, x: Values, y: Values = None, z: Values = None) -> Values:
        ns, xp = self._ns, self._ns.xp
        match op:
            case "where" if isinstance(x, bool):
                return y if x else z
            case "where":
                return xp.where(x, self._as_array(y) if isinstance(z, float) else y, z)
            case "pow":
                return x ** (
                    int(y) if isinstance(y, float) and y.is_integer() and abs(y) < 99 else y
                )
            case "abs" | "log":
                return getattr(ns, op)(x)
            case "magnitude":
                return xp.where(x > 0, x, -x)
            case "bounded_exp":
                return xp.exp(x)
            case "expm1" if ns.is_differentiated:
                # Frameworks take its derivative as the result plus 1, which loses a small one.
                return xp.where(x < -1, xp.exp(x) - 1, xp.expm1(x))
            case _ if op in SERIES:
                return SERIES[op](xp.where(xp.abs(x) <= 1, x, 0.0), x.dtype.itemsize)
            case "stop_gradient":
                return ns.stop_gradient(x)
            case "with_derivative":
                return x + z * (y - ns.stop_gradient(y))
        return getattr(xp, op)(x)

    def _reduce(self, node: Expr, terms: Values) -> Values:
        ns, axis = self._ns, self._axis
        assert axis is not None
        if is_lookup(node):
            return ns.look_up(self._inputs["parameter"], self._inputs["labels"])
        if terms.shape != self._like.shape:
            terms = ns.xp.broadcast_to(terms, self._like.shape)
        if node.op == "sum":
            return ns.sum(terms, axis)
        if node.op == "at_label":
            return ns.take(terms, self._inputs["labels"], axis)
        if not ns.is_differentiated:
            return ns.xp.amax(terms, axis, keepdims=True)
        # Only the first of tied classes is the top, so that the others keep their derivatives.
        first = ns.argmax(terms, axis)
        return self._class_index() == first if node.op == "is_max" else ns.take(terms, first, axis)
