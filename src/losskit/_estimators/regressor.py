from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from losskit._estimators.base import BaseMLP
from losskit._trainable import AnyLoss, chosen_loss, losses_for
from losskit._types import Array


class MLPRegressor(MultiOutputMixin, RegressorMixin, BaseMLP):  # type: ignore[misc]
    """A dense network for numbers, with the parameters of scikit-learn's `MLPRegressor`.

    `loss` is "mse" (the default), another name such as "huber", "quantile" or "poisson", or a loss
    itself, such as a `custom_loss`. `loss_options` has its options, as in `{"quantile": 0.9}`.
    `solver` is "adam" or "sgd".
    """

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one epoch."""
        return self._partial_fit(X, y, sample_weight, None)

    def predict(self, X: ArrayLike) -> Array:
        logits = self._logits(X)
        numbers = np.exp(logits) if self.network_.output == "exp" else logits
        return numbers[:, 0] if self.n_outputs_ == 1 else numbers

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # Tags are read before parameters are checked.
        with suppress(TypeError, ValueError):
            tags.target_tags.positive_only = self._loss().definition.target.low >= 0
        return tags

    def _loss(self) -> AnyLoss:
        return chosen_loss(self._loss_choice, losses_for("linear", "exp"), "numbers")

    def _encode(self, y: Array, fresh: bool, classes: Any) -> tuple[Array, AnyLoss, str, int]:
        targets, loss = y.reshape(len(y), -1), self._loss()
        return (
            targets,
            loss,
            "exp" if loss.definition.output == "exp" else "linear",
            targets.shape[1],
        )
