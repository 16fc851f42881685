"""Set rows aside, so that what is measured on them is honest."""

import numpy as np

from losskit._cpu.launch import Array
from losskit.tables.encoding import Column
from losskit.tables.labels import Labels


def duplicate_groups(columns: list[Column]) -> Array:
    """For each row, the first of the rows from which it must not be parted.

    A copy of a training row is no test. But where most rows have copies, the inputs can take only
    a few values, and new rows will repeat them too.
    """
    digests = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        bits = (column.codes if isinstance(column, Labels) else column + 0.0).view(np.uint64)
        digests = (digests ^ bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        digests ^= digests >> np.uint64(29)
    distinct, firsts, groups = np.unique(digests, return_index=True, return_inverse=True)
    combinations = np.prod([float(_distinct_count(column)) for column in columns[:-1][:30]])
    repeats_by_chance = 2 * len(distinct) < len(groups) and combinations < 10 * len(groups)
    return np.arange(len(groups)) if repeats_by_chance else firsts[groups]


def _distinct_count(column: Column) -> int:
    return len(np.unique((column.codes if isinstance(column, Labels) else column)[:5000]))


def split(
    rows: Array, groups: Array, target: Column, fraction: float, random: np.random.Generator
) -> tuple[Array, Array]:
    """The rows kept and those set aside. Each class is split alike, and keeps at least one row."""
    _, firsts, membership = np.unique(groups[rows], return_index=True, return_inverse=True)
    strata = (
        target.codes[rows[firsts]] if isinstance(target, Labels) else np.zeros(len(firsts), int)
    )
    shuffled = random.permutation(len(firsts))
    order = shuffled[np.argsort(strata[shuffled], kind="stable")]
    sizes = np.bincount(strata)
    quotas = np.minimum(np.round(sizes * fraction), sizes - 1)
    ranks = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[strata[order]]
    aside = np.empty(len(order), bool)
    aside[order] = ranks < quotas[strata[order]]
    return rows[~aside[membership]], rows[aside[membership]]
