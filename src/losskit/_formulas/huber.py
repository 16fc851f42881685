from losskit._formulas import Formula
from losskit._formulas.ops import Values, at_least, at_most


def huber(prediction: Values, target: Values, delta: Values) -> tuple[Values, Values]:
    error = prediction - target
    slope = at_most(at_least(error, -delta), delta)
    # error^2 / 2 within delta of the target, and delta * (|error| - delta / 2) beyond.
    return slope * (error - 0.5 * slope), slope


HUBER = Formula(huber)
