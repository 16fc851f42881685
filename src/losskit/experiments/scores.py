"""The figures of held-out rows, each with its 95% interval."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from losskit._types import Array
from losskit.experiments import intervals
from losskit.experiments.intervals import Interval
from losskit.experiments.measures import Answers, from_mean
from losskit.nn.objectives import Objective
from losskit.scoring.confusion import precision_and_recall
from losskit.scoring.ranking import ranking_scores

# Under cross-validation a row also trains the networks that answer for the other folds. The
# jackknife misses that share of the variance, which is up to as large again.
_CROSS_VALIDATION_VARIANCE = 2


class Estimate(NamedTuple):
    # None where there are no rows to take it on, as for the precision of a class never predicted.
    value: float | None
    interval: Interval | None


class ClassFigures(NamedTuple):
    rows: int
    precision: Estimate
    recall: Estimate


@dataclass(frozen=True)
class Scores:
    answers: Answers
    figures: dict[str, Estimate]
    by_class: list[ClassFigures]
    # The figure that decides which of two models is the better.
    loss_name: str
    # The loss with each block left out.
    loss_replicates: Array

    @property
    def loss(self) -> float:
        return self.figures[self.loss_name].value or 0.0

    def clearly_beats(self, other: "Scores") -> bool:
        """Whether the loss is the lower by more than chance, on the same rows."""
        if not self.loss < other.loss:
            return False
        interval = intervals.of_difference(
            1 - self.loss / other.loss, (other.loss_replicates - self.loss_replicates) / other.loss
        )
        return interval is None or interval[0] > 0


def score(
    answers: Answers,
    blocks: Array,
    classes: int,
    is_cross_validated: bool,
    objective: Objective | None = None,
) -> Scores:
    """`blocks` numbers each row's block: rows in different blocks are taken as independent.

    It is empty for rows that were trained on, which get no interval. `objective` adds the figures
    that are its loss's own.
    """
    blocks = blocks if blocks.size else np.zeros(len(answers.truth), int)
    jackknife = _Jackknife(blocks)
    widening = _CROSS_VALIDATION_VARIANCE if is_cross_validated else 1
    (terms, unit), values = answers.terms(), answers.measures()
    left_out = {name: from_mean(name, jackknife.means(each)) * unit for name, each in terms.items()}
    figures = {
        name: Estimate(value, intervals.of_positive(value, left_out[name], widening))
        for name, value in values.items()
    }
    if not classes:
        if objective is None or not (name := objective.loss.definition.measure):
            return Scores(answers, figures, [], "rmse", left_out["rmse"])
        losses = answers.own_losses(objective)
        mean, replicates = float(losses.mean()), jackknife.means(losses)
        own = {name: Estimate(mean, intervals.of_positive(mean, replicates, widening))}
        if "quantile" in objective.loss.definition.keywords:
            own["coverage"] = _coverage(answers.covered(), jackknife, widening)
        return Scores(answers, own | figures, [], name, replicates)

    # How strongly neighbours depend on each other shows in the losses, even if no row is wrong.
    if_independent = answers.losses.var() / len(blocks)
    inflation = intervals.variance(left_out["log_loss"]) / if_independent if if_independent else 1
    rows_as_one = max(1.0, inflation)

    def proportion(value: float | None, replicates: Array, rows: float) -> Estimate:
        interval = intervals.of_proportion(value, replicates, rows, rows_as_one, widening)
        return Estimate(value, interval)

    figures["accuracy"] = proportion(values["accuracy"], left_out["accuracy"], len(blocks))
    confusion = answers.confusion(classes)
    true_rows, predicted_rows = confusion.sum(axis=1), confusion.sum(axis=0)
    if classes == 2:
        rows = int(true_rows.min())
        ranked = ranking_scores(answers.logits, answers.truth == 1)
        replicates = jackknife.rankings(answers.logits, answers.truth == 1)
        for name, value, each in zip(
            ("roc_auc", "average_precision"), ranked, replicates, strict=True
        ):
            # Pairs of rows count, so between the ends the jackknife alone decides.
            most_rows = rows if value in (0, 1) else math.inf
            figures[name] = proportion(value if rows else None, each, most_rows)

    precision, recall = precision_and_recall(confusion)
    precisions, recalls = (
        jackknife.means_by_class(terms["accuracy"], labels, classes)
        for labels in (answers.predicted, answers.truth)
    )
    by_class = [
        ClassFigures(
            int(true_rows[n]),
            proportion(precision[n], precisions[:, n], predicted_rows[n]),
            proportion(recall[n], recalls[:, n], true_rows[n]),
        )
        for n in range(classes)
    ]
    return Scores(answers, figures, by_class, "log_loss", left_out["log_loss"])


def _coverage(is_covered: Array, jackknife: "_Jackknife", widening: float) -> Estimate:
    value, replicates = float(is_covered.mean()), jackknife.means(is_covered)
    return Estimate(value, intervals.of_proportion(value, replicates, len(is_covered), 1, widening))


class _Jackknife:
    """Figures with each block left out in turn."""

    def __init__(self, blocks: Array) -> None:
        is_used = np.bincount(blocks) > 0
        self._blocks, self._count = (np.cumsum(is_used) - 1)[blocks], int(is_used.sum())

    def means(self, terms: Array) -> Array:
        return self.means_by_class(terms, np.zeros(1, int), 1)[:, 0]

    def means_by_class(self, terms: Array, labels: Array, classes: int) -> Array:
        cells, size = self._blocks * classes + labels, self._count * classes
        sums, rows = (np.bincount(cells, w, size).reshape(-1, classes) for w in (terms, None))
        with np.errstate(invalid="ignore"):
            return (sums.sum(axis=0) - sums).clip(0) / (rows.sum(axis=0) - rows)

    def rankings(self, logits: Array, is_positive: Array) -> Array:
        """A row of ROC AUCs, and one of average precisions."""
        others = (self._blocks != n for n in range(self._count))
        return np.array([ranking_scores(logits[m], is_positive[m]) for m in others], float).T
