"""Train for a number of epochs, or until the loss on validation rows stops falling."""

from collections.abc import Callable
from dataclasses import dataclass, field

from numpy.typing import ArrayLike

from losskit.nn.network import Network
from losskit.nn.objectives import checked_rows
from losskit.nn.settings import Settings
from losskit.nn.stopping import EarlyStopping
from losskit.nn.trainer import Trainer

# A smaller relative fall in the validation loss does not renew the patience.
_TOLERANCE = 1e-3


@dataclass
class History:
    """One figure for each epoch. A row's loss and accuracy count before its own step."""

    loss: list[float] = field(default_factory=list)
    # Empty unless the outputs are probabilities.
    accuracy: list[float] = field(default_factory=list)
    # The mean length of the steps' gradients.
    gradient_size: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    # The epoch, counted from 1, whose weights the network is left with.
    kept_epoch: int = 0


def train(
    network: Network,
    inputs: ArrayLike,
    targets: ArrayLike,
    settings: Settings | None = None,
    *,
    weights: ArrayLike | None = None,
    validation: tuple[ArrayLike, ArrayLike] | None = None,
    on_epoch: Callable[[History], object] | None = None,
) -> History:
    """Train `network` in place. If training fails or is interrupted, it stays as it was.

    With `validation` inputs and targets, training stops once their loss has not fallen for
    `settings.patience` epochs, and keeps the weights at which it was least.
    """
    settings = settings or Settings()
    trainer, history = Trainer(network.copy(), settings), History()
    data = checked_rows(network, inputs, targets, weights, trainer.objective)
    checks = (
        None if validation is None else checked_rows(network, *validation, None, trainer.objective)
    )
    stopping = EarlyStopping(patience=settings.patience, relative_tolerance=_TOLERANCE)
    kept = trainer.network.parameters

    for epoch in range(1, settings.epochs + 1):
        stretch = trainer.epoch(data)
        history.loss.append(stretch.loss)
        history.gradient_size.append(stretch.gradient_size)
        if network.gives_probabilities:
            history.accuracy.append(stretch.accuracy)
        if checks is None:
            history.kept_epoch = epoch
        else:
            loss = trainer.objective.mean(trainer.network, checks)
            history.validation_loss.append(loss)
            if stopping.update(loss):
                kept, history.kept_epoch = trainer.network.parameters.copy(), epoch
        if on_epoch is not None:
            on_epoch(history)
        if stopping.should_stop:
            break
    network.parameters[...] = kept
    return history
