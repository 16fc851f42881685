"""Run a row program on a tile of samples."""

import math
from typing import Any

import numpy as np

from losskit._cpu.classwise.memo import class_nodes, early_passes, slots_of
from losskit._cpu.classwise.samples import Samples
from losskit._cpu.classwise.sweeps import Sweeper
from losskit._cpu.classwise.tile import MAXIMUM, SUM, Place, Step, Terms, Tile
from losskit._cpu.expressions import Origin, emit
from losskit._cpu.simd.vector import Vector, select
from losskit._expr.graph import Expr, Level, Operand, is_op, walk
from losskit._rows.program import Sweep, is_lookup


def run_program(tile: Tile) -> Vector | None:
    """Returns the samples' parts of the job's total, if the program has one."""
    job, run = tile.job, _Run(tile)
    program, samples = job.recipe.program, run.samples
    for early, sweep in zip(early_passes(program), program.sweeps, strict=True):
        for values in early if isinstance(tile, Sweeper) and tile.memo else ():
            tile.each(run.step(values))
        run.reduce(sweep)
    outputs = program.named(program.kernel_outputs)
    if outputs.refused is not False:
        samples.refuse(*run.per_sample([outputs.refused]))
    if outputs.skipped is not False:
        samples.skip_unless_refused(*run.per_sample([outputs.skipped]))
    parts = [
        samples.report(values, row) for row, values in enumerate(run.per_sample(outputs.reports))
    ]
    if job.per_class is not None:
        factor, step = samples.gradient_factor(), run.step([outputs.per_class])
        tile.each(lambda place: samples.write_gradient(place, step(place)[0], factor))
    return parts[-1] if parts else None


class _Run:
    def __init__(self, tile: Tile) -> None:
        self._tile, self._job, self.samples = tile, tile.job, Samples(tile)
        program = tile.job.recipe.program
        self._slots = slots_of(program, tile.job.per_class is not None)
        self._kept: set[Expr] = set()
        # The first sums, with their exponentials, leave time for the memory traffic to come.
        self._prefetching = next((sweep for sweep in program.sweeps if sweep.merge == "sum"), None)
        self._known: dict[Expr, Any] = {
            node: self._job.class_weight.gather(self.samples.label)
            for node in walk(program.kernel_outputs)
            if is_lookup(node)
        }

    def per_sample(self, outputs: Any) -> list[Vector]:
        return emit(outputs, self._tile.constant(0), self._job.uniforms, self._known)

    def reduce(self, sweep: Sweep) -> None:
        combination = MAXIMUM if sweep.merge == "max" else SUM
        step = self.step([node.args[0] for node in sweep.reductions])
        absent = -math.inf if sweep.merge == "max" else 0.0

        def terms(place: Place) -> Terms:
            if sweep is self._prefetching:
                place.prefetch()
            return [
                select(self.samples.is_label(place), term, absent)
                if is_op(node, "at_label")
                else term
                for node, term in zip(sweep.reductions, step(place), strict=True)
            ]

        results = self._tile.reduce(combination, len(sweep.reductions), terms)
        self._known.update(zip(sweep.reductions, results, strict=True))

    def step(self, outputs: list[Operand]) -> Step:
        """What gives `outputs` at a place. The samples' values that it needs are made first."""
        kept = set(self._kept)
        # Not every layout has room to keep values, so this covers all that they are made from.
        nodes = class_nodes(outputs, set())
        used = [*outputs, *(argument for node in nodes for argument in node.args)]
        coarse = [a for a in used if isinstance(a, Expr) and a.level == Level.SAMPLE]
        # Conditions have no form in memory, through which some layouts pass a sample's values.
        per_sample = {
            node: values.astype(np.int32) if node.is_condition else values
            for node, values in zip(coarse, self.per_sample(coarse), strict=True)
        }
        fresh = [node for node in class_nodes(outputs, kept) if node in self._slots]
        self._kept.update(fresh)

        def at(place: Place) -> Terms:
            known: dict[Expr, Any] = {
                node: _own(place, values) for node, values in per_sample.items()
            }
            known |= {node: self._input(place, node) for node in nodes if not node.args}
            slots = (
                {}
                if place.memo is None
                else {n: place.memo.slot(i) for n, i in self._slots.items()}
            )
            known |= {
                node: slot.load(self._tile.lanes) for node, slot in slots.items() if node in kept
            }
            results = emit(outputs, self._tile.constant(0), self._job.uniforms, known)
            for node in fresh if slots else ():
                slots[node].store(known[node])
            return results

        return at

    def _input(self, place: Place, node: Expr) -> Vector:
        match node.name:
            case "prediction":
                return place.prediction()
            case "target":
                return place.target()
            case "parameter":
                return place.class_weight()
            case "is_label":
                return self.samples.is_label(place)
        return place.class_number


def _own(place: Place, values: Vector | Origin) -> Vector | Origin:
    if isinstance(values, Origin):
        return Origin(*map(place.own, values))
    return place.own(values) != 0 if values.dtype == np.int32 else place.own(values)
