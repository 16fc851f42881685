"""One optimiser step on a run of parameters."""

from typing import Any, NamedTuple

from losskit._cpu.compiler import jitable
from losskit._cpu.simd.basics import lane_count
from losskit._cpu.simd.bridge import lanewise
from losskit._cpu.simd.control import Variable, in_vectors, when
from losskit._cpu.simd.pointer import Pointer
from losskit._cpu.simd.vector import Vector, as_vector, fma, select, sqrt
from losskit._cpu.threads.sharing import share_out

# The averages of an idle weight would decay into subnormal numbers, which are very slow.
_NEGLIGIBLE = 1e-30
_SHARE = 1 << 14


class Optimizer(NamedTuple):
    is_adam: Any
    # Adam's beta 1, or SGD's momentum.
    momentum: Any
    beta_2: Any
    epsilon: Any
    nesterov: Any
    weight_decay: Any
    # Running averages of each parameter's gradient, and of its square.
    velocity: Any
    squares: Any


@jitable
def update(
    team: Any,
    optimizer: Optimizer,
    rates: Any,
    parameters: Any,
    gradient: Any,
    span: Any,
    decay: float,
) -> float:
    """Step `span` = (first, count) of the parameters, and return the gradient's squared length.

    `rates` is the step size and Adam's epsilon, both with its bias corrections worked in.
    """
    first, size = span
    job = optimizer, rates, parameters, gradient, first, decay
    return share_out(team, _update, job, size, _SHARE if size > 4 * _SHARE else size)


@lanewise
def _update(job: Any, start: Any, stop: Any, _worker: Any) -> Any:
    optimizer, (rate, epsilon), parameters, gradient, first, decay = job
    first, gradient, size = first + start, gradient + start, stop - start
    lanes = lane_count(parameters.dtype)
    momentum, beta_2 = optimizer.momentum, optimizer.beta_2
    length = Variable(as_vector(size.builder, 0, parameters.dtype, lanes))

    def sweep(is_adam: bool) -> None:
        def step(at: Vector, count: Vector | None) -> None:
            def averaged(history: Pointer, kept: Vector, news: Vector) -> Vector:
                place = history + (first + at)
                average = fma(place.load(lanes, count), kept, news)
                place.store(select(abs(average) < _NEGLIGIBLE, 0.0, average), count)
                return average

            place, derivative = parameters + (first + at), (gradient + at).load(lanes, count)
            length.set(fma(derivative, derivative, length.get()))
            value = place.load(lanes, count)
            derivative = fma(value, decay, derivative)
            if is_adam:
                mean = averaged(optimizer.velocity, momentum, derivative * (1 - momentum))
                square = averaged(optimizer.squares, beta_2, derivative * derivative * (1 - beta_2))
                move = mean / (sqrt(square) + epsilon)
            else:
                velocity = averaged(optimizer.velocity, momentum, derivative)
                move = select(optimizer.nesterov, fma(velocity, momentum, derivative), velocity)
            value = fma(move, -rate, value)
            place.store(select(abs(value) < _NEGLIGIBLE, 0.0, value), count)

        in_vectors(size, lanes, step)

    with when(optimizer.is_adam):
        sweep(is_adam=True)
    with when(~optimizer.is_adam):
        sweep(is_adam=False)
    return length.get().fold(Vector.__add__).astype(float)
