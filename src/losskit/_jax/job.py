"""A call, as the part that is fixed while JAX traces it and the arrays that are not."""

from collections.abc import Callable
from typing import NamedTuple

from jax import Array

from losskit._call import Call
from losskit._types import Form, Precision


class LossJob(NamedTuple):
    call: Call
    form: Form
    precision: Precision


class ActivationJob(NamedTuple):
    name: str
    # Counted from the front.
    axis: int
    precision: Precision


Job = LossJob | ActivationJob


class Operands(NamedTuple):
    """Their shapes have been checked. An activation has only the first."""

    prediction: Array
    target: Array | None = None
    # With an axis for each of the samples'. So has the parameter of a pointwise loss.
    weight: Array | None = None
    parameter: Array | None = None
    normalizer: Array | None = None
    # The options that are tracers, by the names of their inputs in the program.
    options: dict[str, Array] | None = None


# One array for the form "value" and for an activation, and else two. Those of a loss are at least
# float32, so that a gradient is rounded only after the cotangent has scaled it.
Results = tuple[Array, ...]
Run = Callable[[Job, Operands], Results]
