"""Forward, backward, and a run of training steps."""

import math
from typing import Any, NamedTuple

from losskit._cpu.compiler import jitable
from losskit._cpu.network.matrices import (
    copy,
    is_strict_top,
    multiply,
    offset,
    sum_columns,
)
from losskit._cpu.network.optimizers import Optimizer, update
from losskit._cpu.network.product import product
from losskit._cpu.network.stages import run_stage
from losskit._cpu.simd.basics import read, smaller, write


class Layers(NamedTuple):
    count: Any
    # Four words a layer: inputs, units, its start in `parameters`, and its start in `values`.
    table: Any
    # Each layer's weights, as [input][unit], then its biases.
    parameters: Any
    # Each layer's outputs for one batch, and its activation's derivatives there.
    values: Any
    derivatives: Any
    # The address of a stage, or 0 for none.
    activation: Any
    team: Any


class Rows(NamedTuple):
    """Training data, or room for one batch of it."""

    inputs: Any
    targets: Any
    weights: Any


class Head(NamedTuple):
    stage: Any
    context: Any
    # Targets, and losses, for each row.
    width: Any
    # What counts as correct: SOFTMAX, SIGMOID or LINEAR.
    kind: Any
    losses: Any


LINEAR, SIGMOID, SOFTMAX = range(3)


@jitable
def _layer(layers: Layers, number: int) -> tuple[int, int, int, int]:
    row = offset(layers.table, 4 * number)
    return read(row, 0), read(row, 1), read(row, 2), read(row, 3)


@jitable
def _forward(layers: Layers, inputs: Any, rows: int) -> Any:
    for number in range(layers.count):
        width, units, first, place = _layer(layers, number)
        weights, outputs = offset(layers.parameters, first), offset(layers.values, place)
        for row in range(rows):
            copy(offset(weights, width * units), offset(outputs, row * units), units)
        product(layers.team, (inputs, False), (weights, False), outputs, (rows, width, units), True)
        if layers.activation and number < layers.count - 1:
            arrays = outputs, outputs, outputs, offset(layers.derivatives, place), outputs
            run_stage(layers.activation, arrays, rows * units, 1.0)
        inputs = outputs
    return inputs


@jitable
def _backward(
    layers: Layers, inputs: Any, rows: int, optimizer: Optimizer, rates: Any, gradient: Any
) -> float:
    """Step every layer, and return the gradient's length.

    Each layer's values give way to their gradient, which the last layer's hold already.
    """
    squared_length = 0.0
    for number in range(layers.count - 1, -1, -1):
        width, units, first, place = _layer(layers, number)
        errors, weights = offset(layers.values, place), offset(layers.parameters, first)
        below = _layer(layers, number - 1)[3] if number else 0
        given = offset(layers.values, below) if number else inputs
        product(layers.team, (given, True), (errors, False), gradient, (width, rows, units), False)
        sum_columns(errors, rows, units, offset(gradient, width * units))
        if number:
            product(
                layers.team, (errors, False), (weights, True), given, (rows, units, width), False
            )
            if layers.activation:
                multiply(given, offset(layers.derivatives, below), rows * width)
        # The weights, then the biases, which do not decay.
        start, size, decay = 0, width * units, optimizer.weight_decay
        for _ in range(2):
            derivatives, span = offset(gradient, start), (first + start, size)
            squared_length += update(
                layers.team, optimizer, rates, layers.parameters, derivatives, span, decay
            )
            start, size, decay = size, units, 0.0
    return math.sqrt(squared_length)


@jitable
def _is_correct(head: Head, outputs: Any, units: int, targets: Any) -> bool:
    if head.kind == SOFTMAX:
        return is_strict_top(outputs, units, int(read(targets, 0)))
    correct = head.kind == SIGMOID
    for unit in range(units * correct):
        correct &= (read(outputs, unit) > 0) == (read(targets, unit) > 0.5)
    return correct


def predict(layers: Layers, inputs: Any, rows: int, batch_size: int, outputs: Any) -> None:
    width, units = _layer(layers, 0)[0], _layer(layers, layers.count - 1)[1]
    for start in range(0, rows, batch_size):
        size = smaller(batch_size, rows - start)
        results = _forward(layers, offset(inputs, start * width), size)
        copy(results, offset(outputs, start * units), size * units)


def train(
    layers: Layers,
    head: Head,
    data: Rows,
    batch: Rows,
    order: Any,
    schedule: tuple[int, int, int, float],
    optimizer: Optimizer,
    gradient: Any,
) -> tuple[float, float, float, float]:
    """Take a step on each batch of the rows in `order`.

    Returns weighted sums of the rows' losses, of the correct rows and of all rows, each counted
    before its own step, and the sum of the steps' gradient lengths.
    """
    count, batch_size, step, learning_rate = schedule
    width, units = _layer(layers, 0)[0], _layer(layers, layers.count - 1)[1]
    loss = correct = seen = lengths = 0.0
    faded, faded_squares = optimizer.momentum ** float(step), optimizer.beta_2 ** float(step)
    for start in range(0, count, batch_size):
        rows, batch_weight = smaller(batch_size, count - start), 0.0
        for row in range(rows):
            source = read(order, start + row)
            copy(offset(data.inputs, source * width), offset(batch.inputs, row * width), width)
            for n in range(head.width):
                write(
                    batch.targets, row * head.width + n, read(data.targets, source * head.width + n)
                )
            write(batch.weights, row, read(data.weights, source))
            batch_weight += read(data.weights, source)

        outputs = _forward(layers, batch.inputs, rows)
        for row in range(rows):
            targets = offset(batch.targets, row * head.width)
            if _is_correct(head, offset(outputs, row * units), units, targets):
                correct += read(batch.weights, row)
        arrays = outputs, batch.targets, head.losses, outputs, head.context
        run_stage(head.stage, arrays, rows * head.width, 1 / (batch_weight * head.width))
        for row in range(rows):
            weight = read(batch.weights, row)
            for n in range(head.width):
                loss += weight * read(head.losses, row * head.width + n)
            for n in range(row * units, (row + (weight != 1)) * units):
                write(outputs, n, weight * read(outputs, n))

        rates = learning_rate, 0.0
        if optimizer.is_adam:
            faded, faded_squares = faded * optimizer.momentum, faded_squares * optimizer.beta_2
            correction = math.sqrt(1 - faded_squares)
            rates = learning_rate * correction / (1 - faded), optimizer.epsilon * correction
        lengths += _backward(layers, batch.inputs, rows, optimizer, rates, gradient)
        seen += batch_weight
    return loss / head.width, correct, seen, lengths
