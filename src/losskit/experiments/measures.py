"""Measures of a network's answers. Most mean the same whatever loss it was trained with."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

import losskit as lk
from losskit._types import Array
from losskit.experiments.folds import Fold, Part
from losskit.nn import Network
from losskit.nn.objectives import Objective
from losskit.tables.encoding import Target

Measures = dict[str, float]
# Rows times classes decoded at once.
_CHUNK = 1 << 22
# A prediction this near the truth, in parts of its range, equals it but for float32's rounding.
_TIE = 1e-6


class Answers(NamedTuple):
    """What a network said for each row, beside the truth."""

    truth: Array
    # Class indices, or numbers in their own unit.
    predicted: Array
    # Log losses, and for two classes the logit of the second. Each is empty where there is none.
    losses: Array
    logits: Array

    @classmethod
    def of(cls, network: Network, target: Target, part: Part) -> Self:
        nothing = np.empty(0)
        if target.classes is None:
            return cls(part.truth, target.decode(network.logits(part.inputs)), nothing, nothing)
        chunks = []
        for start in range(0, len(part.truth), step := _CHUNK // len(target.classes)):
            inputs, truth = (array[start : start + step] for array in part)
            scores = target.decode(network.logits(inputs))
            losses = lk.cross_entropy(scores, truth, reduction="none")
            logits = scores[:, 1] if len(target.classes) == 2 else nothing
            chunks.append(cls(truth, scores.argmax(axis=1), losses, logits))
        return cls.joined(chunks)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    def terms(self) -> tuple[dict[str, Array], float]:
        """For each measure, a term a row to average. Errors are in the unit that comes second."""
        if self.losses.size:
            return {"accuracy": self.predicted == self.truth, "log_loss": self.losses}, 1.0
        errors = np.abs(self.predicted - self.truth)
        # In this unit, squares can neither overflow nor all vanish.
        unit = float(errors.max()) or 1.0
        with np.errstate(invalid="ignore"):
            errors /= unit
        return {"rmse": errors**2, "mae": errors}, unit

    def own_losses(self, objective: Objective) -> Array:
        """For each row, the term of the loss's own measure."""
        definition = objective.loss.definition
        outputs = np.log(self.predicted) if definition.output == "exp" else self.predicted
        losses: Array = objective.loss(outputs, self.truth, reduction="none", **objective.options)
        return 2 * losses if definition.measure == "deviance" else losses

    def covered(self) -> Array:
        """Whether the truth is at most the prediction."""
        return np.asarray(self.truth <= self.predicted + _TIE * np.ptp(self.truth))

    def measures(self) -> Measures:
        terms, unit = self.terms()
        return {name: float(from_mean(name, each.mean())) * unit for name, each in terms.items()}

    def confusion(self, classes: int) -> Array:
        """Counts by true class, then predicted class."""
        cells = self.truth * classes + self.predicted
        return np.bincount(cells, minlength=classes**2).reshape(classes, -1)


def from_mean(name: str, mean: Array) -> Array:
    return np.sqrt(mean) if name == "rmse" else mean


def held_out_answers(network: Network, fold: Fold) -> Answers:
    """With no held-out rows, those for the training rows."""
    return Answers.of(network, fold.target, fold.holdout or fold.training)


def measure(network: Network, target: Target, part: Part) -> Measures:
    return Answers.of(network, target, part).measures()
