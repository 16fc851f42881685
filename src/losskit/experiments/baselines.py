"""What a network has to beat, each as a network with no hidden layer."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

import losskit as lk
from losskit._types import Array
from losskit.experiments.chosen_loss import scaled_objective
from losskit.experiments.folds import Fold, Part
from losskit.experiments.measures import Answers
from losskit.nn import Network
from losskit.nn.start import best_constant

_MOST_ITERATIONS = 100
# The optimiser keeps some twenty copies of the weights, and goes over every row each time.
_MOST_WORK = 1 << 28


def constant_guess(fold: Fold) -> Network:
    """The training rows' mean, their classes' frequencies, or what the loss's measure favours."""
    output, units = fold.target.output
    network = Network([fold.training.inputs.shape[1], units], output=output)
    network.parameters[...] = 0
    if fold.target.classes:
        counts = np.bincount(fold.training.truth, minlength=len(fold.target.classes))
        # A held-out stretch or group may hold every row of a class.
        logs = np.log(np.maximum(counts, 0.5))
        network.biases[0][...] = logs[1] - logs[0] if output == "sigmoid" else logs
    elif fold.objective.loss.definition.measure:
        targets = fold.target.encode(fold.training.truth)[:, None]
        network.biases[0][...] = best_constant(
            scaled_objective(fold.objective, fold.target), targets
        )
    return network


def constant_answers(fold: Fold, truth: Array) -> Answers:
    """One guess for all the scored rows.

    A guess for each fold of a log would lean away from what that fold holds, and be easy to beat.
    """
    guess = Network([1, fold.target.output[1]], output=fold.target.output[0])
    guess.biases[0][...] = constant_guess(fold).biases[0]
    return Answers.of(guess, fold.target, Part(np.zeros((len(truth), 1), np.float32), truth))


def linear_model(fold: Fold) -> Network:
    """Ridge or logistic regression: the summed loss plus half the squared weights.

    A loss with a measure of its own takes the place of the squared error, as in Poisson regression.
    """
    network = constant_guess(fold)
    stride = 1 + len(fold.training.truth) * network.parameters.size // _MOST_WORK
    inputs = np.ascontiguousarray(fold.training.inputs[::stride])
    targets, rows = fold.target.encode(fold.training.truth[::stride]), len(inputs)
    losses: dict[str, Callable[..., tuple[float, Array]]] = {
        "softmax": lk.cross_entropy.value_and_grad,
        "sigmoid": lk.binary_cross_entropy_with_logits.value_and_grad,
        "linear": lk.mse.value_and_grad,
    }
    own = scaled_objective(fold.objective, fold.target)
    if own.loss.definition.measure:
        # A trial step of the line search can overflow an exponential in float32.
        def loss(logits: Array, targets: Array) -> tuple[float, Array]:
            return own.loss.value_and_grad(logits.astype(float), targets, **own.options)

        losses[network.output] = loss
    targets = targets if network.output == "softmax" else targets.astype(np.float32)[:, None]

    def objective(parameters: Array) -> tuple[float, Array]:
        network.parameters[...] = parameters
        (weights,) = network.weights
        value, slopes = losses[network.output](network.logits(inputs), targets)
        weight_slopes = inputs.T @ slopes + weights / rows
        gradient = np.vstack([weight_slopes, slopes.sum(axis=0, dtype=float)])
        return value + (weights**2).sum(dtype=float) / (2 * rows), gradient.ravel()

    start, options = network.parameters.astype(float), {"maxiter": _MOST_ITERATIONS, "ftol": 1e-6}
    network.parameters[...] = minimize(
        objective, start, jac=True, method="L-BFGS-B", options=options
    ).x
    return network
