from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target, unique_labels
from sklearn.utils.validation import column_or_1d

import losskit as lk
from losskit._estimators.base import BaseMLP
from losskit._trainable import AnyLoss, chosen_loss, losses_for
from losskit._types import Array


def _has_probabilities(classifier: "MLPClassifier") -> bool:
    if hasattr(classifier, "network_"):
        return classifier.network_.gives_probabilities
    return not classifier._gives_scores()


class MLPClassifier(ClassifierMixin, BaseMLP):  # type: ignore[misc]
    """A dense network for classes, with the parameters of scikit-learn's `MLPClassifier`.

    `loss` is "cross_entropy" (the default), another name such as "focal" or "mse", or a loss
    itself, such as a `custom_loss` of a logit. `loss_options` has its options, as in
    `{"gamma": 1.0}`. With "hinge" there is `decision_function` in the place of `predict_proba`.
    `solver` is "adam" or "sgd".
    """

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train for one epoch. The first call needs all the `classes`."""
        if classes is None and not hasattr(self, "network_"):
            raise ValueError("classes must be passed on the first call to partial_fit")
        return self._partial_fit(X, y, sample_weight, classes)

    def predict(self, X: ArrayLike) -> Array:
        scores = self._scores(X)
        return (
            (scores > 0).astype(int) if self._multilabel else self.classes_[scores.argmax(axis=1)]
        )

    @available_if(lambda self: not _has_probabilities(self))
    def decision_function(self, X: ArrayLike) -> Array:
        scores = self._logits(X)
        return scores[:, 0] if self.n_outputs_ == 1 else scores

    @available_if(_has_probabilities)
    def predict_proba(self, X: ArrayLike) -> Array:
        scores = self._scores(X)
        return lk.sigmoid(scores) if self._multilabel else lk.softmax(scores)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: ArrayLike) -> Array:
        scores = self._scores(X)
        return -np.logaddexp(0, -scores) if self._multilabel else lk.log_softmax(scores)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _gives_scores(self) -> bool:
        return any(self.loss in pair for pair in losses_for("scores").items())

    def _scores(self, X: ArrayLike) -> Array:
        """A logit for each class."""
        logits = self._logits(X)
        if self.n_outputs_ > 1:
            is_one_vs_rest = self.network_.output == "sigmoid" and not self._multilabel
            # A softmax of their logarithms divides the sigmoids by their sum.
            return -np.logaddexp(0, -logits) if is_one_vs_rest else logits
        return np.hstack([np.zeros_like(logits), logits])[:, : len(self.classes_)]

    def _encode(self, y: Array, fresh: bool, classes: Any) -> tuple[Array, AnyLoss, str, int]:
        multilabel = type_of_target(y, input_name="y", raise_unknown=True) == "multilabel-indicator"
        y = y if multilabel else column_or_1d(y, warn=True)
        found = unique_labels(y if classes is None else classes)
        if fresh:
            self.classes_, self._multilabel = found, multilabel
        is_binary = multilabel or len(self.classes_) <= 2
        purpose = "yes-or-no targets" if is_binary else "more than two classes"
        offered = losses_for("sigmoid" if is_binary else "softmax", "scores")
        loss = chosen_loss(self._loss_choice, offered, purpose)
        output = "linear" if self._gives_scores() else "sigmoid"
        if multilabel:
            return y, loss, output, y.shape[1]
        if not np.isin(y, self.classes_).all():
            raise ValueError(f"y has classes beyond those of the first fit, {self.classes_}")
        indices, count = np.searchsorted(self.classes_, y), len(self.classes_)
        if is_binary:
            return indices, loss, output, 1
        if loss.definition.has_classes:
            return indices, loss, "softmax", count
        # Each class against the rest.
        return indices[:, None] == np.arange(count), loss, output, count
