"""A network's shape and parameters, and its predictions."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from losskit import _checks
from losskit._cpu.network import launch
from losskit._expr.functions import function
from losskit._expr.program import Bound, Program
from losskit._numpy.activations import sigmoid, softmax
from losskit._numpy.arrays import as_array, entry
from losskit._types import Array

ACTIVATIONS: dict[str, Bound[Program] | None] = {
    **{name: function(name) for name in ("relu", "tanh", "sigmoid")},
    "identity": None,
}
_OUTPUTS: dict[str, Any] = {
    "softmax": softmax,
    "sigmoid": sigmoid,
    "linear": np.asarray,
    "exp": np.exp,
}
MOST_UNITS, MOST_PARAMETERS = 100_000, 200_000_000


class Network:
    """Dense layers of the given `sizes`, from the inputs to the outputs.

    `activation` is "relu", "tanh", "sigmoid" or "identity", and `output` is "softmax", "sigmoid",
    "linear" or "exp". Weights start at random (Glorot's uniform range), and biases at 0.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str = "relu",
        output: str = "softmax",
        *,
        seed: int | None = 0,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self._sizes = tuple(_checks.count("a layer's size", size) for size in sizes)
        self.activation = _checks.choice("activation", activation, ACTIVATIONS)
        self.output = _checks.choice("output", output, _OUTPUTS)
        real = _checks.choice("dtype", np.dtype(dtype).name, ("float32", "float64"))
        if len(self.sizes) < 2:
            raise ValueError("sizes needs at least the number of inputs and of outputs")
        if output == "softmax" and self.sizes[-1] < 2:
            raise ValueError("a softmax needs two outputs or more: for one, use output='sigmoid'")
        total = sum((width + 1) * units for width, units in pairwise(self.sizes))
        if max(self.sizes[1:]) > MOST_UNITS or total > MOST_PARAMETERS:
            raise ValueError(
                f"layers of {self.sizes} are too large: the limits are {MOST_UNITS:,} units in a "
                f"layer and {MOST_PARAMETERS:,} parameters"
            )
        self._parameters: Array = np.zeros(total, real)
        random = np.random.default_rng(seed)
        for weights in self.weights:
            bound = np.sqrt(6 / sum(weights.shape))
            weights[...] = random.uniform(-bound, bound, weights.shape)

    def __repr__(self) -> str:
        return f"Network({list(self.sizes)}, {self.activation!r}, {self.output!r})"

    @property
    def sizes(self) -> tuple[int, ...]:
        return self._sizes

    @property
    def gives_probabilities(self) -> bool:
        return self.output in ("softmax", "sigmoid")

    @property
    def parameters(self) -> Array:
        """All weights and biases in one array, of which `weights` and `biases` are views."""
        return self._parameters

    @property
    def weights(self) -> tuple[Array, ...]:
        """For each layer, a writable matrix of shape (inputs, units)."""
        return tuple(layer[:-1] for layer in self._layers())

    @property
    def biases(self) -> tuple[Array, ...]:
        return tuple(layer[-1] for layer in self._layers())

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _parameters=self._parameters.copy())
        return twin

    def logits(self, inputs: ArrayLike) -> Array:
        """The last layer's values for each row, before the output function."""
        rows = self.checked_inputs(inputs)
        return launch.predict(self.sizes, self.parameters, ACTIVATIONS[self.activation], rows)

    def predict(self, inputs: ArrayLike) -> Array:
        """Probabilities or numbers, with a row for each row of `inputs`."""
        return _OUTPUTS[self.output](self.logits(inputs))

    def checked_inputs(self, inputs: ArrayLike) -> Array:
        rows = as_array("inputs", inputs)
        if rows.ndim != 2 or rows.shape[1] != self.sizes[0]:
            raise ValueError(f"inputs has shape {rows.shape}, but must be (rows, {self.sizes[0]})")
        return finite("inputs", rows, self.parameters.dtype)

    def _layers(self) -> list[Array]:
        layers, start = [], 0
        for width, units in pairwise(self.sizes):
            stop = start + (width + 1) * units
            layers.append(self._parameters[start:stop].reshape(width + 1, units))
            start = stop
        return layers


def finite(name: str, array: Array, dtype: np.dtype[Any]) -> Array:
    """`array` as contiguous finite numbers of type `dtype`."""
    with np.errstate(over="ignore"):
        converted = np.ascontiguousarray(array, dtype)
    if not np.isfinite([converted.min(initial=0), converted.max(initial=0)]).all():
        position = tuple(np.argwhere(~np.isfinite(converted))[0])
        raise ValueError(
            f"{entry(name, position)} is {array[position]}, which is no finite {dtype}: "
            "fill missing values and scale the numbers first"
        )
    return converted
