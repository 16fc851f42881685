"""Find the rows that repeat one another, which a split must not part."""

import math

import numpy as np

from losskit._types import Array
from losskit.tables.encoding import Column
from losskit.tables.labels import Labels

# A row is commonplace if it makes up this much of the table, and is this much commoner than most.
_COMMON_FRACTION, _COMMON_FACTOR = 0.05, 5
# Numbers with up to this many values are as good as categories.
_FEW_VALUES = 20


def duplicate_groups(inputs: list[Column], target: Column) -> tuple[Array, list[str]]:
    """For each row, the first of the rows from which it must not be parted, and notes on that.

    A copy of a training row is no test, unless new rows will be such copies too: because the row is
    commonplace, as that of an idle machine is, or because the inputs can take only a few values.
    """
    own = np.arange(len(target))
    digests = row_digests([*inputs, target])
    # A plain sort is several times quicker than one that tracks the rows.
    if np.diff(np.sort(digests)).all():
        return own, []
    _, firsts, groups, sizes = np.unique(
        digests, return_index=True, return_inverse=True, return_counts=True
    )
    common = sizes > max(_COMMON_FRACTION * len(own), _COMMON_FACTOR * np.median(sizes))
    if 2 * len(sizes) < len(own) and 4 * len(sizes) >= _combinations(inputs):
        common[:] = True
    leaders, notes = np.where(common[groups], own, firsts[groups]), []
    if copies := np.count_nonzero(leaders != own):
        notes.append(f"{copies:,} row(s) repeat another. Copies stay together when rows are split.")
    if common.any():
        notes.append(
            f"{sizes[common].sum():,} rows are so commonplace that new rows will repeat them, so "
            "their copies fall on both sides of the split."
        )
    return leaders, notes


def row_digests(columns: list[Column]) -> Array:
    digests = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        bits = (column.codes if isinstance(column, Labels) else column + 0.0).view(np.uint64)
        digests = (digests ^ bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        digests ^= digests >> np.uint64(29)
    return digests


def _combinations(columns: list[Column]) -> float:
    """How many different rows the columns' values could make."""

    def values(column: Column) -> float:
        if isinstance(column, Labels):
            return float(np.count_nonzero(column.counts()))
        return float(count) if (count := len(np.unique(column))) <= _FEW_VALUES else math.inf

    return math.prod(map(values, columns))
