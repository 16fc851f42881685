"""Choose the values that a sweep keeps, so that later ones need not compute them again."""

from functools import cache
from itertools import count

from losskit._expr.graph import Expr, Level, Operand, walk
from losskit._expr.program import COSTS, cost_of
from losskit._rows.program import RowProgram, Sweep

# About ten plain operations. Fewer are quicker to repeat than to store and load.
_WORTH_KEEPING = 0.39
# In a costlier loop, the processor cannot see far enough ahead to overlap two vectors' functions.
_COSTLIEST_LOOP = 7.0


def class_nodes(outputs: list[Operand], known: set[Expr]) -> list[Expr]:
    """What a sweep computes for each class, to get `outputs` from `known`."""
    coarser = {node for node in walk(outputs) if node.level < Level.CLASS}
    return walk(outputs, known | coarser)


@cache
def early_passes(program: RowProgram) -> list[list[list[Operand]]]:
    """For each sweep, the outputs of passes that take a chain of functions out of its loop."""
    computed: set[Expr] = set()
    found = []
    for sweep in program.sweeps:
        nodes = class_nodes(_terms(sweep), computed)
        passes: dict[int, list[Operand]] = {}
        depths: dict[Operand, int] = {}
        for node in nodes if cost_of(nodes) > _COSTLIEST_LOOP else ():
            depths[node] = max((depths.get(argument, 0) for argument in node.args), default=0)
            if COSTS.get(node.op, 0) >= 1:
                depths[node] += 1
                passes.setdefault(depths[node], []).append(node)
        found.append([*passes.values()])
        computed.update(nodes)
    return found


@cache
def slots_of(program: RowProgram, writes: bool = True) -> dict[Expr, int]:
    """Where each value is kept. One that is read for the last time leaves its slot to another."""
    pairs = zip(early_passes(program), program.sweeps, strict=True)
    passes = [outputs for early, sweep in pairs for outputs in (*early, _terms(sweep))]
    passes += [[program.named(program.kernel_outputs).per_class]] * writes
    kept = _kept_nodes(passes)
    slots: dict[Expr, int] = {}
    fresh: list[list[Expr]] = []
    last_read: dict[Expr, int] = {}
    for number, outputs in enumerate(passes):
        stored = {node for nodes in fresh for node in nodes}
        fresh.append([node for node in class_nodes(outputs, stored) if node in kept])
        last_read |= dict.fromkeys(_read(outputs, stored), number)
    for number, nodes in enumerate(fresh):
        taken = {slot for node, slot in slots.items() if last_read[node] > number}
        free = (slot for slot in count() if slot not in taken)
        slots |= {node: next(free) for node in nodes if node in last_read}
    return slots


def slot_count(program: RowProgram) -> int:
    return max(len({*slots_of(program, writes).values()}) for writes in (False, True))


def _terms(sweep: Sweep) -> list[Operand]:
    return [node.args[0] for node in sweep.reductions]


def _kept_nodes(passes: list[list[Operand]]) -> set[Expr]:
    """The last steps that two sweeps have in common, if they are costly."""
    computed: set[Expr] = set()
    kept: set[Expr] = set()
    for outputs in passes:
        for node in _read(outputs, computed):
            if cost_of(class_nodes([node], kept)) > _WORTH_KEEPING:
                kept.add(node)
        # Conditions have no form in memory.
        computed |= {node for node in class_nodes(outputs, computed) if not node.is_condition}
    return kept


def _read(outputs: list[Operand], known: set[Expr]) -> list[Expr]:
    """The `known` values that `outputs` are made from, each after any that it depends on."""
    used = {*outputs, *(a for node in class_nodes(outputs, known) for a in node.args)}
    return [node for node in class_nodes(outputs, set()) if node in known and node in used]
