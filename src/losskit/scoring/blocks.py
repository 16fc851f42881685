"""Rows arrive a block at a time, from arrays and files alike, and only a few are kept."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from losskit._cpu.launch import classwise
from losskit._expr.program import Bound
from losskit._rows.program import RowProgram
from losskit._types import Array

# Numbers in a block: enough to share among threads, and few enough to stay in the cache.
_BLOCK_CELLS = 1 << 18
_WORST_ROWS = 10


class Block(NamedTuple):
    # (rows, columns)
    predictions: Array
    # Class numbers, or the true numbers.
    labels: Array
    places: Array | range

    def part(self, rows: slice) -> "Block":
        return Block(self.predictions[rows], self.labels[rows], self.places[rows])


class Wording(NamedTuple):
    """How errors name a row and the options, which differs between Python and the command."""

    place: Callable[[int], str]
    logits: str
    positive: str
    columns: str
    regression: str
    classification: str
    keep: str
    merge: str
    # What to do about a word that stands for a missing value.
    missing: Callable[[str], str]


def cache_sized(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        rows, columns = block.predictions.shape
        step = max(_BLOCK_CELLS // (columns + 1), 1)
        yield from (block.part(slice(start, start + step)) for start in range(0, rows, step))


def figures_of(
    program: RowProgram, predictions: Array, labels: Array, **options: float
) -> tuple[Array, float]:
    """The reports and the total of a program of `programs.py`."""
    figures, bound = np.empty((5, len(labels))), Bound(program, program.uniforms(options))
    counts, targets = (len(labels), predictions.shape[1], 1), (labels, None, None, None, None)
    return figures, classwise(bound, np.float64, counts, predictions, targets, figures)


class EvenSample:
    """Every row, or every second, or every fourth, and so on, to keep at most `most`."""

    def __init__(self, most: int) -> None:
        self._most, self._seen, self.step = most, 0, 1
        self._parts: list[tuple[Array, ...]] = []

    def add(self, *arrays: Array) -> None:
        before, self._seen = self._seen, self._seen + len(arrays[0])
        while self._seen > self._most * self.step:
            self.step *= 2
            self._parts = [tuple(a[::2] for a in self.arrays())] if self._parts else []
        self._parts.append(tuple(a[-before % self.step :: self.step].copy() for a in arrays))

    def arrays(self) -> tuple[Array, ...]:
        return tuple(map(np.concatenate, zip(*self._parts, strict=True)))


class Worst:
    """The rows of the largest sizes. Among equals, the earliest."""

    def __init__(self) -> None:
        self._kept: list[tuple[float, object]] = []

    @property
    def bar(self) -> float:
        """The size that a row has to pass."""
        return self._kept[-1][0] if len(self._kept) == _WORST_ROWS else 0.0

    def add(self, rows: Array, sizes: Array, describe: Callable[[int], object]) -> None:
        if len(rows) > _WORST_ROWS:
            rows = rows[sizes[rows] >= np.partition(sizes[rows], -_WORST_ROWS)[-_WORST_ROWS]]
            rows = rows[np.argsort(-sizes[rows], kind="stable")[:_WORST_ROWS]]
        self._kept += [(float(sizes[row]), describe(row)) for row in rows]
        self._kept = sorted(self._kept, key=lambda pair: -pair[0])[:_WORST_ROWS]

    def rows(self) -> list[Any]:
        return [row for _, row in self._kept]
