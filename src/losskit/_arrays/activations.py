"""The activations, on a framework's float arrays."""

import math

from losskit import _checks
from losskit._arrays.losses import outputs_of
from losskit._arrays.namespace import Namespace, Values
from losskit._expr.functions import function
from losskit._rows.programs import activation


def evaluate(ns: Namespace, name: str, logits: Values, axis: int) -> Values:
    if name == "sigmoid":
        return outputs_of(ns, function(name), [0], None, prediction=logits)[0]
    axis = _checks.class_axis(axis, tuple(logits.shape))
    if not logits.shape[axis]:
        return logits.sum(axis) - math.inf if name == "logsumexp" else logits
    (result,) = outputs_of(ns, activation(name), [0], axis, prediction=logits)
    return result.squeeze(axis) if name == "logsumexp" else result
