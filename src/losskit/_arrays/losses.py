"""A whole call of a loss, on a framework's arrays. A bad value gives NaN, and raises nothing."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from losskit._arrays import mean
from losskit._arrays.interpreter import Interpreter
from losskit._arrays.namespace import Namespace, Values
from losskit._call import Call
from losskit._definition.base import Wanted
from losskit._definition.classwise import RowSpec
from losskit._expr.program import Bound
from losskit._types import Precision

# Stands in for a skipped sample's inputs. Every loss is finite there.
_HARMLESS = 0.5


class Evaluation:
    """Shapes have been checked. Results have the call's precision, or are float64 if reduced."""

    def __init__(
        self,
        ns: Namespace,
        call: Call,
        precision: Precision,
        prediction: Values,
        target: Values,
        weight: Values = None,
        parameter: Values = None,
        normalizer: Values = None,
        more_inputs: Mapping[str, Values] | None = None,
    ) -> None:
        self._ns, self._call, shape = ns, call, prediction.shape
        self._axis = call.axis % len(shape) if call.definition.has_classes else None
        floats = {"prediction": prediction, **(more_inputs or {})}
        self._inputs = {name: ns.to_float(values, precision) for name, values in floats.items()}
        self._rows: RowSpec | None = None
        self._is_refused = self._is_ignored = False
        self._read_target(prediction, target, precision)

        self._scale, self._is_empty = 1.0, False
        if call.reduction == "mean":
            if normalizer is None:
                normalizer = mean.total_count(ns, call, shape, target, weight, parameter)
            self._scale, self._is_empty = mean.inverse(ns, normalizer)
        if parameter is not None:
            self._read_parameter(parameter, precision)
        self._weight = None
        if weight is not None:
            samples = ns.xp.broadcast_to(ns.to_float(weight, np.float64), call.sample_shape(shape))
            self._weight = self._per_sample(samples)

    def _read_target(self, prediction: Values, target: Values, precision: Precision) -> None:
        ns, call, shape = self._ns, self._call, prediction.shape
        if self._axis is not None:
            epsilons = map(ns.epsilon, (prediction, target))
            self._rows = mean.rows_for(call, shape[self._axis], target.shape != shape, *epsilons)
        if self._rows is not None and self._rows.is_labelled:
            labels = mean.read_labels(ns, call, self._per_sample(target), shape[call.axis])
            self._inputs["labels"], self._is_refused, self._is_ignored = labels
        else:
            self._inputs["target"] = ns.to_float(target, precision)
            if not (ns.epsilon(prediction) or ns.epsilon(target)):
                x, t = ns.to_index(prediction), ns.to_index(target)
                # In two parts, of which neither can overflow.
                high, low = (x >> 11) - (t >> 11), (x & 2047) - (t & 2047)
                self._inputs["error"] = ns.to_float(high, precision) * 2048 + low

    def _read_parameter(self, parameter: Values, precision: Precision) -> None:
        ns = self._ns
        if self._axis is not None:
            # Class losses are linear in their class weights, whose size can leave float32's range.
            parameter = ns.to_float(parameter, np.float64)
            largest = ns.stop_gradient(ns.abs(parameter).max())
            size = ns.xp.where(largest > 0, largest, 1.0)
            parameter, self._scale = parameter / size, self._scale * size
        self._inputs["parameter"] = ns.to_float(parameter, precision)

    def value(self) -> Values:
        ns, xp = self._ns, self._ns.xp
        is_skipped = self._skipped()
        inputs = self._without(is_skipped)
        inputs["prediction"], zeros = ns.with_skipping(inputs["prediction"], self._axis)
        losses = self._masked(is_skipped, self._losses(inputs))
        if ns.is_differentiated:
            # A NaN that a `where` has chosen would have a gradient of 0.
            is_nan = losses != losses
            spoiled = xp.where(is_nan, inputs["prediction"], 0.0) * xp.where(is_nan, math.nan, 0.0)
            spoiled = spoiled if self._axis is None else ns.sum(spoiled, self._axis)
            losses = losses + spoiled + zeros

        if self._call.reduction == "none":
            losses = self._weighted(losses)
            return losses if self._axis is None else losses.squeeze(self._axis)
        if self._weight is None and (wide := ns.to_float(losses, np.float64)).dtype != losses.dtype:
            total = wide.sum() * self._scale
        else:
            # Dividing first keeps a total within the widest type if the mean is.
            total = self._weighted(losses).sum()
        return mean.unless_empty(ns, total, self._is_empty)

    def derivative(self, order: int) -> Values:
        """The gradient or the Hessian's diagonal, by the formula that kernels use."""
        is_skipped, xp = self._skipped(), self._ns.xp
        inputs = self._without(is_skipped)
        run = self._interpreter(inputs, "loss" if order == 1 else "hessian")
        values = run(run.outputs[1] if self._axis is None else run.named.per_class)
        if self._axis is not None:
            values = xp.where(self._refused(run), math.nan, values)
        return self._weighted(self._masked(is_skipped, self._spread(values)))

    def _spread(self, values: Values) -> Values:
        """With the prediction's shape, and its sharding too."""
        prediction = self._inputs["prediction"]
        if values.shape == prediction.shape:
            return values
        return values * self._ns.xp.ones_like(prediction)

    def _per_sample(self, values: Values) -> Values:
        return values if self._axis is None else self._ns.expand_dims(values, self._axis)

    def _interpreter(self, inputs: dict[str, Values], wanted: Wanted = "loss") -> Interpreter:
        bound = self._call.bind(wanted, self._rows)
        return Interpreter(self._ns, bound, inputs, inputs["prediction"], self._axis)

    def _refused(self, run: Interpreter) -> Values:
        return mean.either(run(run.named.refused), self._is_refused)

    def _losses(self, inputs: dict[str, Values]) -> Values:
        run = self._interpreter(inputs)
        losses = run(run.outputs[0])
        if self._axis is None:
            return losses
        return self._ns.xp.where(self._refused(run), math.nan, losses)

    def _skipped(self) -> Values:
        """A weight of 0 that has a derivative skips only a sample that has no finite loss."""
        ns, weights = self._ns, [self._weight]
        is_weightless = False if self._weight is None else self._weight == 0
        constant = {name: ns.stop_gradient(values) for name, values in self._inputs.items()}
        if (
            self._axis is not None
            and (run := self._interpreter(constant)).named.skipped is not False
        ):
            is_weightless = mean.either(is_weightless, run(run.named.skipped) & ~self._refused(run))
            weights.append(self._inputs["parameter"])
        if any(weight is not None and ns.may_vary(weight) for weight in weights):
            is_weightless = is_weightless & ~ns.xp.isfinite(self._losses(constant))
        return mean.either(is_weightless, self._is_ignored)

    def _without(self, is_skipped: Values) -> dict[str, Values]:
        inputs = dict(self._inputs)
        if is_skipped is not False and self._ns.is_differentiated:
            for name in inputs.keys() & {"prediction", "target"}:
                inputs[name] = self._ns.xp.where(is_skipped, _HARMLESS, inputs[name])
        return inputs

    def _masked(self, is_skipped: Values, values: Values) -> Values:
        return values if is_skipped is False else self._ns.xp.where(is_skipped, 0.0, values)

    def _weighted(self, values: Values) -> Values:
        factor = self._scale if self._weight is None else self._weight * self._scale
        if isinstance(factor, float):
            return values if factor == 1 else values * factor
        return self._ns.to_float(values, np.float64) * factor


def outputs_of(
    ns: Namespace, bound: Bound[Any], positions: Any, axis: int | None, **inputs: Values
) -> list[Values]:
    """Some outputs of a program that is no loss, such as an activation."""
    run = Interpreter(ns, bound, inputs, inputs["prediction"], axis)
    return [run(run.outputs[position]) for position in positions]
