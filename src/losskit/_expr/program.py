"""A finished graph, as back ends take it."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from losskit._expr.graph import Expr, Level, Operand, evaluate, leaf, rebuilt, walk
from losskit._expr.lowering import FOR_KERNELS, lowered
from losskit._expr.numbers import compute
from losskit._expr.series import SERIES

EXPONENTIALS = {"exp", "expm1", "shifted_exp"}
# Rough time for one element, in squared errors. Any other operation takes `_PLAIN_COST`.
COSTS = {"exp": 1.5, "shifted_exp": 1.5, "expm1": 1, "log": 2, "log1p": 2, "pow": 5}
COSTS |= {"precise_log": 2, **dict.fromkeys(SERIES, 0.5)}
_PLAIN_COST = 1 / 25


def cost_of(nodes: Iterable[Expr]) -> float:
    return sum(COSTS.get(node.op, _PLAIN_COST) for node in nodes)


def option(name: str) -> Expr:
    """A number that is the same for all elements, and can change without a new compilation."""
    return leaf("option", name, Level.UNIFORM)


def digest_of(outputs: Iterable[Operand], *more: object) -> str:
    """Equal graphs have equal digests, in any process."""
    lines = list(more)

    def line(node: Expr, *arguments: object) -> str:
        lines.append((node.op, node.name, node.bounds, int(node.level), arguments))
        return f"%{len(lines)}"

    lines.append(evaluate(outputs, line))
    return hashlib.sha256(repr(lines).encode()).hexdigest()[:24]


class Program:
    """Outputs over `input` and `uniform` leaves. A pointwise loss has two, or else one.

    All that depends on options alone is worked out on the host, in float64, and reaches a kernel
    as its uniforms. Programs of equal graphs have equal `repr`s, which name their compiled kernels.
    """

    def __init__(self, outputs: Iterable[Operand], keeps_subnormals: bool = False) -> None:
        self._uniforms: dict[Expr, Expr] = {}
        self._keeps_subnormals = keeps_subnormals
        self.outputs: Sequence[Operand] = self._hoisted(list(outputs))

    def uniforms(self, options: Mapping[str, float]) -> tuple[float, ...]:
        def value(node: Expr, *arguments: float) -> float:
            return compute(node.op, *arguments) if arguments else options[node.name]

        return tuple(map(float, evaluate(self._uniforms, value)))

    @cached_property
    def kernel_outputs(self) -> Sequence[Operand]:
        return lowered(self.outputs, FOR_KERNELS)

    @cached_property
    def options(self) -> set[str]:
        """The names that `uniforms` needs."""
        return {node.name for node in walk(self._uniforms) if node.op == "option"}

    @cached_property
    def inputs(self) -> dict[str, Expr]:
        return {node.name: node for node in walk(self.outputs) if node.op == "input"}

    @cached_property
    def cost(self) -> int:
        """The rough time for one element, in squared errors. It decides when threads pay."""
        nodes = walk(self.kernel_outputs)
        finest = max((node.level for node in nodes), default=None)
        return 1 + int(cost_of(node for node in nodes if node.level == finest))

    @cached_property
    def flushes(self) -> bool:
        """Whether subnormal results may become 0. Confident logits make many, and they are slow."""
        has_exponentials = any(node.op in EXPONENTIALS for node in walk(self.kernel_outputs))
        return has_exponentials and not self._keeps_subnormals

    def __repr__(self) -> str:
        return self._digest

    def __reduce__(self) -> tuple[object, ...]:
        """Numba pickles a kernel's constants into its cache key, so this has to be stable."""
        return _named, (self._digest,)

    @cached_property
    def _digest(self) -> str:
        digest = digest_of(self.kernel_outputs, self._layout(), self.flushes)
        _by_digest.setdefault(digest, self)
        return digest

    def _layout(self) -> object:
        """Whatever else tells this program's kernels from those of an equal graph."""
        return None

    def _hoisted(self, outputs: list[Operand]) -> list[Operand]:
        used = [a for node in walk(outputs) if node.level > Level.UNIFORM for a in node.args]
        known: dict[Expr, Operand] = {}
        for node in (*used, *outputs):
            if isinstance(node, Expr) and node.level == Level.UNIFORM and node not in known:
                uniform = leaf("uniform", str(len(self._uniforms)), Level.UNIFORM, node.bounds)
                self._uniforms[node] = uniform
                known[node] = uniform != 0 if node.is_condition else uniform
        return evaluate(outputs, rebuilt, known)


_by_digest: dict[str, Program] = {}


def _named(digest: str) -> Program:
    return _by_digest[digest]


_Program_co = TypeVar("_Program_co", bound=Program, covariant=True)


class Bound(NamedTuple, Generic[_Program_co]):
    """A program, with the values of its uniforms."""

    program: _Program_co
    uniforms: tuple[float, ...] = ()
