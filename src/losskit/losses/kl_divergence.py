"""Each divergence is a sum of terms p ln(p / q) - p + q, none of which is negative.

The added q - p sum to 0. They take away the first order, which would cancel between the classes.
"""

import math
from typing import Annotated, TypeAlias

from losskit._definition.classwise import RowLoss
from losskit._definition.options import Axis, Positive, Rule, fraction
from losskit._expr.extras import exp_remainder
from losskit._expr.graph import Expr, Operand, is_constant
from losskit._loss import class_loss
from losskit._rows.log_ratio import log_quotient, log_ratio
from losskit._rows.reductions import row_sum
from losskit._rows.softmax import Softmax
from losskit.ops import exp, expm1, log, where

Beta: TypeAlias = Annotated[float, Rule(fraction, special_cases=(1.0,))]


@class_loss(output=None)
def kl_divergence(
    prediction: Expr,
    target: Expr,
    *,
    beta: Beta = 0.0,
    temperature: Positive = 1.0,
    axis: Axis = -1,
) -> RowLoss:
    """The divergence of a student's softmax s from a teacher's softmax t. It is never negative.

    >>> round(kl_divergence([[0.0, 0.0]], [[2.0, 0.0]]), 4)
    0.3278

    Args:
        prediction: The student's logits. One of `-inf` masks its class.
        target: The teacher's logits, in the same shape, which may be masked too.
        beta: 0 gives KL(t || s), and 1 gives KL(s || t). Between them is the Jensen-Shannon
            divergence, beta KL(t || m) + (1 - beta) KL(s || m), with m = beta t + (1 - beta) s.
        temperature: First divides both sides' logits. The loss is not multiplied by its square.
        axis: The axis of the classes.
    """
    student, teacher = (Softmax(logits, temperature=temperature) for logits in (prediction, target))
    s, t, ratio = student.probability, teacher.probability, log_ratio(teacher, student)
    if is_constant(beta, 0):
        terms = _unbounded(_terms(t, ratio, s - t), ratio)
        gradient = where(abs(ratio) < 1, t * exp_remainder(-ratio) - t * ratio, s - t)
        # The teacher has no part in this, except that its NaN has to show.
        hessian = student.times_probability(1 + 0 * teacher.rest) * student.complement
    elif is_constant(beta, 1):
        terms, first = _unbounded(_terms(s, -ratio, t - s), -ratio), _times_log(s, -ratio)
        gradient, hessian = student.derivatives(first, first + s)
    else:
        terms, first, second = _jensen_shannon(s, t, ratio, beta)
        gradient, hessian = student.derivatives(first, second)
    return RowLoss(row_sum(terms), gradient * student.scale, hessian * student.scale**2)


def _unbounded(terms: Expr, ratio: Expr) -> Expr:
    """A class that only q masks costs infinity, even if its p has underflowed."""
    return terms + where(ratio == math.inf, math.inf, 0.0)


def _times_log(p: Expr, logarithm: Expr) -> Expr:
    """Unlike `weighted`, this keeps a huge logarithm out of the derivatives where p is 0."""
    return p * where(p == 0, 0.0, logarithm)


def _terms(p: Expr, ratio: Expr, q_minus_p: Expr) -> Expr:
    """p ln(p / q) - p + q, where `ratio` is ln(p / q)."""
    return where(abs(ratio) < 1, p * exp_remainder(-ratio), _times_log(p, ratio) + q_minus_p)


def _jensen_shannon(s: Expr, t: Expr, ratio: Expr, beta: Operand) -> tuple[Expr, Expr, Expr]:
    """The terms, and their first and second derivatives in ln(s).

    Each class is measured against its major side, which gives the larger part of m. So nothing
    overflows, and the minor side's logarithm follows from the major's without cancelling.
    """
    teacher_is_major = ratio > log(1 - beta) - log(beta)

    def major_first(of_student: Operand, of_teacher: Operand) -> tuple[Expr, Expr]:
        major = where(teacher_is_major, of_teacher, of_student)
        return major, where(teacher_is_major, of_student, of_teacher)

    (major, minor), (major_weight, minor_weight) = major_first(s, t), major_first(1 - beta, beta)
    log_minor = where(teacher_is_major, -ratio, ratio)
    # These three are in units of `major`.
    gap, mixture = expm1(log_minor), major_weight + minor_weight * exp(log_minor)
    excess = minor_weight * gap
    major_ratio = -log_quotient(excess, where(excess > 0, 1.0, mixture))
    minor_ratio = log_minor + major_ratio
    terms = major_weight * _terms(major, major_ratio, major * excess)
    terms += minor_weight * _terms(minor, minor_ratio, -major_weight * major * gap)
    first = (1 - beta) * _times_log(s, where(teacher_is_major, minor_ratio, major_ratio))
    return terms, first, first + beta * (1 - beta) * minor / mixture
