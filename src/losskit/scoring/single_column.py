"""Find the one column of labels, of numbers or of a yes/no task, and what it stands for."""

from losskit.scoring.candidates import Column, Request, are_numbers
from losskit.scoring.distributions import are_percentages
from losskit.scoring.names import ANSWERS, names_prediction, splits
from losskit.tables.labels import label_key
from losskit.tables.names import IDENTIFIER_NAME, listed
from losskit.tables.numerals import is_numeral

# As in training: so few whole numbers, with so many rows each, are classes.
MOST_NUMBERED_CLASSES, _ROWS_PER_CLASS = 20, 3
# Fewer rows are no evidence against a column.
_ENOUGH_ROWS = 10


def single_column(columns: dict[int, Column], labels: list[str], request: Request) -> int:
    """The one that its name points to, or else the only one that there is."""
    if request.is_chosen and len(columns) == 1:
        return next(iter(columns))
    found = [key for key in columns if names_prediction(columns[key].name, request.target_name)]
    whole = [key for key in columns if not columns[key].has_fractions]
    matches = {key: columns[key].fraction_among(labels) for key in whole}
    hard = [key for key in whole if matches[key] > 0.5]
    # One column of probabilities says more than labels for two classes, and less for more.
    if len(labels) <= 2:
        found = [key for key in found if key not in hard] or found
    elif hard and _are_whole_or_names(labels):
        found = [key for key in found if key in hard or not columns[key].lies_within(0, 1)]
    found = found or [
        key
        for key, column in columns.items()
        if (matches[key] if column.is_text else not IDENTIFIER_NAME.search(column.name))
    ]
    if len(found) == 1:
        return found[0]
    if not columns:
        raise ValueError("no other column holds numbers: give each prediction a column of its own")
    names = listed([columns[key].name for key in found or columns], 12)
    fault = f"it is not clear which of {names} to score"
    if not (are_numbers(labels) or hard):
        fault = f"the label {labels[0][:80]!r} has no column among {names}"
    raise ValueError(
        f"{fault}: name each class's column after its label, or choose with "
        f"{request.wording.columns}"
    )


def holds_labels(column: Column, labels: list[str], request: Request) -> bool:
    if column.is_text:
        return True
    if request.logits or request.positive is not None:
        return False
    matches = column.fraction_among(labels)
    if len(labels) <= 2 and column.is_hard:
        return matches == 1 or all(label_key(label)[1] in (0, 1) for label in labels)
    if len(labels) <= 2 and (column.lies_within(0, 1) or are_percentages(column.sample)):
        return False
    if request.task or request.spellings == "keep":
        return matches > 0.5 or (are_numbers(labels) and not column.has_fractions)
    if column.has_fractions or matches <= 0.5 or not _are_whole_or_names(labels):
        return False
    if len(labels) <= min(MOST_NUMBERED_CLASSES, len(column.sample) / _ROWS_PER_CLASS):
        return True
    raise ValueError(
        f"{column.name!r} and the true answers are whole numbers, which could be classes or "
        f"amounts: pass {request.wording.classification} or {request.wording.regression}"
    )


def _are_whole_or_names(labels: list[str]) -> bool:
    return all(isinstance(key, str) or key == int(key) for _, key in map(label_key, labels))


def answers(column: Column, labels: list[str], request: Request) -> list[str | None] | None:
    """The classes that one column tells apart, or None if it predicts a number."""
    spelled, named = {label_key(label): label for label in labels}, _class_in(column.name)
    for pair in ANSWERS:
        no, yes = (spelled.get(label_key(answer)) for answer in pair)
        # With the one label 1, prob_2 is the chance of another class.
        is_other = len(labels) == 1 and named is not None and is_numeral(named) and named != "1"
        if (no is not None) + (yes is not None) == len(labels) and not is_other:
            _refuse_confidences(column, labels, request)
            return [no, yes or pair[1]]
    if len(labels) == 1 and named is not None:
        return [None, named]
    like_chances = len(labels) <= 2 and _are_whole_or_names(labels) and column.lies_within(0, 1)
    if are_numbers(labels) and not (request.logits or request.task or like_chances):
        return None
    wording = request.wording
    if len(labels) > 2:
        raise ValueError(
            f"the labels {listed(labels)} have no columns: {column.name!r} alone can tell just two "
            f"classes apart. Name each class's column after it, or choose with {wording.columns}"
        )
    raise ValueError(
        f"{column.name!r} could be for any of the labels {listed(labels)}: name the one it stands "
        f"for with {wording.positive}, or for numbers pass {wording.regression}"
    )


def _class_in(name: str) -> str | None:
    """What follows a word such as p or logit."""
    for prefix, core, suffix in splits(name):
        is_word = core[0].isalnum() and core[-1].isalnum() and suffix in ("", ")")
        if is_word and names_prediction(prefix) and not names_prediction(name):
            return core
    return None


def _refuse_confidences(column: Column, labels: list[str], request: Request) -> None:
    """Some tools save a label, and the probability of that label."""
    is_evident = len(labels) == 2 and len(column.sample) >= _ENOUGH_ROWS
    if is_evident and not (request.logits or request.is_chosen) and column.lies_within(0.5, 1):
        raise ValueError(
            f"{column.name!r} is never below 0.5, so it may be the probability of each row's "
            f"predicted label. Choose the column of those labels with {request.wording.columns}, "
            f"or if this is the chance of one class, name it with {request.wording.positive}"
        )
