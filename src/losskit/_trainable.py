"""Which losses can train a network, read from their definitions. This loads no compiler."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import losskit
from losskit import _checks
from losskit._loss import Loss
from losskit.losses.brier import brier
from losskit.losses.sigmoid_mse import sigmoid_mse

AnyLoss: TypeAlias = Loss[...]
# A short name, a loss itself, or None for the default.
LossChoice: TypeAlias = str | AnyLoss | None

_DEFAULTS = "cross_entropy", "binary_cross_entropy", "mse", "poisson"
# With two classes, the two cross-entropies are one and the same.
_SYNONYMS = {"cross_entropy": "binary_cross_entropy"}
# The options of class losses that training does not take, each with the reason.
UNFIT_OPTIONS = {
    "axis": "a network's classes are its outputs",
    "class_weight": "weigh each row by its class",
    "ignore_index": "give such rows a weight of 0",
    "softcap": "predictions would not apply it",
}


def losses_for(*outputs: str) -> dict[str, AnyLoss]:
    """By short name, the default first. Each output is a `Network`'s, or "scores"."""
    exported: list[Any] = [vars(losskit).get(name) for name in losskit.__all__]
    found = {
        loss.definition.short_name: loss
        for loss in (*exported, brier, sigmoid_mse)
        if isinstance(loss, Loss) and output_of(loss) in outputs
    }
    return {name: found[name] for name in _DEFAULTS if name in found} | found


def output_of(loss: AnyLoss) -> str | None:
    """The last layer that it trains. "scores" is a linear one whose sign tells yes from no."""
    definition = loss.definition
    if definition.has_classes and not definition.target.is_distribution:
        return None
    is_margin = definition.output == "linear" and definition.target.is_probability
    return "scores" if is_margin else definition.output


def chosen_loss(choice: LossChoice, offered: Mapping[str, AnyLoss], purpose: str) -> AnyLoss:
    """A built-in loss stands for its name, so `mse` on a classifier compares probabilities."""
    if choice is None:
        return next(iter(offered.values()))
    if isinstance(choice, Loss):
        if choice.definition.is_custom:
            return choice
        choice = choice.definition.short_name
    elif not isinstance(choice, str):
        raise TypeError(
            f"loss must be a name or a loss, not {type(choice).__name__}: put @losskit.custom_loss "
            "on a function of your own, and pass options in loss_options"
        )
    if choice not in offered and _SYNONYMS.get(choice) in offered:
        choice = _SYNONYMS[choice]
    return offered[_checks.choice(f"the loss for {purpose}", choice, offered)]


def training_options(loss: AnyLoss) -> list[str]:
    names = [keyword.name for keyword in loss.definition.keywords.values()]
    return [name for name in names if not (loss.definition.has_classes and name in UNFIT_OPTIONS)]
