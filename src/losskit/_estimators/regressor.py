from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from losskit._cpu.launch import Array
from losskit._estimators.base import BaseMLP


class MLPRegressor(MultiOutputMixin, RegressorMixin, BaseMLP):  # type: ignore[misc]
    """A dense network for numbers, with the parameters of scikit-learn's `MLPRegressor`.

    `loss` is "mse" (the default), "mae" or "huber". `solver` is "adam" or "sgd".
    """

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one epoch."""
        return self._partial_fit(X, y, sample_weight, None)

    def predict(self, X: ArrayLike) -> Array:
        numbers = self._logits(X)
        return numbers[:, 0] if self.n_outputs_ == 1 else numbers

    def _encode(self, y: Array, fresh: bool, classes: Any) -> tuple[Array, str, int]:
        targets = y.reshape(len(y), -1)
        return targets, "linear", targets.shape[1]
