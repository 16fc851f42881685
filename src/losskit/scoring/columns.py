"""Decide which columns hold the predictions, and which class each stands for.

The decision rests on the first rows. A later row that belies it is refused, by its place.
"""

from typing import NamedTuple

from losskit.scoring.candidates import Column, Request
from losskit.scoring.classes import Classes
from losskit.scoring.column_groups import best_group, refuse_strangers
from losskit.scoring.single_column import answers, single_column
from losskit.tables.names import listed


class Choice(NamedTuple):
    # Keys of the columns.
    columns: list[int]
    # None for numbers.
    classes: Classes | None


def choose(columns: dict[int, Column], labels: list[str], request: Request) -> Choice:
    """`columns` are those of numbers. `labels` are the different ones in the first rows."""
    if request.task == "regression":
        if request.logits or request.positive is not None:
            wording = request.wording
            raise ValueError(f"{wording.logits} and {wording.positive} are for classes")
        return Choice([single_column(columns, labels, request)], None)
    group = best_group(columns, labels, request)
    if group is None and request.is_chosen and len(columns) > 1:
        group = {key: column.name for key, column in columns.items()}
    if group is not None and len(group) > 1:
        if request.logits and not request.is_chosen:
            refuse_strangers(columns, group, labels, request)
        return Choice(list(group), Classes([*group.values()], positive=request.positive))
    key = single_column(columns, labels, request) if group is None else next(iter(group))
    positive = group[key] if group and request.positive is None else request.positive
    names = [None, positive] if positive is not None else answers(columns[key], labels, request)
    return Choice([key], None if names is None else Classes(names, from_one_column=True))


def described(choice: Choice, columns: dict[int, Column], are_logits: bool) -> str:
    kind = "logits" if are_logits else "probabilities"
    if choice.classes is None:
        kind = "predicted numbers"
    elif choice.classes.from_one_column:
        kind += f" of {choice.classes.names[1]!r}"
    return f"Scored {listed([columns[key].name for key in choice.columns], 8)} as {kind}."
