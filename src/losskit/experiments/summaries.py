"""Results in words and tables, for the terminal and the report alike."""

import math

from losskit._summary import Grid, Summary, percent, proportion
from losskit.experiments.comparison import STARTS, WRONG, Comparison, Result
from losskit.experiments.dataset import Dataset
from losskit.experiments.fitting import Fit
from losskit.experiments.scores import Estimate, Scores
from losskit.nn import Network

MEASURE_NAMES = {
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "rmse": "RMSE",
    "mae": "MAE",
}
CONTENDERS = {"holdout": "Network", "linear": "Linear model", "constant": "Constant guess"}
# Differences in steps below this factor are within what seeds alone give.
_NOTABLE_RATIO = 1.5
_MOST_CLASSES_SHOWN = 20
_INTERVALS = "In brackets: 95% intervals."


def figure(name: str, value: float | None) -> str:
    if value is None or name in ("accuracy", "precision", "recall", "coverage"):
        return percent(value)
    if name in ("roc_auc", "average_precision"):
        return proportion(value)
    return f"{value:,.0f}" if 1e3 <= value < 1e9 else f"{value:.4g}"


def _cell(name: str, estimate: Estimate) -> str:
    value, interval = estimate
    ends = " to ".join(figure(name, end) for end in interval or ())
    return figure(name, value) + f" ({ends})" * bool(ends)


def _shape(network: Network) -> str:
    return f"{'-'.join(map(str, network.sizes))} {network.activation} network"


def dataset_summary(dataset: Dataset) -> Summary:
    other = "regression" if dataset.target.classes else "classification"
    is_settled = dataset.task_reason in ("as asked", "it holds names")
    override = "" if is_settled else f" (--task {other} overrides)"
    joint = ", " if dataset.task_reason == "as asked" else ", since "
    return [
        Grid(["Column", "Use", ""], [list(column) for column in dataset.columns], 3),
        *dataset.notes,
        f"Task: {dataset.task} of {dataset.target.name!r}{joint}{dataset.task_reason}{override}.",
        *_split_summary(dataset),
    ]


def _split_summary(dataset: Dataset) -> Summary:
    split, crossed, training = dataset.split, dataset.cross_validation, len(dataset.training.truth)
    held = len(dataset.holdout.truth) if dataset.holdout else 0
    rows = f"Rows: {training:,} for training, {held:,} held out."
    if dataset.test_name:
        rows = f"Rows: {training:,} for training, and {held:,} of {dataset.test_name} for scoring."
    elif crossed:
        thinned = f" Each fold trains on 1 in {crossed.stride} of its rows." * (crossed.stride > 1)
        scored = (
            f"{len(dataset.blocks):,} are scored by {len(crossed)}-fold cross-validation, each by "
            "a network that did not see it"
        )
        saved = f"Rows: the saved model trains on {training:,}."
        rows = f"{rows} Then {scored}." if held else f"{saved} {scored}."
        rows += thinned
    if not (dataset.blocks.size or dataset.validation.any()):
        return [rows]
    purpose = "Split" if dataset.blocks.size and not dataset.test_name else "Split for stopping"
    override = "" if split.reason == "as asked" else " --split overrides this."
    return [f"{purpose}: {split.description}, {split.reason}.{override}", rows]


def _scored_rows(dataset: Dataset) -> str:
    if dataset.cross_validation:
        return "Cross-validated"
    return "On the test rows" if dataset.test_name else "On held-out rows"


def fit_summary(dataset: Dataset, fit: Fit) -> Summary:
    history, settings = fit.history, fit.settings
    options = ", ".join(
        f"{name}={value:.6g}" for name, value in (settings.loss_options or {}).items()
    )
    loss = f"{settings.loss} loss" + f" ({options})" * bool(options)
    summary: Summary = [
        f"Trained a {_shape(fit.model.network)} with the {loss} and "
        f"{settings.optimizer}, for {len(history.loss):,} epochs."
    ]
    if history.validation_loss:
        summary.append(
            f"Kept epoch {history.kept_epoch:,}, the best on {dataset.validation.sum():,} of the "
            "training rows that were set aside for that."
        )
    if not fit.scores:
        return summary
    ours, constant = fit.scores["holdout"], fit.scores["constant"]
    rows = [
        [
            MEASURE_NAMES.get(name, name.replace("_", " ")),
            *(_cell(name, each.figures[name]) for each in fit.scores.values()),
        ]
        for name in ours.figures
        # A quantile lies off the middle on purpose.
        if not ("coverage" in ours.figures and name in ("rmse", "mae"))
    ]
    summary.append(Grid([_scored_rows(dataset), *map(CONTENDERS.__getitem__, fit.scores)], rows, 1))
    classes = dataset.target.classes or []
    summary += _class_summary(classes, ours)
    ranked = f" ROC AUC and average precision are for {classes[1]!r}." if len(classes) == 2 else ""
    summary.append(_INTERVALS + ranked)
    if coverage := ours.figures.get("coverage"):
        summary.append(_coverage_summary(coverage, (settings.loss_options or {})["quantile"]))
    if not ours.loss < constant.loss:
        cause = (
            "Either these columns say little about the target, or training needs a lower "
            "--learning-rate or more rows."
            if dataset.split.method == "random"
            else "What it learns from some rows does not carry over to the others: record more "
            "runs, or --drop the inputs that drift."
        )
        summary.append(f"The network is no better than a constant guess. {cause}")
    elif not ours.clearly_beats(constant):
        unit = {"random": "rows", "stretches": "recordings", "groups": "groups"}
        summary.append(
            "The network's lead over a constant guess may be chance. More "
            f"{unit[dataset.split.method]} would tell."
        )
    return summary


def _coverage_summary(coverage: Estimate, quantile: float) -> str:
    aim = f"Coverage, the share of rows at or below their prediction, aims at {100 * quantile:g}%."
    low, high = coverage.interval or (0, 1)
    if high < quantile:
        return f"{aim} The network falls short of that by more than chance."
    if low > quantile:
        return f"{aim} The network exceeds that, which is right only if many rows tie there."
    return aim


def _class_summary(classes: list[str], scores: Scores) -> Summary:
    """Of very many classes, those with the worst recall."""
    pairs = [*zip(classes, scores.by_class, strict=True)]
    heading = "Class"
    if len(pairs) > _MOST_CLASSES_SHOWN:
        pairs.sort(key=lambda pair: (not pair[1].rows, pair[1].recall.value))
        heading = f"The {_MOST_CLASSES_SHOWN} most missed of {len(pairs):,} classes"
    rows = [
        [name, f"{own.rows:,}", _cell("precision", own.precision), _cell("recall", own.recall)]
        for name, own in pairs[:_MOST_CLASSES_SHOWN]
    ]
    return [Grid([heading, "Rows", "Precision", "Recall"], rows, 1)] if rows else []


def comparison_summary(dataset: Dataset, comparison: Comparison) -> Summary:
    settings, name, runs = comparison.settings, comparison.goal_measure, comparison.results[0].runs
    goal, names = f"{figure(name, comparison.goal)} {MEASURE_NAMES[name]}", [*runs[0].curve[0]]

    def cells(scores: Scores | None) -> list[str]:
        return [_cell(name, scores.figures[name]) if scores else "diverged" for name in names]

    rows = [[r.start, r.loss, _steps_cell(r), *cells(r.scores)] for r in comparison.results]
    rows.append(["", "constant guess", "", *cells(comparison.constant)])
    judged = "test" if dataset.test_name else "held-out" if dataset.holdout else "training"
    final = "cross-validated" if dataset.cross_validation else "the median seed's"
    headings = [f"Final {MEASURE_NAMES[name]}" for name in names]
    return [
        f"Each loss trained the same {_shape(runs[0].network)} for {comparison.checkpoints[-1]:,} "
        f"steps of {settings.optimizer} at learning rate {settings.learning_rate:g}. Steps are "
        f"medians over {len(runs)} seed(s), on the {judged} rows. Final figures are {final}."
        + f" {_INTERVALS}"
        * bool(dataset.blocks.size),
        Grid(["Start", "Loss", f"Steps to {goal}", *headings], rows, 2),
        *findings(dataset, comparison),
    ]


def _steps_cell(result: Result) -> str:
    reached = sum(map(math.isfinite, result.steps_by_seed))
    steps = f"{result.steps:,}" if math.isfinite(result.steps) else "not reached"
    return (
        steps
        if reached in (0, len(result.runs))
        else f"{steps} ({reached} of {len(result.runs)} did)"
    )


def findings(dataset: Dataset, comparison: Comparison) -> list[str]:
    found, optimizer = [], comparison.settings.optimizer
    if not any(r.scores and r.scores.loss < comparison.constant.loss for r in comparison.results):
        found.append("No loss did better than a constant guess, so this race says little.")
    for start in STARTS:
        results = sorted((r for r in comparison.results if r.start == start), key=lambda r: r.steps)
        first, last = results[0], results[-1]
        if first.steps == math.inf:
            outcome = "no loss reached the goal. Try more --steps, or another --learning-rate."
        elif last.steps == math.inf:
            outcome = f"{first.loss} took {first.steps:,} steps, and {last.loss} never got there."
        elif last.steps >= _NOTABLE_RATIO * max(first.steps, 1):
            ratio = last.steps / max(first.steps, 1)
            outcome = f"{last.loss} needed {ratio:.1f} times as many steps as {first.loss}."
        else:
            outcome = "the losses needed about as many steps as each other."
        found.append(f"From a {start} start, {outcome}")
        mse = next(result for result in results if result.loss == "mse")
        stalled = mse.steps > 3 * max(first.steps, 1) and not mse.diverged
        if dataset.target.classes and start == WRONG and stalled:
            found.append(
                "MSE's gradient passes through the output's own slope, which is nearly flat "
                "wherever the network is sure, even when it is wrong. Cross-entropy's gradient is "
                "the error itself."
            )
    if diverged := sum(result.diverged for result in comparison.results):
        found.append(f"{diverged} run(s) diverged: lower --learning-rate.")
    if dataset.target.classes:
        found.append(
            "Try --optimizer adam, which scales small gradients up and so often hides a stall."
            if optimizer == "sgd"
            else "Adam scales small gradients up. Try --optimizer sgd to see the losses unaided."
        )
    return found
