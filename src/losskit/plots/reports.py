"""The pages that `--report` writes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from losskit._types import Array
from losskit.experiments import summaries
from losskit.experiments.comparison import NORMAL, STARTS, Comparison
from losskit.experiments.dataset import Dataset
from losskit.experiments.fitting import Fit
from losskit.experiments.measures import Answers, held_out_answers
from losskit.nn import Network
from losskit.plots import figures, score_figures
from losskit.plots.page import render
from losskit.scoring.results import Scores
from losskit.scoring.summary import sections as score_sections
from losskit.tables.encoding import Number, encode


def training_report(dataset: Dataset, fit: Fit) -> str:
    history, network = fit.history, fit.model.network
    epochs = range(1, len(history.loss) + 1)
    losses = {"training": history.loss, "validation": history.validation_loss}
    loss_lines = {name: (epochs, values) for name, values in losses.items() if values}
    answers = fit.scores["holdout"].answers if fit.scores else held_out_answers(network, dataset)
    gradient_lines = {"mean over an epoch": (epochs, history.gradient_size)}
    return render(
        f"Training on {dataset.target.name}",
        {"Result": summaries.fit_summary(dataset, fit), "Data": summaries.dataset_summary(dataset)},
        {
            "Training": [
                figures.curves("Loss", ("epoch", str(fit.settings.loss)), dict(loss_lines), "y"),
                figures.curves("Gradient size", ("epoch", "length"), dict(gradient_lines), "y"),
            ],
            "Predictions": [_outcome(dataset, answers, ""), *_map(dataset, network, "")],
        },
    )


def comparison_report(dataset: Dataset, comparison: Comparison) -> str:
    steps = comparison.checkpoints[1:]
    galleries: dict[str, list[Any]] = {}

    def median_line(series: list[list[float]]) -> tuple[Sequence[float], Sequence[float]]:
        reached = min(map(len, series))
        return steps[:reached], np.median([values[:reached] for values in series], axis=0).tolist()

    for start in STARTS:
        results = {
            result.loss: result.runs for result in comparison.results if result.start == start
        }
        gallery = galleries[f"From a {start} start"] = []
        for name in comparison.results[0].runs[0].curve[0]:
            lines = {
                loss: median_line([[at[name] for at in run.curve[1:]] for run in runs])
                for loss, runs in results.items()
            }
            label, axes = summaries.MEASURE_NAMES[name], "x" if name == "accuracy" else "xy"
            goal = comparison.goal if name == comparison.goal_measure else None
            gallery.append(
                figures.curves(label[0].upper() + label[1:], ("step", label), lines, axes, goal)
            )
        lines = {
            loss: median_line([run.gradient_sizes for run in runs])
            for loss, runs in results.items()
        }
        gallery.append(figures.curves("Gradient size", ("step", "length"), lines, "xy"))

    finished = [
        (result.runs[0].network, f": {result.loss}" + ", wrong start" * (result.start != NORMAL))
        for result in comparison.results
        if result.runs[0].final
    ]
    galleries["Predictions at the end, for the first seed"] = [
        _outcome(dataset, held_out_answers(network, dataset), label) for network, label in finished
    ]
    galleries["Maps at the end, for the first seed"] = [
        plot for network, label in finished for plot in _map(dataset, network, label)
    ]
    sections = {
        "Result": summaries.comparison_summary(dataset, comparison),
        "Data": summaries.dataset_summary(dataset),
    }
    return render(f"Losses compared on {dataset.target.name}", sections, galleries)


def score_report(name: str, scores: Scores, unit: str) -> str:
    charts = score_figures.charts(scores)
    return render(f"Scores of {name}", score_sections(scores, unit), {"Charts": charts})


def _outcome(dataset: Dataset, answers: Answers, label: str) -> Any:
    target, title = (
        dataset.target,
        f"{'Held-out' if dataset.blocks.size else 'Training'} rows{label}",
    )
    if target.classes:
        return figures.confusion_matrix(
            title, target.classes, answers.confusion(len(target.classes))
        )
    return figures.predicted_against_true(title, target.name, answers.predicted, answers.truth)


def _map(dataset: Dataset, network: Network, label: str) -> list[Any]:
    """What the network answers all over the plane, if its inputs are two numbers."""
    target, part = dataset.target, dataset.holdout or dataset.training
    numbers = [feature for feature in dataset.features if isinstance(feature, Number)]
    if not len(numbers) == len(dataset.features) == 2:
        return []

    def answer(points: Array) -> Array:
        scores = target.decode(
            network.logits(encode(dataset.features, list(points.T), slice(None)))
        )
        return scores.argmax(axis=1) if target.classes else scores

    points = dataset.points(part)
    title = ("Decision regions" if target.classes else f"Predicted {target.name}") + label
    return [
        figures.regions(
            title, [n.name for n in numbers], answer, points, part.truth, target.classes
        )
    ]
