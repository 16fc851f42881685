from losskit._formulas import Formula
from losskit._formulas.ops import Values


def squared_error(prediction: Values, target: Values) -> tuple[Values, Values]:
    error = prediction - target
    return error * error, 2 * error


MSE = Formula(squared_error)
