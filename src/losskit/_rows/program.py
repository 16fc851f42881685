"""A row program, and the sweeps over the classes in which kernels run it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from losskit._expr.graph import (
    REDUCTIONS,
    Expr,
    Level,
    Operand,
    apply,
    evaluate,
    is_constant,
    is_op,
    rebuilt,
    walk,
)
from losskit._expr.lowering import FOR_KERNELS, Rules, lowered
from losskit._expr.program import Program
from losskit._rows.reductions import IS_LABEL

# The class weights, which every process holds whole. Kernels look up the label's.
CLASS_WEIGHT = "parameter"


class Sweep(NamedTuple):
    """Reductions that one pass over the classes can make. `at_label` joins either kind."""

    merge: Literal["max", "sum"]
    reductions: tuple[Expr, ...]


class Outputs(NamedTuple):
    # Numbers for each sample. Back ends weigh them, and the last one makes a job's total.
    reports: Sequence[Operand]
    # A number for each class, such as the gradient, which is weighted and scaled.
    per_class: Operand
    # A refused sample reports NaN. A skipped one gives 0 throughout, unless it is refused.
    refused: Operand
    skipped: Operand


class RowProgram(Program):
    """Labels, `ignore_index` and the samples' weights are left to the back ends."""

    def __init__(
        self,
        reports: Sequence[Operand] = (),
        per_class: Operand = 0.0,
        refused: Operand = False,
        skipped: Operand = False,
        keeps_subnormals: bool = False,
    ) -> None:
        super().__init__((*reports, per_class, refused, skipped), keeps_subnormals)
        self.report_count = len(reports)

    @staticmethod
    def named(outputs: Sequence[Operand]) -> Outputs:
        return Outputs(outputs[:-3], *outputs[-3:])

    @cached_property
    def kernel_outputs(self) -> Sequence[Operand]:
        return lowered(self.outputs, FOR_ROW_KERNELS)

    @cached_property
    def sweeps(self) -> tuple[Sweep, ...]:
        """Writing takes one more pass."""
        return sweeps_of(self.kernel_outputs)

    @property
    def reduction_count(self) -> int:
        return sum(len(sweep.reductions) for sweep in self.sweeps)

    def _layout(self) -> object:
        return self.report_count


def is_lookup(node: Expr) -> bool:
    """Whether this is the label's class weight."""
    return node.op == "at_label" and getattr(node.args[0], "name", "") == CLASS_WEIGHT


def stages_of(outputs: Sequence[Operand]) -> list[list[Expr]]:
    """The reductions of a lowered graph. Each comes as early as its terms allow."""
    stages: dict[int, list[Expr]] = {}

    def stage(node: Expr, *arguments: object) -> int:
        ready = max((n for n in arguments if type(n) is int), default=0)
        if node.op not in REDUCTIONS or is_lookup(node):
            return ready
        stages.setdefault(ready, []).append(node)
        return ready + 1

    evaluate(outputs, stage)
    return [nodes for _, nodes in sorted(stages.items())]


def sweeps_of(outputs: Sequence[Operand]) -> tuple[Sweep, ...]:
    return tuple(sweep for nodes in stages_of(outputs) for sweep in _by_merge(nodes))


def _by_merge(nodes: list[Expr]) -> list[Sweep]:
    has_max = any(node.op == "max" for node in nodes)
    maxima = tuple(node for node in nodes if has_max and node.op != "sum")
    sums = tuple(node for node in nodes if not has_max or node.op == "sum")
    return [sweep for sweep in (Sweep("max", maxima), Sweep("sum", sums)) if sweep.reductions]


def _picked_inputs(terms: Expr) -> Operand | None:
    if terms.op == "input":
        return None
    known: dict[Expr, Operand] = {IS_LABEL: True}
    for node in walk([terms]):
        if node.level < Level.CLASS:
            known[node] = node
        elif node.op == "input":
            known[node] = apply("at_label", node)
    return evaluate([terms], rebuilt, known)[0]


def _unguarded(condition: Operand, if_true: Operand, if_false: Operand) -> Operand | None:
    """A top class's shifted logit is 0 anyway. Only a framework's derivatives need that said."""
    if is_op(condition, "eq") and is_constant(if_true, 0):
        logits, top = condition.args  # type: ignore[union-attr]
        if is_op(top, "max") and if_false is logits - top:
            return if_false
    return None


# `at_label` is left only on inputs, so that no sweep computes for the label alone.
FOR_ROW_KERNELS: Rules = {**FOR_KERNELS, "at_label": _picked_inputs, "where": _unguarded}
