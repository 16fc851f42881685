"""Score predictions that are held in Python."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import numpy as np

from losskit import _checks
from losskit._numpy.arrays import as_array
from losskit._types import Array
from losskit.scoring.blocks import Block, Wording
from losskit.scoring.candidates import Column, Request
from losskit.scoring.classes import MISSING, Classes
from losskit.scoring.classification import score_classes
from losskit.scoring.columns import choose
from losskit.scoring.labels import score_labels
from losskit.scoring.names import names_prediction
from losskit.scoring.regression import score_numbers
from losskit.scoring.spellings import Spellings
from losskit.tables.labels import Labels
from losskit.tables.numerals import GAPS

_FIRST_ROWS, _LARGEST_LOOKUP = 1000, 1 << 22
# How the missing values of NumPy and pandas are spelled.
_MISSING = frozenset({"", "nan", "<na>"})
_WORDING = Wording(
    place=lambda row: f"row {row}",
    logits="logits=True",
    positive="positive=",
    columns="a dict of the columns",
    regression="task='regression'",
    classification="task='classification'",
    keep="spellings='keep'",
    merge="spellings='merge'",
    missing=lambda _: "leave those rows out",
)


def score(
    predictions: Any,
    labels: Any,
    *,
    classes: Iterable[Any] | None = None,
    logits: bool = False,
    positive: Any = None,
    task: Literal["classification", "regression"] | None = None,
    spellings: Literal["keep", "merge"] | None = None,
) -> Any:
    """Score predictions, as `losskit.scoring.ClassScores`, `LabelScores` or `NumberScores`.

    Args:
        predictions: A column for each class, as an array, a data frame or a dict. Or one column,
            of the chance of a yes, of predicted labels, or of numbers.
        labels: The truth for each row. Rows are paired by position, and columns matched by name.
        classes: The class of each column of an array. Without it they are 0, 1, 2 and so on.
            A single column is the chance of the second of two.
        logits: Whether the predictions are logits, and not probabilities.
        positive: The label whose chance a single column gives, if that is not 1, True or yes.
            With a column for each of two classes, the one that average precision is for.
        task: Picked from the labels if not given.
        spellings: With "keep", a and A are two classes and NA is one. With "merge", similar
            spellings are one class. If not given, rare ones are merged and common ones raise.

    >>> round(score({"Note": 0.85, "Coral": 0.10, "Algae": 0.05}, "Note").log_loss, 4)
    0.1625
    >>> score(["Note", "Note"], ["Note", "Coral"]).classes["Note"].precision
    0.5
    >>> score([1.0, 2.5], [2.0, 2.5]).mae
    0.5
    """
    if task is not None:
        _checks.choice("task", task, ("classification", "regression"))
    if spellings is not None:
        _checks.choice("spellings", spellings, ("keep", "merge"))
    truth, name = _one_column(labels), _spelling(getattr(labels, "name", None))
    positive = None if positive is None else str(positive)
    request = Request(logits, positive, task, spellings, True, name, _WORDING)
    notes: list[str] = []
    if classes is None and hasattr(predictions, "to_frame"):
        predictions = _from_series(predictions, len(truth))
    if isinstance(predictions, Mapping) or hasattr(predictions, "columns"):
        if classes is not None:
            raise ValueError("classes is for arrays: a data frame or dict names its own columns")
        values, known = _from_named(predictions, truth, request, notes)
    else:
        values, known = _from_array(predictions, truth, classes, request, notes)
    if known is None:
        values = as_array("predictions", values)
        block = Block(values, as_array("labels", truth), range(len(truth)))
        return score_numbers([block], _WORDING, notes)
    numbers, places = _class_numbers(truth, known, request, "label"), range(len(truth))
    if isinstance(known, Classes):
        return score_classes([Block(values, numbers, places)], known, request, notes)
    block = Block(
        _class_numbers(values[:, 0], known, request, "prediction")[:, None], numbers, places
    )
    return score_labels([block], known, request, notes, _refuse_missing_labels)


def _one_column(labels: Any) -> Array:
    if isinstance(labels, np.ma.MaskedArray):
        raise TypeError("labels is a masked array, whose mask would be lost: leave those rows out")
    # NumPy is slow to pack a list of strings, and would make a NaN among them "nan".
    is_text = isinstance(labels, list | tuple) and labels and isinstance(labels[0], str)
    truth = np.atleast_1d(np.asarray(labels, object if is_text else None))
    if truth.size != len(truth):
        raise ValueError(
            f"labels has shape {truth.shape}, but must hold one label a row: for one-hot rows, "
            "pass labels.argmax(axis=1)"
        )
    if not len(truth):
        raise ValueError("there are no rows to score")
    return truth.ravel()


def _check_rows(rows: int, truth: Array) -> None:
    if rows != len(truth):
        raise ValueError(f"predictions has {rows:,} row(s), but labels has {len(truth):,}")


def _sample(truth: Array) -> tuple[Array, Labels]:
    """Evenly spaced rows and their labels. Where those are few, rows of others are added."""
    rows = np.arange(0, len(truth), 1 + len(truth) // _FIRST_ROWS)
    if len(rows) < len(truth) and len(seen := set(truth[rows].tolist())) <= 2:
        # pandas' NA cannot be compared, but a set can hold it.
        is_objects = truth.dtype == object
        others = (
            [label not in seen for label in truth]
            if is_objects
            else np.logical_and.reduce([truth != label for label in seen])
        )
        rows = np.append(rows, np.flatnonzero(others)[:_FIRST_ROWS])
    labels = Labels.as_written(_spellings(truth[rows]), _MISSING)
    if not labels.present():
        _refuse_missing_labels(len(rows), 0)
    return rows, labels


def _numbers_or_labels(name: str, given: Any) -> Array:
    """Labels come as an array of objects."""
    try:
        return np.atleast_1d(as_array(name, given))
    except TypeError:
        items = np.atleast_1d(np.asarray(given, object))
        is_text = any(isinstance(item, str) for item in items.flat[:_FIRST_ROWS])
        if not is_text or items.size != len(items) or isinstance(given, np.ma.MaskedArray):
            raise
        return items


def _column(name: str, values: Array, rows: Array) -> Column:
    if values.dtype == object:
        return Column(name, np.array(_spellings(values[rows]), object))
    return Column.of_numbers(name, values, rows)


def _from_series(series: Any, rows: int) -> Any:
    """One row of a data frame is named by its index, and one column by its name."""
    if rows == 1 < len(series) and hasattr(series, "index"):
        return dict(series)
    return {series.name: series} if series.name else series


def _from_named(
    table: Any, truth: Array, request: Request, notes: list[str]
) -> tuple[Array, Classes | Spellings | None]:
    names = list(table if isinstance(table, Mapping) else table.columns)
    if len(set(names)) < len(names):
        raise ValueError(f"predictions has two columns called {max(names, key=names.count)!r}")
    is_chosen, (rows, labels) = isinstance(table, Mapping) or len(names) == 1, _sample(truth)
    arrays, columns = {}, {}
    for key, name in enumerate(names):
        is_class = _spelling(name) in labels.names or (is_chosen and len(names) > 1)
        read = as_array if is_class else _numbers_or_labels
        try:
            values = np.atleast_1d(read(f"predictions[{name!r}]", table[name]))
        except TypeError:
            # A data frame may hold other things too.
            if is_chosen or is_class:
                raise
            continue
        _check_rows(values.size, truth)
        arrays[key] = values = values.ravel()
        # It may hold the labels themselves.
        is_truth = str(name) == request.target_name or not names_prediction(str(name))
        if is_chosen or not (is_truth and _are_equal(values, truth)):
            columns[key] = _column(str(name), values, rows)
    keys, classes, note = choose(columns, labels, request._replace(is_chosen=is_chosen))
    notes.append(note)
    return np.stack([arrays[key] for key in keys]).T, classes


def _are_equal(values: Array, truth: Array) -> bool:
    if values.dtype != object and truth.dtype != object:
        return np.array_equal(values, truth)
    pairs = zip(values, truth, strict=True)
    return all(_spelling(value) == _spelling(label) for value, label in pairs)


def _from_array(
    given: Any, truth: Array, classes: Iterable[Any] | None, request: Request, notes: list[str]
) -> tuple[Array, Classes | Spellings | None]:
    names = None if classes is None else [*map(_spelling, classes)]
    values = (_numbers_or_labels if names is None else as_array)("predictions", given)
    if values.ndim > 2:
        raise ValueError(f"predictions has shape {values.shape}: reshape it to (rows, classes)")
    if values.ndim < 2:
        values = values.reshape((1, -1) if len(truth) == 1 and values.dtype != object else (-1, 1))
    _check_rows(len(values), truth)
    width = values.shape[1]
    if width == 1 and names is None:
        rows, labels = _sample(truth)
        _, known, note = choose({0: _column("predictions", values[:, 0], rows)}, labels, request)
        notes += [note] * isinstance(known, Spellings)
        return values, known
    if request.task == "regression" or not width:
        raise ValueError("task='regression' needs a single column of predictions, and no classes=")
    is_exact = request.spellings == "keep"
    if width == 1 and names and len(names) == 2:
        if request.positive is not None:
            raise ValueError("a single column takes either positive= or classes=")
        return values, Classes(names, True, is_exact)
    if names is None and isinstance(truth[0], str):
        raise ValueError(
            f"the label {str(truth[0])!r} has no column: name the columns, in order, with classes="
        )
    if names is not None and (len(names) != width or width == 1):
        raise ValueError(f"classes has {len(names)} name(s), but predictions has {width} column(s)")
    return values, Classes(names or [*map(str, range(width))], False, is_exact)


def _spelling(label: Any) -> str:
    return "" if label is None else str(label)


def _spellings(labels: Array) -> list[str]:
    return [*map(_spelling, labels.tolist())]


def _refuse_missing_labels(_rows: int, first: int) -> None:
    raise ValueError(f"{_WORDING.place(first)}: the label is missing")


def _class_numbers(
    labels: Array, classes: Classes | Spellings, request: Request, what: str
) -> Array:
    missing = _MISSING if request.spellings == "keep" else GAPS

    def number(label: Any) -> int:
        is_absent = not isinstance(label, str) and _spelling(label).lower() in _MISSING
        return MISSING if is_absent else classes.number(_spelling(label), missing)

    numbers = _looked_up(labels, number)
    if numbers.min() < 0:
        row = int((numbers < 0).argmax())
        fault = (
            f"the {what} is missing"
            if numbers[row] == MISSING
            else classes.refusal(_spelling(labels[row]), _WORDING)
        )
        raise ValueError(f"{_WORDING.place(row)}: {fault}")
    return numbers


def _looked_up(truth: Array, number: Callable[[Any], int]) -> Array:
    if truth.dtype.kind in "biuf":
        low, high = truth.min(), truth.max()
        if -_LARGEST_LOOKUP < float(low) <= float(high) < _LARGEST_LOOKUP:
            whole = truth.astype(np.int64, copy=False)
            if truth.dtype.kind != "f" or np.array_equal(whole, truth):
                offsets = whole - int(low) if low else whole
                table = np.zeros(int(high) - int(low) + 1, np.int64)
                table[offsets if len(table) > 2 else slice(None)] = 1
                present = np.flatnonzero(table)
                spelled = (present + int(low)).astype(bool if truth.dtype == bool else int)
                table[present] = [*map(number, spelled.tolist())]
                is_same = np.array_equal(table[present], present)
                return np.ascontiguousarray(offsets) if is_same else table.take(offsets)
    items = truth.tolist()
    found = {label: number(label) for label in dict.fromkeys(items)}
    return np.fromiter(map(found.__getitem__, items), np.int64, len(items))
