"""The C functions that XLA calls. Each returns a null pointer, for no error."""

from collections.abc import Callable
from typing import Any

from numba import types

from losskit._cpu.classwise.kernel import class_job, classwise_block
from losskit._cpu.classwise.plan import Recipe
from losskit._cpu.compiler import compile_c_function
from losskit._cpu.mean import mean_of, scales_for
from losskit._cpu.pointwise import pointwise_block, pointwise_job
from losskit._cpu.simd.basics import write
from losskit._cpu.simd.subnormals import restore_mode
from losskit._cpu.threads.sharing import share_out
from losskit._cpu.xla import Signature
from losskit._cpu.xla.frame import arguments_of, is_version_query
from losskit._cpu.xla.pages import on_huge_pages
from losskit._cpu.xla.team import define_symbols, stop_flushing, team_of
from losskit._expr.program import Program
from losskit._types import Precision

Handler = Callable[[int], int]


def compile_handler(family: str, *details: Any) -> int:
    define_symbols()
    make: Any = {"idle": _idle, "pointwise": _pointwise, "classwise": _classwise}[family]
    return compile_c_function(make(*details), types.int64(types.int64))


def _idle() -> Handler:
    def idle(frame: int) -> int:
        is_version_query(frame)
        return 0

    return idle


def _pointwise(program: Program, precision: Precision, signature: Signature) -> Handler:
    def pointwise(frame: int) -> int:
        if not is_version_query(frame):
            result, fresh, threads, size, share, divisor, operands = arguments_of(frame, signature)
            on_huge_pages(fresh)
            team, mode = team_of(frame, threads), stop_flushing(frame)
            job = pointwise_job(program, precision, scales_for(divisor, 1.0), operands)
            write(result, 0, mean_of(share_out(team, pointwise_block, job, size, share), divisor))
            restore_mode(mode)
        return 0

    return pointwise


def _classwise(recipe: Recipe, precision: Precision, signature: Signature) -> Handler:
    last_phase = len(recipe.program.sweeps)
    first_phase = 0 if recipe.layout.startswith("split") else last_phase

    def classwise(frame: int) -> int:
        if not is_version_query(frame):
            result, fresh, threads, units, share, divisor, operands = arguments_of(frame, signature)
            on_huge_pages(fresh)
            team, mode = team_of(frame, threads), stop_flushing(frame)
            phase, total, scales = first_phase, 0.0, scales_for(divisor, 1.0)
            while phase <= last_phase:
                job = class_job(recipe, precision, phase, scales, operands)
                total = share_out(team, classwise_block, job, units, share)
                phase += 1
            write(result, 0, mean_of(total, divisor))
            restore_mode(mode)
        return 0

    return classwise
