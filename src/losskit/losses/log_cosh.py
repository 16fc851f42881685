from losskit._expr.graph import Expr
from losskit._loss import pointwise_loss
from losskit.ops import expm1, log1p, tanh, where


@pointwise_loss()
def log_cosh(prediction: Expr, target: Expr) -> tuple[Expr, Expr]:
    """ln cosh(prediction - target): error^2 / 2 near the target, and |error| - ln 2 far from it.

    >>> f"{log_cosh([1e-4], [0.0]):.4g}"
    '5e-09'

    Args:
        prediction: Numbers.
        target: Numbers, in the prediction's shape.
    """
    error = prediction - target
    # -ln(1 - tanh^2) / 2 loses digits far from the target, and |error| + ln((1 + e^-2|error|) / 2)
    # near it. The two forms share one logarithm.
    is_near = abs(error) < 0.75
    logarithm = log1p(where(is_near, -(tanh(error) ** 2), 0.5 * expm1(-abs(2 * error))))
    return where(is_near, -0.5 * logarithm, abs(error) + logarithm), tanh(error)
