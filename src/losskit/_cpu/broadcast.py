"""Spread a broadcast operand over a stretch of elements, so that loops can read it in order."""

from typing import Any

import numpy as np

from losskit._cpu.compiler import jitable
from losskit._cpu.simd.basics import FloatType, lane_count, read, smaller
from losskit._cpu.simd.bridge import lanewise
from losskit._cpu.simd.pointer import Pointer, on_stack
from losskit._cpu.simd.vector import as_vector

# The most elements spread at once: the buffer stays in the first-level cache.
STRETCH = 2048


@lanewise
def stretch_buffer(values: Any, steps: Any, precision: FloatType) -> Any:
    if steps is None:
        return None
    dtype = np.float64 if values.dtype == np.float64 else precision
    # Runs are written in whole vectors, so the last may spill over.
    return on_stack(values.builder, dtype, STRETCH + lane_count(precision))


@jitable
def spread(values: Any, steps: Any, buffer: Any, precision: Any, start: int, stop: int) -> Any:
    """Values to be read at `start` to `stop`.

    `steps` is None where `values` is that already. Otherwise it holds the number of axes, at least
    two, then the length of each and the step it takes through `values`, innermost first.
    """
    if steps is not None:
        _fill(values, steps, buffer, precision, start, stop)
    return _origin(values, buffer, start)


@jitable
def _fill(values: Any, steps: Any, buffer: Any, precision: Any, start: int, stop: int) -> None:
    width, column_step = read(steps, 1), read(steps, 2)
    height, row_step = read(steps, 3), read(steps, 4)
    at = start
    while at < stop:
        column, row, plane = at % width, at // width % height, at // width // height
        offset = 0
        for axis in range(2, read(steps, 0)):
            length = read(steps, 2 * axis + 1)
            offset += plane % length * read(steps, 2 * axis + 2)
            plane //= length
        while row < height and at < stop:
            run = smaller(width - column, stop - at)
            source = offset + row * row_step + column * column_step
            done = 0
            while done < run:
                if column_step:
                    _copy(values, source + done, run - done, buffer, at - start + done, precision)
                else:
                    _repeat(values, source, buffer, at - start + done, precision)
                done += lane_count(precision)
            at, column, row = at + run, 0, row + 1


@lanewise
def _copy(values: Pointer, at: Any, count: Any, buffer: Pointer, to: Any, precision: Any) -> None:
    lanes = lane_count(precision)
    (buffer + to).store((values + at).load(lanes, smaller(count, lanes)))


@lanewise
def _repeat(values: Pointer, at: Any, buffer: Pointer, to: Any, precision: Any) -> None:
    value = (values + at).load()
    (buffer + to).store(as_vector(value.builder, value, buffer.dtype, lane_count(precision)))


@lanewise
def _origin(values: Pointer | None, buffer: Pointer | None, start: Any) -> Any:
    return values if buffer is None else buffer + -start
