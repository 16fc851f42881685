"""Compare two softmaxes, and keep the digits of the result however close they are."""

import math
from typing import NamedTuple

from losskit._expr.extras import precise_log, series, stop_gradient, with_derivative
from losskit._expr.graph import Expr, Operand
from losskit._rows.reductions import row_sum
from losskit._rows.softmax import Softmax
from losskit.ops import exp, expm1, log, where

# e^x is 0 below this, in float64 too.
_LOWEST_LOG = -1000.0


class Divergence(NamedTuple):
    """Of p from q. Each class has a term that is never negative, so that no sum cancels."""

    terms: Expr
    # curvature * (p - q), for each class.
    difference: Expr
    # The second derivative of the terms in ln(p / q) at 0, over p.
    curvature: Operand

    def total(self) -> Expr:
        """The error that all of `log_ratio`'s results share has no first-order effect.

        Its second-order effect is taken out. It shows in the differences, which should add up to 0.
        """
        total, error = row_sum(self.terms), row_sum(self.difference)
        effect = error * (0.5 / self.curvature) * error
        # If only rounding would be left, which can be negative, the two sides are equal.
        return total - stop_gradient(where(effect > total * (1 - 1e-5), total, effect))


def log_ratio(p: Softmax, q: Softmax) -> Expr:
    """ln(p / q) for each class: infinite if one side masks it, and NaN if both do.

    Subtracting the two logarithms would leave only rounding, so the logits are subtracted first.
    """
    of_logits, logits_lost = _two_difference(p.logits, q.logits)
    of_tops, tops_lost = _two_difference(p.top, q.top)
    rounded = of_logits - of_tops
    exact = rounded + (logits_lost - tops_lost)
    # A top class gets its derivative from the others, where it would cancel in `exact`.
    plain = where(p.is_top, 0.0, p.logits - p.top) - where(q.is_top, 0.0, q.logits - q.top)
    shifted = where(exact == exact, with_derivative(exact, plain, 1.0), rounded) * p.scale
    of_sums = precise_log((1 + p.rest) * q.top_probability, (p.rest - q.rest) * q.top_probability)
    return shifted - with_derivative(of_sums, p.log_of_sum - q.log_of_sum, 1.0)


def _two_difference(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """a - b, and what rounding took from it (Knuth's two-sum)."""
    difference = a - b
    back = difference - a
    return difference, (a - (difference - back)) - (b + back)


def kullback_leibler(p: Softmax, q: Softmax) -> tuple[Divergence, Expr]:
    """With terms p ln(p / q) - p + q. The second result is p ln(p / q)."""
    ratio, own, other = log_ratio(p, q), p.probability, q.probability
    # Unlike `weighted`, this keeps a huge ratio out of the derivatives where p is 0.
    product = own * where(own == 0, 0.0, ratio)
    # A class that only q masks costs infinity, even if its p has underflowed.
    far = product - (own - other) + where(ratio == math.inf, math.inf, 0.0)
    is_near, near = abs(ratio) < 1, own * series("exp_remainder", -ratio)
    difference = where(is_near, product - near, own - other)
    return Divergence(where(is_near, near, far), difference, 1.0), product


def jensen_shannon(p: Softmax, q: Softmax, weight: Operand) -> tuple[Divergence, Expr, Expr]:
    """With `weight` of q in the mixture m. Also the terms' first and second derivatives in ln(p).

    Each class is measured against its major side, which gives the larger part of m. So nothing
    overflows, and the minor side's logarithm follows from the major's without cancelling.
    """
    ratio, p_part = log_ratio(p, q), p.times_probability(spoiled_by(q, 1 - weight))
    p_is_major = ratio > log(weight) - log(1 - weight)

    def major_first(of_p: Operand, of_q: Operand) -> tuple[Expr, Expr]:
        return where(p_is_major, of_p, of_q), where(p_is_major, of_q, of_p)

    major_part, minor_part = major_first(p_part, q.times_probability(weight))
    major_weight, minor_weight = major_first(1 - weight, weight)
    # ln(minor / major), which is finite even for a masked class.
    x = where(p_is_major, -ratio, ratio)
    x = where(x > _LOWEST_LOG, x, _LOWEST_LOG)
    # m / major, and that less 1.
    mixture, excess = major_weight + minor_weight * exp(x), minor_weight * expm1(x)
    log_mixture = precise_log(mixture, excess)
    log_minor = x - log_mixture

    far = minor_part * log_minor - major_part * log_mixture
    # The same, as a product. It follows from p ln(p / m) - p + m = (p - m)(y / 2 + B(y)), where
    # y is ln(p / m) and B is the series.
    bend = series("coth_remainder", log_minor) - series("coth_remainder", log_mixture)
    gap = major_part * excess
    terms = where(abs(x) < 1, gap * (x * 0.5 + bend), far)
    divergence = Divergence(terms, where(p_is_major, -gap, gap), weight * (1 - weight))
    first = p_part * where(p_is_major, -log_mixture, log_minor)
    return divergence, first, first + major_weight * minor_part / mixture


def spoiled_by(softmax: Softmax, number: Operand) -> Expr:
    """The number, or NaN for a sample whose logits give no distribution."""
    return number + 0 * softmax.rest
