"""The logarithm of the ratio of two softmaxes, which keeps its digits however close they are.

Subtracting their logarithms would leave only rounding. So this works from the logits' differences.
"""

from losskit._expr.extras import is_finite, magnitude, with_derivative
from losskit._expr.graph import Expr
from losskit._rows.reductions import row_sum
from losskit._rows.softmax import Softmax
from losskit.ops import expm1, log1p, minimum, where


def log_ratio(p: Softmax, q: Softmax) -> Expr:
    """ln(p / q) for each class: infinite if one side masks it, and finite if both do."""
    shift = _shifted_difference(p, q)
    # How much more p's exponentials add up to than q's, with no subtraction of close numbers.
    signed_larger = where(shift > 0, p.exponential * (-1 / p.unit), q.exponential * (1 / q.unit))
    excess = row_sum(signed_larger * expm1(-abs(shift)))
    log_of_sums = log_quotient(excess, 1 + minimum(p.rest, q.rest))
    return shift - with_derivative(log_of_sums, p.log_of_sum - q.log_of_sum, 1.0)


def log_quotient(difference: Expr, smaller: Expr) -> Expr:
    """ln(a / b), from a - b and the smaller of the two."""
    size = log1p(magnitude(difference / smaller))
    return where(difference / smaller > 0, size, -size)


def _shifted_difference(p: Softmax, q: Softmax) -> Expr:
    """p.shifted - q.shifted, with no rounding of the two sides."""
    of_logits, logits_lost = _two_difference(p.logits, q.logits)
    of_tops, tops_lost = _two_difference(p.top, q.top)
    rounded = of_logits - of_tops
    exact = rounded + (logits_lost - tops_lost)
    # A top class gets its derivative from the others, where it would cancel in `exact`.
    plain = where(p.is_top, 0.0, p.logits - p.top) - where(q.is_top, 0.0, q.logits - q.top)
    masked = where(rounded == rounded, rounded, 0.0)
    return where(is_finite(exact), with_derivative(exact, plain, 1.0), masked) * p.scale


def _two_difference(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """a - b, and what rounding took from it (Knuth's two-sum)."""
    difference = a - b
    back = difference - a
    return difference, (a - (difference - back)) - (b + back)
