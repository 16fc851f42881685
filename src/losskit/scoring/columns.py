"""Decide which columns hold the predictions, and which class each stands for.

The decision rests on the first rows. A later row that does not match raises, with its place.
"""

from typing import NamedTuple

from losskit.scoring.candidates import Column, Request, are_numbers
from losskit.scoring.class_columns import class_columns
from losskit.scoring.classes import Classes
from losskit.scoring.single_column import (
    MOST_NUMBERED_CLASSES,
    answers,
    holds_labels,
    single_column,
)
from losskit.scoring.spellings import Spellings, refuse_doubts, settled_by
from losskit.tables.labels import Labels
from losskit.tables.names import listed


class Choice(NamedTuple):
    # Keys of the columns.
    columns: list[int]
    # What numbers the true labels. None for a task of numbers.
    classes: Classes | Spellings | None
    note: str


def choose(columns: dict[int, Column], truth: Labels, request: Request) -> Choice:
    """`truth` holds the first rows' labels, as written."""
    wording, settled = request.wording, settled_by(request.spellings, truth)
    labels = settled.labels.present() or truth.present()

    def choice(keys: list[int], classes: Classes | Spellings | None, kind: str) -> Choice:
        names = listed([columns[key].name for key in keys], 8)
        return Choice(keys, classes, f"Scored {names} as {kind}.")

    if request.task == "regression":
        columns = {key: column for key, column in columns.items() if not column.is_text}
        if request.logits or request.positive is not None:
            raise ValueError(f"{wording.logits} and {wording.positive} are for classes")
        return choice([single_column(columns, labels, request)], None, "predicted numbers")
    kind, is_exact = "logits" if request.logits else "probabilities", request.spellings == "keep"
    group, unproven = class_columns(columns, labels, request) or ({}, [])
    if not group and request.is_chosen and len(columns) > 1:
        group = {key: column.name for key, column in columns.items()}
    if len(group) > 1:
        classes = Classes([*group.values()], False, request.positive, is_exact, unproven)
        return choice(list(group), classes, kind)

    # No columns show which spellings the model tells apart. Amounts may be written either way.
    if not are_numbers(labels) or len(labels) <= MOST_NUMBERED_CLASSES:
        refuse_doubts(settled, wording)
    column = columns[key := next(iter(group)) if group else single_column(columns, labels, request)]
    if not group and holds_labels(column, labels, request):
        if request.logits or request.positive is not None:
            raise ValueError(
                f"{column.name!r} holds labels: leave out {wording.logits} and {wording.positive}"
            )
        is_guess = not (column.is_text or request.task or is_exact)
        hint = f" (for numbers, pass {wording.regression})" * is_guess
        return choice([key], Spellings(are_whole=is_guess), f"predicted labels{hint}")
    positive = group.get(key) if request.positive is None else request.positive
    names = answers(column, labels, request) if positive is None else [None, positive]
    if names is None:
        return choice([key], None, "predicted numbers")
    return choice([key], Classes(names, True, None, is_exact), f"{kind} of {names[1]!r}")
