"""Loss and activation kernels as C functions of one signature.

The training loop calls them by address, so one compiled loop serves every loss and activation.
"""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from losskit._cpu.classwise.kernel import class_job, classwise_block
from losskit._cpu.classwise.plan import Recipe
from losskit._cpu.compiler import compile_c_function
from losskit._cpu.pointwise import pointwise_block, pointwise_job
from losskit._cpu.simd.basics import read
from losskit._cpu.simd.bridge import lanewise
from losskit._cpu.simd.pointer import Pointer
from losskit._cpu.simd.vector import call_address
from losskit._cpu.threads.primitives import address_of, words_at
from losskit._expr.program import Bound, Program
from losskit._types import Precision

# (inputs, targets, results, gradients, context, units, gradient scale) -> total. The first five are
# addresses. A class loss's context holds its plan's four sizes, then its scratch.
_STAGE = types.float64(*[types.int64] * 6, types.float64)
CONTEXT_WORDS = 4


@lanewise
def run_stage(stage: Any, arrays: tuple[Pointer, ...], units: Any, scale: Any) -> Any:
    addresses = [address_of(array).value for array in arrays]
    return scale.holding(call_address(stage, ir.DoubleType(), *addresses, units.value, scale.value))


@lanewise
def _array(address: Any, dtype: Any) -> Any:
    return None if dtype is None else words_at(address).view(dtype)


@cache
def pointwise_stage(bound: Bound[Program], real: Precision) -> int:
    program, uniforms = bound
    target_type = real if "target" in program.inputs else None

    def pointwise(
        inputs: int,
        targets: int,
        results: int,
        gradients: int,
        _context: int,
        size: int,
        scale: float,
    ) -> float:
        given = _array(inputs, real), _array(targets, target_type), uniforms, None, None, None, None
        operands = given + (_array(results, real), _array(gradients, real))  # noqa: RUF005
        return pointwise_block(pointwise_job(program, real, (scale, 1.0), operands), 0, size, 0)

    return compile_c_function(pointwise, _STAGE)


@cache
def class_stage(recipe: Recipe, real: Precision, uniforms: tuple[float, ...]) -> int:
    last_phase = len(recipe.program.sweeps)

    def classwise(
        inputs: int,
        targets: int,
        results: int,
        gradients: int,
        context: int,
        rows: int,
        scale: float,
    ) -> float:
        words = words_at(context)
        sizes = read(words, 0), read(words, 1), read(words, 2), read(words, 3)
        logits, labels = _array(inputs, real), _array(targets, np.int64)
        losses, gradient = _array(results, real), _array(gradients, real)
        scratch = _array(context + 8 * CONTEXT_WORDS, np.uint8)
        arrays = logits, labels, None, None, None, losses, gradient, scratch
        operands = sizes, rows, None, None, uniforms, arrays
        return classwise_block(
            class_job(recipe, real, last_phase, (scale, 1.0), operands), 0, rows, 0
        )

    return compile_c_function(classwise, _STAGE)
