"""Set rows aside, so that what is measured on them is honest."""

import math

import numpy as np

from losskit._cpu.launch import Array
from losskit.tables.encoding import Column
from losskit.tables.labels import Labels

# A row is commonplace if it makes up this much of the table, and is this much commoner than most.
_COMMON_SHARE, _COMMON_FACTOR = 0.05, 5
# Numbers with up to this many values are as good as categories.
_FEW_VALUES = 20


def duplicate_groups(inputs: list[Column], target: Column) -> tuple[Array, list[str]]:
    """For each row, the first of the rows from which it must not be parted, and notes on that.

    A copy of a training row is no test, unless new rows will be such copies too: because the row is
    commonplace, as that of an idle machine is, or because the inputs can take only a few values.
    """
    own = np.arange(len(target))
    _, firsts, groups, sizes = np.unique(
        _digests([*inputs, target]), return_index=True, return_inverse=True, return_counts=True
    )
    common = sizes > max(_COMMON_SHARE * len(own), _COMMON_FACTOR * np.median(sizes))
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


def _digests(columns: list[Column]) -> Array:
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


def split(
    rows: Array, groups: Array, target: Column, fraction: float, random: np.random.Generator
) -> tuple[Array, Array]:
    """The rows kept and those set aside. Each class is split alike, and keeps at least one row."""
    _, firsts, membership, sizes = np.unique(
        groups[rows], return_index=True, return_inverse=True, return_counts=True
    )
    strata = target.codes[rows[firsts]] if isinstance(target, Labels) else np.zeros(len(sizes), int)
    shuffled = random.permutation(len(sizes))
    order = shuffled[np.argsort(strata[shuffled], kind="stable")]
    strata, sizes = strata[order], sizes[order]
    totals = np.bincount(strata, sizes)
    # Rows of the same class, up to and including each group.
    so_far = np.cumsum(sizes) - (np.cumsum(totals) - totals)[strata]
    aside = np.empty(len(order), bool)
    aside[order] = (so_far - sizes / 2 < fraction * totals[strata]) & (so_far < totals[strata])
    return rows[~aside[membership]], rows[aside[membership]]
