"""The callables that XGBoost and LightGBM take, in their native and scikit-learn interfaces."""

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

import losskit as lk
from losskit import _checks
from losskit._loss import Loss
from losskit._numpy.arrays import as_array
from losskit._types import Array
from losskit.boosting._hessians import Library, newton_terms
from losskit.boosting._margins import Batch, MarginLoss
from losskit.boosting._shape import Link, shape_of
from losskit.boosting._start import best_constant

# A booster's margins are logits, and never probabilities.
_ON_LOGITS: dict[Loss[...], Loss[...]] = {
    lk.binary_cross_entropy: lk.binary_cross_entropy_with_logits,
    lk.cross_entropy_with_probs: lk.cross_entropy,
}
# Labels are float32, which holds every whole number up to this.
_MOST_NUMBERED_ROWS = 2**24


def objective(loss: Loss[...], /, **options: Any) -> "Objective":
    """A loss with its options, as a custom objective for XGBoost or LightGBM.

    The booster then neither looks for a start nor applies a link: see `Objective.start`, or use
    `BoostingRegressor` or `BoostingClassifier`, which do both.

    Args:
        loss: A loss of losskit, or a `custom_loss`.
        options: That loss's own options, such as `quantile=0.9`.
    """
    if not isinstance(loss, Loss):
        raise TypeError(
            f"objective takes a loss, such as losskit.huber, and not {loss!r}: put "
            "@losskit.custom_loss on a function of your own"
        )
    return Objective(MarginLoss(_ON_LOGITS.get(loss, loss), options))


class Objective:
    """Gives a booster the gradient and a positive Hessian. `objective` makes one."""

    def __init__(self, loss: MarginLoss, assumed_link: Link | None = None) -> None:
        self._loss, self._shape = loss, shape_of(loss, assumed_link)
        self._table: Array | None = None
        self.__name__ = loss.function.__name__

    def __repr__(self) -> str:
        return f"objective({self._loss!r})"

    def __call__(
        self, first: Any, second: Any, *from_lightgbm: Any, sample_weight: ArrayLike | None = None
    ) -> tuple[Array, Array]:
        """Takes (margins, dataset) as the native interfaces pass them, or (labels, margins)."""
        library, batch = self._read(first, second, from_lightgbm, sample_weight, np.float32)
        return newton_terms(self._loss, self._shape, batch, library)

    @property
    def link(self) -> Link | None:
        """What a margin is of the target's own terms: "identity", "log", "logit", or unknown."""
        return self._shape.link

    @property
    def metric(self) -> "Metric":
        """The mean loss, for early stopping. It serves wherever this objective does."""
        return Metric(self)

    def start(
        self, labels: ArrayLike, sample_weight: ArrayLike | None = None, *, outputs: int = 1
    ) -> Array:
        """The constant margin with the least loss.

        Args:
            labels: As the booster gets them.
            sample_weight: One weight for each row.
            outputs: The booster's `num_class`, if it has one margin for each class or quantile.

        Returns:
            An array with the shape of one row's margins.
        """
        targets = self._targets(as_array("labels", labels).astype(np.float64))
        if not targets.size:
            raise ValueError("labels is empty, so no start is better than another")
        columns = targets.shape[1:] or (outputs,) * (_checks.count("outputs", outputs) > 1)
        margins, weights = np.zeros((len(targets), *columns)), _weights(sample_weight)
        return best_constant(
            self._loss, self._shape.link, self._loss.batch(margins, targets, weights)
        )

    def with_targets(self, table: ArrayLike) -> Self:
        """A copy for which each label is the number of the row of `table` that holds the targets.

        LightGBM has one label a row, and so takes a teacher's logits or several targets this way.
        """
        twin = copy.copy(self)
        twin._table = as_array("table", table).astype(np.float32)
        if len(twin._table) > _MOST_NUMBERED_ROWS:
            raise ValueError(f"labels can number at most {_MOST_NUMBERED_ROWS:,} rows")
        return twin

    def _targets(self, labels: Array) -> Array:
        if self._table is None:
            return labels
        rows = labels.astype(np.intp)
        if not ((rows == labels) & (rows >= 0) & (rows < len(self._table))).all():
            raise ValueError(f"the labels must be row numbers from 0 to {len(self._table) - 1}")
        return self._table[rows]

    def _read(
        self, first: Any, second: Any, from_lightgbm: tuple[Any, ...], weights: Any, dtype: Any
    ) -> tuple[Library, Batch]:
        """Only LightGBM's scikit-learn interface passes the weights by position."""
        labels, margins, is_lightgbm = first, second, bool(from_lightgbm)
        if is_lightgbm:
            weights = from_lightgbm[0]
        elif _is_dataset(second):
            labels, margins, weights = second.get_label(), first, second.get_weight()
            is_lightgbm = hasattr(second, "get_init_score")
        targets = self._targets(np.asarray(labels, dtype))
        batch = self._loss.batch(np.asarray(margins, dtype), targets, _weights(weights))
        return "lightgbm" if is_lightgbm else "xgboost", batch


class Metric:
    """An objective's mean loss, times `10 ** exponent`, in the form that each interface expects."""

    def __init__(self, objective: Objective, exponent: int = 0) -> None:
        self._objective, self._scale = objective, 10.0**exponent
        self.__name__ = objective.__name__ + f"_x1e{exponent}" * bool(exponent)
        # XGBoost would maximize a metric whose name starts as one of its own scores' does.
        if self.__name__.startswith(("auc", "map", "ndcg", "pre")):
            self.__name__ = f"mean_{self.__name__}"

    def __call__(
        self, first: Any, second: Any, *from_lightgbm: Any, sample_weight: ArrayLike | None = None
    ) -> Any:
        library, batch = self._objective._read(first, second, from_lightgbm, sample_weight, None)
        value = self._objective._loss.mean(batch) * self._scale
        if library == "lightgbm":
            return self.__name__, value, False
        return (self.__name__, value) if _is_dataset(second) else value


def _is_dataset(given: object) -> bool:
    return hasattr(given, "get_label")


def _weights(given: ArrayLike | None) -> Array | None:
    """XGBoost gives an empty array for none."""
    weights = None if given is None else as_array("sample_weight", given)
    return weights if weights is not None and weights.size else None
