"""Scores in words and tables."""

import math
from itertools import zip_longest
from pathlib import Path

import numpy as np

from losskit._summary import Grid, Summary, percent, proportion
from losskit.scoring.results import FLOOR, ClassScores, LabelScores, NumberScores, Scores
from losskit.tables.dialect import unit_of

_MOST_CLASSES, _MOST_PLACES, _MOST_MISTAKES = 30, 10, 10
# A temperature this near 1 changes little.
_NEAR_ONE = 1.1


def sections(scores: Scores, unit: str) -> dict[str, Summary]:
    """`unit` is what a place counts: lines or rows."""
    if isinstance(scores, NumberScores):
        return {"Result": _numbers(scores), "Largest misses": _misses(scores, unit)}
    if isinstance(scores, LabelScores):
        return {
            "Result": _labels(scores),
            "By class": _by_class(scores),
            "Commonest mistakes": _mistakes(scores),
        }
    return {
        "Result": _overall(scores, unit),
        "By class": _by_class(scores),
        "Most confidently wrong": _wrong_rows(scores, unit),
    }


def _place(unit: str, place: int, file: str | None) -> str:
    return f"{unit} {place}" if file is None else f"{unit_of(Path(file))} {place} of {file}"


def _figure(value: float | None) -> str:
    if value is None:
        return "-"
    return (
        "infinite"
        if value == math.inf
        else f"{value:.4f}"
        if 0.01 <= value < 1e4
        else f"{value:.4g}"
    )


def _accuracy(scores: ClassScores | LabelScores) -> list[str]:
    commonest = max(own.rows for own in scores.classes.values()) / scores.rows
    return ["Accuracy", percent(scores.accuracy), f"the commonest class has {percent(commonest)}"]


def _labels(scores: LabelScores) -> Summary:
    return [
        *scores.notes,
        Grid([f"{scores.rows:,} row(s)", "", ""], [_accuracy(scores)], 3),
        "These are labels, which have no log loss, ROC AUC or calibration. For those, save the "
        "model's probabilities.",
    ]


def _mistakes(scores: LabelScores) -> Summary:
    if scores.confusion is None:
        return []
    names, wrong = [*scores.classes], scores.confusion - np.diag(scores.confusion.diagonal())
    cells = sorted(zip(*wrong.nonzero(), strict=True), key=lambda cell: -wrong[cell])
    rows = [[names[n], names[m], f"{wrong[n, m]:,}"] for n, m in cells[:_MOST_MISTAKES]]
    return [Grid(["True class", "Mistaken for", "Rows"], rows, 2) if rows else "No row is wrong."]


def _ranking(scores: ClassScores) -> list[list[str]]:
    if scores.positive is None or scores.roc_auc is None:
        return []
    frequency = proportion(scores.classes[scores.positive].rows / scores.rows)
    guessing = f"of {scores.positive!r}, for which guessing gives {frequency}"
    return [
        ["ROC AUC", proportion(scores.roc_auc), "guessing gives 0.5"],
        ["Average precision", proportion(scores.average_precision), guessing],
    ]


def _overall(scores: ClassScores, unit: str) -> Summary:
    interval, summary = scores.log_loss_interval, list[str | Grid](scores.notes)
    spread = "95% interval {} to {}".format(*map(_figure, interval)) if interval else ""
    rows = [["Log loss", _figure(scores.log_loss), spread]]
    if scores.impossible_rows:
        floored = f"with probabilities raised to at least {FLOOR:g}"
        rows.append(["Log loss, floored", _figure(scores.floored_log_loss), floored])
    rows += [
        ["Log loss of guessing", _figure(scores.baseline_log_loss), "by the class frequencies"],
        ["Perplexity", _figure(scores.perplexity), ""],
        ["Brier score", _figure(scores.brier_score), ""],
        _accuracy(scores),
        *_ranking(scores),
        [
            "Calibration error",
            _figure(scores.calibration_error),
            f"chance alone gives {_figure(scores.chance_calibration_error)}",
        ],
        ["Best temperature", *_temperature(scores)],
    ]
    summary.append(Grid([f"{scores.rows:,} row(s)", "", ""], rows, 3))
    if count := scores.impossible_rows:
        first = [*zip_longest(scores.impossible_places, scores.impossible_files)][:_MOST_PLACES]
        places = ", ".join(_place(unit, *pair) for pair in first)
        more = f" and {count - _MOST_PLACES:,} more" * (count > _MOST_PLACES)
        summary.append(
            f"The log loss is infinite, since {count:,} row(s) give the true class a probability "
            f"of 0: {places}{more}. If rounding did that, save more "
            "digits. The temperature is fitted without those rows."
        )
    return summary


def _temperature(scores: ClassScores) -> tuple[str, str]:
    temperature = scores.temperature
    if temperature == 0:
        but = " but those with a probability of 0" * bool(scores.impossible_rows)
        return "none", f"every row is right{but}, so sharper is always better"
    if temperature == math.inf:
        return "none", "no temperature does better than equal probabilities"
    verdict = "overconfident: " if temperature > _NEAR_ONE else ""
    verdict = "underconfident: " if temperature < 1 / _NEAR_ONE else verdict
    outcome = f"dividing the logits by it gives a log loss of {_figure(scores.tempered_log_loss)}"
    return f"{temperature:.4g}", verdict + outcome


def _by_class(scores: ClassScores | LabelScores) -> Summary:
    classes, has_loss = list(scores.classes.items()), isinstance(scores, ClassScores)
    if left_out := max(len(classes) - _MOST_CLASSES, 0):
        classes.sort(key=lambda item: (not item[1].rows, -(item[1].log_loss or 0), item[1].recall))
    rows = [
        [name, f"{own.rows:,}", percent(own.precision), percent(own.recall)]
        + [_figure(own.log_loss)] * has_loss
        for name, own in classes[:_MOST_CLASSES]
    ]
    header = ["Class", "Rows", "Precision", "Recall"] + ["Log loss"] * has_loss
    rest = [f"{left_out:,} classes that do better are left out. --json has them all."]
    return [Grid(header, rows, 1), *rest[: bool(left_out)]]


def _wrong_rows(scores: ClassScores, unit: str) -> Summary:
    rows = [
        [
            _place(unit, row.place, row.file),
            f"{row.label} ({row.probability:.4g})",
            f"{row.prediction} ({proportion(row.confidence)})",
            _figure(row.loss),
        ]
        for row in scores.worst_rows
    ]
    header = ["Worst rows", "True class", "Predicted", "Loss"]
    return [Grid(header, rows, 3) if rows else "No row is wrong."]


def _numbers(scores: NumberScores) -> Summary:
    rows = [
        ["MSE", f"{scores.mse:.6g}", ""],
        ["RMSE", f"{scores.rmse:.6g}", f"guessing the mean gives {scores.baseline_rmse:.6g}"],
        ["MAE", f"{scores.mae:.6g}", ""],
    ]
    return [*scores.notes, Grid([f"{scores.rows:,} row(s)", "", ""], rows, 3)]


def _misses(scores: NumberScores, unit: str) -> Summary:
    rows = [
        [
            _place(unit, miss.place, miss.file),
            f"{miss.target:.9g}",
            f"{miss.prediction:.9g}",
            f"{miss.error:+.6g}",
        ]
        for miss in scores.worst_rows
    ]
    header = ["Largest misses", "True", "Predicted", "Error"]
    return [Grid(header, rows, 1) if rows else "Every prediction is exact."]
