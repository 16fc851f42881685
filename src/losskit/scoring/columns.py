"""Decide which columns hold the predictions, and which class each stands for.

The decision rests on the first rows. A later row that does not match raises, with its place.
"""

from losskit.scoring.candidates import Column, Request, Truth
from losskit.scoring.class_columns import class_columns, unproven_logits
from losskit.scoring.classes import Classes
from losskit.scoring.single_column import answers, holds_labels, single_column
from losskit.scoring.spellings import Spellings, settled_by
from losskit.tables.labels import Labels
from losskit.tables.names import listed


def choose(
    columns: dict[int, Column], written: Labels, request: Request
) -> tuple[list[int], Classes | Spellings | None, str]:
    """The columns' keys, what numbers the labels (None for a task of numbers), and a note."""
    wording, settled = request.wording, settled_by(request.spellings, written)
    truth, is_exact = (
        Truth(settled.labels.present() or written.present()),
        request.spellings == "keep",
    )
    kind = "logits" if request.logits else "probabilities"
    is_regression = request.task == "regression"
    group = {} if is_regression else class_columns(columns, truth, request)
    if not (group or is_regression) and request.is_chosen and len(columns) > 1:
        group = {key: column.name for key, column in columns.items()}
    keys = list(group) or [single_column(columns, truth, request)]
    column, note = columns[keys[0]], f"Scored {listed([columns[key].name for key in keys], 8)} as"
    if len(keys) > 1:
        is_guess = request.logits and not request.is_chosen
        unproven = unproven_logits(columns, group) if is_guess else []
        return keys, Classes([*group.values()], False, is_exact, unproven), f"{note} {kind}."

    # No columns show which spellings the model tells apart. Amounts may be written either way.
    if not is_regression and (truth.are_few or not truth.are_numbers):
        settled.refuse_doubts("the target", wording.keep, wording.merge, wording.missing)
    are_labels = not (group or is_regression) and holds_labels(column, truth, request)
    if (is_regression or are_labels) and (request.logits or request.positive is not None):
        raise ValueError(f"{wording.logits} and {wording.positive} are for classes' probabilities")
    if are_labels:
        is_guess = not (column.is_text or request.task or is_exact)
        hint = f" (for numbers, pass {wording.regression})" * is_guess
        return keys, Spellings(are_whole=is_guess), f"{note} predicted labels{hint}."
    positive = group.get(keys[0]) if request.positive is None else request.positive
    names = (
        None if is_regression else [None, positive] if positive else answers(column, truth, request)
    )
    if names is None:
        return keys, None, f"{note} predicted numbers."
    return keys, Classes(names, True, is_exact), f"{note} {kind} of {names[1]!r}."
