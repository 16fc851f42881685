"""What training minimises: a loss with its options, on targets that it takes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from losskit._call import Call
from losskit._cpu.network.passes import Rows
from losskit._definition.classwise import RowSpec
from losskit._definition.domains import Domain
from losskit._expr.program import Bound
from losskit._numpy.arrays import as_array, entry
from losskit._numpy.weights import checked_parameter, checked_weights
from losskit._trainable import (
    UNFIT_OPTIONS,
    AnyLoss,
    LossChoice,
    chosen_loss,
    losses_for,
    training_options,
)
from losskit._types import Array
from losskit.nn.network import Network, finite


class Objective(NamedTuple):
    loss: AnyLoss
    options: Mapping[str, Any]

    @classmethod
    def checked(cls, loss: AnyLoss, options: Mapping[str, Any] | None) -> "Objective":
        options = {} if options is None else options
        if not isinstance(options, Mapping):
            raise TypeError(f"loss_options must be a dict, not {type(options).__name__}")
        loss.definition.checked(options)
        if unfit := [name for name in options if name not in training_options(loss)]:
            raise TypeError(f"training takes no {unfit[0]}: {UNFIT_OPTIONS[unfit[0]]}")
        return cls(loss, dict(options))

    @property
    def name(self) -> str:
        return self.loss.definition.short_name

    @property
    def domain(self) -> Domain:
        definition = self.loss.definition
        return definition.target_domain(definition.checked(self.options).options)

    def bind(self, units: int) -> tuple[Bound[Any], Array | None]:
        """The program as the formula now stands, and the option that has a value for each unit."""
        definition = self.loss.definition
        options, parameter, *_ = definition.checked(self.options)
        call = Call(definition, options)
        if parameter is not None:
            parameter = checked_parameter(call.parameter, parameter, (units,))[0]
        return call.bind("loss", RowSpec(units) if definition.has_classes else None), parameter

    def refuses(self, targets: Array) -> Array:
        """A mask of the numbers that are outside the loss's domain."""
        return np.broadcast_to(self.domain.excludes(targets), targets.shape)

    def mean(self, network: Network, data: Rows) -> float:
        logits = network.logits(data.inputs)
        losses = self.loss(logits, data.targets, reduction="none", **self.options)
        return float(np.average(losses.reshape(len(logits), -1).mean(axis=1), weights=data.weights))


def objective_for(output: str, choice: LossChoice, options: Mapping[str, Any] | None) -> Objective:
    offered = losses_for(output, *["scores"] * (output == "linear"))
    loss = chosen_loss(choice, offered, f"{'an' if output == 'exp' else 'a'} {output} output")
    if output == "softmax" and not loss.definition.has_classes:
        raise ValueError(
            f"{loss.__name__} is a loss of one element, so it cannot train a softmax: use "
            "output='sigmoid', with a target of 0 or 1 for each class"
        )
    return Objective.checked(loss, options)


def checked_rows(
    network: Network,
    inputs: ArrayLike,
    targets: ArrayLike,
    weights: ArrayLike | None = None,
    objective: Objective | None = None,
) -> Rows:
    """Data as the kernels take it. Rows of weight 0 are left out."""
    inputs = network.checked_inputs(inputs)
    targets = _checked_targets(network, as_array("targets", targets), len(inputs), objective)
    shape = (len(inputs),)
    given = 1.0 if weights is None else checked_weights("weights", weights, shape)[0]
    data = Rows(inputs, targets, np.full(shape, given, np.float64))
    if not data.weights.any():
        raise ValueError("there is nothing to train on: no rows, or all their weights are zero")
    if weights is None:
        return data
    np.divide(data.weights, data.weights.max(), out=data.weights)
    return data if data.weights.all() else Rows(*(array[data.weights > 0] for array in data))


def _checked_targets(
    network: Network, targets: Array, rows: int, objective: Objective | None
) -> Array:
    units, has_classes = network.sizes[-1], network.output == "softmax"
    shape = (rows,) if has_classes or (units == 1 and targets.ndim == 1) else (rows, units)
    if targets.shape != shape:
        content = "a class index" if has_classes else "a number for each output"
        raise ValueError(f"targets has shape {targets.shape}, but must be {shape}: {content} a row")
    numbers = finite(
        "targets", targets, np.dtype(float) if has_classes else network.parameters.dtype
    )

    def refuse(bad: Array, cause: str) -> None:
        if bad.any():
            position = tuple(np.argwhere(bad)[0])
            raise ValueError(f"{entry('targets', position)} is {targets[position]}, {cause}")

    if network.gives_probabilities:
        highest = units - 1 if has_classes else 1
        bad = (numbers < 0) | (numbers > highest) | (has_classes & (numbers % 1 != 0))
        refuse(bad, f"but must be {'a class ' * has_classes}from 0 to {highest}")
    elif objective is not None:
        domain = objective.domain
        refuse(objective.refuses(numbers), f"outside {domain}: {domain.hint}")
    return numbers.astype(np.int64) if has_classes else numbers.reshape(rows, units)
