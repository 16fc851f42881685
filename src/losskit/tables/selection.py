"""Choose the columns and rows of a table that a network learns from."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from losskit._types import Array
from losskit.tables.drift import drifting
from losskit.tables.encoding import Column
from losskit.tables.glitches import foretell_target, make_up_category, recur, wild_cells
from losskit.tables.labels import Labels
from losskit.tables.roles import (
    Role,
    SpellingRule,
    chosen_columns,
    input_role,
    number_role,
    target_values,
)
from losskit.tables.table import Table

# Past this share of the rows, an input's glitches become missing values and their rows stay.
_MOST_GLITCHED_ROWS = 0.1
_MOST_NAMED = 10


@dataclass(frozen=True)
class Choices:
    """What the user has said about the columns."""

    target: str
    task: str | None = None
    columns: Sequence[str] = ()
    drop: Sequence[str] = ()
    categories: Sequence[str] = ()
    include: Sequence[str] = ()
    keep_labels: Sequence[str] = ()
    merge_labels: Sequence[str] = ()
    keep_outliers: Sequence[str] = ()


class Selection(NamedTuple):
    target_column: int
    truth: Column
    task_reason: str
    # For every column but the target.
    roles: dict[int, Role]


def select(table: Table, choices: Choices) -> Selection:
    """Rows with no target or with a glitch are left out of the table, and notes added to it."""
    target = table.column(choices.target)
    chosen, dropped, categories, included, trusted = (
        chosen_columns(table, given)
        for given in (
            choices.columns,
            choices.drop,
            choices.categories,
            choices.include,
            choices.keep_outliers,
        )
    )
    rules = _spelling_rules(table, choices)
    truth, reason = target_values(table, target, choices.task, rules.get(target))
    wanted, roles = chosen | categories | included, {}
    for n, name in enumerate(table.names):
        if n in dropped or (chosen and n not in wanted):
            roles[n] = Role(name, None, "as asked")
        elif n != target:
            roles[n] = input_role(table, n, n in wanted, n in categories, rules.get(n))
    roles.pop(target, None)

    selection = Selection(target, truth, "as asked" if choices.task else reason, roles)
    selection = _without_drift(table, _without_glitches(table, selection, trusted), wanted)
    _check_inputs(table, selection)
    return selection


def _spelling_rules(table: Table, choices: Choices) -> dict[int, SpellingRule]:
    kept, merged = (chosen_columns(table, c) for c in (choices.keep_labels, choices.merge_labels))
    if both := kept & merged:
        name = table.names[min(both)]
        raise ValueError(f"{name!r} is under both --keep-labels and --merge-labels: choose one")
    return {n: "keep" if n in kept else "merge" for n in kept | merged}


def _numbers(roles: dict[int, Role]) -> dict[int, Array]:
    return {n: role.values for n, role in roles.items() if isinstance(role.values, np.ndarray)}


def _without_glitches(table: Table, selection: Selection, trusted: set[int]) -> Selection:
    """Held-out rows go too: exported code refuses such readings, so they have no score."""
    target, truth, _, roles = selection
    numbers = _numbers(roles) | ({} if isinstance(truth, Labels) else {target: truth})
    found = {n: wild_cells(values) for n, values in numbers.items() if n not in trusted}
    glitches = {n: wild for n, wild in found.items() if wild.any()}
    for n in [*glitches]:
        if why := _why_real(n, found, numbers[n], selection):
            table.notes.append(
                f"Kept values far from the rest of their column, since they {why}: "
                f"{_described(table, {n: glitches.pop(n)})}. If they are glitches, "
                "mark them with --missing."
            )
    wild_target = glitches.get(target, np.zeros(len(table), bool))
    if not glitches:
        return selection
    rows = np.logical_or.reduce([*glitches.values()])
    cause = (
        f"{np.count_nonzero(rows):,} row(s) with a glitch, a value far from the rest of its column"
    )
    outcome = f"Left out {cause}"
    if not _can_spare(rows, truth):
        outcome, rows = f"Took a value as missing in {cause}", wild_target
    table.notes.append(
        f"{outcome}: {_described(table, glitches)}. "
        "If such values are real, pass --keep-outliers with their columns."
    )
    if target in glitches:
        table.notes.append(
            f"No score counts those values of {table.names[target]!r}. If they are real and cannot "
            f"be foreseen, the RMSE is at least {_least_rmse(numbers[target], wild_target):,.6g}."
        )
    table.leave_out(rows, None)

    def cleaned(n: int, role: Role) -> Role:
        if not isinstance(role.values, np.ndarray):
            return role if role.values is None else role._replace(values=role.values[~rows])
        return number_role(role.name, np.where(glitches.get(n, False), np.nan, role.values)[~rows])

    roles = {n: cleaned(n, role) for n, role in roles.items()}
    return selection._replace(truth=truth[~rows], roles=roles)


def _why_real(column: int, found: dict[int, Array], numbers: Array, selection: Selection) -> str:
    """Empty if nothing speaks for the column's far values."""
    wild, target = found[column], selection.target_column
    for name, values, _ in selection.roles.values():
        if isinstance(values, Labels) and make_up_category(wild, numbers, values):
            return f"go with a category of {name!r}"
    # A row that is wild in both an input and the target is broken as a whole.
    if column == target:
        return "keep coming back" * recur(wild & (np.sum([*found.values()], axis=0) == 1))
    if target in found and found[target][wild].any():
        return ""
    return "go with certain outcomes" * foretell_target(wild, selection.truth)


def _least_rmse(truth: Array, wild: Array) -> float:
    """Of predictions that stay within the range of the other targets."""
    misses = truth[wild] - truth[wild].clip(truth[~wild].min(), truth[~wild].max())
    return float(np.hypot.reduce(np.abs(misses)) / np.sqrt(len(truth)))


def _can_spare(rows: Array, truth: Column) -> bool:
    if isinstance(truth, Labels) and np.any(2 * truth[rows].counts() > truth.counts()):
        return False
    return bool(rows.mean() <= _MOST_GLITCHED_ROWS)


def _described(table: Table, wild: dict[int, Array]) -> str:
    def line(row: int) -> str:
        first, *others = (n for n, cells in wild.items() if cells[row])
        more = f", and {len(others):,} more" if others else ""
        value = table.numbers(first)[row]
        return f"{table.place(row)} ({table.names[first]!r} is {value:.10g}{more})"

    rows = np.flatnonzero(np.logical_or.reduce([*wild.values()])).tolist()
    more = f" and {len(rows) - _MOST_NAMED:,} more" if len(rows) > _MOST_NAMED else ""
    return ", ".join(map(line, rows[:_MOST_NAMED])) + more


def _without_drift(table: Table, selection: Selection, wanted: set[int]) -> Selection:
    roles = selection.roles
    has_timestamp = any(role.is_clock and _is_in_order(table.texts(n)) for n, role in roles.items())
    found = drifting(_numbers(roles), table.names, selection.truth, has_timestamp, len(table.files))
    left_out = {n: Role(roles[n].name, None, why) for n, why in found.items() if n not in wanted}
    if not left_out or all(role.values is None for role in (roles | left_out).values()):
        # With nothing else to learn from, a rising column is the x of a curve.
        return selection
    names = ", ".join(repr(role.name) for role in left_out.values())
    table.notes.append(
        f"Left out what only drifts with time or counts rows: {names}. "
        "To learn from such a column, pass --include with its name."
    )
    return selection._replace(roles=roles | left_out)


def _is_in_order(times: list[str]) -> bool:
    """As text, since most steps of any way to write a time change only its later digits."""
    rises, falls = (sum(map(compare, times, times[1:])) for compare in (operator.lt, operator.gt))
    return abs(rises - falls) > (rises + falls) / 2


def _check_inputs(table: Table, selection: Selection) -> None:
    roles = list(selection.roles.values())
    used = [role.name for role in roles if role.values is not None]
    if not used:
        reasons = "; ".join(f"{role.name!r}: {role.reason}" for role in roles[:5])
        hint = f" ({reasons}): name some with --columns" if roles else ": is --separator needed?"
        raise ValueError(f"{table.path} has no column to learn from{hint}")
