"""Write lowered graphs as the source of a Triton function."""

import hashlib
import linecache
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import triton
import triton.language as tl

from losskit._expr.graph import Expr, Operand, interval_of, is_op, walk
from losskit._expr.series import SERIES
from losskit._gpu import arguments, ops, samples, tiles

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|"}
_OPERATORS |= {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "is_max": "=="}
_TEMPLATES = {
    **{op: f"{{0}} {sign} {{1}}" for op, sign in _OPERATORS.items()},
    **{op: f"tl.{op}({{0}})" for op in ("abs", "exp2", "rsqrt")},
    **{op: f"ops.{op}({{0}})" for op in ("log", "sqrt")},
    **{op: f"ops.{op}({{0}}, {{1}})" for op in ("shifted_exp", "with_sign")},
    # Triton's minus subtracts from 0, which takes an instruction.
    "neg": "{0} * -1.0",
    "not": "~{0}",
    "where": "tl.where({0}, {1}, {2})",
    "weighted": "tl.where({0} == 0, 0.0, {0} * {1})",
    "quick_shifted_exp": "tl.exp2({2})",
}
_MODULES = {"tl": tl, "arguments": arguments, "ops": ops, "samples": samples, "tiles": tiles}
_NO_OVERFLOW = 80


class Source:
    """The body of a function that has `uniforms` and `REAL` among its parameters."""

    def __init__(self, *parameters: str) -> None:
        self._parameters = ", ".join([*parameters, "uniforms", "REAL: tl.constexpr"])
        self._lines: list[str] = []
        self._depth = 1
        # The variable that holds each node, and each constant by its text.
        self.names: dict[Expr, str] = {}
        self._constants: dict[str, str] = {}

    def line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    def variable(self, text: str) -> str:
        self.line(f"{(name := f'v{len(self._lines)}')} = {text}")
        return name

    @contextmanager
    def scope(self, *headers: str, names: Mapping[Expr, str] | None = None) -> Iterator[None]:
        """What is computed in here is forgotten afterwards."""
        outer = self.names, self._constants, self._depth
        self.names, self._constants = self.names | dict(names or {}), dict(self._constants)
        for header in headers:
            self.line(f"{header}:")
            self._depth += 1
        yield
        self.names, self._constants, self._depth = outer

    def value(self, operand: Operand) -> str:
        """The variable with this value, after any lines that it takes to compute it."""
        if not isinstance(operand, Expr):
            # Triton would round a bare number to float32 in a comparison.
            dtype = "tl.int1" if isinstance(operand, bool) else "REAL"
            number = repr(operand) if math.isfinite(operand) else f'float("{operand}")'
            if (text := f"tl.full((1,), {number}, {dtype})") not in self._constants:
                self._constants[text] = self.variable(text)
            return self._constants[text]
        for node in walk([operand], self.names):
            self.names[node] = self.variable(self._expression(node))
        return self.names[operand]

    def compiled(self) -> Any:
        """Its name comes from its text, so Triton's disk cache finds it in any process."""
        body = "".join(f"{line}\n" for line in self._lines)
        name = f"program_{hashlib.sha256(body.encode()).hexdigest()[:16]}"
        text, path = f"def {name}({self._parameters}):\n{body}", f"<losskit {name}>"
        # Triton reads a function's source through `inspect`.
        linecache.cache[path] = len(text), None, text.splitlines(keepends=True), path
        namespace: dict[str, Any] = {"__name__": __name__, **_MODULES}
        exec(compile(text, path, "exec", dont_inherit=True), namespace)
        return triton.jit(namespace[name])

    def _expression(self, node: Expr) -> str:
        if node.op == "uniform":
            return f"tl.full((1,), arguments.number(uniforms[{node.name}], REAL), REAL)"
        given, (low, high) = [*map(self.value, node.args)], interval_of(node.args[0])
        match node.op:
            case "exp" | "expm1":
                return f"ops.{node.op}({given[0]}, {high > _NO_OVERFLOW})"
            case "log1p":
                return f"ops.log1p({given[0]}, {low <= -0.5 or high > 1e38})"
            case op if op in SERIES:
                square, series = f"{given[0]} * {given[0]}", SERIES[op]
                step = given[0] if series.has_odd_powers else square
                terms = f"{series.highest_first(4)}, {series.highest_first(8)}"
                return f"{square} * ops.polynomial({step}, {terms})"
            case "pow":
                return f"ops.power({given[0]}, {given[1]}, {self._lost(node.args[1])}, {low < 0})"
        return _TEMPLATES[node.op].format(*given)

    def _lost(self, number: Any) -> str:
        """What rounding to float32 takes from it."""
        if is_op(number, "uniform"):
            return f"uniforms[{number.name}][1]"
        is_constant = isinstance(number, float) and abs(number) < 1e38
        return self.value(number - float(np.float32(number)) if is_constant else 0.0)
