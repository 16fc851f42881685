"""Fit the loss that the user chose to a table's target: its task, its domain and its scale."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from losskit._definition.domains import NUMBERS
from losskit._trainable import chosen_loss, losses_for
from losskit._types import Array
from losskit.nn.objectives import Objective
from losskit.tables.encoding import Column, Target
from losskit.tables.labels import Labels
from losskit.tables.table import Table


@dataclass(frozen=True)
class ChosenLoss:
    name: str | None = None
    # In the target's own unit.
    options: Mapping[str, float] = field(default_factory=dict)

    @property
    def needs_numbers(self) -> bool:
        return self.name is not None and self.name not in losses_for("sigmoid", "softmax")

    def objective(self, truth: Column) -> Objective:
        if not isinstance(truth, Labels):
            offered, purpose = losses_for("linear", "exp"), "numbers"
        else:
            offered = losses_for("sigmoid" if len(truth.names) == 2 else "softmax")
            purpose = f"{len(truth.names):,} classes"
        try:
            return Objective.checked(chosen_loss(self.name, offered, purpose), self.options)
        except TypeError as error:
            raise ValueError(f"--loss-option: {error}") from None


def check_domain(objective: Objective, table: Table, column: int, truth: Column) -> None:
    """`truth` has an entry for each of the table's rows."""
    if isinstance(truth, Labels) or not (refused := objective.refuses(truth)).any():
        return
    row, domain, count = int(refused.argmax()), objective.domain, int(refused.sum())
    others = f", as are {count - 1:,} more" * (count > 1)
    raise ValueError(
        f"{table.cell_place(row, column)} is {truth[row]:.10g}, outside the "
        f"{objective.name} loss's {domain}{others}: {domain.hint}. If the value stands for a "
        "missing one, name it with --missing"
    )


def scaled_target(objective: Objective, name: str, numbers: Array) -> Target:
    if objective.loss.definition.output == "exp":
        return Target.for_amounts(name, numbers)
    target = Target.for_numbers(name, numbers)
    # Centring would move targets out of any narrower domain.
    return target if objective.domain == NUMBERS else replace(target, mean=0.0)


def scaled_objective(objective: Objective, target: Target) -> Objective:
    """For the scaled targets that a network trains on."""
    keywords = objective.loss.definition.keywords
    options = {
        name: value / target.scale if keywords[name].rule.has_target_unit else value
        for name, value in objective.options.items()
    }
    return objective._replace(options=options)


def options_in_force(objective: Objective, target: Target) -> dict[str, Any]:
    """In the target's own unit. A classifier's many defaults are left out."""
    defaults = {
        keyword.name: keyword.default * target.scale
        if keyword.rule.has_target_unit
        else keyword.default
        for keyword in (() if target.classes else objective.loss.definition.options)
    }
    return defaults | dict(objective.options)
