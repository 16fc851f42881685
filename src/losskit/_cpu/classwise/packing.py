"""Move a tile between the caller's array and a buffer in which each class is one row.

With few classes, that lets full vectors run across samples. With a class axis that is not the
last, it lets every sweep but the first find its data in the cache.
"""

from collections.abc import Callable
from dataclasses import dataclass

from losskit._cpu.classwise.job import ClassJob
from losskit._cpu.simd.basics import lane_count, smaller
from losskit._cpu.simd.control import Variable, in_vectors, loop, when
from losskit._cpu.simd.pointer import Pointer
from losskit._cpu.simd.shuffles import QUAD, columns_of, joined, transposed
from losskit._cpu.simd.vector import Vector

_CLASSES_AHEAD = 4


@dataclass
class Packing:
    """Samples `first` to `first + count`, in a buffer whose rows lie `pitch` apart."""

    job: ClassJob
    first: Vector
    count: Vector
    pitch: Vector

    def pack(self, array: Pointer, buffer: Pointer) -> None:
        lanes, classes = self._lanes, self.job.sizes.classes

        def transpose(at: Vector, to: Vector) -> None:
            if known := self.job.recipe.classes:
                rows = (array + at).load(known * lanes).astype(buffer.dtype)
                columns = [rows.shuffle(range(n, known * lanes, known)) for n in range(known)]
            else:
                quads = [(array + (at + row * classes)).load(QUAD) for row in range(lanes)]
                columns = columns_of(quads)
            for number, column in enumerate(columns):
                (buffer + (to + number * self.pitch)).store(column)

        def copy(at: Vector, to: Vector, count: Vector | None) -> None:
            (buffer + to).store((array + at).load(lanes, count))
            self._prefetch(array + at)

        self._move(transpose, copy)

    def unpack(self, buffer: Pointer, array: Pointer) -> None:
        lanes, classes, known = self._lanes, self.job.sizes.classes, self.job.recipe.classes

        def transpose(at: Vector, to: Vector) -> None:
            columns = [(buffer + (to + n * self.pitch)).load(lanes) for n in range(known or QUAD)]
            if known:
                order = [n * lanes + row for row in range(lanes) for n in range(known)]
                (array + at).store(joined(columns + columns[: known % 2]).shuffle(order))
                return
            for n, rows in enumerate(transposed(columns)):
                for start in range(0, lanes, QUAD):
                    quad = rows.shuffle(range(start, start + QUAD))
                    (array + (at + (start + n) * classes)).store(quad)

        def copy(at: Vector, to: Vector, count: Vector | None) -> None:
            (array + at).store((buffer + to).load(lanes), count)
            self._prefetch(array + at)

        self._move(transpose, copy)

    @property
    def _lanes(self) -> int:
        return lane_count(self.job.precision)

    def _prefetch(self, place: Pointer) -> None:
        # Runs are too short, and too far apart, for the processor to see the next one coming.
        (place + _CLASSES_AHEAD * self.job.sizes.inner).prefetch()

    def _move(
        self,
        transpose: Callable[[Vector, Vector], None],
        copy: Callable[[Vector, Vector, Vector | None], None],
    ) -> None:
        """Cover the tile with calls that take an offset in the array and one in the buffer."""
        if self.job.recipe.layout != "transposed":
            self._copy_runs(self.count.like(0), copy)
            return
        classes, whole = self.job.sizes.classes, self.count & -self._lanes
        with loop(0, whole, self._lanes) as sample:
            at = (self.first + sample) * classes
            if self.job.recipe.classes:
                transpose(at, sample)
            else:
                with loop(0, classes, QUAD) as number:
                    # The last four classes may overlap those before them.
                    number = smaller(number, classes - QUAD)
                    transpose(at + number, number * self.pitch + sample)
        self._copy_runs(whole, copy)

    def _copy_runs(
        self, start: Vector, copy: Callable[[Vector, Vector, Vector | None], None]
    ) -> None:
        """Copy the samples from `start` on, in runs that lie side by side in the array."""
        classes, inner = self.job.sizes.classes, self.job.sizes.inner
        with when(start < self.count):
            done = Variable(start)
            last_plane = (self.first + self.count - 1) // inner
            with loop((self.first + start) // inner, last_plane + 1) as plane:
                sample = done.get()
                column = self.first + sample - plane * inner
                length = smaller(inner - column, self.count - sample)
                with loop(0, classes) as number:
                    at = (plane * classes + number) * inner + column
                    to = number * self.pitch + sample
                    in_vectors(length, self._lanes, lambda n, count: copy(at + n, to + n, count))
                done.set(sample + length)
