"""Allocate for a network's kernels, and run them. Callers see to shapes and types."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from losskit._cpu.classwise.plan import plan_for
from losskit._cpu.compiler import compile_entry
from losskit._cpu.network import passes
from losskit._cpu.network.optimizers import Optimizer
from losskit._cpu.network.passes import Head, Layers, Rows
from losskit._cpu.network.stages import class_stage, new_context, pointwise_stage
from losskit._cpu.threads import ALONE, team_for
from losskit._expr.program import Bound, Program
from losskit._rows.program import RowProgram
from losskit._types import Array

_PREDICTION_BATCH = 256
# The optimiser's pass over the parameters takes about as long as this many rows.
UPDATE_ROWS = 16
_kernels: dict[tuple[Any, ...], Any] = {}


def _run(entry: Any, dtypes: tuple[Any, ...], *arguments: Any) -> Any:
    key = entry, *dtypes
    if key not in _kernels:
        _kernels[key] = compile_entry(entry, arguments)
    return _kernels[key](*arguments)


def _layers(
    sizes: Sequence[int], parameters: Array, activation: Bound[Program] | None, rows: int
) -> Layers:
    table, first, place = [], 0, 0
    for width, units in pairwise(sizes):
        table.append((width, units, first, place))
        first, place = first + (width + 1) * units, place + rows * units
    real: Any = parameters.dtype
    stage = 0 if activation is None else pointwise_stage(activation.program, 0, real.type)
    buffers = np.empty(place, real), np.empty(place, real)
    return Layers(len(table), np.array(table, np.int64), parameters, *buffers, stage, ALONE)


def _with_team(layers: Layers, rows: int) -> Layers:
    # Eight multiplications in a product take about as long as one squared error.
    return layers._replace(team=team_for((rows + UPDATE_ROWS) * layers.parameters.size // 8))


def predict(
    sizes: Sequence[int], parameters: Array, activation: Bound[Program] | None, inputs: Array
) -> Array:
    batch_size = max(1, min(len(inputs), _PREDICTION_BATCH))
    layers = _with_team(_layers(sizes, parameters, activation, batch_size), batch_size)
    outputs = np.empty((len(inputs), sizes[-1]), parameters.dtype)
    _run(passes.predict, (parameters.dtype,), layers, inputs, len(inputs), batch_size, outputs)
    return outputs


class Stepper:
    """The buffers with which one network takes training steps on batches up to one size."""

    def __init__(
        self,
        sizes: Sequence[int],
        parameters: Array,
        activation: Bound[Program] | None,
        loss: Bound[Program],
        parameter: Array | None,
        output: str,
        batch_size: int,
    ) -> None:
        """`parameter` is the loss's option that broadcasts over the output units."""
        real: Any = parameters.dtype
        units = sizes[-1]
        if not isinstance(loss.program, RowProgram):
            stage = pointwise_stage(loss.program, len(loss.uniforms), real.type)
            values: Any = [] if parameter is None else np.resize(parameter, batch_size * units)
            context = new_context(loss, np.asarray(values, real))
            kind = passes.SIGMOID if output == "sigmoid" else passes.LINEAR
            width, target_type = units, real
        else:
            plan = plan_for(loss.program, (batch_size, units, 1), real.itemsize)
            assert not plan.shared_scratch
            stage = class_stage(plan.recipe, len(loss.uniforms), real.type)
            # The last 64 bytes let the kernel align its scratch.
            context = new_context(loss, np.empty(plan.own_scratch + 64, np.uint8), plan.sizes)
            kind, width, target_type = passes.SOFTMAX, 1, np.dtype(np.int64)
        self.batch_size = batch_size
        self._layers = _layers(sizes, parameters, activation, batch_size)
        self._head = Head(stage, context, width, kind, np.empty(batch_size * width, real))
        self._batch = Rows(
            np.empty(batch_size * sizes[0], real),
            np.empty(batch_size * width, target_type),
            np.empty(batch_size),
        )
        self._gradient = np.empty(max((n + 1) * units for n, units in pairwise(sizes)), real)

    def train(
        self, data: Rows, order: Array, optimizer: Optimizer, step: int, learning_rate: float
    ) -> tuple[float, float, float, float]:
        schedule = len(order), self.batch_size, step, learning_rate
        layers = _with_team(self._layers, 3 * self.batch_size)
        arguments = layers, self._head, data, self._batch, order, schedule, optimizer
        dtypes = data.inputs.dtype, data.targets.dtype
        return _run(passes.train, dtypes, *arguments, self._gradient)
