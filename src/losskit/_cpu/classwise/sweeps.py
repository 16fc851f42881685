"""The two directions in which vectors can cross a tile."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from losskit._cpu.classwise.plan import SHORT_SUM
from losskit._cpu.classwise.tile import (
    SUM,
    Accumulators,
    Arrays,
    Combination,
    Memo,
    Place,
    Step,
    Terms,
    Tile,
    widened,
)
from losskit._cpu.simd.basics import smaller
from losskit._cpu.simd.control import Variable, in_vectors, loop
from losskit._cpu.simd.pointer import first_lanes, on_stack
from losskit._cpu.simd.vector import Vector, fold_each, lane_numbers, select

_Visit = Callable[[Place], object]
_Own = Callable[[Vector], Vector]


@dataclass(kw_only=True)
class Sweeper(Tile):
    """A tile whose classes `start` to `stop` are swept."""

    arrays: Arrays
    memo: Memo | None
    start: Vector
    stop: Vector

    def reduce(self, combination: Combination, count: int, step: Step) -> Terms:
        results = self.reduce_unrounded(combination, count, step)
        return [value.astype(self.job.precision) for value in results]

    @abstractmethod
    def reduce_unrounded(self, combination: Combination, count: int, step: Step) -> Terms: ...

    def _in_short_runs(
        self,
        combination: Combination,
        count: int,
        length: int,
        sweep: Callable[[Vector, Vector, Accumulators], None],
    ) -> Terms:
        """Sweep `length` classes at a time in the kernel's precision, and add those in float64."""

        def run(start: Vector, stop: Vector) -> Terms:
            accumulators = Accumulators(combination, count, self.constant(0))
            sweep(start, stop, accumulators)
            return accumulators.results()

        if combination is not SUM or not self.job.recipe.long_sums:
            return run(self.start, self.stop)
        totals = Accumulators(SUM, count, widened(self))
        with loop(self.start, self.stop, length) as start:
            totals.add(run(start, smaller(start + length, self.stop)))
        return totals.results()


@dataclass(kw_only=True)
class RowSweeper(Sweeper):
    """Vectors run along each sample's classes, which lie side by side."""

    def reduce_unrounded(self, combination: Combination, count: int, step: Step) -> Terms:
        lanes, tables = self.lanes, []

        def sweep(start: Vector, stop: Vector, accumulators: Accumulators) -> None:
            def visit(place: Place) -> None:
                terms = step(place)
                if place.count is not None:
                    inside = first_lanes(place.count, self.lanes)
                    terms = [select(inside, term, combination.identity) for term in terms]
                accumulators.add(terms)

            self._visit(row, own, start, stop, visit)

        with self._each_row() as (row, own):
            results = self._in_short_runs(combination, count, SHORT_SUM * lanes, sweep)
            for result in results:
                tables.append(on_stack(row.builder, result.dtype, lanes * lanes))
                (tables[-1] + row * lanes).store(result)
        return [
            fold_each([(table + n * lanes).load(lanes) for n in range(lanes)], combination.combine)
            for table in tables
        ]

    def each(self, step: _Visit) -> None:
        with self._each_row() as (row, own):
            self._visit(row, own, self.start, self.stop, step)

    @contextmanager
    def _each_row(self) -> Iterator[tuple[Vector, _Own]]:
        builder = self.first.builder
        before_loop = builder.block

        def own(values: Vector) -> Vector:
            # Stored once, ahead of the loop, a lane costs one load to spread over a vector.
            table = on_stack(builder, values.dtype, self.lanes)
            with builder.goto_block(before_loop):
                table.store(values)
            return (table + row).load()

        with loop(0, self.count) as row:
            yield row, own

    def _visit(self, row: Vector, own: _Own, start: Vector, stop: Vector, step: _Visit) -> None:
        job, lanes, classes = self.job, self.lanes, self.job.sizes.classes
        numbers = Variable(lane_numbers(row.builder, np.int32, lanes) + (start + job.first_class))

        def visit(done: Vector, count: Vector | None) -> None:
            at = start + done
            place = Place(
                self,
                self.arrays.at(row * classes + at),
                count,
                class_number=numbers.get(),
                class_weight=lambda: (job.class_weight + (at + job.first_class)).load(lanes, count),
                own=own,
                memo=self.memo and self.memo.at(row * ((classes + lanes - 1) & -lanes) + at),
            )
            step(place)
            numbers.set(place.class_number + lanes)

        in_vectors(stop - start, lanes, visit)


@dataclass(kw_only=True)
class ColumnSweeper(Sweeper):
    """Vectors run across the samples, whose classes lie `pitch` apart."""

    pitch: Vector
    # Whether whole vectors may be read and written, however few the samples.
    padded: bool

    def reduce_unrounded(self, combination: Combination, count: int, step: Step) -> Terms:
        def sweep(start: Vector, stop: Vector, accumulators: Accumulators) -> None:
            self._visit(start, stop, lambda place: accumulators.add(step(place)))

        return self._in_short_runs(combination, count, SHORT_SUM, sweep)

    def each(self, step: _Visit) -> None:
        self._visit(self.start, self.stop, step)

    def _visit(self, start: Vector, stop: Vector, step: _Visit) -> None:
        def visit(number: Vector) -> None:
            place = Place(
                self,
                self.arrays.at(number * self.pitch),
                None if self.padded else self.count,
                class_number=number.astype(np.int32),
                class_weight=lambda: self.constant(0).like((self.job.class_weight + number).load()),
                own=lambda values: values,
                memo=self.memo and self.memo.at(number * self.lanes),
            )
            step(place)

        if self.job.recipe.classes:
            for known in range(self.job.recipe.classes):
                visit(start.like(known))
        else:
            with loop(start, stop) as number:
                visit(number)
