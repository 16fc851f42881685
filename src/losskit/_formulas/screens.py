"""Formulas that are positive for each element that needs another route, and 0 for the rest."""

import math

from losskit._formulas import Formula
from losskit._formulas.ops import Values, at_least, at_most, select


def _is_outside(number: Values, _target: None, low: Values, high: Values) -> tuple[Values, Values]:
    size = abs(number)
    return select((size != 0) & ((size < low) | (size > high)), 1 + size, 0.0), 0.0


# Numbers other than 0 whose size lies outside a range.
OUTSIDE = Formula(_is_outside)


def _disagrees(
    recomputed: Values, saved: Values, ratio: Values, epsilon: Values, tiny: Values, largest: Values
) -> tuple[Values, Values]:
    # Either may have overflowed where the other did not.
    wanted = at_least(at_most(saved * ratio, largest), -largest)
    found = at_least(at_most(recomputed, largest), -largest)
    growth = 1 + abs(ratio)
    allowed = 2 * epsilon * abs(wanted) + tiny * growth
    is_far = (abs(found - wanted) > allowed) & (abs(saved) < math.inf)
    is_new_nan = (recomputed != recomputed) & (saved == saved)
    is_lost_nan = (recomputed == recomputed) & (saved != saved)
    return select(is_far | is_new_nan | is_lost_nan, growth, 0.0), 0.0


# Entries of a recomputed gradient that are not `ratio` times the saved one's, up to rounding.
# The last three options are the rounding's relative and absolute size, and the type's maximum.
DISAGREES = Formula(_disagrees, cost=2)
