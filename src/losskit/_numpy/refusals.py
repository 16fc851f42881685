"""Put into words why a kernel refused its input."""

from typing import Any

import numpy as np

from losskit._definition.domains import Domain
from losskit._numpy.arrays import entry
from losskit._types import Array

Position = tuple[Any, ...]


def first_nan(marks: Array) -> Position:
    return tuple(map(int, np.unravel_index(np.isnan(marks).argmax(), marks.shape)))


def refuse_outside(name: str, array: Array, position: Position, domain: Domain) -> None:
    """Raise if the entry at `position` is outside the domain."""
    if domain.excludes(value := array[position]):
        raise ValueError(f"{entry(name, position)} is {value!s}, outside {domain}: {domain.hint}")


def refuse_distribution(
    name: str, array: Array, sample: Position, axis: int, tolerance: float, domain: Domain
) -> None:
    """Raise if the sample's row is no distribution."""

    def at(class_number: Any) -> Position:
        return (*sample[:axis], class_number, *sample[axis:])

    row = array[at(slice(None))]
    refuse_outside(name, array, at(int(domain.excludes(row).argmax())), domain)
    total = row.sum(dtype=np.float64)
    if abs(total - 1) > tolerance:
        raise ValueError(f"{entry(name, at(':'))} adds up to {total:.6g}, not 1: {domain.hint}")


def refuse_label(labels: Array, sample: Position, classes: int) -> None:
    """Raise if the sample's label is no class."""
    label = labels[sample].item()
    if 0 <= label < classes and label % 1 == 0:
        return
    if label != label:
        hint = "give samples without a label a weight of 0"
    elif classes == 1:
        hint = "for one logit a sample, use binary_cross_entropy_with_logits"
    elif label == classes:
        hint = "classes are numbered from 0"
    elif label % 1 != 0:
        hint = "a soft target needs the prediction's shape"
    else:
        hint = f"to skip such samples, pass ignore_index={label:.0f}"
    raise ValueError(
        f"{entry('target', sample)} is {labels[sample]!s}, but the prediction has classes 0 to "
        f"{classes - 1}: {hint}"
    )
