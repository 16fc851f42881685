"""Matrix products at the sizes of small networks.

BLAS spends about as long getting ready for these as computing them, and its threads do not share
well with ours. Here the right matrix is copied to the cache a panel of columns at a time, and a few
rows of the result at a time are built up in registers.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from losskit._cpu.compiler import jitable
from losskit._cpu.simd.basics import lane_count, smaller
from losskit._cpu.simd.bridge import lanewise
from losskit._cpu.simd.control import Variable, in_vectors, loop, when
from losskit._cpu.simd.pointer import Pointer, on_stack
from losskit._cpu.simd.processor import VECTOR_BYTES
from losskit._cpu.simd.shuffles import QUAD, columns_of
from losskit._cpu.simd.vector import Vector, as_vector, fma, select
from losskit._cpu.threads.sharing import share_out

# (rows, vectors) of the result held in registers: of 32 with AVX-512, and otherwise of 16.
_WIDE, _NARROW = (4, 4 if VECTOR_BYTES == 64 else 2), (8, 1)
# Rows of the right matrix in a panel, which then fits the first-level cache.
_DEPTH = 128
# Multiplications from which a product is worth sharing among threads.
_SHARED_WORK = 1 << 21


class _Product(NamedTuple):
    left: Any
    left_is_transposed: Any
    right: Any
    right_is_transposed: Any
    result: Any
    # Whether to add to what `result` holds.
    adds: Any
    rows: Any
    inner: Any
    columns: Any


@jitable
def product(team: Any, left: Any, right: Any, result: Any, sizes: Any, adds: bool) -> None:
    """left @ right, each given as (row-major matrix, whether to transpose it).

    `sizes` is (rows, inner, columns). A row's result does not depend on the other rows.
    """
    rows, inner, columns = sizes
    job = _Product(left[0], left[1], right[0], right[1], result, adds, rows, inner, columns)
    share = _panel_width(result) if rows * inner * columns >= _SHARED_WORK else columns
    share_out(team, _columns, job, columns, share)


@lanewise
def _panel_width(result: Pointer) -> int:
    return _WIDE[1] * lane_count(result.dtype)


@lanewise
def _columns(job: _Product, start: Any, stop: Any, _worker: Any) -> float:
    lanes, width = lane_count(job.result.dtype), _panel_width(job.result)
    panel = on_stack(start.builder, job.result.dtype, (_DEPTH + QUAD) * width)
    wide_stop = start + ((stop - start + width // 2 - 1) & -width)
    for (height, vectors), first, last in ((_WIDE, start, wide_stop), (_NARROW, wide_stop, stop)):
        with loop(first, last, vectors * lanes) as column, loop(0, job.inner, _DEPTH) as top:
            depth = smaller(job.inner - top, _DEPTH)
            _pack(job, panel, vectors, top, depth, column)
            with loop(0, job.rows, height) as row:
                _block(job, panel, (height, vectors), top, depth, row, column)
    return 0.0


def _whole_or_partial(columns_left: Vector, lanes: int) -> Iterator[Vector | None]:
    """Emit a loop's body in two branches, with the `count` for that branch's loads and stores.

    Only a partial vector gets a mask, since most processors are slow at masked loads and stores.
    """
    if VECTOR_BYTES == 64:
        # With AVX-512 a mask costs less than the branch.
        yield columns_left
        return
    with columns_left.builder.if_else((columns_left >= lanes).value) as (whole, partial):
        with whole:
            yield None
        with partial:
            yield columns_left


def _pack(
    job: _Product, panel: Pointer, vectors: int, top: Vector, depth: Vector, column: Vector
) -> None:
    lanes = lane_count(panel.dtype)
    with when(~job.right_is_transposed), loop(0, depth) as step:
        for n in range(vectors):
            source = job.right + ((top + step) * job.columns + column + n * lanes)
            for count in _whole_or_partial(job.columns - column - n * lanes, lanes):
                (panel + (step * vectors + n) * lanes).store(source.load(lanes, count))

    with when(job.right_is_transposed), loop(0, column.like(vectors)) as vector:
        # Lanes past the last column repeat it, and are never stored.
        own = [smaller(column + vector * lanes + lane, job.columns - 1) for lane in range(lanes)]
        sources = [job.right + (number * job.inner + top) for number in own]

        def transpose(step: Vector, count: Vector | None) -> None:
            quads = [(source + step).load(QUAD, count) for source in sources]
            for n, values in enumerate(columns_of(quads)):
                (panel + ((step + n) * vectors + vector) * lanes).store(values)

        in_vectors(depth, QUAD, transpose)


def _block(
    job: _Product,
    panel: Pointer,
    shape: tuple[int, int],
    top: Vector,
    depth: Vector,
    row: Vector,
    column: Vector,
) -> None:
    (height, vectors), lanes = shape, lane_count(panel.dtype)
    row_pitch = select(job.left_is_transposed, 1, job.inner)
    step_pitch = select(job.left_is_transposed, job.rows, 1)
    # Rows past the last repeat it, and store the same result again.
    own = [smaller(row + n, job.rows - 1) for n in range(height)]
    results = [job.result + (number * job.columns + column) for number in own]
    zeros = as_vector(row.builder, 0, panel.dtype, lanes)
    sums = {(n, v): Variable(zeros) for n in range(height) for v in range(vectors)}

    def each_sum() -> Iterator[tuple[Variable, Pointer, Vector | None]]:
        for v in range(vectors):
            for count in _whole_or_partial(job.columns - column - v * lanes, lanes):
                yield from ((sums[n, v], results[n] + v * lanes, count) for n in range(height))

    with when(job.adds | (top > 0)):
        for total, result, count in each_sum():
            total.set(result.load(lanes, count))

    with loop(0, depth) as step:
        rights = [(panel + (step * vectors + v) * lanes).load(lanes) for v in range(vectors)]
        lefts = [
            (job.left + (number * row_pitch + (top + step) * step_pitch)).load() for number in own
        ]
        for (n, v), total in sums.items():
            total.set(fma(lefts[n], rights[v], total.get()))
    for total, result, count in each_sum():
        result.store(total.get(), count)
