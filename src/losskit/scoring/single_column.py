"""Find the one column of labels, of numbers or of a yes/no task, and what it stands for."""

import re

from losskit.scoring.candidates import Column, Request, Truth
from losskit.scoring.distributions import are_percentages
from losskit.scoring.names import ANSWERS, names_prediction
from losskit.tables.labels import label_key
from losskit.tables.names import IDENTIFIER_NAME, listed

_CLASS_IN_NAME = re.compile(r"(?:p|prob[a-z]*|logit)[ _.(]+(.+?)\)?", re.IGNORECASE)
_ROWS_PER_CLASS, _ENOUGH_ROWS = 3, 10


def single_column(columns: dict[int, Column], truth: Truth, request: Request) -> int:
    """The one that its name points to, or else the only one that there is."""
    found = [key for key in columns if names_prediction(columns[key].name, request.target_name)]
    # One column of probabilities says more than labels for two classes, and less for more.
    if truth.is_binary:
        found = [key for key in found if columns[key].has_fractions] or found
    elif truth.is_discrete:
        found = [key for key in found if not columns[key].lies_within(0, 1)]
    found = found or [
        key
        for key, column in columns.items()
        if request.is_chosen
        or (truth.includes(column) if column.is_text else not IDENTIFIER_NAME.search(column.name))
    ]
    if len(found) == 1:
        return found[0]
    names = listed([columns[key].name for key in found or columns], 12) or "the other columns"
    fault = (
        f"it is not clear which of {names} to score" if found else f"no prediction is in {names}"
    )
    if not truth.are_numbers:
        fault = f"the label {truth.labels[0][:80]!r} has no column among {names}"
    hint = f"name each class's column after its label, or choose with {request.wording.columns}"
    raise ValueError(f"{fault}: {hint}")


def holds_labels(column: Column, truth: Truth, request: Request) -> bool:
    if column.is_text or request.logits or request.positive is not None:
        return column.is_text and (truth.is_discrete or request.task is not None)
    if truth.is_binary and (column.lies_within(0, 1) or are_percentages(column.sample)):
        are_digits = all(label_key(label)[1] in (0, 1) for label in truth.labels)
        return column.is_hard and (are_digits or truth.includes(column, 1))
    if request.task or request.spellings == "keep":
        return (truth.are_numbers and not column.has_fractions) or truth.includes(column)
    if column.has_fractions or not (truth.is_discrete and truth.includes(column)):
        return False
    if truth.are_few and _ROWS_PER_CLASS * len(truth.labels) <= len(column.sample):
        return True
    raise ValueError(
        f"{column.name!r} and the true answers are whole numbers, which could be classes or "
        f"amounts: pass {request.wording.classification} or {request.wording.regression}"
    )


def answers(column: Column, truth: Truth, request: Request) -> list[str | None] | None:
    """The classes that one column tells apart, or None if it predicts a number."""
    labels, wording = truth.labels, request.wording
    named = _CLASS_IN_NAME.fullmatch(column.name) if len(labels) == 1 else None
    spelled = {label_key(label): label for label in labels} if truth.is_binary else {}
    # With the one label 1, prob_churn is its chance, and prob_2 that of another class.
    for pair in () if named and named[1].isdecimal() and named[1] != "1" else ANSWERS:
        no, yes = (spelled.get(label_key(answer)) for answer in pair)
        if (no is not None) + (yes is not None) < len(labels):
            continue
        is_evident = no and yes and len(column.sample) >= _ENOUGH_ROWS
        if is_evident and not (request.logits or request.is_chosen) and column.lies_within(0.5, 1):
            raise ValueError(
                f"{column.name!r} is never below 0.5, so it may be the probability of each row's "
                f"predicted label. Choose those with {wording.columns}, or pass {wording.positive}"
            )
        return [no, yes or pair[1]]
    if named:
        return [None, named[1]]
    like_chances = truth.is_binary and truth.is_discrete and column.lies_within(0, 1)
    if truth.are_numbers and not (request.logits or request.task or like_chances):
        return None
    hint = f"name the one it stands for with {wording.positive}, or pass {wording.regression}"
    if not truth.is_binary:
        hint = f"it can tell just two classes apart. Choose the columns with {wording.columns}"
    raise ValueError(f"{column.name!r} could be for any of the labels {listed(labels)}: {hint}")
