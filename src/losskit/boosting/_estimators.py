"""scikit-learn estimators that boost a loss from its best constant, and apply its link."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

import losskit as lk
from losskit import _checks
from losskit._trainable import (
    UNFIT_OPTIONS,
    AnyLoss,
    LossChoice,
    chosen_loss,
    losses_for,
    output_of,
)
from losskit._types import Array
from losskit.boosting import _libraries
from losskit.boosting._libraries import Data
from losskit.boosting._margins import MarginLoss
from losskit.boosting._objective import Objective, objective

# (X, y) or (X, y, sample_weight).
EvalSet = tuple[Any, ...]


class _Boosting(BaseEstimator):  # type: ignore[misc]
    estimator: Any
    loss: LossChoice
    loss_options: Mapping[str, Any] | None

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        return self.estimator_.feature_names_in_

    @property
    def feature_importances_(self) -> Array:
        return self.estimator_.feature_importances_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _check_estimator(self, kind: str) -> None:
        allowed = f"XGB{kind}", f"LGBM{kind}"
        if not any(base.__name__ in allowed for base in type(self.estimator).__mro__):
            raise TypeError(
                f"estimator must be an {'() or '.join(allowed)}(), not {self.estimator!r}"
            )

    def _boost(
        self,
        objective: Objective,
        outputs: int,
        encode: Callable[[Any], Array],
        training: EvalSet,
        eval_set: EvalSet | Sequence[EvalSet] | None,
        keywords: Mapping[str, Any],
    ) -> None:
        def data(inputs: Any, y: Any, weights: Any = None) -> Data:
            labels = encode(y)
            if weights is not None:
                weights = column_or_1d(weights, dtype=np.float64)
                if len(weights) != len(labels):
                    raise ValueError(f"{len(labels)} targets have {len(weights)} sample weights")
            return Data(inputs, labels, weights)

        is_single = isinstance(eval_set, tuple) and not isinstance(eval_set[0], tuple)
        sets: Any = [eval_set] if is_single else eval_set or []
        if not all(isinstance(given, tuple | list) and len(given) in (2, 3) for given in sets):
            raise TypeError(
                "eval_set must be a tuple, (X, y) or (X, y, sample_weight), or a list of tuples"
            )
        rows, validation = data(*training), [data(*given) for given in sets]
        start = objective.start(rows.labels, rows.weights, outputs=outputs)
        self.estimator_ = _libraries.fitted(
            self.estimator, objective, start, rows, validation, keywords
        )
        self.start_ = start

    def _margins(self, X: Any) -> Array:
        check_is_fitted(self, "start_")
        return _libraries.margins_of(self.estimator_, X, self.start_)


class BoostingRegressor(RegressorMixin, _Boosting):  # type: ignore[misc]
    """Boost any loss of numbers, and predict in the target's own unit.

    Args:
        estimator: An `XGBRegressor` or `LGBMRegressor`, with the trees' parameters. It is cloned.
        loss: A loss, such as `losskit.tweedie_loss` or a `custom_loss`, or its short name.
        loss_options: Its options, as in `{"quantile": 0.9}`. A list gives a column for each entry.
        link: "identity", or "log" if the loss takes the logarithm of the prediction. By default it
            is the one under which the loss is lowest at a perfect prediction.
    """

    def __init__(
        self,
        estimator: Any,
        loss: LossChoice = "mse",
        loss_options: Mapping[str, Any] | None = None,
        link: str | None = None,
    ) -> None:
        self.estimator, self.loss, self.loss_options, self.link = (
            estimator,
            loss,
            loss_options,
            link,
        )

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        eval_set: EvalSet | Sequence[EvalSet] | None = None,
        **keywords: Any,
    ) -> Self:
        """`eval_set` is (X, y) or (X, y, sample_weight), or a list of them, for early stopping.

        Other keywords go to the estimator's `fit`.
        """
        self._check_estimator("Regressor")
        function = chosen_loss(self.loss, losses_for("linear", "exp"), "numbers")
        loss = MarginLoss(function, self.loss_options or {})
        found, columns = self._objective(loss), 1
        if loss.array_option:
            columns = np.shape(loss.options[loss.array_option])[-1]

        def encode(y: Any) -> Array:
            targets = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
            targets = targets.reshape(len(targets), -1)
            if targets.shape[1] == 1:
                return targets[:, 0] if columns == 1 else targets.repeat(columns, 1)
            return targets

        self._boost(found, 1, encode, (X, y, sample_weight), eval_set, keywords)
        self.link_ = found.link
        return self

    def predict(self, X: Any) -> Array:
        margins = self._margins(X)
        return np.exp(margins) if self.link_ == "log" else margins

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _objective(self, loss: MarginLoss) -> Objective:
        link: Any = self.link and _checks.choice("link", self.link, ("identity", "log"))
        found = Objective(loss, link)
        if found.link is None:
            raise ValueError(
                f"{found.__name__} is lowest neither at the target nor at its logarithm, so say "
                'what it predicts with link="identity" or link="log"'
            )
        if link not in (None, found.link):
            raise ValueError(f"link is {link!r}, but {found.__name__} has the link {found.link!r}")
        return found


class BoostingClassifier(ClassifierMixin, _Boosting):  # type: ignore[misc]
    """Boost any loss of classes, and predict labels and probabilities.

    Args:
        estimator: An `XGBClassifier` or `LGBMClassifier`, with the trees' parameters. It is cloned.
        loss: A loss, or its short name such as "focal". A `custom_loss` gets a logit and a target
            of 0 or 1. With more than two classes, a yes-or-no loss sets each against the rest.
        loss_options: Its options, as in `{"gamma": 1.0}`.
    """

    def __init__(
        self,
        estimator: Any,
        loss: LossChoice = "cross_entropy",
        loss_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.estimator, self.loss, self.loss_options = estimator, loss, loss_options

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        eval_set: EvalSet | Sequence[EvalSet] | None = None,
        **keywords: Any,
    ) -> Self:
        """`eval_set` is (X, y) or (X, y, sample_weight), or a list of them, for early stopping.

        Other keywords go to the estimator's `fit`.
        """
        self._check_estimator("Classifier")
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        if len(classes := np.unique(y)) < 2:
            raise ValueError(f"y has {len(classes)} class, but a classifier needs two or more")
        loss, options = self._loss(len(classes)), self.loss_options or {}
        for name in ("ignore_index", "softcap"):
            if name in options and loss.definition.has_classes:
                raise ValueError(f"leave {name} out of loss_options: {UNFIT_OPTIONS[name]}")
        found = objective(loss, **options)
        if found.link in ("identity", "log"):
            raise ValueError(
                f"{found.__name__} is no loss of a logit: write it in terms of "
                "ops.sigmoid(prediction), or use BoostingRegressor"
            )

        def encode(y: Any) -> Array:
            if not (is_known := np.isin(y := column_or_1d(y), classes)).all():
                raise ValueError(f"eval_set has the class {y[~is_known][0]}, which y does not")
            return np.searchsorted(classes, y)

        outputs = len(classes) if len(classes) > 2 else 1
        self._boost(found, outputs, encode, (X, y, sample_weight), eval_set, keywords)
        self.classes_, self._has_softmax = classes, loss.definition.has_classes
        return self

    def decision_function(self, X: Any) -> Array:
        """Logits, or the hinge loss's scores. Two classes have one a row, for the second class."""
        return self._margins(X)

    def predict(self, X: Any) -> Array:
        margins = self._margins(X)
        return self.classes_[margins.argmax(1) if margins.ndim == 2 else (margins > 0).astype(int)]

    @available_if(lambda self: not self._gives_scores())
    def predict_proba(self, X: Any) -> Array:
        margins = self._margins(X)
        if margins.ndim == 1:
            return lk.sigmoid(np.stack([-margins, margins], 1))
        # A softmax of their logarithms divides the sigmoids by their sum.
        return lk.softmax(margins if self._has_softmax else -np.logaddexp(0, -margins))

    def _gives_scores(self) -> bool:
        return any(self.loss in pair for pair in losses_for("scores").items())

    def _loss(self, classes: int) -> AnyLoss:
        if isinstance(self.loss, lk.Loss) and output_of(self.loss) in ("sigmoid", "softmax"):
            # By its name, it would give way to its twin for this number of classes.
            return self.loss
        if classes == 2:
            return chosen_loss(self.loss, losses_for("sigmoid", "scores"), "two classes")
        return chosen_loss(self.loss, losses_for("softmax", "scores"), "more than two classes")
