"""Score predicted classes, in memory that does not grow with the rows."""

import math
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain

import numpy as np

from losskit._cpu import launch
from losskit._types import Array
from losskit.losses.cross_entropy_with_probs import cross_entropy_with_probs
from losskit.scoring import calibration, distributions, programs
from losskit.scoring.blocks import Block, EvenSample, Wording, Worst, cache_sized, figures_of
from losskit.scoring.candidates import Request
from losskit.scoring.classes import Classes
from losskit.scoring.confusion import MOST_CONFUSED_CLASSES, ratios
from losskit.scoring.ranking import Figures, Ranking
from losskit.scoring.results import FLOOR, LOSS_STEP, ClassScores, OneClass, WrongRow
from losskit.scoring.temperature import Rows, best_temperature
from losskit.tables.labels import label_key
from losskit.tables.names import listed

_CONFIDENCE_BINS, _LOSS_BINS = 10, 800
_MOST_IMPOSSIBLE_PLACES = 100
_SAMPLE_ROWS, _SAMPLE_CELLS = 1 << 15, 1 << 20
_NOTABLE_ROUNDING = 1e-4
_HIGHEST_LOSS = -math.log(FLOOR)


def score_classes(
    blocks: Iterable[Block], classes: Classes, request: Request, notes: list[str]
) -> ClassScores:
    """A second pass over `blocks` finds the temperature. They may add to `notes` as they go."""
    are_logits, wording, stream = request.logits, request.wording, iter(blocks)
    positive = 1 if classes.from_one_column else _positive_of_two(classes, request.positive)
    first = next(stream)
    is_one_chance = classes.from_one_column and not are_logits
    in_percent = is_one_chance and distributions.are_percentages(first.predictions)
    unit = 100 if in_percent else 1
    by_class = partial(distributions.by_class, are_logits=are_logits, unit=unit)

    def rows() -> Iterator[tuple[Array, Array]]:
        return ((by_class(block.predictions), block.labels) for block in cache_sized(blocks))

    tally = _Tally(classes, are_logits, wording)
    with closing(Ranking(are_logits)) as ranking:
        for block in cache_sized(chain([first], stream)):
            tally.add(block, by_class(block.predictions))
            if positive is not None:
                scores = distributions.ranked(block.predictions, positive, are_logits, unit)
                ranking.add(scores, block.labels == positive)
        if in_percent:
            notes.append("The predictions are read as percentages.")
        opening = first.predictions[:1000]
        if are_logits and len(opening) > 1 and distributions.add_up(opening).all():
            notes.append(f"These look like probabilities, not logits: leave out {wording.logits}?")
        return tally.result(rows, positive, ranking.scores(), notes)


def _positive_of_two(classes: Classes, label: str | None) -> int | None:
    """By default the class that sorts last, as 1, true and yes do."""
    names = classes.names
    if label is None:
        return int(label_key(names[1]) >= label_key(names[0])) if len(names) == 2 else None
    if len(names) != 2 or (number := classes.number(label)) < 0:
        raise ValueError(f"the positive class {label!r} must be one of two, not of {listed(names)}")
    return number


class _Tally:
    def __init__(self, classes: Classes, are_logits: bool, wording: Wording) -> None:
        self._classes, self._are_logits, self._wording = classes, are_logits, wording
        count = len(classes)
        # Rows, right rows, loss, squared loss and Brier score.
        self._by_class = np.zeros((count, 5))
        self._by_confidence, self._by_loss = np.zeros((_CONFIDENCE_BINS, 3)), np.zeros(_LOSS_BINS)
        self._confusion = np.zeros((count, count)) if count <= MOST_CONFUSED_CLASSES else None
        # Rows by predicted class, where there is no confusion matrix to tell.
        self._predicted = np.zeros(count)
        self._sample = EvenSample(max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // count), 1))
        self._worst = Worst()
        self._floored_loss, self._renormalised, self._impossible = 0.0, 0, 0
        self._impossible_places: list[int] = []

    def add(self, block: Block, predictions: Array) -> None:
        labels, program = block.labels, programs.scores(self._are_logits)
        scores, rows_off = figures_of(program, predictions, labels, slack=_NOTABLE_ROUNDING)
        losses, confidences, tops, _, is_off = scores
        if rows_off:
            self._check(block, is_off)
            self._renormalised += int(rows_off)
        tables = self._by_class, self._by_confidence, self._by_loss, self._confusion
        sizes = len(self._classes), _CONFIDENCE_BINS, _LOSS_BINS
        launch.tally(labels, scores, tables, sizes, LOSS_STEP)
        if self._confusion is None:
            np.add.at(self._predicted, tops.astype(np.int64), 1.0)
        self._sample.add(predictions, labels)

        if (largest := losses.max()) == math.inf:
            impossible = np.flatnonzero(losses == math.inf)
            self._impossible += len(impossible)
            room = _MOST_IMPOSSIBLE_PLACES - len(self._impossible_places)
            self._impossible_places += [int(block.places[row]) for row in impossible[:room]]
        floored = np.minimum(losses, _HIGHEST_LOSS) if largest > _HIGHEST_LOSS else losses
        self._floored_loss += float(np.einsum("i->", floored))

        def describe(row: int) -> tuple[int, int, int, float, float]:
            place, figures = int(block.places[row]), (float(confidences[row]), float(losses[row]))
            return place, int(labels[row]), int(tops[row]), *figures

        if largest > self._worst.bar:
            rows = np.flatnonzero(losses > self._worst.bar)
            self._worst.add(rows[tops[rows] != labels[rows]], losses, describe)

    def _check(self, block: Block, is_off: Array) -> None:
        refused = np.isnan(is_off)
        if not (self._are_logits or self._classes.from_one_column):
            refused |= ~distributions.add_up(block.predictions)
        if refused.any():
            row, wording = int(refused.argmax()), self._wording
            names = self._classes.names[-block.predictions.shape[1] :]
            hint = wording.logits
            if self._classes.from_one_column:
                hint += f", or for numbers {wording.regression}. Percentages may need their % sign"
            fault = distributions.fault_of(block.predictions[row], names, self._are_logits, hint)
            raise ValueError(f"{wording.place(block.places[row])}: {fault}")

    def result(
        self, rows: Rows, positive: int | None, ranking: Figures, notes: list[str]
    ) -> ClassScores:
        names, bins = self._classes.names, calibration.bins_of(self._by_confidence)
        count, right, loss, squares, brier = self._by_class.sum(axis=0).tolist()
        log_loss, shares = loss / count, self._by_class[:, 0] / count
        absent = [name for name, share in zip(names, shares, strict=True) if not share]
        if strays := [name for name in absent if name in self._classes.unproven]:
            raise ValueError(
                f"no row has the label {listed(strays)}, so such a column may not be a class's "
                f"logit: name the columns of logits with {self._wording.columns}"
            )
        is_complete = self._sample.step == 1
        temperature, tempered = best_temperature(
            self._sample.arrays(), None if is_complete else rows, self._are_logits
        )
        roc_auc, average_precision = ranking
        possible = count - self._impossible
        if self._renormalised:
            notes.append(f"Scaled {self._renormalised:,} row(s) to add up to exactly 1.")
        if folded := [f"{stray!r} as {name!r}" for stray, name in self._classes.folded.items()]:
            more = f", and {len(folded) - 5:,} more spellings" if len(folded) > 5 else ""
            notes.append(f"Read {', '.join(folded[:5])}{more}.")
        if absent:
            is_doubtful = self._are_logits and not self._classes.from_one_column
            hint = f" If that is no class, choose with {self._wording.columns}." * is_doubtful
            notes.append(f"No row has the label {listed(absent)}.{hint}")
        return ClassScores(
            task="classification",
            rows=int(count),
            log_loss=log_loss,
            log_loss_interval=_interval(int(count), log_loss, squares / count),
            baseline_log_loss=cross_entropy_with_probs(shares, shares),
            impossible_rows=self._impossible,
            impossible_places=self._impossible_places,
            impossible_files=[],
            floored_log_loss=self._floored_loss / count,
            perplexity=math.exp(log_loss) if log_loss < 709 else math.inf,
            # For two classes the custom is (p - y)^2 of one of them.
            brier_score=brier / count / (2 if len(names) == 2 else 1),
            accuracy=right / count,
            positive=None if positive is None else names[positive],
            roc_auc=roc_auc,
            average_precision=average_precision,
            calibration_error=calibration.calibration_error(bins),
            chance_calibration_error=calibration.chance_calibration_error(bins),
            temperature=temperature if possible else math.inf,
            tempered_log_loss=tempered / possible if possible else math.inf,
            classes=dict(zip(names, self._each_class(), strict=True)),
            reliability=bins,
            worst_rows=[
                WrongRow(place, names[label], math.exp(-size), names[top], confidence, size)
                for place, label, top, confidence, size in self._worst.rows()
            ],
            notes=notes,
            confusion=None if self._confusion is None else self._confusion.astype(np.int64),
            loss_histogram=self._by_loss.astype(np.int64),
        )

    def _each_class(self) -> Iterator[OneClass]:
        rows, right, loss = self._by_class.T[:3]
        predicted = self._predicted if self._confusion is None else self._confusion.sum(axis=0)
        recall, precision = ratios(right, rows), ratios(right, predicted)
        return map(
            OneClass, rows.astype(int).tolist(), recall, ratios(loss, rows), precision, recall
        )


def _interval(count: int, mean: float, mean_square: float) -> tuple[float, float] | None:
    if count < 2 or not math.isfinite(mean_square):
        return None
    error = math.sqrt(max(mean_square - mean * mean, 0) / (count - 1))
    margin = _student_quantile(count - 1) * error
    return max(mean - margin, 0.0), mean + margin


def _student_quantile(freedom: int) -> float:
    """At 97.5%. From 1,000 on, Fisher's series is within 2e-12, and spares importing SciPy."""
    if freedom < 1000:
        from scipy.special import stdtrit

        return float(stdtrit(freedom, 0.975))
    z = 1.959963984540054
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return sum(term / freedom**power for power, term in enumerate(terms))
