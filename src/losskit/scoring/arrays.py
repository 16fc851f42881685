"""Score predictions that are held in Python."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np

from losskit import _checks
from losskit._cpu.launch import Array
from losskit._numpy.arrays import as_array
from losskit.scoring.blocks import Block, Wording
from losskit.scoring.candidates import Column, Request
from losskit.scoring.classes import GAP, Classes
from losskit.scoring.classification import score_classes
from losskit.scoring.columns import choose, described
from losskit.scoring.regression import score_numbers
from losskit.tables.labels import Labels
from losskit.tables.numerals import GAPS

_FIRST_ROWS, _LARGEST_LOOKUP = 1000, 1 << 22
_WORDING = Wording(
    place=lambda row: f"row {row}",
    logits="logits=True",
    positive="positive=",
    columns="a dict of the columns",
    regression="task='regression'",
)


def score(
    predictions: Any,
    labels: Any,
    *,
    classes: Iterable[Any] | None = None,
    logits: bool = False,
    positive: Any = None,
    task: Literal["classification", "regression"] | None = None,
) -> Any:
    """How good predictions are, as `losskit.scoring.ClassScores` or `NumberScores`.

    Args:
        predictions: A column for each class, as an array, a data frame or a dict. Or one column,
            of the chance of a yes, or of numbers.
        labels: The truth for each row. Rows are paired by position, and columns matched by name.
        classes: The class of each column of an array. Without it they are 0, 1, 2 and so on.
            A single column is the chance of the second of two.
        logits: Whether the predictions are logits, and not probabilities.
        positive: The label whose chance a single column gives, if that is not 1, True or yes.
            With a column for each of two classes, the one that average precision is for.
        task: Picked from the labels if not given.

    >>> round(score({"Note": 0.85, "Coral": 0.10, "Algae": 0.05}, "Note").log_loss, 4)
    0.1625
    >>> score([1.0, 2.5], [2.0, 2.5]).mae
    0.5
    """
    if task is not None:
        _checks.choice("task", task, ("classification", "regression"))
    truth = _one_column(labels)
    request = Request(logits, None if positive is None else str(positive), task, True, _WORDING)
    notes: list[str] = []
    if classes is None and hasattr(predictions, "to_frame"):
        predictions = _from_series(predictions, len(truth))
    if isinstance(predictions, Mapping) or hasattr(predictions, "columns"):
        if classes is not None:
            raise ValueError("classes is for arrays: a data frame or dict names its own columns")
        values, known = _from_named(predictions, truth, request, notes)
    else:
        values, known = _from_array(as_array("predictions", predictions), truth, classes, request)
    if known is None:
        block = Block(values, as_array("labels", truth), range(len(truth)))
        return score_numbers([block], _WORDING, notes)
    block = Block(values, _class_numbers(truth, known), range(len(truth)))
    return score_classes([block], known, logits, _WORDING, notes)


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


def _sampled(columns: dict[int, Column], truth: Array) -> tuple[dict[int, Column], list[str]]:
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
    labels = Labels.of([_spelling(label) for label in truth[rows].tolist()], GAPS).present()
    sampled = {n: Column(name, values[rows].astype(float)) for n, (name, values) in columns.items()}
    return sampled, labels or [_spelling(truth[0])]


def _from_series(series: Any, rows: int) -> Any:
    """One row of a data frame is named by its index, and one column by its name."""
    if rows == 1 < len(series) and hasattr(series, "index"):
        return dict(series)
    return {series.name: series} if series.name else series


def _from_named(
    table: Any, truth: Array, request: Request, notes: list[str]
) -> tuple[Array, Classes | None]:
    is_chosen = isinstance(table, Mapping)
    names, columns = list(table if is_chosen else table.columns), {}
    if len(set(names)) < len(names):
        raise ValueError(f"predictions has two columns called {max(names, key=names.count)!r}")
    for number, name in enumerate(names):
        try:
            values = np.atleast_1d(as_array(f"predictions[{name!r}]", table[name]))
        except TypeError:
            # A data frame may hold other things too.
            if is_chosen or _spelling(name) in map(_spelling, truth[:_FIRST_ROWS]):
                raise
            continue
        _check_rows(values.size, truth)
        is_chosen = is_chosen or len(names) == 1
        # It may hold the labels themselves.
        if is_chosen or not np.array_equal(values, truth):
            columns[number] = Column(str(name), values.ravel())
    sampled, labels = _sampled(columns, truth)
    choice = choose(sampled, labels, request._replace(is_chosen=is_chosen))
    notes.append(described(choice, columns, request.logits))
    return np.stack([columns[number].first_values for number in choice.columns]).T, choice.classes


def _from_array(
    values: Array, truth: Array, classes: Iterable[Any] | None, request: Request
) -> tuple[Array, Classes | None]:
    names = None if classes is None else [*map(_spelling, classes)]
    if values.ndim > 2:
        raise ValueError(f"predictions has shape {values.shape}: reshape it to (rows, classes)")
    if values.ndim < 2:
        values = values.reshape((1, -1) if len(truth) == 1 else (-1, 1))
    _check_rows(len(values), truth)
    width = values.shape[1]
    if width == 1 and names is None:
        sample = _sampled({0: Column("predictions", values[:, 0])}, truth)
        return values, choose(*sample, request).classes
    if request.task == "regression" or not width:
        raise ValueError("task='regression' needs a single column of predictions, and no classes=")
    if width == 1 and names and len(names) == 2:
        if request.positive is not None:
            raise ValueError("a single column takes either positive= or classes=")
        return values, Classes([*names], from_one_column=True)
    if names is None and isinstance(truth[0], str):
        raise ValueError(
            f"the label {str(truth[0])!r} has no column: name the columns, in order, with classes="
        )
    if names is not None and (len(names) != width or width == 1):
        raise ValueError(f"classes has {len(names)} name(s), but predictions has {width} column(s)")
    return values, Classes([*(names or map(str, range(width)))], positive=request.positive)


def _spelling(label: Any) -> str:
    return "" if label is None else str(label)


def _class_numbers(truth: Array, classes: Classes) -> Array:
    numbers = _looked_up(truth, classes)
    if numbers.min() < 0:
        row = int((numbers < 0).argmax())
        is_gap = numbers[row] == GAP
        fault = (
            "the label is missing"
            if is_gap
            else classes.refusal(_spelling(truth[row]), _WORDING.regression)
        )
        raise ValueError(f"{_WORDING.place(row)}: {fault}")
    return numbers


def _looked_up(truth: Array, classes: Classes) -> Array:
    if truth.dtype.kind in "biuf":
        low, high = truth.min(), truth.max()
        if -_LARGEST_LOOKUP < float(low) <= float(high) < _LARGEST_LOOKUP:
            whole = truth.astype(np.int64, copy=False)
            if truth.dtype.kind != "f" or np.array_equal(whole, truth):
                offsets = whole - int(low) if low else whole
                table = np.zeros(int(high) - int(low) + 1, np.int64)
                table[offsets] = 1
                present = np.flatnonzero(table)
                spelled = (present + int(low)).astype(bool if truth.dtype == bool else int)
                table[present] = [classes.number(str(label)) for label in spelled.tolist()]
                is_same = np.array_equal(table[present], present)
                return np.ascontiguousarray(offsets) if is_same else table.take(offsets)
    items = truth.tolist()
    found = {label: classes.number(_spelling(label)) for label in dict.fromkeys(items)}
    return np.fromiter(map(found.__getitem__, items), np.int64, len(items))
