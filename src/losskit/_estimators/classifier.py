from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import type_of_target, unique_labels
from sklearn.utils.validation import column_or_1d

import losskit as lk
from losskit._cpu.launch import Array
from losskit._estimators.base import BaseMLP


class MLPClassifier(ClassifierMixin, BaseMLP):  # type: ignore[misc]
    """A dense network for classes, with the parameters of scikit-learn's `MLPClassifier`.

    `loss` is "cross_entropy" (the default) or "mse", or "focal" for two classes or several labels
    a sample. `solver` is "adam" or "sgd".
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

    def predict_proba(self, X: ArrayLike) -> Array:
        scores = self._scores(X)
        return lk.sigmoid(scores) if self._multilabel else lk.softmax(scores)

    def predict_log_proba(self, X: ArrayLike) -> Array:
        scores = self._scores(X)
        return -np.logaddexp(0, -scores) if self._multilabel else lk.log_softmax(scores)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _scores(self, X: ArrayLike) -> Array:
        """A logit for each class."""
        logits = self._logits(X)
        if self.n_outputs_ > 1:
            return logits
        return np.hstack([np.zeros_like(logits), logits])[:, : len(self.classes_)]

    def _encode(self, y: Array, fresh: bool, classes: Any) -> tuple[Array, str, int]:
        multilabel = type_of_target(y, input_name="y", raise_unknown=True) == "multilabel-indicator"
        y = y if multilabel else column_or_1d(y, warn=True)
        found = unique_labels(y if classes is None else classes)
        if fresh:
            self.classes_, self._multilabel = found, multilabel
        if multilabel:
            return y, "sigmoid", y.shape[1]
        if not np.isin(y, self.classes_).all():
            raise ValueError(f"y has classes beyond those of the first fit, {self.classes_}")
        indices = np.searchsorted(self.classes_, y)
        return (
            (indices, "softmax", len(self.classes_))
            if len(self.classes_) > 2
            else (indices, "sigmoid", 1)
        )
