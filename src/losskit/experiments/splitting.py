"""Three ways to set rows aside: at random, in stretches and in groups.

Each takes row numbers and answers with an array that has an entry for each of them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from losskit._types import Array

# The most blocks that an interval is estimated from. A log has fewer, since only long stretches
# are nearly independent.
_MOST_BLOCKS, _LOG_BLOCKS = 30, 5
# One stretch at the end may miss whatever the machine does in the rest of the log.
_STRETCHES_ASIDE = 3
# With fewer groups than this, one of them is too large a part to set aside for early stopping.
_FEWEST_GROUPS_TO_STOP_ON = 5
_FEWEST_ROWS_TO_SCORE_A_CLASS = 3


class Splitter(Protocol):
    def aside(self, rows: Array, fraction: float) -> Array:
        """A mask of about this fraction of the rows."""

    def validation(self, rows: Array, fraction: float) -> Array:
        """The same, for early stopping."""

    def folds(self, rows: Array, count: int) -> Array:
        """The fold that holds each row out, or -1 if none does."""

    def blocks(self, rows: Array) -> Array:
        """For each row, the number of its block. Blocks are as good as independent."""


@dataclass(frozen=True)
class _Units:
    """Sets of rows that stay together, shuffled and then sorted by class."""

    order: Array
    # For each row, its unit.
    of_rows: Array
    # These two follow `order`.
    sizes: Array
    strata: Array

    @classmethod
    def shuffled(cls, keys: Array, strata: Array, random: np.random.Generator) -> "_Units":
        counts = np.bincount(keys)
        of_rows, sizes = (np.cumsum(counts > 0) - 1)[keys], counts[counts > 0]
        own_strata = np.empty(len(sizes), np.int16)
        own_strata[of_rows] = strata
        shuffled = random.permutation(len(sizes))
        order = shuffled[np.argsort(own_strata[shuffled], kind="stable")]
        return cls(order, of_rows, sizes[order], own_strata[order])

    def by_row(self, values: Array) -> Array:
        by_unit = np.empty_like(values)
        by_unit[self.order] = values
        return by_unit[self.of_rows]


@dataclass(frozen=True)
class AtRandom:
    # For each row of the table: the first of its copies, and its class (0 for a number).
    leaders: Array
    strata: Array
    random: np.random.Generator

    def aside(self, rows: Array, fraction: float) -> Array:
        """Each class is split alike, and keeps at least one row."""
        units = self._units(rows)
        sizes, strata = units.sizes, units.strata
        totals = np.bincount(strata, sizes)
        # Rows of the same class, up to and including each unit.
        so_far = np.cumsum(sizes) - (np.cumsum(totals) - totals)[strata]
        is_early = so_far - sizes / 2 < fraction * totals[strata]
        return units.by_row(is_early & (so_far < totals[strata]))

    validation = aside

    def folds(self, rows: Array, count: int) -> Array:
        units = self._units(rows)
        is_scored = np.bincount(units.strata)[units.strata] >= _FEWEST_ROWS_TO_SCORE_A_CLASS
        return units.by_row(np.where(is_scored, np.arange(len(is_scored)) % count, -1))

    def blocks(self, rows: Array) -> Array:
        units = _Units.shuffled(self.leaders[rows], np.zeros(len(rows), int), self.random)
        return units.by_row(np.arange(len(units.sizes)) % _MOST_BLOCKS)

    def _units(self, rows: Array) -> _Units:
        return _Units.shuffled(self.leaders[rows], self.strata[rows], self.random)


@dataclass(frozen=True)
class InStretches:
    # For each row of the table: its place in time, and its recording. Each recording is cut alike.
    times: Array
    recordings: Array
    # Rows further apart than this fraction of the log have unrelated targets.
    memory: float

    def aside(self, rows: Array, fraction: float) -> Array:
        return self._progress(rows) * _STRETCHES_ASIDE % 1 >= 1 - fraction

    validation = aside

    def folds(self, rows: Array, count: int) -> Array:
        return (self._progress(rows) * count).astype(int)

    def blocks(self, rows: Array) -> Array:
        return self.folds(rows, _LOG_BLOCKS)

    def buffer(self, is_held: Array, is_fold: bool) -> Array:
        """The rows that lie so near a held-out stretch that they would give its targets away.

        They are at most half as many as the held-out rows.
        """
        progress, ends = self._whole_progress, 2 if is_fold else 2 * _STRETCHES_ASIDE
        held, width = np.sort(progress[is_held]), min(self.memory, is_held.mean() / (2 * ends))
        is_near = held.searchsorted(progress + width) > held.searchsorted(progress - width)
        return is_near & ~is_held

    @cached_property
    def _whole_progress(self) -> Array:
        return self._progress(np.arange(len(self.times)))

    def _progress(self, rows: Array) -> Array:
        """How far through its recording each row lies, from 0 to below 1."""
        recordings = self.recordings[rows]
        keys = recordings * len(self.times) + self.times[rows]
        sizes = np.bincount(recordings)
        is_in_order = (keys[1:] > keys[:-1]).all()
        ranks = np.arange(len(keys)) if is_in_order else np.sort(keys).searchsorted(keys)
        earlier = ranks - (np.cumsum(sizes) - sizes)[recordings]
        progress: Array = earlier / sizes[recordings]
        return progress


@dataclass(frozen=True)
class InGroups:
    # For each row of the table: its group, and its class (0 for a number).
    groups: Array
    strata: Array
    random: np.random.Generator
    # How to split the rows of too few groups.
    within: Splitter

    def aside(self, rows: Array, fraction: float) -> Array:
        count = max(2, round(1 / min(fraction, 1 - fraction)))
        units = self._units(rows)
        if len(units.sizes) > 2 * count:
            # Evenly spaced along the classes, and so in proportion to them.
            quota = np.floor(np.arange(len(units.sizes) + 1) * fraction + 0.5)
            return units.by_row(np.diff(quota) > 0)
        order = self.random.permutation(len(units.sizes))
        misses = np.abs(np.cumsum(units.sizes[order])[:-1] - fraction * len(rows))
        return units.by_row(np.isin(np.arange(len(order)), order[: misses.argmin() + 1]))

    def validation(self, rows: Array, fraction: float) -> Array:
        if self.count(rows) < _FEWEST_GROUPS_TO_STOP_ON:
            return self.within.validation(rows, fraction)
        return self.aside(rows, fraction)

    def folds(self, rows: Array, count: int) -> Array:
        """Groups are dealt out class by class, the largest first."""
        units = self._units(rows)
        turns = np.argsort(np.lexsort((-units.sizes, units.strata)))
        return units.by_row(turns % count)

    def blocks(self, rows: Array) -> Array:
        return self.folds(rows, _MOST_BLOCKS) if self.count(rows) > 1 else self.within.blocks(rows)

    def count(self, rows: Array) -> int:
        return int(np.count_nonzero(np.bincount(self.groups[rows])))

    def _units(self, rows: Array) -> _Units:
        """A group counts under the rarest class that it holds."""
        groups, strata = self.groups[rows], self.strata[rows]
        rarity = np.argsort(np.argsort(np.bincount(strata)))
        rarest = np.full(groups.max() + 1, len(rarity))
        np.minimum.at(rarest, groups, rarity[strata])
        return _Units.shuffled(groups, rarest[groups], self.random)
