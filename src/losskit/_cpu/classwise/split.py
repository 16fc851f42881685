"""Samples whose classes are split among threads, or among processes.

The program runs once for each phase. A sweep does its work in its own phase and leaves the result
in a table, from which later phases take the merged results of all pieces.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from losskit._cpu.classwise.sweeps import Sweeper
from losskit._cpu.classwise.tile import Accumulators, Combination, Place, Step, Terms, Tile, widened
from losskit._cpu.simd.control import Variable, loop, when
from losskit._cpu.simd.pointer import Pointer
from losskit._cpu.simd.vector import Vector


@dataclass(kw_only=True)
class Phased(Tile):
    piece: Sweeper
    sweeps_done: int = 0
    terms_done: int = 0

    @property
    def is_last_phase(self) -> Vector:
        return self.job.phase == len(self.job.recipe.program.sweeps)

    def next_sweep(self, count: int) -> tuple[int, range]:
        """The sweep's number, and its terms' rows in the table."""
        self.sweeps_done += 1
        self.terms_done += count
        return self.sweeps_done - 1, range(self.terms_done - count, self.terms_done)

    def each(self, step: Callable[[Place], object]) -> None:
        with when(self.is_last_phase):
            self.piece.each(step)


@dataclass(kw_only=True)
class Sharded(Phased):
    """The table follows the reports in `per_sample`. The caller merges it between phases."""

    def reduce(self, combination: Combination, count: int, step: Step) -> Terms:
        sweep, terms = self.next_sweep(count)
        rows = [self.job.recipe.program.report_count + term for term in terms]
        with when(self.job.phase == sweep):
            results = self.piece.reduce_unrounded(combination, count, step)
            for row, result in zip(rows, results, strict=True):
                self.store(result, row)
        return [self.load(self.job.per_sample, row).astype(self.job.precision) for row in rows]


@dataclass(kw_only=True)
class Split(Phased):
    # This piece, and the range of the tile's pieces, as the job numbers them.
    unit: Vector
    first_unit: Vector
    pieces: Vector

    def reduce(self, combination: Combination, count: int, step: Step) -> Terms:
        sweep, rows = self.next_sweep(count)

        def cell(unit: Vector, row: int) -> Pointer:
            table: Pointer = self.job.scratch.view(np.float64)
            return table + (unit * self.job.recipe.program.reduction_count + row) * self.lanes

        with when(self.job.phase == sweep):
            results = self.piece.reduce_unrounded(combination, count, step)
            for row, result in zip(rows, results, strict=True):
                cell(self.unit, row).store(result)
        merged = Accumulators(combination, count, widened(self))
        last_unit = self.first_unit + self.pieces
        with when(self.job.phase > sweep), loop(self.first_unit, last_unit) as unit:
            merged.add([cell(unit, row).load(self.lanes) for row in rows])
        return [value.astype(self.job.precision) for value in merged.results()]

    def report(self, values: Vector, row: int = 0) -> Vector:
        part = Variable(values.like(0))
        with when(self.is_last_phase & (self.unit == self.first_unit)):
            part.set(super().report(values, row))
        return part.get()
