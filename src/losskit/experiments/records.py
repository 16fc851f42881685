"""Results as JSON."""

from dataclasses import asdict

from losskit.experiments.comparison import Comparison
from losskit.experiments.dataset import Dataset
from losskit.experiments.fitting import Fit
from losskit.experiments.scores import Estimate, Scores
from losskit.experiments.summaries import CONTENDERS, findings

Record = dict[str, object]


def dataset_json(dataset: Dataset) -> Record:
    classes, held = dataset.target.classes, len(dataset.holdout.truth) if dataset.holdout else 0
    return {
        "task": dataset.task,
        "target": dataset.target.name,
        "classes": classes,
        "positive": classes[1] if classes and len(classes) == 2 else None,
        "rows": {"training": len(dataset.training.truth), "holdout": held},
        "split": {
            "method": dataset.split.method,
            "reason": dataset.split.reason.removeprefix("since "),
            "test": dataset.test_name,
            "folds": len(dataset.cross_validation or ()) or None,
            "scored_rows": len(dataset.blocks),
        },
        "columns": [column._asdict() for column in dataset.columns],
        "notes": dataset.notes,
    }


def fit_json(dataset: Dataset, fit: Fit) -> Record:
    return {
        "loss": fit.settings.loss,
        "layers": fit.model.network.sizes,
        "settings": asdict(fit.settings),
        "epochs": len(fit.history.loss),
        "kept_epoch": fit.history.kept_epoch,
        **{name: _scores(dataset, fit.scores.get(name)) for name in CONTENDERS},
    }


def comparison_json(dataset: Dataset, comparison: Comparison) -> Record:
    return {
        "optimizer": comparison.settings.optimizer,
        "learning_rate": comparison.settings.learning_rate,
        "steps": comparison.checkpoints[-1],
        "goal": {comparison.goal_measure: comparison.goal},
        "constant": _scores(dataset, comparison.constant),
        "results": [
            {
                "loss": result.loss,
                "start": result.start,
                "steps_to_goal": result.steps,
                "steps_by_seed": result.steps_by_seed,
                "diverged": result.diverged,
                "holdout" if dataset.blocks.size else "training": _scores(dataset, result.scores),
            }
            for result in comparison.results
        ],
        "findings": findings(dataset, comparison),
    }


def _scores(dataset: Dataset, scores: Scores | None) -> Record | None:
    if scores is None:
        return None
    classes = {
        name: {"rows": own.rows} | _estimates({"precision": own.precision, "recall": own.recall})
        for name, own in zip(dataset.target.classes or (), scores.by_class, strict=True)
    }
    return _estimates(scores.figures) | ({"classes": classes} if classes else {})


def _estimates(figures: dict[str, Estimate]) -> Record:
    record: Record = {}
    for name, (value, interval) in figures.items():
        record |= {name: value, f"{name}_interval": interval}
    return record
