"""Arithmetic on small row-major matrices, given as pointers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import get_cython_function_address

from losskit._cpu.simd.basics import lane_count
from losskit._cpu.simd.bridge import lanewise
from losskit._cpu.simd.control import Variable, in_vectors, loop
from losskit._cpu.simd.pointer import Pointer, on_stack
from losskit._cpu.simd.vector import Operand, Vector, as_vector, call_address
from losskit._formulas.ops import select


def gemm_address(dtype: np.dtype[Any]) -> int:
    name = "sgemm" if dtype == np.float32 else "dgemm"
    return get_cython_function_address("scipy.linalg.cython_blas", name)


@lanewise
def product(gemm: Any, left: Any, right: Any, result: Pointer, sizes: Any, kept: Any) -> None:
    """result = left @ right + kept * result, through BLAS.

    `left` and `right` are (matrix, whether to transpose it). `sizes` is (rows, inner, columns).
    """
    rows, inner, columns = sizes

    def by_reference(number: Operand, dtype: Any = np.int32) -> ir.Value:
        cell = on_stack(gemm.builder, dtype, 1)
        cell.store(as_vector(gemm.builder, number, dtype, None))
        return cell.value

    def flag(transposed: Vector) -> ir.Value:
        return by_reference(select(transposed, rows.like(ord("T")), ord("N")), np.uint8)

    # BLAS is column-major, so it is asked for the transposed product.
    call_address(
        gemm,
        ir.VoidType(),
        *(flag(right[1]), flag(left[1]), *map(by_reference, (columns, rows, inner))),
        by_reference(1, result.dtype),
        *(right[0].value, by_reference(select(right[1], inner, columns))),
        *(left[0].value, by_reference(select(left[1], rows, inner))),
        *(by_reference(kept, result.dtype), result.value, by_reference(columns)),
    )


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
