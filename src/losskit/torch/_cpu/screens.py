"""Programs whose total is positive if any element needs another route."""

import math
from functools import cache

from losskit._expr.graph import Expr, Level, leaf
from losskit._expr.program import Bound, Program, option
from losskit.ops import clip, where

_FIRST, _SECOND = (leaf("input", name, Level.SAMPLE) for name in ("prediction", "target"))


@cache
def outside(low: float, high: float) -> Bound[Program]:
    """Numbers other than 0 whose size lies outside a range."""
    size = abs(_FIRST)
    return Bound(Program([where((size != 0) & ((size < low) | (size > high)), 1.0, 0.0)]))


def disagreement(ratio: float, epsilon: float, tiny: float, largest: float) -> Bound[Program]:
    """Entries of a recomputed gradient that are not `ratio` times the saved one's.

    `epsilon` and `tiny` are the relative and absolute rounding, and `largest` the type's maximum.
    """
    program = _disagreement(epsilon, tiny, largest)
    return Bound(program, program.uniforms({"ratio": ratio}))


@cache
def _disagreement(epsilon: float, tiny: float, largest: float) -> Program:
    is_wrong = disagrees(_FIRST, _SECOND, option("ratio"), epsilon, tiny, largest)
    return Program([where(is_wrong, 1.0, 0.0)])


def disagrees(
    recomputed: Expr, saved: Expr, ratio: Expr, epsilon: float, tiny: float, largest: float
) -> Expr:
    # Either may have overflowed where the other did not.
    wanted, found = (clip(each, -largest, largest) for each in (saved * ratio, recomputed))
    allowed = 2 * epsilon * abs(wanted) + tiny * (1 + abs(ratio))
    is_far = (abs(found - wanted) > allowed) & (abs(saved) < math.inf)
    is_new_nan = (recomputed != recomputed) & (saved == saved)
    is_lost_nan = (recomputed == recomputed) & (saved != saved)
    return is_far | is_new_nan | is_lost_nan
