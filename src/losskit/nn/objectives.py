"""The losses that suit each kind of output, and the targets they take."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from losskit import _checks
from losskit._cpu import launch
from losskit._cpu.network.passes import Rows
from losskit._definition.classwise import Rows as ClassRows
from losskit._expr.program import Bound
from losskit._numpy.arrays import as_array, entry
from losskit._numpy.weights import checked_weights
from losskit._rows.program import RowProgram
from losskit._types import Array
from losskit.losses.binary_cross_entropy_with_logits import binary_cross_entropy_with_logits
from losskit.losses.brier import brier
from losskit.losses.cross_entropy import cross_entropy
from losskit.losses.focal_loss_with_logits import focal_loss_with_logits
from losskit.losses.huber import huber
from losskit.losses.mae import mae
from losskit.losses.mse import mse
from losskit.losses.sigmoid_mse import sigmoid_mse
from losskit.nn.network import Network, finite

# The first of each is the default.
OBJECTIVES: dict[str, dict[str, Any]] = {
    "softmax": {"cross_entropy": cross_entropy, "mse": brier},
    "sigmoid": {
        "binary_cross_entropy": binary_cross_entropy_with_logits,
        "focal": focal_loss_with_logits,
        "mse": sigmoid_mse,
    },
    "linear": {"mse": mse, "mae": mae, "huber": huber},
}


def objective_for(network: Network, loss: str | None) -> Bound[Any]:
    definition = OBJECTIVES[network.output][loss_name(network.output, loss)].definition
    rows = [ClassRows(network.sizes[-1])] * definition.has_classes
    return definition.bind(definition.defaults.options, "loss", *rows)


def loss_name(output: str, loss: str | None) -> str:
    """The loss to use, given the one asked for."""
    suitable = OBJECTIVES[output]
    if loss is None:
        return next(iter(suitable))
    # With two classes, they are one and the same.
    if (output, loss) == ("sigmoid", "cross_entropy"):
        return "binary_cross_entropy"
    return _checks.choice(f"the loss for a {output} output", loss, suitable)


def checked_rows(
    network: Network, inputs: ArrayLike, targets: ArrayLike, weights: ArrayLike | None = None
) -> Rows:
    """Data as the kernels take it. Rows of weight 0 are left out."""
    inputs = network.checked_inputs(inputs)
    targets = _checked_targets(network, as_array("targets", targets), len(inputs))
    shape = (len(inputs),)
    given = 1.0 if weights is None else checked_weights("weights", weights, shape)[0]
    data = Rows(inputs, targets, np.full(shape, given, np.float64))
    if not data.weights.any():
        raise ValueError("there is nothing to train on: no rows, or all their weights are zero")
    if weights is None:
        return data
    np.divide(data.weights, data.weights.max(), out=data.weights)
    return data if data.weights.all() else Rows(*(array[data.weights > 0] for array in data))


def _checked_targets(network: Network, targets: Array, rows: int) -> Array:
    units, has_classes = network.sizes[-1], network.output == "softmax"
    shape = (rows,) if has_classes or (units == 1 and targets.ndim == 1) else (rows, units)
    if targets.shape != shape:
        content = "a class index" if has_classes else "a number for each output"
        raise ValueError(f"targets has shape {targets.shape}, but must be {shape}: {content} a row")
    numbers = finite(
        "targets", targets, np.dtype(float) if has_classes else network.parameters.dtype
    )
    if network.output != "linear":
        highest = units - 1 if has_classes else 1
        bad = (numbers < 0) | (numbers > highest) | (has_classes & (numbers % 1 != 0))
        if bad.any():
            position = tuple(np.argwhere(bad)[0])
            raise ValueError(
                f"{entry('targets', position)} is {targets[position]}, but must be "
                f"{'a class ' * has_classes}from 0 to {highest}"
            )
    return numbers.astype(np.int64) if has_classes else numbers.reshape(rows, units)


def mean_loss(network: Network, objective: Bound[Any], data: Rows) -> float:
    logits = network.logits(data.inputs)
    real, losses = logits.dtype.type, np.empty(data.targets.shape, logits.dtype)
    if not isinstance(objective.program, RowProgram):
        launch.pointwise(objective, real, logits, data.targets, losses=losses)
    else:
        targets = data.targets, None, None, None, None
        counts = len(logits), network.sizes[-1], 1
        launch.classwise(objective, real, counts, logits, targets, per_sample=losses)
    return float(np.average(losses.reshape(len(logits), -1).mean(axis=1), weights=data.weights))
