"""Cut a range of a job's units into tiles, for each layout."""

from collections.abc import Callable

from losskit._cpu.classwise.job import ClassJob
from losskit._cpu.classwise.packing import Packing
from losskit._cpu.classwise.plan import TileLayout
from losskit._cpu.classwise.split import Sharded, Split
from losskit._cpu.classwise.sweeps import ColumnSweeper, RowSweeper, Sweeper
from losskit._cpu.classwise.tile import Arrays, Memo, Tile
from losskit._cpu.simd.basics import lane_count, smaller
from losskit._cpu.simd.control import loop
from losskit._cpu.simd.pointer import Pointer
from losskit._cpu.simd.vector import Vector

_Visit = Callable[[Tile], None]


def tile_lanes(job: ClassJob) -> int:
    """Across samples, a second register keeps the processor busy while the first one waits."""
    along_rows = job.recipe.layout in ("rows", "split_rows", "sharded")
    return lane_count(job.precision) * (1 if along_rows else 2)


def _rows(job: ClassJob, start: Vector, stop: Vector, scratch: Pointer, visit: _Visit) -> None:
    classes, span = job.sizes.classes, job.sizes.span
    with loop(start, stop, span) as first:
        visit(
            RowSweeper(
                job,
                tile_lanes(job),
                first,
                smaller(span, stop - first),
                next_tile=span * classes,
                arrays=Arrays.of(job).at(first * classes),
                memo=Memo(scratch, span * (classes + tile_lanes(job))),
                start=first.like(0),
                stop=classes,
            )
        )


def _packed(job: ClassJob, start: Vector, stop: Vector, scratch: Pointer, visit: _Visit) -> None:
    classes, span, lanes = job.sizes.classes, job.sizes.span, tile_lanes(job)
    pitch = span + lane_count(job.precision)
    predictions, targets, memo = (scratch + n * classes * pitch for n in range(3))
    buffers = Arrays(
        None if job.prediction is None else predictions,
        None if job.targets is None else targets,
        None if job.per_class is None else predictions,
    )
    with loop(start, stop, span) as first:
        packing = Packing(job, first, smaller(span, stop - first), pitch)
        for array, buffer in ((job.prediction, predictions), (job.targets, targets)):
            if array is not None:
                packing.pack(array, buffer)
        with loop(0, packing.count, lanes) as done:
            visit(
                ColumnSweeper(
                    job,
                    lanes,
                    first + done,
                    smaller(packing.count - done, lanes),
                    arrays=buffers.at(done),
                    memo=Memo(memo, classes * lanes),
                    start=first.like(0),
                    stop=classes,
                    pitch=pitch,
                    padded=True,
                )
            )
        if job.per_class is not None:
            packing.unpack(predictions, job.per_class)


def _split(job: ClassJob, start: Vector, stop: Vector, _scratch: Pointer, visit: _Visit) -> None:
    classes, inner, span, lanes = *job.sizes[:3], tile_lanes(job)
    pieces, tiles_across = (classes + span - 1) // span, (inner + lanes - 1) // lanes
    with loop(start, stop) as unit:
        tile = unit // pieces
        plane, column = tile // tiles_across, tile % tiles_across * lanes
        samples = job, lanes, plane * inner + column, smaller(inner - column, lanes)
        arrays = Arrays.of(job).at(plane * classes * inner + column)
        begin = unit % pieces * span
        end = smaller(begin + span, classes)
        piece: Sweeper
        if job.recipe.layout == "split_rows":
            piece = RowSweeper(*samples, arrays=arrays, memo=None, start=begin, stop=end)
        else:
            piece = ColumnSweeper(
                *samples, arrays=arrays, memo=None, start=begin, stop=end, pitch=inner, padded=False
            )
        visit(Split(*samples, piece=piece, unit=unit, first_unit=tile * pieces, pieces=pieces))


def _sharded(job: ClassJob, start: Vector, stop: Vector, _scratch: Pointer, visit: _Visit) -> None:
    classes, lanes = job.sizes.classes, tile_lanes(job)
    with loop(start, stop, lanes) as first:
        samples = job, lanes, first, smaller(stop - first, lanes)
        arrays = Arrays.of(job).at(first * classes)
        piece = RowSweeper(*samples, arrays=arrays, memo=None, start=first.like(0), stop=classes)
        visit(Sharded(*samples, piece=piece))


FOR_EACH_TILE: dict[TileLayout, Callable[[ClassJob, Vector, Vector, Pointer, _Visit], None]] = {
    "rows": _rows,
    "transposed": _packed,
    "copied": _packed,
    "split_rows": _split,
    "split_columns": _split,
    "sharded": _sharded,
}
