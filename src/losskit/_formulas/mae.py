from losskit._formulas import Formula
from losskit._formulas.ops import Values, select


def absolute_error(prediction: Values, target: Values) -> tuple[Values, Values]:
    error = prediction - target
    # What is neither positive nor negative is 0 or NaN, and is its own slope.
    return abs(error), select(error > 0, 1.0, select(error < 0, -1.0, error))


MAE = Formula(absolute_error)
