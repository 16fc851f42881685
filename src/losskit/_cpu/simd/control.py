"""Loops, branches and variables inside `@lanewise` functions.

The body of each `with` runs once, at compile time. Its instructions run as often as stated.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from losskit._cpu.simd.vector import Operand, Vector, as_vector


class Variable:
    """A vector that can change inside a loop or a branch, and be read after it."""

    def __init__(self, initial: Vector) -> None:
        self._initial = initial
        self._slot = cgutils.alloca_once_value(initial.builder, initial.value)

    def get(self) -> Vector:
        return self._initial.holding(self._initial.builder.load(self._slot))

    def set(self, value: Operand) -> None:
        self._initial.builder.store(self._initial.like(value).value, self._slot)


def when(condition: Vector) -> AbstractContextManager[Any]:
    branch: AbstractContextManager[Any] = condition.builder.if_then(condition.value)
    return branch


@contextmanager
def loop(start: Operand, stop: Vector, step: Operand = 1) -> Iterator[Vector]:
    """`for index in range(start, stop, step)`, with a positive step."""
    builder = stop.builder
    bounds = [as_vector(builder, bound, np.int64, None).value for bound in (start, stop, step)]
    with cgutils.for_range_slice(builder, *bounds) as (index, _):
        yield stop.holding(index, np.int64)
    # Unrolling multiplies compile time, and vectors give the processor enough to overlap.
    _forbid_unrolling(builder, index.incomings[-1][1].terminator)


def _forbid_unrolling(builder: ir.IRBuilder, back_edge: ir.Instruction) -> None:
    module = builder.module
    hint = module.add_metadata(["llvm.loop.unroll.disable"])
    # LLVM knows a loop's description by its first operand being itself.
    description = ir.MDValue(module, [], name=str(len(module.metadata)))
    description.operands = (description, hint)
    description.__class__ = _SelfReferring
    back_edge.set_metadata("llvm.loop", description)


class _SelfReferring(ir.MDValue):  # type: ignore[misc]
    __hash__ = object.__hash__
    __eq__ = object.__eq__


def in_vectors(length: Vector, lanes: int, body: Callable[[Vector, Vector | None], None]) -> None:
    """Call `body(start, count)` for each vector of a run. `count` is None for whole vectors."""
    whole = length & -lanes
    with loop(0, whole, lanes) as start:
        body(start, None)
    with when(whole < length):
        body(whole, length - whole)
