"""Loss and activation kernels as C functions of one signature.

The training loop calls them by address, so one compiled loop serves every loss and activation.
"""

from collections.abc import Sequence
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
from losskit._types import Array, Precision

# (inputs, targets, results, gradients, context, units, gradient scale) -> total. The first five are
# addresses. A loss's context holds a class plan's four sizes, then the uniforms, so that an option
# changes without a compilation. Last comes a class loss's scratch, or a pointwise one's parameter.
_STAGE = types.float64(*[types.int64] * 6, types.float64)
_SIZE_WORDS = 4


def new_context(bound: Bound[Program], last: Array, sizes: Sequence[int] = (0, 0, 0, 0)) -> Array:
    parts = np.array(sizes, np.int64), np.array(bound.uniforms, np.float64), last
    return np.concatenate([part.view(np.uint8) for part in parts])


@lanewise
def run_stage(stage: Any, arrays: tuple[Pointer, ...], units: Any, scale: Any) -> Any:
    addresses = [address_of(array).value for array in arrays]
    return scale.holding(call_address(stage, ir.DoubleType(), *addresses, units.value, scale.value))


@lanewise
def _array(address: Any, dtype: Any) -> Any:
    return None if dtype is None else words_at(address).view(dtype)


@lanewise
def _uniforms(context: Any, like: tuple[Any, ...]) -> Any:
    first = (words_at(context) + _SIZE_WORDS).view(np.float64)
    return tuple((first + n).load() for n in range(len(like)))


@cache
def pointwise_stage(program: Program, uniform_count: int, real: Precision) -> int:
    target_type = real if "target" in program.inputs else None
    parameter_type = real if "parameter" in program.inputs else None
    zeros, last = (0.0,) * uniform_count, 8 * (_SIZE_WORDS + uniform_count)

    def pointwise(
        inputs: int,
        targets: int,
        results: int,
        gradients: int,
        context: int,
        size: int,
        scale: float,
    ) -> float:
        x, target = _array(inputs, real), _array(targets, target_type)
        uniforms, parameter = _uniforms(context, zeros), _array(context + last, parameter_type)
        losses, gradient = _array(results, real), _array(gradients, real)
        operands = x, target, uniforms, None, None, parameter, None, losses, gradient
        return pointwise_block(pointwise_job(program, real, (scale, 1.0), operands), 0, size, 0)

    return compile_c_function(pointwise, _STAGE)


@cache
def class_stage(recipe: Recipe, uniform_count: int, real: Precision) -> int:
    zeros, last = (0.0,) * uniform_count, 8 * (_SIZE_WORDS + uniform_count)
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
        scratch = _array(context + last, np.uint8)
        arrays = logits, labels, None, None, None, losses, gradient, scratch
        operands = sizes, rows, None, None, _uniforms(context, zeros), arrays
        return classwise_block(
            class_job(recipe, real, last_phase, (scale, 1.0), operands), 0, rows, 0
        )

    return compile_c_function(classwise, _STAGE)
