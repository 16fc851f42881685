"""A loss with its options, as a function of a booster's margins."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from losskit._loss import Loss
from losskit._types import Array


class Batch(NamedTuple):
    """Margins, with targets and weights in shapes that the loss takes beside them."""

    margins: Array
    targets: Array
    weights: Array | None


class MarginLoss:
    """For a class loss, a single margin a row is the logit of class 1, and class 0 has logit 0."""

    def __init__(self, loss: Loss[...], options: Mapping[str, Any]) -> None:
        self.function, self.options = loss, dict(options)
        self.has_classes = loss.definition.has_classes
        if "axis" in options:
            raise TypeError("a booster's classes are its columns, so leave out axis")
        for name in options.keys() & {"weight", "reduction", "normalizer"}:
            raise TypeError(f"a booster weights and adds up its rows itself, so leave out {name}")
        checked = loss.definition.checked(options)
        # The name of a pointwise loss's option that is an array, such as one quantile a column.
        self.array_option = None
        if checked.parameter is not None and not self.has_classes:
            self.array_option = next(n for n in options if options[n] is checked.parameter)

    def __repr__(self) -> str:
        options = (f"{name}={value!r}" for name, value in self.options.items())
        return ", ".join([self.function.__name__, *options])

    def batch(self, margins: Array, labels: Array, weights: Array | None) -> Batch:
        if labels.size == margins.size:
            labels = labels.reshape(margins.shape)
        elif self.has_classes and not self.function.definition.target.is_distribution:
            raise ValueError(
                f"{self.function.__name__} needs a teacher's logits for each row, and has "
                f"{labels.size} labels for margins of shape {margins.shape}: see with_targets"
            )
        elif not self.has_classes and labels.shape == margins.shape[:1]:
            labels = self._for_each_column(labels, margins)
        if weights is not None and margins.ndim == 2 and not self.has_classes:
            weights = weights[:, None]
        return Batch(margins, labels, weights)

    def _for_each_column(self, labels: Array, margins: Array) -> Array:
        """The same target under each column's own option, or else each class against the rest."""
        targets, columns = np.empty_like(margins), margins.shape[1]
        if self.array_option and not self.function.definition.target.is_probability:
            targets[...] = labels[:, None]
        elif not np.equal(labels[:, None], np.arange(columns), out=targets).any(1).all():
            raise ValueError(
                f"the booster has {columns} outputs, so the labels must be classes from 0 to "
                f"{columns - 1}: for a table of targets, see with_targets"
            )
        return targets

    def column(self, batch: Batch, index: int) -> tuple["MarginLoss", Batch]:
        """One column of a pointwise loss, as a loss of its own."""
        options = dict(self.options)
        if name := self.array_option:
            option = np.broadcast_to(options[name], batch.margins.shape)[:, index]
            options[name] = option[0] if (option == option[0]).all() else option
        margins, targets = (np.ascontiguousarray(array[:, index]) for array in batch[:2])
        weights = None if batch.weights is None else batch.weights[:, 0]
        return MarginLoss(self.function, options), Batch(margins, targets, weights)

    def mean(self, batch: Batch) -> float:
        return self.function(self._logits(batch), batch.targets, **self._keywords(batch))

    def mean_and_gradient(self, batch: Batch) -> tuple[float, Array]:
        value, gradient = self.function.value_and_grad(
            self._logits(batch), batch.targets, **self._keywords(batch)
        )
        return value, gradient[:, 1] if self._is_binary(batch) else gradient

    def derivatives(self, batch: Batch) -> tuple[Array, Array]:
        gradient, hessian = self.function.grad_and_hessian(
            self._logits(batch), batch.targets, **self._keywords(batch)
        )
        if self._is_binary(batch):
            return gradient[:, 1].copy(), hessian[:, 1].copy()
        return gradient, hessian

    def _is_binary(self, batch: Batch) -> bool:
        return self.has_classes and batch.margins.ndim == 1

    def _logits(self, batch: Batch) -> Array:
        margins = batch.margins
        return np.stack([np.zeros_like(margins), margins], 1) if self._is_binary(batch) else margins

    def _keywords(self, batch: Batch) -> dict[str, Any]:
        return {"weight": batch.weights, **self.options}
