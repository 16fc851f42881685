"""One network trained under cross-entropy and under MSE, a stretch at a time."""

import functools
from dataclasses import dataclass

import numpy as np

from losskit import nn
from losskit._types import Array
from losskit.experiments.comparison import LEARNING_RATES, make_confidently_wrong
from losskit.experiments.dataset import Choices, Dataset, prepare
from losskit.experiments.examples import example_table
from losskit.experiments.fitting import new_network
from losskit.experiments.measures import Measures, measure
from losskit.lessons.summaries import LOSS_NAMES
from losskit.nn.objectives import checked_rows
from losskit.nn.trainer import Trainer
from losskit.tables.encoding import encode

HIDDEN_UNITS, STEPS = 16, 10_000
# Most of the learning is in the first steps, so the stretches start short and grow.
_CHECKPOINTS = np.unique(np.geomspace(1, STEPS, 160).round().astype(int)).tolist()


@dataclass(frozen=True)
class Setup:
    example: str = "quadrants"
    optimizer: str = "sgd"
    learning_rate: float = LEARNING_RATES["sgd", "classification"]
    wrong_start: bool = True


@functools.cache
def _dataset(example: str) -> Dataset:
    return prepare(example_table(example), Choices("last"), holdout=0.25, seed=0)


class Race:
    """Both networks start from the same weights, and see the same batches."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.dataset = setup, _dataset(setup.example)
        assert self.dataset.holdout is not None
        self.holdout, (inputs, truth) = self.dataset.holdout, self.dataset.training
        start = new_network(self.dataset, [HIDDEN_UNITS], "tanh", seed=0)
        if setup.wrong_start:
            make_confidently_wrong(start, self.dataset)
        self._rows, self._random = checked_rows(start, inputs, truth), np.random.default_rng(0)
        self._trainers = {
            loss: Trainer(
                start.copy(),
                nn.Settings(
                    loss=loss, optimizer=setup.optimizer, learning_rate=setup.learning_rate
                ),
            )
            for loss in LOSS_NAMES
        }
        # The steps taken at each checkpoint so far, and each loss's held-out measures there.
        self.steps: list[int] = []
        self.curves: dict[str, list[Measures]] = {loss: [] for loss in LOSS_NAMES}
        self._record(0)

    @property
    def finished(self) -> bool:
        return self.steps[-1] == STEPS

    def advance(self) -> None:
        """Train up to the next checkpoint, if there is one."""
        if self.finished:
            return
        checkpoint = _CHECKPOINTS[len(self.steps) - 1]
        rows = (checkpoint - self.steps[-1]) * nn.Settings.batch_size
        order = self._random.integers(len(self._rows.inputs), size=rows)
        for trainer in self._trainers.values():
            trainer.train_on(self._rows, order)
        self._record(checkpoint)

    def steps_to(self, accuracy: float, loss: str) -> int | None:
        curve = zip(self.steps, self.curves[loss], strict=True)
        return next((step for step, at in curve if at["accuracy"] >= accuracy), None)

    def decide(self, loss: str, points: Array) -> Array:
        """The class that one of the networks gives to each point, in the table's own units."""
        inputs = encode(self.dataset.features, list(points.T), slice(None))
        return self.dataset.target.decode(self._trainers[loss].network.logits(inputs)).argmax(1)

    def _record(self, step: int) -> None:
        self.steps.append(step)
        for loss, trainer in self._trainers.items():
            self.curves[loss].append(measure(trainer.network, self.dataset.target, self.holdout))
