"""Choose the values that a sweep keeps, so that later ones need not compute them again."""

from functools import cache

from losskit._expr.graph import Expr, Level, Operand, walk
from losskit._expr.program import COSTS
from losskit._rows.program import RowProgram


def class_nodes(outputs: list[Operand], known: set[Expr]) -> list[Expr]:
    """What a sweep computes for each class, to get `outputs` from `known`."""
    coarser = {node for node in walk(outputs) if node.level < Level.CLASS}
    return walk(outputs, known | coarser)


@cache
def kept_nodes(program: RowProgram, writes: bool = True) -> list[Expr]:
    """Each has a slot of its own. They are the last costly steps that two sweeps have in common."""
    passes = [[node.args[0] for node in sweep.reductions] for sweep in program.sweeps]
    passes += [[program.named(program.kernel_outputs).per_class]] * writes
    computed: set[Expr] = set()
    kept: dict[Expr, None] = {}
    for outputs in passes:
        nodes = class_nodes(outputs, computed)
        used = [*outputs, *(argument for node in nodes for argument in node.args)]
        kept |= {node: None for node in used if isinstance(node, Expr) and node in computed}
        computed |= {node for node in nodes if node.op in COSTS}
    return list(kept)
