from losskit._formulas import Formula
from losskit._formulas.ops import Values, at_least, select


def relu(x: Values, _target: None) -> tuple[Values, Values]:
    return at_least(x, 0.0), select(x > 0, 1.0, x * 0)


RELU = Formula(relu)
