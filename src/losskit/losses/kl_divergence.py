from typing import Annotated, TypeAlias

from losskit._definition.classwise import RowLoss
from losskit._definition.options import Axis, Positive, Rule, fraction
from losskit._expr.graph import Expr, is_constant
from losskit._loss import class_loss
from losskit._rows.divergence import jensen_shannon, kullback_leibler, spoiled_by
from losskit._rows.reductions import row_sum
from losskit._rows.softmax import Softmax

Beta: TypeAlias = Annotated[float, Rule(fraction, special_cases=(0.5, 1.0))]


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
    if is_constant(beta, 0):
        divergence, _ = kullback_leibler(teacher, student)
        gradient = student.times_probability(row_sum(divergence.difference)) - divergence.difference
        hessian = student.times_probability(spoiled_by(teacher, 1.0)) * student.complement
    elif is_constant(beta, 1):
        divergence, first = kullback_leibler(student, teacher)
        gradient, hessian = student.derivatives(first, first + student.probability)
    else:
        divergence, first, second = jensen_shannon(student, teacher, beta)
        gradient, hessian = student.derivatives(first, second)
    return RowLoss(divergence.total(), gradient * student.scale, hessian * student.scale**2)
