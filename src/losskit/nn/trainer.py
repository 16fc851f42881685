"""Take training steps on a network, keeping the optimiser's state between them."""

import math
from typing import Any, NamedTuple

import numpy as np

from losskit._cpu.network.launch import UPDATE_ROWS, Stepper
from losskit._cpu.network.optimizers import Optimizer
from losskit._cpu.network.passes import Rows
from losskit._types import Array
from losskit.nn.network import ACTIVATIONS, Network
from losskit.nn.objectives import objective_for
from losskit.nn.settings import Settings

# Rows times parameters in one call of compiled code, which Ctrl-C has to wait for.
_WORK_PER_CALL = 1 << 29
# A step's own overhead takes about as long as this many more parameters.
_STEP_PARAMETERS = 500


class DivergedError(ValueError):
    """Training drove the loss or the weights beyond the range of floats."""


class Stretch(NamedTuple):
    """Means over some steps. Each row's loss and accuracy count before its own step."""

    loss: float
    accuracy: float
    gradient_size: float


class Trainer:
    def __init__(self, network: Network, settings: Settings) -> None:
        self.network, self.steps = network, 0
        self.random = np.random.default_rng(settings.seed)
        self._averages = np.zeros_like(network.parameters), np.zeros_like(network.parameters)
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Use other settings from here on, with the optimiser's averages as they are."""
        is_adam = settings.optimizer == "adam"
        self.settings, self.learning_rate = settings, float(settings.learning_rate)
        self.objective = objective_for(self.network.output, settings.loss, settings.loss_options)
        self._optimizer = Optimizer(
            is_adam,
            float(settings.beta_1 if is_adam else settings.momentum),
            float(settings.beta_2),
            float(settings.epsilon),
            bool(settings.nesterov),
            float(settings.weight_decay),
            *self._averages,
        )
        self._stepper: Stepper | None = None

    def __getstate__(self) -> dict[str, Any]:
        # A stepper holds addresses, which belong to one process.
        return vars(self) | {"_stepper": None}

    def epoch(self, data: Rows) -> Stretch:
        order = np.arange(len(data.inputs), dtype=np.int64)
        if self.settings.shuffle:
            self.random.shuffle(order)
        return self.train_on(data, order)

    def train_on(self, data: Rows, order: Array) -> Stretch:
        """Take a step on each batch of the rows numbered in `order`, an int64 array."""
        network = self.network
        if not all(a.flags.writeable for a in (network.parameters, self._optimizer.velocity)):
            raise ValueError("the network's parameters are read-only: train a copy")
        batch_size = int(min(self.settings.batch_size, len(order)))
        if self._stepper is None or self._stepper.batch_size != batch_size:
            layers = network.sizes, network.parameters, ACTIVATIONS[network.activation]
            bound = self.objective.bind(network.sizes[-1])
            self._stepper = Stepper(*layers, *bound, network.output, batch_size)
        step_work = (batch_size + UPDATE_ROWS) * (network.parameters.size + _STEP_PARAMETERS)
        rows_per_call = batch_size * max(1, _WORK_PER_CALL // step_work)

        first_step, sums = self.steps, np.zeros(4)
        for start in range(0, len(order), rows_per_call):
            part = order[start : start + rows_per_call]
            sums += self._stepper.train(data, part, self._optimizer, self.steps, self.learning_rate)
            self.steps += math.ceil(len(part) / batch_size)
        loss, correct, seen, lengths = sums.tolist()
        if not (math.isfinite(loss + lengths) and np.isfinite(network.parameters).all()):
            definition = self.objective.loss.definition
            hint = f". Is {definition.name} finite for every prediction?" * definition.is_custom
            raise DivergedError(
                f"training diverged within {self.steps:,} steps: lower the learning rate from "
                f"{self.learning_rate:g}, or scale the data{hint}"
            )
        return Stretch(loss / seen, correct / seen, lengths / (self.steps - first_step))
