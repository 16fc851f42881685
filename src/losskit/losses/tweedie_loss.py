import math

from losskit._definition.domains import COUNTS, POSITIVE_AMOUNTS
from losskit._definition.options import TweediePower
from losskit._expr.extras import magnitude, series, stop_gradient
from losskit._expr.graph import Expr, Operand, is_constant
from losskit._loss import pointwise_loss
from losskit.losses._deviance import NEAR, log_error
from losskit.losses.poisson_loss import poisson_loss
from losskit.ops import exp, expm1, where


@pointwise_loss(
    target=COUNTS, output="exp", measure="deviance", target_at={("power", 2.0): POSITIVE_AMOUNTS}
)
def tweedie_loss(
    prediction: Expr, target: Expr, *, power: TweediePower = 1.5
) -> tuple[Expr, Expr, Expr]:
    """Half the Tweedie deviance of mean = e^prediction, for amounts that are often 0.

    With p for the power, that is
    target^(2 - p) / ((1 - p) (2 - p)) - target mean^(1 - p) / (1 - p) + mean^(2 - p) / (2 - p).

    >>> tweedie_loss([0.0, 0.0], [1, 0], reduction="none")
    array([0., 2.])

    Args:
        prediction: The logarithm of the mean.
        target: Amounts of 0 or more, in the prediction's shape. For a power of 2, above 0.
        power: The variance grows as mean^power. From 1, the Poisson loss, to 2, the gamma loss.
    """
    if is_constant(power, 1):
        return poisson_loss.definition.formula(prediction, target)
    if is_constant(power, 2):
        return _gamma_loss(prediction, target)

    # The gradient is mean^(2 - p) - target mean^(1 - p). With the larger of these terms taken out,
    # what is left neither overflows nor cancels as p nears 1 or 2.
    error = log_error(prediction, target)
    is_over = error > 0

    def larger_first(of_mean: Operand, of_target: Operand) -> tuple[Expr, Expr]:
        return where(is_over, of_mean, of_target), where(is_over, of_target, of_mean)

    rate, other_rate = larger_first(2 - power, power - 1)
    inverse, other_inverse = larger_first(1 / (2 - power), 1 / (power - 1))
    larger = _times_exp(where(is_over, 1.0, target), where(is_over, rate, -rate) * prediction)
    decay, other_decay = -magnitude(rate * error), -magnitude(other_rate * error)
    first, second = -expm1(decay), -exp(decay) * expm1(other_decay)
    is_near = abs(error) < NEAR
    rest = where(is_near, exp(decay) * series("exp_remainder", -decay), first) * inverse
    rest += (
        where(is_near, exp(decay) * series("exp_remainder", other_decay), -second) * other_inverse
    )
    # After an overflow, infinity times 0 must not reach the gradient.
    value = where(larger == math.inf, larger * stop_gradient(rest), larger * rest)
    gradient = where(is_over, larger, -larger) * (first + second)
    return value, gradient, larger * (rate + other_rate * exp(decay) * exp(other_decay))


def _gamma_loss(prediction: Expr, target: Expr) -> tuple[Expr, Expr, Expr]:
    """ln(mean / target) + target / mean - 1, and its derivatives."""
    ratio, error = _times_exp(target, -prediction), log_error(prediction, target)
    is_near, near = abs(error) < NEAR, series("exp_remainder", -error)
    far = where(ratio == math.inf, ratio, ratio + (error - 1))
    return where(is_near, near, far), where(is_near, error - near, 1 - ratio), ratio


def _times_exp(factor: Expr, exponent: Expr) -> Expr:
    """factor * e^exponent, where e^exponent alone may overflow."""
    root = exp(0.5 * exponent)
    return factor * root * root
