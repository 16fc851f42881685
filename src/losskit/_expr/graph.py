"""The graph that a formula leaves behind when it runs on `Expr` objects.

Equal expressions are one object, so shared work is done once, and identity tells graphs apart.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable
from enum import IntEnum
from numbers import Real
from typing import Any, NoReturn, TypeAlias

import numpy as np

from losskit._expr.bounds import UNBOUNDED, Interval, bounds_of
from losskit._expr.numbers import OPERATORS, compute

REDUCTIONS = {"sum", "max", "at_label"}
_COMPARISONS = {"lt", "le", "eq", "ne"}
_LOGIC = {"and", "or", "not"}
# These can give a number although an argument is NaN.
_NAN_PROOF = {"where", "weighted", "with_derivative", "pow"}


class Level(IntEnum):
    """What a value varies with. A pointwise loss's samples are its elements."""

    UNIFORM = 0
    SAMPLE = 1
    CLASS = 2


def _binary(op: str, reflected: bool = False) -> Callable[[Expr, Operand], Expr]:
    if reflected:
        return lambda self, other: apply(op, other, self)
    return lambda self, other: apply(op, self, other)


def _refusal(message: str) -> Callable[..., NoReturn]:
    def refuse(*_arguments: object, **_keywords: object) -> NoReturn:
        raise TypeError(message)

    return refuse


_ONE_ELEMENT = (
    "a formula gives the loss of one element, so its values have no {}: "
    "losskit applies the weights and the reduction"
)
_USE_OPS = "use the functions of losskit.ops, such as ops.exp(x)"
_UFUNCS = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "div", "power": "pow"}
_UFUNCS |= {"less": "lt", "less_equal": "le", "equal": "eq", "not_equal": "ne"}
_SWAPPED_UFUNCS = {"greater": "lt", "greater_equal": "le"}


class StandIn:
    """What a formula gets in the place of one element."""

    __slots__ = ()

    def applied(self, op: str, *arguments: Any) -> Any:
        """The result of an operation that has this among its arguments."""
        return apply(op, *arguments)


class Expr(StandIn):
    """One element's value inside a formula. Operators on it build a graph."""

    __slots__ = ("args", "bounds", "is_condition", "level", "name", "op")

    def __init__(
        self, op: str, args: tuple[Operand, ...], level: Level, bounds: Interval, name: str = ""
    ) -> None:
        self.op, self.args, self.level, self.bounds, self.name = op, args, level, bounds, name
        self.is_condition = op in _COMPARISONS or op in _LOGIC or op in ("is_max", "is_label")

    __add__, __radd__ = _binary("add"), _binary("add", reflected=True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", reflected=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", reflected=True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", reflected=True)
    __pow__, __rpow__ = _binary("pow"), _binary("pow", reflected=True)
    __and__, __rand__ = _binary("and"), _binary("and", reflected=True)
    __or__, __ror__ = _binary("or"), _binary("or", reflected=True)
    __lt__, __gt__ = _binary("lt"), _binary("lt", reflected=True)
    __le__, __ge__ = _binary("le"), _binary("le", reflected=True)
    __eq__, __ne__ = _binary("eq"), _binary("ne")  # type: ignore[assignment]
    # Dictionaries compare by identity first, and live objects never share a hash.
    __hash__ = object.__hash__

    def __neg__(self) -> Expr:
        return apply("neg", self)

    def __pos__(self) -> Expr:
        return self

    def __abs__(self) -> Expr:
        return apply("abs", self)

    def __invert__(self) -> Expr:
        return apply("not", self)

    def __repr__(self) -> str:
        return f"<{self.name or self.op} in a formula>"

    __bool__ = _refusal(
        "a formula runs once for all elements, so Python's if, and, or, not, min and max cannot "
        "look at a value: write ops.where(condition, a, b), (a > 0) & (b > 0), or ops.maximum(a, b)"
    )
    __float__ = __int__ = __index__ = __round__ = _refusal(
        f"a formula's values are no Python numbers, which math and float() need: {_USE_OPS}"
    )
    __len__ = __iter__ = __getitem__ = _refusal(
        "a formula sees one element of each array, an option's too, so its values have no length "
        "or index: give each number an option of its own"
    )
    __mod__ = __rmod__ = __floordiv__ = __rfloordiv__ = __xor__ = __rxor__ = __matmul__ = _refusal(
        "a formula's values have the operators +, -, *, /, **, &, | and ~, and comparisons"
    )
    abs = sqrt = exp = log = pow = clip = clamp = square = sigmoid = astype = _refusal(
        f"a formula's values have no methods: {_USE_OPS}"
    )
    sum = mean = _refusal(_ONE_ELEMENT.format("sum or mean"))
    __array__ = _refusal(f"NumPy and JAX cannot work on a formula's values: {_USE_OPS}")
    __torch_function__ = classmethod(
        _refusal(f"PyTorch cannot work on a formula's values: {_USE_OPS}")
    )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *arguments: Any, **_: Any) -> Expr:
        # NumPy's numbers come this way when they stand left of an operator.
        if method == "__call__" and isinstance(arguments[0], np.generic | np.ndarray):
            if ufunc.__name__ in _UFUNCS:
                return apply(_UFUNCS[ufunc.__name__], *arguments)
            if ufunc.__name__ in _SWAPPED_UFUNCS:
                return apply(_SWAPPED_UFUNCS[ufunc.__name__], *arguments[::-1])
        return self.__array_function__(ufunc)

    def __array_function__(self, function: Any, *_: Any) -> NoReturn:
        from losskit import ops

        name = {"absolute": "abs"}.get(function.__name__, function.__name__)
        hint = f"write ops.{name}, from losskit.ops"
        if name not in ops.__all__:
            hint = f"write it with arithmetic, ** and losskit.ops ({', '.join(ops.__all__)})"
        if name in ("sum", "mean", "average"):
            hint = _ONE_ELEMENT.format(name)
        raise TypeError(f"np.{name} cannot work on a formula's values: {hint}")


# Constants are plain floats, and bools where a condition belongs.
Operand: TypeAlias = Expr | float
_graph: dict[tuple[object, ...], Any] = {}


def leaf(op: str, name: str, level: Level, bounds: Interval = UNBOUNDED) -> Expr:
    """An input, whose value a back end supplies by name."""
    if (known := _graph.get(key := (op, name, level, bounds))) is None:
        known = _graph.setdefault(key, Expr(op, (), level, bounds, name))
    return known


def apply(op: str, *given: Any) -> Any:
    """The node for `op`, or a simpler equal. Without an `Expr` among `given`, a number."""
    # Hexadecimal tells 0.0 from -0.0, and makes NaN equal to itself.
    key = (
        op,
        *[id(a) if type(a) is Expr else a.hex() if type(a) is float else _key(a) for a in given],
    )
    if (known := _graph.get(key)) is not None:
        return known
    if not any(type(argument) is Expr for argument in given):
        return compute(op, *_typed(op, given))
    return _graph.setdefault(key, _node(op, _typed(op, given)))


def _key(constant: Any) -> str:
    is_single = isinstance(constant, Real) or getattr(constant, "shape", None) == ()
    if is_single and not getattr(constant, "requires_grad", False):
        return float(constant).hex()
    raise TypeError(
        f"a formula can use numbers, its arguments and losskit.ops, but met a "
        f"{type(constant).__name__}: pass an array as an option, or as weight="
    )


def _typed(op: str, given: tuple[Any, ...]) -> tuple[Operand, ...]:
    """Conditions count as 1 and 0 in arithmetic, and numbers as true unless 0, as in NumPy."""
    conditions = len(given) if op in _LOGIC else 1 if op == "where" else 0
    return *map(_as_condition, given[:conditions]), *map(as_number, given[conditions:])


def _as_condition(operand: Any) -> Operand:
    if type(operand) is not Expr:
        return as_bool(operand)
    return operand if operand.is_condition else operand != 0


def as_bool(constant: Any) -> bool:
    if type(constant) is int and constant < 0:
        raise TypeError(
            f"a condition is {constant}, which ~ makes of Python's True and False: for a condition "
            "on options alone, write not"
        )
    return bool(constant)


def as_number(operand: Any) -> Operand:
    if type(operand) is not Expr:
        return float.fromhex(_key(operand))
    return apply("where", operand, 1.0, 0.0) if operand.is_condition else operand


def _node(op: str, args: tuple[Operand, ...]) -> Operand:
    if (simpler := _simplified(op, *args)) is not None:
        return simpler
    key = "node", op, *[id(a) if isinstance(a, Expr) else float(a).hex() for a in args]
    level = Level.SAMPLE if op in REDUCTIONS else max(map(level_of, args))
    bounds = bounds_of(op, *map(interval_of, args))
    if op == "mul" and args[0] is args[1]:
        bounds = 0.0, bounds[1]
    return _graph.setdefault(key, Expr(op, args, level, bounds))


def level_of(operand: Operand) -> Level:
    return operand.level if isinstance(operand, Expr) else Level.UNIFORM


def interval_of(operand: Operand) -> Interval:
    if isinstance(operand, Expr):
        return operand.bounds
    return (math.inf, -math.inf) if math.isnan(operand) else (operand, operand)


def is_constant(operand: object, number: float) -> bool:
    return isinstance(operand, int | float) and operand == number


def is_op(operand: Operand, op: str) -> bool:
    return isinstance(operand, Expr) and operand.op == op


def _simplified(op: str, a: Any, b: Any = None, c: Any = None) -> Operand | None:
    """Only rules that hold for infinities and NaN too."""
    if op not in _NAN_PROOF and any(isinstance(x, float) and math.isnan(x) for x in (a, b, c)):
        return op == "ne" if op in _COMPARISONS else math.nan
    match op:
        case "add" | "sub" if is_constant(b, 0):
            return a
        case "add" if is_constant(a, 0):
            return b
        case "add" | "sub" if is_op(b, "neg"):
            return apply("sub" if op == "add" else "add", a, b.args[0])
        case "mul" | "weighted" if is_constant(b, 1):
            return a
        case "mul" if is_constant(b, -1):
            return -a
        case "mul" if isinstance(a, float):
            return b * a
        case "div" | "pow" if is_constant(b, 1):
            return a
        case "pow" if is_constant(b, 0) or is_constant(a, 1):
            return 1.0
        # Through `abs`, the second derivative at 0 would be lost.
        case "pow" if is_op(a, "abs") and isinstance(b, float) and b % 2 == 0:
            return a.args[0] ** b
        case "mul" if a is b and is_op(a, "abs"):
            return a.args[0] * a.args[0]
        case "neg" if is_op(a, "neg"):
            return a.args[0]
        case "abs" | "sigmoid_derivative" if is_op(a, "neg"):
            return apply(op, a.args[0])
        case "weighted" if isinstance(a, float):
            return 0.0 if a == 0 else a * b
        case "where" if isinstance(a, bool):
            return b if a else c
        case "where" if b is c or (isinstance(b, float) and repr(b) == repr(c)):
            return b
        case "and" | "or" if isinstance(a, bool):
            return b if a == (op == "and") else a
        case "and" | "or" if isinstance(b, bool):
            return apply(op, b, a)
        case "and" | "or" if a is b:
            return a
    return None


def walk(outputs: Iterable[Operand], known: Container[Expr] = ()) -> list[Expr]:
    """The nodes that `outputs` need, each after its arguments. It stops at `known` ones."""
    ordered: dict[Expr, None] = {}
    stack = [(output, False) for output in outputs][::-1]
    while stack:
        node, is_ready = stack.pop()
        if isinstance(node, Expr) and node not in ordered and node not in known:
            if is_ready:
                ordered[node] = None
            else:
                stack += [(node, True), *[(argument, False) for argument in node.args[::-1]]]
    return list(ordered)


def evaluate(
    outputs: Iterable[Operand], compute: Callable[..., Any], known: dict[Expr, Any] | None = None
) -> list[Any]:
    """Call `compute(node, *argument_values)` for each node, adding the results to `known`."""
    outputs, known = list(outputs), {} if known is None else known

    def value(operand: Operand) -> Any:
        return known[operand] if isinstance(operand, Expr) else operand

    for node in walk(outputs, known):
        known[node] = compute(node, *map(value, node.args))
    return [*map(value, outputs)]


def from_difference(node: Expr) -> Callable[[Any], Any] | None:
    """If `node` subtracts or compares the prediction and the target: that, from their error."""
    names = [getattr(argument, "name", "") for argument in node.args]
    if node.op not in ("sub", *_COMPARISONS) or sorted(names) != ["prediction", "target"]:
        return None
    operator = OPERATORS[node.op]
    return lambda error: operator(error, 0) if names[0] == "prediction" else operator(0, error)


def rebuilt(node: Expr, *args: Operand) -> Operand:
    """`node` with other arguments. With `evaluate`, this substitutes values in a graph."""
    return apply(node.op, *args) if args else node
