"""Fit and run either library's scikit-learn model with our objective, from a given start."""

import inspect
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from losskit._types import Array
from losskit.boosting._hessians import POISSON_DAMPING
from losskit.boosting._objective import Metric, Objective

_LOSS = "the loss takes its place"
_ON_MARGINS = "it would take margins for predictions, and the loss itself is the metric"
_START = "the best constant start takes its place"
_WEIGHTS = "pass sample_weight to fit"
# Parameters that a custom objective would override, ignore or mislead, each with the reason.
_UNFIT = {
    **dict.fromkeys(("objective", "objective_type", "app", "application", "loss"), _LOSS),
    **dict.fromkeys(("eval_metric", "metric", "metrics", "metric_types"), _ON_MARGINS),
    **dict.fromkeys(("scale_pos_weight", "class_weight", "is_unbalance"), _WEIGHTS),
    "base_score": _START,
}
# The same for the keywords of `fit`.
_UNFIT_KEYWORDS = {
    "eval_metric": _ON_MARGINS,
    **dict.fromkeys(("init_score", "base_margin"), _START),
    **dict.fromkeys(("init_model", "xgb_model"), "its trees grew from a start of their own"),
    **dict.fromkeys(
        ("eval_sample_weight", "sample_weight_eval_set", "eval_X", "eval_y"),
        "pass eval_set=(X, y) or (X, y, sample_weight)",
    ),
}
_HARMLESS = None, "reg:squarederror", "binary:logistic"


class Data(NamedTuple):
    inputs: Any
    labels: Array
    weights: Array | None

    def starts(self, start: Array) -> Array:
        return np.broadcast_to(start, (len(self.labels), *start.shape)).copy()


def is_xgboost(estimator: object) -> bool:
    return hasattr(estimator, "get_xgb_params")


def fitted(
    estimator: Any,
    objective: Objective,
    start: Array,
    training: Data,
    validation: Sequence[Data],
    keywords: Mapping[str, Any],
) -> Any:
    """A fitted clone, which is for `margins_of` to run: it does not hold `start`."""
    for name, value in estimator.get_params().items():
        if name in _UNFIT and value not in _HARMLESS:
            raise ValueError(f"leave {name} out of the {type(estimator).__name__}: {_UNFIT[name]}")
    for name, reason in _UNFIT_KEYWORDS.items():
        if keywords.get(name) is not None:
            raise ValueError(f"leave out {name}: {reason}")
    fit = _fit_xgboost if is_xgboost(estimator) else _fit_lightgbm
    model = clone(estimator).set_params(objective=objective)
    return fit(model, objective, start, training, validation, {**keywords})


def margins_of(model: Any, inputs: Any, start: Array) -> Array:
    if not is_xgboost(model):
        return model.predict(inputs, raw_score=True) + start
    # These take the place of its own base score.
    zeros = np.zeros((inputs.shape[0] if hasattr(inputs, "shape") else len(inputs), *start.shape))
    return model.predict(inputs, output_margin=True, base_margin=zeros) + start


def _fit_xgboost(
    model: Any,
    objective: Objective,
    start: Array,
    training: Data,
    validation: Sequence[Data],
    keywords: dict[str, Any],
) -> Any:
    # Its own start has to be a margin of 0, which DART subtracts from each tree's prediction.
    is_binary = is_classifier(model) and start.size == 1
    model.set_params(disable_default_eval_metric=True, base_score=0.5 if is_binary else 0.0)
    if objective.__name__ == "poisson_loss" and model.max_delta_step is None:
        model.set_params(max_delta_step=POISSON_DAMPING)
    if validation:
        first = validation[0]
        loss = objective.metric(first.labels, first.starts(start), sample_weight=first.weights)
        # XGBoost rounds a custom metric to six decimals, and would stop early on a tiny one.
        exponent = -math.floor(math.log10(loss)) if 0 < loss < 0.01 else 0
        model.set_params(eval_metric=Metric(objective, exponent))
        keywords |= {
            "eval_set": [data[:2] for data in validation],
            "sample_weight_eval_set": [data.weights for data in validation],
            "base_margin_eval_set": [data.starts(start) for data in validation],
        }
    return model.fit(
        *training[:2],
        sample_weight=training.weights,
        base_margin=training.starts(start),
        **{"verbose": False} | keywords,
    )


def _fit_lightgbm(
    model: Any,
    objective: Objective,
    start: Array,
    training: Data,
    validation: Sequence[Data],
    keywords: dict[str, Any],
) -> Any:
    model.set_params(metric="None", **{"num_class": start.size} if start.size > 1 else {})
    if training.labels.ndim == 2:
        objective, (training, *validation) = _with_row_numbers(objective, [training, *validation])
        model.set_params(objective=objective)
    if validation:
        inputs, labels, weights = zip(*validation, strict=True)
        if "eval_X" in inspect.signature(model.fit).parameters:
            keywords |= {"eval_X": inputs, "eval_y": labels}
        else:
            keywords["eval_set"] = [*zip(inputs, labels, strict=True)]
        keywords |= {
            "eval_sample_weight": [*weights],
            "eval_init_score": [data.starts(start) for data in validation],
            "eval_metric": objective.metric,
        }
    keywords |= {"sample_weight": training.weights, "init_score": training.starts(start)}
    try:
        return model.fit(*training[:2], **keywords)
    except Exception as error:
        if "num_features()) > (0)" not in str(error):
            raise
        raise ValueError(
            f"LightGBM can split no column of X: each is constant, or {len(training.labels):,} "
            "rows are too few for two leaves of min_child_samples"
        ) from error


def _with_row_numbers(objective: Objective, sets: list[Data]) -> tuple[Objective, list[Data]]:
    table = np.concatenate([data.labels for data in sets])
    numbers = np.split(np.arange(len(table)), np.cumsum([len(data.labels) for data in sets[:-1]]))
    numbered = [data._replace(labels=rows) for data, rows in zip(sets, numbers, strict=True)]
    return objective.with_targets(table), numbered
