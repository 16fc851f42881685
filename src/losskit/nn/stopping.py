"""Early stopping: tell when a loss has stopped falling."""

import math
from dataclasses import dataclass


@dataclass(kw_only=True)
class EarlyStopping:
    """Counts the epochs since the loss last fell by more than the tolerances."""

    patience: int
    absolute_tolerance: float = 0.0
    relative_tolerance: float = 0.0
    # Whether falls within the tolerances add up over epochs. In scikit-learn they do not.
    accumulates: bool = True
    best_loss: float = math.inf
    idle_epochs: int = 0
    _loss_to_beat: float = math.inf

    def update(self, loss: float) -> bool:
        """Record an epoch's loss, and return whether it is the best so far."""
        is_best, is_progress = loss < self.best_loss, loss < self._loss_to_beat
        self.idle_epochs = 0 if is_progress else self.idle_epochs + 1
        if is_best:
            self.best_loss = loss
        if is_progress or (is_best and not self.accumulates):
            tolerance = self.absolute_tolerance + self.relative_tolerance * abs(loss)
            self._loss_to_beat = loss - tolerance
        return is_best

    @property
    def should_stop(self) -> bool:
        return self.idle_epochs >= self.patience
