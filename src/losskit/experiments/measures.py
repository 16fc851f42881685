"""Measures that mean the same whatever loss a network was trained with."""

import numpy as np

import losskit as lk
from losskit._cpu.launch import Array
from losskit.experiments.dataset import Part
from losskit.nn import Network
from losskit.tables.encoding import Target

Measures = dict[str, float]
# Rows times classes decoded at once.
_CHUNK = 1 << 22


def measure(network: Network, target: Target, part: Part) -> Measures:
    logits, rows = network.logits(part.inputs), len(part.truth)
    if target.classes is None:
        # In the network's own unit, squares cannot overflow.
        pair = logits[:, 0].astype(float), target.encode(part.truth)
        return {"rmse": lk.mse(*pair) ** 0.5 * target.scale, "mae": lk.mae(*pair) * target.scale}
    correct = log_loss = 0.0
    for start in range(0, rows, step := _CHUNK // len(target.classes)):
        scores, truth = (
            target.decode(logits[start : start + step]),
            part.truth[start : start + step],
        )
        correct += np.count_nonzero(scores.argmax(axis=1) == truth)
        log_loss += lk.cross_entropy(scores, truth, normalizer=rows)
    return {"accuracy": correct / rows, "log_loss": log_loss}


def confusion(network: Network, target: Target, part: Part) -> Array:
    """Counts by true class, then predicted class."""
    classes = len(target.classes or ())
    predicted = target.decode(network.logits(part.inputs)).argmax(axis=1)
    return np.bincount(part.truth * classes + predicted, minlength=classes**2).reshape(classes, -1)
