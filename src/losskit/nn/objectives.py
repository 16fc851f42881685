"""The losses that suit each kind of output, and the targets they take."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from losskit import _checks
from losskit._cpu import launch
from losskit._cpu.classwise.plan import Program
from losskit._cpu.launch import Array, Options
from losskit._cpu.network.passes import Rows
from losskit._formulas import Formula
from losskit._formulas.binary_cross_entropy_with_logits import BINARY_CROSS_ENTROPY_WITH_LOGITS
from losskit._formulas.focal import FOCAL
from losskit._formulas.huber import HUBER
from losskit._formulas.mae import MAE
from losskit._formulas.mse import MSE
from losskit._formulas.sigmoid_mse import SIGMOID_MSE
from losskit._numpy.arrays import as_array, entry
from losskit._numpy.weights import checked_weights
from losskit.nn.network import Network, finite


class Objective(NamedTuple):
    kernel: Formula | Program
    options: Options = ()


# The first of each is the default.
OBJECTIVES = {
    "softmax": {
        "cross_entropy": Objective("cross_entropy", (None, None, None)),
        "mse": Objective("brier"),
    },
    "sigmoid": {
        "binary_cross_entropy": Objective(BINARY_CROSS_ENTROPY_WITH_LOGITS, (None, None)),
        "focal": Objective(FOCAL, (None, None)),
        "mse": Objective(SIGMOID_MSE),
    },
    "linear": {"mse": Objective(MSE), "mae": Objective(MAE), "huber": Objective(HUBER, (1.0,))},
}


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


def mean_loss(network: Network, objective: Objective, data: Rows) -> float:
    logits, (kernel, options) = network.logits(data.inputs), objective
    real, losses = logits.dtype.type, np.empty(data.targets.shape, logits.dtype)
    if isinstance(kernel, Formula):
        launch.pointwise(kernel, real, logits, data.targets, options, losses=losses)
    else:
        targets = data.targets, None, None, None, None, (0.0, 0.0)
        counts = len(logits), network.sizes[-1], 1
        launch.classwise(kernel, real, counts, logits, targets, options, per_sample=losses)
    return float(np.average(losses.reshape(len(logits), -1).mean(axis=1), weights=data.weights))
