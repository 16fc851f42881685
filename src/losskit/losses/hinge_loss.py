from losskit._definition.domains import ZERO_OR_ONE
from losskit._definition.options import Flag
from losskit._expr.graph import Expr
from losskit._loss import pointwise_loss
from losskit.ops import where


@pointwise_loss(target=ZERO_OR_ONE)
def hinge_loss(prediction: Expr, target: Expr, *, squared: Flag = False) -> Expr:
    """The loss of a support vector machine, max(0, 1 - (2 target - 1) prediction).

    Its gradient is 0 from a margin of 1 on, and at that margin itself.

    >>> hinge_loss([0.25, 0.25, 3.0], [1, 0, 1], reduction="none")
    array([0.75, 1.25, 0.  ])

    Args:
        prediction: Scores, which are above 0 for yes. They are no logits.
        target: 1 for yes and 0 for no, in the prediction's shape.
        squared: Squares each sample's loss, which makes the gradient continuous.
    """
    violation = 1 - (2 * target - 1) * prediction
    return where(violation <= 0, 0.0, violation**2 if squared else violation)
