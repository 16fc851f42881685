"""A few samples, and sweeps over their classes."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from losskit._cpu.classwise.job import ClassJob
from losskit._cpu.simd.control import Variable
from losskit._cpu.simd.pointer import Pointer, first_lanes, shifted
from losskit._cpu.simd.vector import Vector, as_vector, at_least, select

Terms: TypeAlias = list[Vector]
Step: TypeAlias = Callable[["Place"], Terms]


class Combination(NamedTuple):
    identity: float
    combine: Callable[[Vector, Vector], Vector]


SUM = Combination(0.0, Vector.__add__)
# NaN terms are passed over.
MAXIMUM = Combination(-math.inf, at_least)


class Arrays(NamedTuple):
    """The arrays that have an entry for each class of each sample."""

    prediction: Any
    targets: Any
    output: Any

    @staticmethod
    def of(job: ClassJob) -> Arrays:
        return Arrays(job.prediction, job.targets, job.per_class)

    def at(self, offset: Vector) -> Arrays:
        return Arrays(*(shifted(array, offset) for array in self))


class Memo(NamedTuple):
    """Room for values that one sweep keeps for later ones, in slots that lie `pitch` apart."""

    start: Pointer
    pitch: Vector

    def at(self, offset: Vector) -> Memo:
        return Memo(self.start + offset, self.pitch)

    def slot(self, number: int) -> Pointer:
        return self.start + number * self.pitch


@dataclass
class Place:
    """One vector of a sweep: some classes of one sample, or one class of some samples."""

    tile: Tile
    arrays: Arrays
    count: Vector | None
    class_number: Vector
    class_weight: Callable[[], Vector]
    # Turns a vector with a lane for each of the tile's samples into the values for this place.
    own: Callable[[Vector], Vector]
    memo: Memo | None

    def prediction(self) -> Vector:
        return self._load(self.arrays.prediction)

    def target(self) -> Vector:
        return self._load(self.arrays.targets)

    def write(self, vector: Vector) -> None:
        self.arrays.output.store(vector, self.count)

    def prefetch(self) -> None:
        """Overlap a sweep that is busy with arithmetic with the memory traffic to come."""
        if self.tile.next_tile is not None:
            upcoming = self.arrays.at(self.tile.next_tile)
            for array in (upcoming.prediction, upcoming.targets, self.arrays.output):
                if array is not None:
                    array.prefetch()

    def _load(self, array: Pointer) -> Vector:
        return array.load(self.tile.lanes, self.count).astype(self.tile.job.precision)


@dataclass
class Tile(ABC):
    """`count` samples from `first` on. Values that belong to samples have a lane for each."""

    job: ClassJob
    lanes: int
    first: Vector
    count: Vector
    # The distance in elements to the tile that comes next, where prefetching it pays.
    next_tile: Vector | None = None

    @abstractmethod
    def reduce(self, combination: Combination, count: int, step: Step) -> Terms:
        """Combine each of the `count` terms that `step` returns over the classes."""

    @abstractmethod
    def each(self, step: Callable[[Place], object]) -> None:
        """Run `step` on every class. In the last sweep, its output may replace the input."""

    def load(self, per_sample: Pointer, row: int = 0) -> Vector:
        return self._row_of(per_sample, row).load(self.lanes, self.count)

    def store(self, values: Vector, row: int) -> None:
        self._row_of(self.job.per_sample, row).store(values, self.count)

    def _row_of(self, per_sample: Pointer, row: int) -> Pointer:
        return per_sample + (self.first + row * self.job.samples)

    def report(self, values: Vector, row: int = 0) -> Vector:
        """Store the samples' results if they are wanted, and return their part of the total."""
        if self.job.per_sample is not None:
            self.store(values, row)
        return select(first_lanes(self.count, self.lanes), values, 0.0)

    def constant(self, number: float) -> Vector:
        return as_vector(self.first.builder, number, self.job.precision, self.lanes)


class Accumulators:
    """A running vector for each term of a sweep."""

    def __init__(self, combination: Combination, count: int, like: Vector) -> None:
        self._combination = combination
        self._running = [Variable(like.like(combination.identity)) for _ in range(count)]

    def add(self, terms: Terms) -> None:
        for running, term in zip(self._running, terms, strict=True):
            so_far = running.get()
            running.set(self._combination.combine(so_far, so_far.like(term)))

    def results(self) -> Terms:
        return [running.get() for running in self._running]


def widened(tile: Tile) -> Vector:
    return tile.constant(0).astype(np.float64)
