"""Join a program and a layout into a kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np

from losskit._cpu.classwise.job import ClassJob, Shard
from losskit._cpu.classwise.layouts import FOR_EACH_TILE, tile_lanes
from losskit._cpu.classwise.plan import Recipe, Sizes
from losskit._cpu.classwise.program import run_program
from losskit._cpu.classwise.tile import Tile
from losskit._cpu.mean import mean_of, scales_for
from losskit._cpu.simd.bridge import lanewise, pass_as_static
from losskit._cpu.simd.control import Variable
from losskit._cpu.simd.processor import VECTOR_BYTES
from losskit._cpu.simd.subnormals import restore_mode, start_flushing
from losskit._cpu.simd.vector import Vector, as_vector
from losskit._cpu.threads.primitives import address_of
from losskit._cpu.threads.sharing import share_out

pass_as_static(Recipe)


def classwise_entry(recipe: Recipe, precision: type[np.floating[Any]]) -> Callable[..., float]:
    last_phase = len(recipe.program.sweeps)
    first_phase = 0 if recipe.layout.startswith("split") else last_phase

    def classwise(
        team: Any, units: int, share: int, divisor: float, upstream: float, operands: Any
    ) -> float:
        phase, total, scales = first_phase, 0.0, scales_for(divisor, upstream)
        while phase <= last_phase:
            job = class_job(recipe, precision, phase, scales, operands)
            total = share_out(team, classwise_block, job, units, share)
            phase += 1
        return mean_of(total, divisor)

    return classwise


@lanewise
def class_job(recipe: Recipe, precision: Any, phase: Any, scales: Any, operands: Any) -> ClassJob:
    sizes, samples, shard, *numbers, arrays = operands
    if shard is not None:
        shard = Shard(*shard)
        phase = shard.phase
    return ClassJob(
        recipe, precision, phase, Sizes(*sizes), samples, shard, *scales, *numbers, *arrays
    )


@lanewise
def classwise_block(job: ClassJob, start: Any, stop: Any, worker: Any) -> Any:
    """Run the job's program on a range of its units, and return their total.

    A refused target or probability makes the total NaN.
    """
    aligned = job.scratch + (-address_of(job.scratch) & (VECTOR_BYTES - 1))
    scratch = aligned.view(job.precision) + worker * job.sizes.scratch_per_worker
    total = Variable(as_vector(start.builder, 0, np.float64, tile_lanes(job)))

    is_wide = job.precision == np.float64

    def visit(tile: Tile) -> None:
        if (parts := run_program(tile)) is not None:
            # float32's losses cannot overflow a float64 sum, so they are scaled at the end.
            total.set(total.get() + (parts * job.total_scale if is_wide else parts))

    mode = start_flushing(start) if job.recipe.program.flushes else None
    FOR_EACH_TILE[job.recipe.layout](job, start, stop, scratch, visit)
    restore_mode(mode)
    return total.get().fold(Vector.__add__) * (1.0 if is_wide else job.total_scale)
