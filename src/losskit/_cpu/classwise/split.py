"""Samples with so many classes that several threads take a piece each.

The program runs once for each phase. A sweep does its work in its own phase and leaves the result
in a table, from which later phases merge the results of all pieces.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from losskit._cpu.classwise.plan import MOST_SUMS, MOST_SWEEPS
from losskit._cpu.classwise.sweeps import Sweeper
from losskit._cpu.classwise.tile import Accumulators, Combination, Place, Step, Terms, Tile, widened
from losskit._cpu.simd.control import Variable, loop, when
from losskit._cpu.simd.pointer import Pointer
from losskit._cpu.simd.vector import Vector


@dataclass(kw_only=True)
class Split(Tile):
    piece: Sweeper
    # This piece, and the range of the tile's pieces, as the job numbers them.
    unit: Vector
    first_unit: Vector
    pieces: Vector
    sweeps_done: int = 0

    def reduce(self, combination: Combination, step: Step) -> Terms:
        sweep, names = self.sweeps_done, self.piece.term_names(step)
        self.sweeps_done += 1
        assert sweep < MOST_SWEEPS
        assert len(names) <= MOST_SUMS

        def cell(unit: Vector, name: str) -> Pointer:
            index = (unit * MOST_SWEEPS + sweep) * MOST_SUMS + names.index(name)
            table: Pointer = self.job.scratch.view(np.float64)
            return table + index * self.lanes

        with when(self.job.phase == sweep):
            for name, result in self.piece.reduce_unrounded(combination, step).items():
                cell(self.unit, name).store(result)
        merged = Accumulators(combination, names, widened(self))
        last_unit = self.first_unit + self.pieces
        with when(self.job.phase > sweep), loop(self.first_unit, last_unit) as unit:
            merged.add({name: cell(unit, name).load(self.lanes) for name in names})
        return {name: value.astype(self.job.precision) for name, value in merged.results().items()}

    def each(self, step: Callable[[Place], None]) -> None:
        with when(self.job.phase == MOST_SWEEPS):
            self.piece.each(step)

    def report(self, values: Vector) -> Vector:
        part = Variable(values.like(0))
        with when((self.job.phase == MOST_SWEEPS) & (self.unit == self.first_unit)):
            part.set(super().report(values))
        return part.get()
