"""Arithmetic on small row-major matrices, given as pointers."""

from typing import Any

from losskit._cpu.simd.basics import lane_count
from losskit._cpu.simd.bridge import lanewise
from losskit._cpu.simd.control import Variable, in_vectors, loop
from losskit._cpu.simd.pointer import Pointer
from losskit._cpu.simd.vector import Vector, as_vector


@lanewise
def offset(array: Pointer, elements: Any) -> Any:
    return array + elements


@lanewise
def copy(source: Pointer, destination: Pointer, size: Any) -> None:
    lanes = lane_count(source.dtype)
    in_vectors(size, lanes, lambda at, n: (destination + at).store((source + at).load(lanes, n), n))


@lanewise
def multiply(values: Pointer, factors: Pointer, size: Any) -> None:
    lanes = lane_count(values.dtype)

    def step(at: Vector, n: Vector | None) -> None:
        (values + at).store((values + at).load(lanes, n) * (factors + at).load(lanes, n), n)

    in_vectors(size, lanes, step)


@lanewise
def sum_columns(matrix: Pointer, rows: Any, columns: Any, sums: Pointer) -> None:
    lanes = lane_count(matrix.dtype)

    def step(at: Vector, n: Vector | None) -> None:
        total = Variable(as_vector(at.builder, 0, matrix.dtype, lanes))
        with loop(0, rows) as row:
            total.set(total.get() + (matrix + (row * columns + at)).load(lanes, n))
        (sums + at).store(total.get(), n)

    in_vectors(columns, lanes, step)


@lanewise
def is_strict_top(row: Pointer, size: Any, position: Any) -> Any:
    candidate, rivals = (row + position).load(), Variable(size.like(0))
    with loop(0, size) as at:
        rivals.set(rivals.get() + ~((row + at).load() < candidate))
    return rivals.get() == 1
